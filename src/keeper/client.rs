//! One connection to a keeper, and how fast output may go to it.

use std::time::{Duration, Instant};

use crate::protocol::keeper::{Attachment, Event, INPUT_WINDOW};
use crate::protocol::{Stream, Wire};

/// Output that may wait for one client. Past it the program is held, or the client is skipped.
const MOST_BACKLOG: usize = 256 << 10;

/// A terminal earns the right to hold the program back by reading: this long for each byte, up to
/// [`MOST_PATIENCE`]. So one that keeps up 2.5 MB/s misses nothing, and a dead one costs one pause.
const PATIENCE_PER_BYTE: Duration = Duration::from_nanos(400);
const MOST_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Role {
    /// Wants only to hear of the end.
    Watcher,
    Follower,
    Authority,
    Attached(Attachment),
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    KeepingUp,
    Holding { since: Instant },
    Skipped,
}

pub struct Client {
    pub wire: Wire,
    pub role: Role,
    /// The seat's pipes are this client's, and it stops when the client dies.
    pub tethered: bool,
    pub gone: bool,
    pub unacknowledged_input: usize,
    pace: Pace,
    patience: Duration,
}

impl Client {
    pub fn new(wire: Wire, role: Role) -> Self {
        Self {
            wire,
            role,
            tethered: false,
            gone: false,
            unacknowledged_input: 0,
            pace: Pace::KeepingUp,
            patience: MOST_PATIENCE,
        }
    }

    pub fn attachment(&self) -> Option<Attachment> {
        match self.role {
            Role::Attached(attachment) => Some(attachment),
            _ => None,
        }
    }

    pub fn is_lossless(&self) -> bool {
        self.attachment().is_some_and(|attachment| attachment.lossless)
    }

    /// A client that asks and never reads the answers is dropped, so that they cannot pile up.
    pub fn tell(&mut self, event: &Event) {
        self.gone |= self.wire.backlog() > 64 * MOST_BACKLOG;
        self.wire.put(event);
    }

    pub fn offer(&mut self, stream: Stream, bytes: &[u8]) {
        match self.role {
            Role::Attached(_) if self.pace != Pace::Skipped => {
                self.wire.put_data(stream, bytes);
                self.patience = MOST_PATIENCE.min(self.patience + PATIENCE_PER_BYTE * bytes.len() as u32);
            }
            Role::Follower if self.wire.backlog() == 0 => self.tell(&Event::LogGrew),
            _ => {}
        }
    }

    /// Acknowledges input in batches, so that a key costs one message and not two.
    pub fn acknowledge_input(&mut self) {
        if self.unacknowledged_input >= INPUT_WINDOW / 4 {
            let consumed = std::mem::take(&mut self.unacknowledged_input);
            self.tell(&Event::Consumed(consumed));
        }
    }

    /// Sends what the socket takes. Returns whether the client has just caught up after a skip.
    pub fn flush(&mut self) -> bool {
        self.gone |= self.wire.flush().is_err();
        let backlog = self.wire.backlog();
        let was_skipped = self.pace == Pace::Skipped;
        self.pace = match self.pace {
            Pace::KeepingUp if backlog > MOST_BACKLOG && self.attachment().is_some() => {
                Pace::Holding { since: Instant::now() }
            }
            Pace::Holding { since } if backlog <= MOST_BACKLOG / 2 => {
                self.patience = self.patience.saturating_sub(since.elapsed());
                Pace::KeepingUp
            }
            Pace::Holding { .. } if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) => {
                self.patience = Duration::ZERO;
                Pace::Skipped
            }
            Pace::Skipped if backlog == 0 => Pace::KeepingUp,
            pace => pace,
        };
        was_skipped && self.pace != Pace::Skipped
    }

    pub fn holds_program_back(&self) -> bool {
        matches!(self.pace, Pace::Holding { .. })
    }

    /// When patience with this client runs out.
    pub fn deadline(&self) -> Option<Instant> {
        match self.pace {
            Pace::Holding { since } if !self.is_lossless() => Some(since + self.patience),
            _ => None,
        }
    }
}
