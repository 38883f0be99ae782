//! Where a seat may connect to, and what of it is reachable.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::serde_as_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Net {
    /// The host's network
    Host,
    /// A loopback of its own, and nothing else
    None,
}

fn port(text: &str) -> Result<u16, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|&port| is_plain && port > 0).ok_or_else(|| "a port is from 1 to 65535".to_owned())
}

/// `HOST[:PORT]`, where the host is a name, a name after `*.`, `*` alone, or an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// In lower case, with no brackets and no dot at the end.
    pub host: String,
    pub port: Option<u16>,
}

impl Destination {
    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok().map(|address: IpAddr| address.to_canonical())
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    /// Whether this rule lets a seat ask for `host`. What the name leads to is checked apart.
    pub fn names(&self, host: &Self, port: u16) -> bool {
        let is_named = match (host.address(), self.host.strip_prefix('*')) {
            (_, Some("")) => true,
            (Some(address), _) => self.address() == Some(address),
            (None, Some(suffix)) => host.host.ends_with(suffix),
            (None, None) => self.host == host.host,
        };
        is_named && self.has_port(port)
    }

    pub fn lists(&self, address: IpAddr, port: u16) -> bool {
        self.address() == Some(address.to_canonical()) && self.has_port(port)
    }
}

/// Whether an address is out on the internet, and not this host's or its neighbours'.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => {
            let carried =
                |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
            match address.segments() {
                // NAT64 and 6to4 lead to the IPv4 address inside them.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
                [first, ..] => (0x2000..0x4000).contains(&first),
            }
        }
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let expected =
            || "expected a host such as github.com, *.github.com:443 or 10.0.0.5, with no scheme or path".to_owned();
        let (host, port) = match text.rsplit_once(':') {
            _ if text.contains('/') => return Err(expected()),
            Some((host, digits)) if !host.contains(':') || host.ends_with(']') => (host, Some(port(digits)?)),
            _ => (&text[..], None),
        };
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let host = bare.unwrap_or(host.strip_suffix('.').unwrap_or(host));
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let is_name =
            host.len() <= 253 && (host == "*" || host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label));
        if is_name || host.parse::<IpAddr>().is_ok() {
            Ok(Self { host: host.to_owned(), port })
        } else {
            Err(expected())
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') { write!(out, "[{}]", self.host) } else { out.write_str(&self.host) }?;
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

serde_as_string!(Destination);

/// `PORT`, or `HOST_PORT:PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published {
    pub outside: u16,
    pub inside: u16,
}

impl FromStr for Published {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (outside, inside) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { outside: port(outside)?, inside: port(inside)? })
    }
}

impl fmt::Display for Published {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.outside, self.inside)
    }
}

serde_as_string!(Published);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rule_names_its_host_and_port_and_a_wildcard_only_what_is_under_it() {
        for (rule, host, port, is_named) in [
            ("GitHub.com", "github.com.", 22, true),
            ("github.com:443", "github.com", 22, false),
            ("github.com", "api.github.com", 443, false),
            ("*.github.com", "a.b.github.com", 443, true),
            ("*.github.com", "github.com", 443, false),
            ("*.github.com", "notgithub.com", 443, false),
            ("*.0.0.1", "127.0.0.1", 80, false),
            ("127.0.0.1", "[::ffff:127.0.0.1]", 80, true),
            ("[::1]:80", "0:0::1", 80, true),
        ] {
            let rule: Destination = rule.parse().unwrap();
            assert_eq!(rule.names(&host.parse().unwrap(), port), is_named, "{rule} {host}");
        }
        for text in ["", "https://github.com", "a b", "a..b", "a:0", "a:99999", "a*.b", "me@host"] {
            assert!(text.parse::<Destination>().is_err(), "{text}");
        }
    }

    #[test]
    fn local_addresses_are_not_public_however_they_are_written() {
        let local = "0.0.0.0 127.9.9.9 10.1.1.1 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 255.255.255.255 \
                     :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1::";
        assert!(local.split_whitespace().all(|address| !is_public(address.parse().unwrap())));
        assert!(["203.0.113.1", "172.32.0.1", "2001:db8::1"].iter().all(|address| is_public(address.parse().unwrap())));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_parses_reads_back_the_same(text in "[a-c0-9:.*\\[\\]]{0,12}") {
            if let Ok(destination) = text.parse::<Destination>() {
                prop_assert_eq!(destination.to_string().parse(), Ok(destination));
            }
        }
    }
}
