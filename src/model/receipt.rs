//! How a seat ended, and what it used.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Signaled,
    Stopped,
    Timeout,
    OutOfMemory,
    /// The client that held the seat's pipes died.
    ClientGone,
    /// Also what a reason from a newer release reads as.
    #[serde(other)]
    Exited,
}

/// The program's wait status: a code or a signal, never both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<u8>,
    pub signal: Option<u8>,
    pub reason: Reason,
}

impl Exit {
    pub fn from_wait_status(status: i32, reason: Option<Reason>) -> Self {
        if libc::WIFSIGNALED(status) {
            Self { code: None, signal: Some(libc::WTERMSIG(status) as u8), reason: reason.unwrap_or(Reason::Signaled) }
        } else {
            Self { code: Some(libc::WEXITSTATUS(status) as u8), signal: None, reason: reason.unwrap_or(Reason::Exited) }
        }
    }

    /// What a command that waited for the program exits with.
    pub fn status(self) -> u8 {
        match (self.reason, self.code) {
            (Reason::Timeout, _) => 124,
            (_, Some(code)) => code,
            (_, None) => 128 | self.signal.unwrap_or(0),
        }
    }
}

/// What a seat has used. A figure that the host cannot measure is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_usec: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub memory_peak_bytes: Option<u64>,
    pub tasks: Option<u64>,
    pub tasks_peak: Option<u64>,
    pub limit_hits: LimitHits,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitHits {
    /// Processes killed for want of memory.
    pub memory: Option<u64>,
    /// Forks refused.
    pub tasks: Option<u64>,
    /// Periods in which the seat was throttled.
    pub cpu: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Exited(Exit),
    /// The program never ran.
    Failed(Error),
    /// Nobody saw the program end.
    Lost(Error),
}

impl Outcome {
    pub fn lost(why: &str) -> Self {
        Self::Lost(Error::new(super::Code::Lost, format!("the seat's exit status is not known: {why}")))
    }
}

/// What a keeper leaves behind. Releases only ever add optional fields to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub outcome: Outcome,
    pub started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    pub usage: Usage,
    /// Git hooks, and settings that can run a program, that changed while the seat ran.
    pub git_settings_changed: Vec<String>,
    /// Output that the log could not hold because its disk was full.
    pub log_dropped_bytes: u64,
    /// What the command that runs after the end printed.
    #[serde(default)]
    pub after_end: Vec<String>,
}

impl Receipt {
    /// Space for a receipt is set aside at launch, so that a full disk cannot refuse it.
    pub const MOST_BYTES: u64 = 32 << 10;

    /// A receipt for an end about which nothing else is known.
    pub fn bare(outcome: Outcome, ended_at: Timestamp) -> Self {
        Self {
            outcome,
            started_at: None,
            ended_at,
            usage: Usage::default(),
            git_settings_changed: Vec::new(),
            log_dropped_bytes: 0,
            after_end: Vec::new(),
        }
    }
}
