//! A seat, as `--json`, the API and the ledger show it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Activity, Confine, Error, Exit, Generation, Limits, Name, OsText, Outcome, Receipt, SeatId, Usage, Waiting,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Queued,
    Starting,
    Running,
    Paused,
    Stopping,
    Exited,
    Failed,
    Lost,
}

impl State {
    /// Whether the program has yet to run or to fail.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Queued | Self::Starting)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Exited | Self::Failed | Self::Lost)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub name: Name,
    pub generation: Generation,
    pub handle: String,
    pub state: State,
    pub waiting: Option<Waiting>,
    pub activity: Activity,
    /// Whether the activity is the program's own word. If not, it is judged from output and CPU.
    pub reports: bool,
    /// What the program said with its activity, and the title that it gave its terminal.
    pub message: Option<String>,
    pub title: Option<String>,
    pub owner: String,
    pub owner_uid: u32,
    /// The UID that the program runs as.
    pub uid: Option<u32>,
    pub unit: Option<String>,
    /// As `/proc/PID/cgroup` shows it.
    pub cgroup: Option<String>,
    /// The program's, as the host sees it.
    pub pid: Option<u32>,
    pub keeper_pid: Option<u32>,
    pub workspace: Option<OsText>,
    pub exit: Option<Exit>,
    /// Why the seat failed or was lost.
    pub error: Option<Error>,
    pub command: Vec<OsText>,
    pub confine: Confine,
    pub profile: Option<String>,
    /// Of its private checkout.
    pub branch: Option<String>,
    /// `host`, `none`, or `proxy` for a seat with a list of hosts.
    #[serde(default = "host_network")]
    pub network: String,
    #[serde(default)]
    pub ssh_agent: bool,
    pub terminal: bool,
    /// The names of the variables that the owner passed.
    pub environment: Vec<OsText>,
    pub key: Option<String>,
    pub limits: Limits,
    pub usage: Usage,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// What the owner should know about how the seat was set up.
    pub notes: Vec<String>,
    pub git_settings_changed: Vec<String>,
    pub log_dropped_bytes: u64,
    /// What the command that runs after the end printed.
    pub after_end: Vec<String>,
    /// The private home, at its path on the host.
    pub home: Option<OsText>,
    /// The folder of the log and the receipt.
    pub log: OsText,
    /// The keeper's socket, while there is a keeper.
    pub socket: Option<OsText>,
}

fn host_network() -> String {
    "host".to_owned()
}

impl Seat {
    pub fn id(&self) -> SeatId {
        SeatId { owner: self.owner_uid, name: self.name.clone(), generation: self.generation.clone() }
    }

    pub fn apply(&mut self, receipt: Receipt) {
        (self.state, self.exit, self.error) = match receipt.outcome {
            Outcome::Exited(exit) => (State::Exited, Some(exit), None),
            Outcome::Failed(error) => (State::Failed, None, Some(error)),
            Outcome::Lost(error) => (State::Lost, None, Some(error)),
        };
        self.activity = if self.state == State::Exited { Activity::Done } else { Activity::Unknown };
        (self.waiting, self.reports, self.message, self.title) = (None, false, None, None);
        self.started_at = receipt.started_at.or(self.started_at);
        self.ended_at = Some(receipt.ended_at);
        self.usage = receipt.usage;
        self.git_settings_changed = receipt.git_settings_changed;
        self.log_dropped_bytes = receipt.log_dropped_bytes;
        self.after_end = receipt.after_end;
        self.keeper_pid = None;
        self.socket = None;
    }
}

/// As much of a seat as a line of `seat list` shows.
#[derive(Serialize, Deserialize)]
pub struct Glance {
    pub handle: String,
    pub owner: String,
    pub state: State,
    pub activity: Activity,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    pub command: Vec<OsText>,
}

impl Glance {
    pub fn of(seat: &Seat) -> Self {
        let Seat { state, activity, created_at, ended_at, exit, .. } = *seat;
        let (handle, owner, command) = (seat.handle.clone(), seat.owner.clone(), seat.command.clone());
        Self { handle, owner, state, activity, created_at, ended_at, exit, command }
    }
}
