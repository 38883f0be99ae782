//! What an owner asks to have run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::{Bytes, Code, Destination, Error, Furnishing, Memory, Net, OsText, Percent, Published, Result, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Confine {
    /// A UID of its own, and private namespaces
    Dedicated,
    /// The owner's UID, and private namespaces
    SharedUid,
    /// The owner's UID and the host's files; only the limits apply
    None,
}

/// The size of a terminal, in cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    pub const DEFAULT: Self = Self { columns: 80, rows: 24 };
    const LARGEST: Self = Self { columns: 1000, rows: 500 };

    /// The size that a seat takes from a terminal. One that reports 0 does not know its size.
    pub fn usable(self) -> Option<Self> {
        (self.columns > 0 && self.rows > 0)
            .then(|| Self { columns: self.columns.min(Self::LARGEST.columns), rows: self.rows.min(Self::LARGEST.rows) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MountRequest {
    pub path: OsText,
    #[serde(default)]
    pub writable: bool,
}

impl MountRequest {
    /// Reads `PATH`, `PATH:ro` or `PATH:rw`.
    pub fn parse(text: &OsStr) -> Self {
        let bytes = text.as_bytes();
        let writable = bytes.strip_suffix(b":rw");
        let path = writable.or(bytes.strip_suffix(b":ro")).unwrap_or(bytes);
        Self { path: OsStr::from_bytes(path).into(), writable: writable.is_some() }
    }
}

/// An environment variable. It has no `Debug`, since values are often secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub name: OsText,
    pub value: OsText,
}

impl Variable {
    pub fn new(name: impl Into<OsText>, value: impl Into<OsText>) -> Self {
        Self { name: name.into(), value: value.into() }
    }

    /// The value of `name` in `environment`, where the last mention wins.
    pub fn find<'a>(environment: &'a [Self], name: &str) -> Option<&'a OsText> {
        environment.iter().rev().find(|variable| variable.name.as_os_str() == name).map(|found| &found.value)
    }
}

/// The limits that a host may be unable to enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Memory,
    Tasks,
    Cpu,
}

// Limits as asked for, in a launch or in settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct LimitRequest {
    /// Most memory for the whole seat, such as 4G or 25% [default: 50%]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Memory>,
    /// Most processes and threads [default: 4096]
    #[arg(long, value_name = "N")]
    pub tasks: Option<u32>,
    /// Most CPU time, where 100% is one core
    #[arg(long, value_name = "PERCENT")]
    pub cpu: Option<Percent>,
    /// Stop the seat after this long, such as 90s or "1h 30m"
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,
}

impl LimitRequest {
    const LEAST_MEMORY: Bytes = Bytes(4 << 20);
    /// The seat's init and its program, up to the kernel's own ceiling.
    const TASKS: std::ops::RangeInclusive<u32> = 2..=4_194_304;

    pub fn validate(&self) -> Result<(), String> {
        if matches!(self.memory, Some(Memory::Bytes(bytes)) if bytes < Self::LEAST_MEMORY) {
            return Err(format!(
                "the memory limit must be at least {}; a bare number counts bytes",
                Self::LEAST_MEMORY
            ));
        }
        if self.tasks.is_some_and(|tasks| !Self::TASKS.contains(&tasks)) {
            return Err(format!("the tasks limit must be from {} to {}", Self::TASKS.start(), Self::TASKS.end()));
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err("the timeout must be above zero; leave it out for none".to_owned());
        }
        Ok(())
    }
}

/// Limits as they are in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: Option<u64>,
    pub tasks: Option<u32>,
    pub cpu_percent: Option<u32>,
    pub timeout: Option<Span>,
    /// Defaults that this host cannot enforce.
    pub unenforced: Vec<Limit>,
}

