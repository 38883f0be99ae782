//! Another host, as ssh knows it.

use std::fmt;
use std::str::FromStr;

use super::{printable, serde_as_string};

/// Its alphabet is safe in an argument of ssh's and on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(String);

impl Host {
    /// `local` names this host, with no ssh.
    pub fn is_local(&self) -> bool {
        self.0 == "local"
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@:/".contains(&byte));
        if is_plain && (1..=255).contains(&text.len()) && !text.starts_with('-') && !text.contains("@-") {
            return Ok(Self(text.to_owned()));
        }
        Err(format!("\"{:.64}\" is not a host: expected a name from your ssh settings, or USER@HOST", printable(text)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

serde_as_string!(Host);
