//! `config.toml`. The host's file and an owner's have the same form.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::admission::{Admission, Slots};
use crate::model::{
    Bytes, Code, Context, ControlKey, Destination, Error, Host, LONGEST_WAIT, LimitRequest, Memory, Name, Net, Notice,
    Percent, Result, Span,
};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub access: Access,
    pub uids: UidRange,
    pub admission: Admission,
    pub slots: Slots,
    pub limits: LimitRequest,
    pub stop: Stop,
    pub logs: Logs,
    pub history: History,
    pub launch: Launch,
    pub attach: Attach,
    pub notify: Notify,
    pub remote: Remote,
    pub tasks: super::TaskSettings,
}

/// Who, besides root, may use an installed authority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub regular_users: bool,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

impl Default for Access {
    fn default() -> Self {
        Self { regular_users: true, users: Vec::new(), groups: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UidRange {
    pub first: u32,
    pub last: u32,
}

impl UidRange {
    pub fn contains(self, uid: u32) -> bool {
        (self.first..=self.last).contains(&uid)
    }
}

impl Default for UidRange {
    fn default() -> Self {
        Self { first: 70_000, last: 74_095 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    pub grace: Span,
}

impl Default for Stop {
    fn default() -> Self {
        Self { grace: Span::seconds(5) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    pub max_size: Bytes,
}

impl Default for Logs {
    fn default() -> Self {
        Self { max_size: Bytes(16 << 20) }
    }
}

/// How long ended seats are remembered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub keep: Span,
    /// For each owner.
    pub max_seats: u32,
}

impl Default for History {
    fn default() -> Self {
        Self { keep: Span::seconds(30 * 86_400), max_seats: 10_000 }
    }
}

/// What an owner adds to every launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    pub env: Vec<String>,
    pub mounts: Vec<String>,
    pub net: Option<Net>,
    pub allow: Vec<Destination>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// For `sh -c`.
    pub command: Option<String>,
    pub on: Vec<Notice>,
}

impl Default for Notify {
    fn default() -> Self {
        Self { command: None, on: vec![Notice::Blocked, Notice::Done, Notice::Failed, Notice::Limit] }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Attach {
    pub detach_key: ControlKey,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Remote {
    /// What `list` and `top` merge with this host.
    pub hosts: Vec<Host>,
}

/// A mistake is named with its line.
pub(super) fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    if text.len() as u64 > LARGEST_FILE {
        return Err(format!("the file is larger than {}", Bytes(LARGEST_FILE)));
    }
    toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.iter().filter(|&&byte| byte == b'\n').count();
        let source = text.lines().nth(line).unwrap_or_default().trim();
        format!("line {} (`{source:.80}`): {}", line + 1, error.message())
    })
}

impl Settings {
    /// Whether a section is read from the owner's file, and not from the authority's.
    pub fn is_owners(section: &str) -> bool {
        ["attach", "launch", "notify", "remote", "tasks"].contains(&section)
    }

    /// The sections that a file has, if it can be read.
    pub fn sections(path: &Path) -> Vec<String> {
        let table = Self::read(path).ok().and_then(|text| parse_toml::<toml::Table>(&text).ok());
        table
            .into_iter()
            .flatten()
            .filter(|(_, keys)| keys.as_table().is_some_and(|keys| !keys.is_empty()))
            .map(|(name, _)| name)
            .collect()
    }

    /// A file that does not exist reads as an empty one.
    pub fn read(path: &Path) -> Result<String> {
        let mut text = String::new();
        // A FIFO in its place must not hang whoever reads it.
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        match opened.and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(text),
            read => read
                .map(|_| text)
                .with_context(|| format!("cannot read {}", path.display()))
                .map_err(|error| error.code(Code::InvalidSettings).hint("it must be a readable file, saved as UTF-8")),
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&Self::read(path)?).map_err(|problem| {
            Error::new(Code::InvalidSettings, format!("{}: {problem}", path.display()))
                .hint("mend the file; it is read again at once")
        })
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut settings: Self = parse_toml(text)?;
        settings.limits.memory.get_or_insert(Memory::Share(Percent(50)));
        settings.limits.tasks.get_or_insert(4096);
        settings.validate()?;
        Ok(settings)
    }

    fn validate(&self) -> Result<(), String> {
        let UidRange { first, last } = self.uids;
        if first < 1000 || first > last || last > i32::MAX as u32 {
            return Err(format!("uids.first and uids.last must rise from 1000 to at most {}", i32::MAX));
        }
        if self.logs.max_size < Bytes(64 << 10) {
            return Err("logs.max_size must be at least 64K".to_owned());
        }
        if self.history.max_seats == 0 {
            return Err("history.max_seats must be at least 1".to_owned());
        }
        let pressures =
            [self.admission.max_memory_pressure, self.admission.max_io_pressure, self.admission.max_cpu_pressure];
        if pressures.iter().any(|pressure| pressure.0 > 100) {
            return Err("a pressure is at most 100%".to_owned());
        }
        if self.admission.wait > LONGEST_WAIT {
            return Err("admission.wait must be at most 30 days".to_owned());
        }
        self.slots.0.keys().try_for_each(|pool| pool.parse::<Name>().map(drop))?;
        self.tasks.validate().and(self.limits.validate())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Memory;

    #[test]
    fn a_file_saved_with_crlf_and_a_bom_reads_like_a_clean_one() {
        let clean = "# mine\n[limits]\nmemory = \"4G\"\n\n[stop]\ngrace = 30\n";
        let settings = Settings::parse(clean).unwrap();
        assert_eq!(settings.limits.memory, Some(Memory::Bytes(Bytes(4 << 30))));
        assert_eq!(settings.stop.grace, Span::seconds(30));
        assert_eq!(Settings::parse(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), Ok(settings));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            (
                "[limits]\nmemroy = \"4G\"",
                "line 2 (`memroy = \"4G\"`): unknown field `memroy`, expected one of `memory`",
            ),
            ("\n\n[limits]\nmemory = \"4 gigs\"", "line 4 (`memory = \"4 gigs\"`): expected a size such as"),
            ("[limits]\nmemory = 4G", "line 2 (`memory = 4G`): "),
            ("[limits]\nmemory = 4096", "at least 4M; a bare number counts bytes"),
            ("[uids]\nfirst = 0", "uids.first"),
        ] {
            let problem = Settings::parse(text).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
