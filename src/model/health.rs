//! An authority and its host, at one moment.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Limit, OsText};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Installed, as root, for every user that the settings admit.
    System,
    /// Started by root's first command, for root and the user behind sudo.
    OnDemand,
    /// Run by one user, for that user.
    User,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gauge {
    pub used: u64,
    pub most: u64,
}

impl Gauge {
    pub fn is_nearly_full(self) -> bool {
        self.used.saturating_mul(100) >= self.most.saturating_mul(85)
    }
}

/// A scope or a socket that the ledger has no record of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Residue {
    pub handle: String,
    pub owner_uid: u32,
    /// Whether a rebuild of the ledger would take it up as a seat again.
    pub can_be_adopted: bool,
}

/// The share of the last ten seconds, in percent, that work was stalled for want of each.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pressure {
    pub memory: Option<f32>,
    pub io: Option<f32>,
    pub cpu: Option<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Health {
    pub version: String,
    pub program: OsText,
    pub pid: u32,
    pub mode: Mode,
    pub started_at: Timestamp,
    pub draining: bool,
    pub seats: Gauge,
    pub waiting: usize,
    pub enforces: Vec<Limit>,
    pub slice_tasks: Option<Gauge>,
    pub slice_memory: Option<Gauge>,
    pub disk: Option<Gauge>,
    pub pressure: Pressure,
    pub residue: Vec<Residue>,
}