/// Everything needed to run a seat again, except the values of its environment.
///
/// A field that a release adds is left out while it is not used, so that an older one takes the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// Empty means the owner's shell.
    #[serde(default)]
    pub command: Vec<OsText>,
    pub directory: OsText,
    /// The owner's home, where it is not the one in the user database.
    pub home: Option<OsText>,
    /// Without a terminal the program gets pipes.
    pub terminal: Option<Size>,
    pub confine: Option<Confine>,
    #[serde(default)]
    pub mounts: Vec<MountRequest>,
    #[serde(default)]
    pub limits: LimitRequest,
    pub umask: Option<u32>,
    /// A shell script that runs inside the seat before the command, which it keeps from running if it fails.
    pub setup: Option<String>,
    /// A command that runs as the owner, unconfined, before the seat's end is told.
    #[serde(default)]
    pub after_end: Vec<OsText>,
    /// No two living seats of an owner have the same.
    pub exclusive: Option<OsText>,
    /// These two only label the seat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(default, skip_serializing_if = "Furnishing::is_empty")]
    pub furnishing: Furnishing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub net: Option<Net>,
    /// With any, the seat has a network of its own and a proxy to these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Destination>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<Published>,
    /// The socket of the agent to relay to, until an attach brings another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_agent: Option<OsText>,
    /// The owner's settings file, where it is not `~/.config/seat/config.toml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<OsText>,
    /// Whether to run the `notify.command` of those settings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
    /// A caller's mistake, or what a newer release stored. Such a spec is kept, and never run.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

impl Spec {
    const MOST_MOUNTS: usize = 256;
    const MOST_HOSTS: usize = 1024;
    const MOST_PORTS: usize = 64;
    const LONGEST_PATH: usize = 4095;

    pub fn is_isolated(&self) -> bool {
        self.net == Some(Net::None) || !self.allow.is_empty()
    }

    /// The published ports that are not on the host's loopback already.
    pub fn forwarded(&self) -> impl Iterator<Item = Published> {
        self.publish.iter().copied().filter(|ports| self.is_isolated() || ports.outside != ports.inside)
    }

    pub fn settings_file(&self, usual_home: &OsText) -> OsText {
        let home = self.home.as_ref().unwrap_or(usual_home).as_path();
        self.settings.clone().unwrap_or_else(|| home.join(".config/seat/config.toml").into())
    }

    fn validate_access(&self) -> Result<(), String> {
        if self.allow.len() > Self::MOST_HOSTS || self.publish.len() > Self::MOST_PORTS {
            return Err(format!("a seat has at most {} hosts and {} ports", Self::MOST_HOSTS, Self::MOST_PORTS));
        }
        if self.net.is_some() && !self.allow.is_empty() {
            return Err("a seat with a list of hosts has no other network".to_owned());
        }
        if self.confine == Some(Confine::None) && (self.is_isolated() || self.ssh_agent.is_some()) {
            return Err("`--confine none` has the host's network and agent, and can be given no others".to_owned());
        }
        if [&self.profile, &self.branch].iter().any(|label| label.as_ref().is_some_and(|label| label.len() > 255)) {
            return Err("the name of a profile or a branch has at most 255 bytes".to_owned());
        }
        self.furnishing.validate()
    }

    pub fn validate(&self) -> Result<()> {
        let invalid = |message: String| Err(Error::new(Code::Usage, message));
        if let Some(field) = self.unknown.keys().next() {
            return Err(Error::new(Code::InvalidRequest, format!("the spec has the unknown field `{field:.64}`"))
                .hint("it is misspelt, or from a newer release"));
        }
        if self.mounts.len() > Self::MOST_MOUNTS {
            return invalid(format!("a seat has at most {} mounts", Self::MOST_MOUNTS));
        }
        let mounts = self.mounts.iter().map(|mount| &mount.path);
        for path in mounts.chain([&self.directory]).chain(&self.home).chain(&self.ssh_agent).chain(&self.settings) {
            if path.as_bytes().len() > Self::LONGEST_PATH {
                return invalid(format!("a path has at most {} bytes", Self::LONGEST_PATH));
            }
            if !path.as_path().is_absolute() {
                return invalid(format!("\"{path}\" is not an absolute path"));
            }
        }
        self.limits.validate().and_then(|()| self.validate_access()).or_else(invalid)
    }
}
