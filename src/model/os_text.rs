//! Arguments and paths, which need not be UTF-8, as JSON strings.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Any bytes but NUL.
///
/// In JSON, valid UTF-8 stands for itself and any other byte is NUL and two hex digits. No
/// argument or path can hold a NUL, so ordinary strings never need escaping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OsText(OsString);

impl OsText {
    pub fn as_os_str(&self) -> &OsStr {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn encode(&self) -> String {
        let mut text = String::with_capacity(self.0.len());
        for chunk in self.as_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let _ = write!(text, "\0{byte:02x}");
            }
        }
        text
    }

    fn decode(text: &str) -> Option<Self> {
        let mut parts = text.split('\0');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii())?);
            bytes.extend_from_slice(rest.as_bytes());
        }
        Some(Self(OsString::from_vec(bytes)))
    }
}

impl<T: AsRef<OsStr>> From<T> for OsText {
    fn from(text: T) -> Self {
        Self(text.as_ref().to_owned())
    }
}

/// Safe to show on a terminal.
impl fmt::Display for OsText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&super::printable(&self.encode().replace('\0', "\\x")))
    }
}

impl Serialize for OsText {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.encode())
    }
}

impl<'de> Deserialize<'de> for OsText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::decode(&String::deserialize(input)?)
            .ok_or_else(|| de::Error::custom("a NUL must be followed by two hex digits, 80 to ff"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_argument_survives_json(bytes in prop::collection::vec(1..=255u8, 0..40)) {
            let text = OsText::from(OsStr::from_bytes(&bytes));
            let json = serde_json::to_string(&text).unwrap();
            prop_assert_eq!(serde_json::from_str::<OsText>(&json).unwrap(), text);
        }
    }

    #[test]
    fn a_nul_cannot_be_smuggled_in() {
        for json in [r#""a\u0000""#, r#""\u000000""#, r#""\u0000zz""#] {
            assert!(serde_json::from_str::<OsText>(json).is_err(), "{json}");
        }
    }
}
