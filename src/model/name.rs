//! Names, generations, and the handles made of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{OsText, printable, serde_as_string};

/// A seat's name. Its alphabet is safe in a path, a unit name and a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub const MAX_LENGTH: usize = 63;

    fn allows(character: char) -> bool {
        character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.')
    }

    /// A name for a seat that was given none. The suffix keeps unrelated runs of one program
    /// from inheriting each other's home.
    pub fn derived(program: &OsText, generation: &Generation) -> Self {
        let file = program.as_path().file_name().unwrap_or_default().to_string_lossy();
        let stem: String = file
            .chars()
            .skip_while(|character| !character.is_ascii_alphanumeric())
            .filter(|&character| Self::allows(character))
            .take(24)
            .collect();
        let stem = if stem.is_empty() { "seat" } else { &stem };
        Self(format!("{stem}-{}", &generation.0[..4]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > Self::MAX_LENGTH {
            return Err(format!("a name has at most {} characters", Self::MAX_LENGTH));
        }
        if !text.starts_with(|first: char| first.is_ascii_alphanumeric()) || !text.chars().all(Self::allows) {
            return Err(format!(
                "\"{}\" is not a name: start with an ASCII letter or digit, and go on with those, '-', '_' and '.'",
                printable(text)
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

serde_as_string!(Name);

/// The token for one life of a seat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Generation(String);

impl Generation {
    pub fn from_random(bytes: [u8; 8]) -> Self {
        const UNAMBIGUOUS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        Self(bytes.iter().map(|byte| char::from(UNAMBIGUOUS[usize::from(byte % 32)])).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Generation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            Ok(Self(text.to_owned()))
        } else {
            Err("a generation is the letters and digits after the '@' of a handle".to_owned())
        }
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

serde_as_string!(Generation);

/// A seat as a person names it: `[HOST:]NAME[@GENERATION]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub host: Option<super::Host>,
    pub name: Name,
    pub generation: Option<Generation>,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, text) = text.rsplit_once(':').map_or((None, text), |(host, rest)| (Some(host), rest));
        let (name, generation) = text.split_once('@').map_or((text, None), |(name, rest)| (name, Some(rest)));
        let (host, generation) = (host.map(str::parse).transpose()?, generation.map(str::parse).transpose()?);
        Ok(Self { host, name: name.parse()?, generation })
    }
}

/// One life of a seat, as the host knows it. Its unit and socket are named after it, so either
/// can be traced to its owner without the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SeatId {
    pub owner: u32,
    pub name: Name,
    pub generation: Generation,
}

impl SeatId {
    pub fn handle(&self) -> String {
        format!("{}@{}", self.name, self.generation)
    }

    pub fn unit(&self) -> String {
        format!("seat-{}-{}-{}.scope", self.owner, self.name, self.generation)
    }

    pub fn socket(&self) -> String {
        format!("{}-{}-{}.sock", self.owner, self.name, self.generation)
    }

    /// The name of the seat's dedicated user.
    pub fn user(&self) -> String {
        format!("seat-{}", self.generation)
    }

    /// The inverse of [`Self::unit`] and [`Self::socket`].
    pub fn from_file_name(file: &str) -> Option<Self> {
        let stem = file.strip_suffix(".sock").or_else(|| file.strip_prefix("seat-")?.strip_suffix(".scope"))?;
        let (owner, rest) = stem.split_once('-')?;
        let (name, generation) = rest.rsplit_once('-')?;
        Some(Self { owner: owner.parse().ok()?, name: name.parse().ok()?, generation: generation.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_leave_a_folder_or_a_unit_are_refused() {
        for text in ["", ".", "..", "-x", "a/b", "a b", "a@b", "a:b", "é", "a\n", &"x".repeat(64)] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_derived_name_is_always_a_name() {
        let generation = Generation::from_random([1; 8]);
        for (program, name) in [("/usr/bin/python3", "python3-1111"), ("./-é x", "x-1111"), ("..", "seat-1111")] {
            assert_eq!(Name::derived(&program.into(), &generation), name.parse().unwrap());
        }
    }

    #[test]
    fn a_unit_or_socket_leads_back_to_its_seat() {
        let id = SeatId { owner: 1000, name: "my-api.2".parse().unwrap(), generation: Generation::from_random([9; 8]) };
        assert_eq!(SeatId::from_file_name(&id.unit()).as_ref(), Some(&id));
        assert_eq!(SeatId::from_file_name(&id.socket()), Some(id));
        assert_eq!(SeatId::from_file_name("seat-keepers-abc.scope"), None);
    }
}
