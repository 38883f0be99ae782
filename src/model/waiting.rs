//! Waiting for a seat or a slot.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Span;

/// The longest that anyone may ask to wait.
pub const LONGEST_WAIT: Span = Span::seconds(30 * 86_400);

// The terms on which someone waits.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Patience {
    /// Give up after waiting this long, with status 75 [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub wait: Option<Span>,
    /// From -100 to 100; higher goes first
    #[arg(long, value_name = "N", default_value_t, allow_negative_numbers = true)]
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// From 1. It is left out of the reply to a launch that joins a long queue.
    pub place: Option<usize>,
    pub reason: String,
    pub priority: i32,
    pub deadline: Timestamp,
}

/// A launch that waits, or someone who holds a slot or waits for one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueEntry {
    pub pool: Option<String>,
    pub handle: Option<String>,
    pub pid: Option<i32>,
    pub owner_uid: u32,
    pub since: Timestamp,
    pub waiting: Option<Waiting>,
}
