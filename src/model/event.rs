//! What an authority records of its seats and its own doings.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Exit, Reason, SeatId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub cursor: i64,
    pub at: Timestamp,
    pub kind: String,
    /// `None` for one about the whole host.
    pub owner_uid: Option<u32>,
    pub handle: Option<String>,
    pub message: String,
    pub hint: Option<String>,
    pub exit: Option<Exit>,
}

/// What an owner can ask to be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Notice {
    Blocked,
    Done,
    Failed,
    Limit,
}

impl Event {
    pub fn new(kind: &str, seat: Option<&SeatId>, message: impl Into<String>) -> Self {
        Self {
            cursor: 0,
            at: Timestamp::now(),
            kind: kind.to_owned(),
            owner_uid: seat.map(|id| id.owner),
            handle: seat.map(SeatId::handle),
            message: message.into(),
            hint: None,
            exit: None,
        }
    }

    /// What the owner did themselves, such as a stop, is no news to them.
    pub fn notice(&self) -> Option<Notice> {
        Some(match (&self.kind[..], self.exit) {
            (_, Some(Exit { reason: Reason::Stopped | Reason::ClientGone, .. })) => return None,
            (_, Some(Exit { reason: Reason::Timeout | Reason::OutOfMemory, .. })) | ("limit", _) => Notice::Limit,
            (_, Some(Exit { code: Some(0), .. })) | ("done", _) => Notice::Done,
            (_, Some(_)) | ("failed" | "lost" | "admission-timeout", _) => Notice::Failed,
            ("blocked", _) => Notice::Blocked,
            _ => return None,
        })
    }
}
