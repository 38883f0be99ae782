//! What a launch lets a seat reach beyond its files.

use crate::config::{Profile, Settings};
use crate::model::{Code, Confine, Destination, Error, Net, OsText, Published, Result, Spec};

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The seat's network [default: host]
    #[arg(long, value_name = "KIND", conflicts_with = "allow")]
    net: Option<Net>,
    /// Let the seat reach only hosts such as this, through a proxy; `*.` starts a wildcard
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow: Vec<Destination>,
    /// Make a port of the seat's reachable on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT", value_delimiter = ',')]
    publish: Vec<Published>,
    /// Let the seat list and sign with the keys of your ssh-agent, and show it your known hosts
    #[arg(long)]
    ssh_agent: bool,
}

pub fn own_agent() -> Option<OsText> {
    let path = std::env::var_os("SSH_AUTH_SOCK").filter(|path| !path.is_empty())?;
    std::path::absolute(path).ok().map(OsText::from)
}

impl Options {
    pub fn apply(&self, settings: &Settings, profile: &Profile, spec: &mut Spec) -> Result<()> {
        // What is typed outranks what is set.
        if self.net.is_none() {
            spec.allow = [&settings.launch.allow[..], &profile.allow, &self.allow].concat();
        }
        if settings.launch.net == Some(Net::None) && self.allow.is_empty() {
            spec.allow.clear();
        }
        if !spec.allow.is_empty() {
            spec.allow.extend_from_slice(&profile.hosts);
        }
        spec.net = self.net.or(settings.launch.net).filter(|&net| net == Net::None && spec.allow.is_empty());
        if spec.confine == Some(Confine::None) && spec.is_isolated() && self.net.is_none() && self.allow.is_empty() {
            return Err(Error::new(
                Code::Usage,
                "your settings or the profile limit the network, which `--confine none` cannot",
            )
            .hint("add `--net host`"));
        }
        spec.publish = self.publish.clone();
        if self.ssh_agent {
            let none = || {
                Error::new(Code::Usage, "--ssh-agent: SSH_AUTH_SOCK is not set")
                    .hint("start one, or log in with `ssh -A`")
            };
            spec.ssh_agent = Some(own_agent().ok_or_else(none)?);
            spec.furnishing.read_only.push(".ssh/known_hosts".into());
        }
        Ok(())
    }
}
