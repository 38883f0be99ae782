//! The one error type: a stable code, what happened, and what to do next.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What scripts match on. A code's spelling never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Usage,
    GenerationRequired,
    InvalidRequest,
    InvalidSettings,
    PermissionDenied,
    NoSuchSeat,
    StaleGeneration,
    NameTaken,
    WrongState,
    NoTerminal,
    InsideSeat,
    BadPath,
    CommandNotFound,
    CommandNotExecutable,
    ConfinementUnavailable,
    LimitUnenforceable,
    TooMany,
    AdmissionTimeout,
    QueueFull,
    Draining,
    NeverFits,
    Withdrawn,
    LockTimeout,
    BranchTaken,
    LookupFailed,
    Git,
    DiskFull,
    HostUnreachable,
    ConnectionLost,
    NoSuchTask,
    Dirty,
    Preflight,
    Stalled,
    PortTaken,
    LedgerDamaged,
    Untrusted,
    InstallConflict,
    AuthorityUnavailable,
    ManagerFailed,
    KeeperUnreachable,
    Lost,
    Timeout,
    /// Also what a code from a newer release reads as.
    #[serde(other)]
    System,
}

impl Code {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Usage | Self::GenerationRequired => 2,
            Self::TooMany
            | Self::AdmissionTimeout
            | Self::QueueFull
            | Self::Draining
            | Self::LockTimeout
            | Self::BranchTaken
            | Self::Stalled => 75,
            Self::Timeout => 124,
            Self::CommandNotExecutable => 126,
            Self::CommandNotFound => 127,
            _ => 125,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// Why a program could not be started.
    pub fn cannot_run(program: &super::OsText, cause: io::Error) -> Self {
        let code = match cause.kind() {
            io::ErrorKind::NotFound => Code::CommandNotFound,
            io::ErrorKind::WouldBlock => Code::TooMany,
            _ => Code::CommandNotExecutable,
        };
        Self::failed(&format!("cannot run \"{:.200}\"", program.to_string()), &cause).code(code)
    }

    fn failed(what: &str, cause: &io::Error) -> Self {
        let text = cause.to_string();
        let message = format!("{what}: {}", text.split(" (os error").next().unwrap_or(&text));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(message),
            _ => Self::new(Code::System, message),
        }
    }

    pub fn disk_full(message: impl Into<String>) -> Self {
        Self::new(Code::DiskFull, message).hint("free some space; `seat rm` deletes an ended seat's home and log")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Says what was being done when a system call failed.
pub trait Context<T>: Sized {
    fn with_context(self, what: impl FnOnce() -> String) -> Result<T>;

    fn context(self, what: &str) -> Result<T> {
        self.with_context(|| what.to_owned())
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn with_context(self, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::failed(&what(), &cause.into()))
    }
}
