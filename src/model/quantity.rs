//! Sizes, durations and percentages, read as systemd reads them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Adds up terms such as `1h 30m` or `1.5G`. `scale` gives the worth of a unit.
fn sum_of_terms(text: &str, scale: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, after) = rest.split_at(rest.find(|character| !wanted(character)).unwrap_or(rest.len()));
        *rest = after.trim_start();
        taken
    }

    let mut rest = text.trim();
    let mut total = 0u128;
    loop {
        let number = take(&mut rest, |character| character.is_ascii_digit() || character == '.');
        let unit = u128::from(scale(take(&mut rest, char::is_alphabetic))?);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let term = digits.checked_mul(unit)? / 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(term)?;
        if rest.is_empty() {
            return total.try_into().ok();
        }
    }
}

/// Gives a quantity its JSON and TOML form: a string, or a bare number in the base unit.
macro_rules! serde_as_quantity {
    ($type:ty, $example:literal) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.serialize_str(&self.exact())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                match serde_json::Value::deserialize(input)? {
                    serde_json::Value::String(text) => text.parse(),
                    serde_json::Value::Number(number) => number.to_string().parse(),
                    _ => Err(concat!("expected a value such as \"", $example, "\"").to_owned()),
                }
                .map_err(de::Error::custom)
            }
        }
    };
}

/// A number of bytes. `K`, `M`, `G` and `T` are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    fn exact(&self) -> String {
        self.0.to_string()
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scale = |unit: &str| {
            let unit = unit.to_ascii_uppercase();
            let prefix = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
            let power = ["", "K", "M", "G", "T", "P", "E"].iter().position(|known| *known == prefix)?;
            Some(1 << (10 * power))
        };
        sum_of_terms(text, scale).map(Self).ok_or_else(|| "expected a size such as 512M or 4G".to_owned())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10) as usize;
        let amount = format!("{:.1}", self.0 as f64 / (1u64 << (10 * power)) as f64);
        write!(out, "{}{}", amount.trim_end_matches(".0"), ["B", "K", "M", "G", "T", "P", "E"][power])
    }
}

serde_as_quantity!(Bytes, "4G");

/// A whole percentage above zero. The sign is optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent(pub u32);

impl Percent {
    pub fn of(self, whole: u64) -> u64 {
        whole.saturating_mul(self.0.into()) / 100
    }

    fn exact(&self) -> String {
        format!("{}%", self.0)
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').unwrap_or(text).trim();
        match number.parse() {
            Ok(percent @ 1..=1_000_000) => Ok(Self(percent)),
            _ => Err("expected a whole percentage above zero, such as 50%".to_owned()),
        }
    }
}

serde_as_quantity!(Percent, "50%");

/// An amount of memory, outright or as a share of the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Bytes(Bytes),
    Share(Percent),
}

impl Memory {
    pub fn bytes(self, host_memory: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.0,
            Self::Share(share) => share.of(host_memory),
        }
    }

    fn exact(&self) -> String {
        match self {
            Self::Bytes(bytes) => bytes.exact(),
            Self::Share(share) => share.exact(),
        }
    }
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('%') {
            return text.parse().map(Self::Bytes).map_err(|expected| format!("{expected}, or a share such as 50%"));
        }
        match text.parse()? {
            share @ Percent(..=100) => Ok(Self::Share(share)),
            _ => Err("a share of the host's memory is at most 100%".to_owned()),
        }
    }
}

serde_as_quantity!(Memory, "4G");

/// A duration. A bare number counts seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

const SECOND: u64 = 1_000_000;
const DAY: u64 = 86_400 * SECOND;

/// Each unit in microseconds, largest first, with the spelling that is shown first.
const TIME_UNITS: [(u64, &[&str]); 9] = [
    (31_557_600 * SECOND, &["y", "year", "years"]),
    (2_629_800 * SECOND, &["month", "M", "months"]),
    (7 * DAY, &["w", "week", "weeks"]),
    (DAY, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hour", "hours"]),
    (60 * SECOND, &["m", "min", "minute", "minutes"]),
    (SECOND, &["s", "", "sec", "second", "seconds"]),
    (1_000, &["ms", "msec"]),
    (1, &["us", "usec", "µs", "μs"]),
];

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Zero if `end` is not the later.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self(end.duration_since(start).try_into().unwrap_or_default())
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    fn terms(&self) -> Vec<String> {
        let mut left = self.0.as_micros();
        let mut terms = Vec::new();
        for (worth, spellings) in TIME_UNITS {
            let count = left / u128::from(worth);
            left %= u128::from(worth);
            if count > 0 {
                terms.push(format!("{count}{}", spellings[0]));
            }
        }
        if terms.is_empty() { vec!["0s".to_owned()] } else { terms }
    }

    fn exact(&self) -> String {
        self.terms().join(" ")
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scale = |unit: &str| Some(TIME_UNITS.iter().find(|(_, spellings)| spellings.contains(&unit))?.0);
        sum_of_terms(text, scale)
            .map(|micros| Self(Duration::from_micros(micros)))
            .ok_or_else(|| "expected a duration such as 90s or 1h 30m".to_owned())
    }
}

/// The two largest units, which is as much as a person reads.
impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms();
        out.write_str(&terms[..terms.len().min(2)].join(" "))
    }
}

serde_as_quantity!(Span, "90s");

/// A time, given outright or as a duration before now. One with no offset is in the local zone.
#[derive(Clone, Copy, Debug)]
pub struct Moment(pub Timestamp);

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ago = |span: Span| Timestamp::now().checked_sub(span.0).unwrap_or(Timestamp::MIN);
        let local = || TimeZone::system().to_timestamp(text.parse().ok()?).ok();
        let moment = text.trim_end_matches("ago").parse().map(ago).ok().or_else(|| text.parse().ok()).or_else(local);
        moment
            .map(Self)
            .ok_or_else(|| "expected a duration such as 10m, or a time such as \"2027-01-31 09:00\"".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_are_powers_of_1024() {
        for (text, bytes) in [("4G", 4 << 30), ("1.5k", 1536), ("1G 512M", 3 << 29), (" 2 GiB ", 2 << 30), ("7", 7)] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        for text in ["", "G", "-1G", "4X", "1.2.3G", "1,5G", "99999999E", "101%", "0%", "."] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_add_up() {
        for (text, millis) in [("90", 90_000), ("1h 30m", 5_400_000), ("1h30min", 5_400_000), ("0.25s", 250)] {
            assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_duration_survives_the_wire(micros: u64) {
            let span = Span(Duration::from_micros(micros));
            prop_assert_eq!(span.exact().parse(), Ok(span));
        }

        #[test]
        fn no_text_upsets_the_parsers(text in "[0-9. a-zA-Zµ%-]{0,50}") {
            if let Ok(memory) = text.parse::<Memory>() {
                prop_assert_eq!(memory.exact().parse(), Ok(memory));
            }
            if let Ok(span) = text.parse::<Span>() {
                prop_assert_eq!(span.exact().parse(), Ok(span));
            }
        }
    }
}
