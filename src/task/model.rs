//! A task, as it is stored. Releases only ever add optional fields.
//!
//! Four things are kept apart: the task; a run, which is one attempt at it; the generation of that
//! run's seat; and the branch, which every run goes on with.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Generation, Name, OsText, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub command: Vec<OsText>,
    pub prompt: Option<String>,
    /// For `seat launch`. The first passes the PATH that the task was added with.
    pub options: Vec<OsText>,
    /// The commit that the branch starts at, if that is not the base's.
    pub start: Option<String>,
    pub timeout: Option<Span>,
    pub cpu_budget: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    /// `owner`, `run` or `watch`.
    pub from: String,
    pub text: String,
}

/// The commits of the base and of the branch, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub base: String,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub number: u32,
    pub generation: Generation,
    /// As it began.
    pub commits: Pair,
    pub outcome: Option<String>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Finished,
    Failed(String),
    /// A breaker stopped it.
    Tripped(String),
    /// Its seat was lost or stopped, through no doing of its own.
    Stranded(String),
    Asked(String),
    /// It exited with 75.
    Later,
    NotAdmitted(String),
    NeverRan(String),
}

/// Why a person is needed. A spelling never changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Asked,
    SameFailure,
    OutOfRetries,
    Tripped,
    Stranded,
    CannotStart,
    Dependency,
    Conflict,
    BranchRed,
    BaseRed,
    RedTogether,
    /// Something of the watch's own keeps failing.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub cause: Cause,
    pub why: String,
    /// Where a retry takes the task.
    pub resume: Box<Phase>,
    /// If either of these moves, it is taken there unasked.
    pub judged: Option<Pair>,
}

/// What came of trying to land a branch.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Landed(String),
    SentBack { cause: Cause, why: String, judged: Pair },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Waiting,
    /// Claimed. Its seat may exist already, under the key of the next run.
    Starting,
    /// Claimed by the generation of the last run.
    Running {
        /// When it last showed a sign of life, and how much CPU it had used by then.
        alive: Option<(Timestamp, u64)>,
        /// The watch is stopping it, for this.
        stopping: Option<End>,
    },
    Harvesting(End),
    /// To be retried once the base is no longer this.
    Failed {
        base: String,
        why: String,
    },
    Done,
    Landing {
        since: Timestamp,
    },
    Landed(String),
    NeedsYou(Need),
    Dropped {
        at: Timestamp,
        was_open: bool,
    },
}

/// A fault of the environment, which spends no retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub why: String,
    pub until: Timestamp,
    /// It would keep any task of the repository from starting.
    pub is_shared: bool,
    /// The run itself said when to come back.
    pub is_stated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: i64,
    pub name: Name,
    pub added_at: Timestamp,
    /// The folder that it was added in, and that repository's git folder.
    pub source: OsText,
    pub repository: OsText,
    pub branch: String,
    pub base: String,
    /// What the reaper must leave while the task is open.
    pub checkouts: Vec<OsText>,
    /// `None` for a branch that is only to be landed.
    pub work: Option<Work>,
    pub after: Vec<i64>,
    /// Relative to the top of the checkout.
    pub scope: Vec<OsText>,
    /// In place of the one in `.seat.toml`.
    pub check: Option<String>,
    pub phase: Phase,
    pub hold: Option<Hold>,
    pub notes: Vec<Note>,
    /// The last few.
    pub runs: Vec<Run>,
    pub counts: Counts,
}

/// What a person's retry sets back to nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub retries: u32,
    /// Trips and strandings.
    pub setbacks: u32,
    /// These two count only what has happened in a row.
    pub holds: u32,
    pub errors: u32,
    pub failures: Vec<String>,
}

impl Task {
    pub const SEAT_PREFIX: &str = "task-";

    pub fn new(id: i64, name: Name, source: OsText, repository: OsText, branch: String, base: String) -> Self {
        Self {
            id,
            name,
            added_at: Timestamp::now(),
            source,
            repository,
            branch,
            base,
            checkouts: Vec::new(),
            work: None,
            after: Vec::new(),
            scope: Vec::new(),
            check: None,
            phase: Phase::Waiting,
            hold: None,
            notes: Vec::new(),
            runs: Vec::new(),
            counts: Counts::default(),
        }
    }

    pub fn seat_name(&self) -> Name {
        format!("{}{}", Self::SEAT_PREFIX, self.name).parse().unwrap_or_else(|_| self.name.clone())
    }

    pub fn next_run(&self) -> u32 {
        self.runs.last().map_or(1, |run| run.number + 1)
    }

    /// What the keys of all its runs start with. No other task's do, even in another store.
    pub fn key_prefix(&self) -> String {
        format!("task-{}-{}-", self.id, self.added_at.as_microsecond())
    }

    /// Launching twice with one key gives one seat.
    pub fn key(&self, run: u32) -> String {
        format!("{}{run}", self.key_prefix())
    }

    pub fn is_claimed(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Running { .. } | Phase::Harvesting(_))
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Done | Phase::Landed(_) | Phase::Dropped { .. })
    }

    /// A task with no scope overlaps no other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.repository == other.repository && other.scope.iter().any(|path| self.touches(path.as_path()))
    }

    pub fn touches(&self, path: &std::path::Path) -> bool {
        self.scope.iter().any(|own| path.starts_with(own.as_path()) || own.as_path().starts_with(path))
    }

    /// The word for where it stands. A spelling never changes.
    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::NeedsYou(_) => "needs-you",
            Phase::Dropped { .. } => "dropped",
            _ if self.hold.is_some() => "held",
            Phase::Waiting => "waiting",
            Phase::Starting | Phase::Running { .. } | Phase::Harvesting(_) => "running",
            Phase::Failed { .. } => "failed",
            Phase::Done => "done",
            Phase::Landing { .. } => "landing",
            Phase::Landed(_) => "landed",
        }
    }
}
