//! A key held with Ctrl, as settings name it.

use std::fmt;
use std::str::FromStr;

use super::serde_as_string;

/// The ASCII control code that the key sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ControlKey(u8);

impl ControlKey {
    pub fn byte(self) -> u8 {
        self.0
    }

    /// Whether `character` with Ctrl is this key. Some have a second spelling on the digit row.
    pub fn is_typed_as(self, character: u32) -> bool {
        let others: &[u8] = match self.0 {
            0x00 => b" 2",
            0x1c => b"4",
            0x1d => b"5",
            0x1e => b"6",
            0x1f => b"7-/",
            _ => b"",
        };
        u8::try_from(character)
            .is_ok_and(|typed| typed.to_ascii_uppercase() == self.0 + 0x40 || others.contains(&typed))
    }
}

/// Ctrl-^, which neither readline, zsh, fish nor the terminal driver uses.
impl Default for ControlKey {
    fn default() -> Self {
        Self(0x1e)
    }
}

impl FromStr for ControlKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let key = ["CTRL-", "CTRL+", "C-", "^"].iter().find_map(|prefix| upper.strip_prefix(prefix));
        match key.map(str::as_bytes) {
            Some(b"SPACE") => Ok(Self(0)),
            Some([b'H' | b'I' | b'J' | b'M' | b'[']) => {
                Err("a terminal sends that for Backspace, Tab, Enter or Escape".to_owned())
            }
            Some(&[key @ b'@'..=b'_']) => Ok(Self(key - 0x40)),
            _ => Err("expected a key such as \"ctrl-^\", \"ctrl-]\" or \"ctrl-q\"".to_owned()),
        }
    }
}

impl fmt::Display for ControlKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Ctrl-{}", char::from(self.0 + 0x40))
    }
}

serde_as_string!(ControlKey);
