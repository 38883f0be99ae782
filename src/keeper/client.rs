//! One connection to a keeper, and how fast output may go to it.

use std::time::{Duration, Instant};

use crate::protocol::keeper::{Attachment, Event, INPUT_WINDOW, Status};
use crate::protocol::{Stream, Wire};

/// Output that may wait for one client. Past it the program is held, or the client is skipped.
const MOST_BACKLOG: usize = 256 << 10;

/// A terminal earns the right to hold the program back by reading: this long for each byte, up to
/// [`MOST_PATIENCE`]. So one that keeps up 2.5 MB/s misses nothing, and a dead one costs one pause.
const PATIENCE_PER_BYTE: Duration = Duration::from_nanos(400);
const MOST_PATIENCE: Duration = Duration::from_millis(500);

/// A program may change its title as fast as it can print. Past a burst, news of it is this far apart.
const NEWS_GAP: Duration = Duration::from_millis(50);
const NEWS_BURST: Duration = Duration::from_secs(1);

const FRAME_GAP: Duration = Duration::from_millis(16);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Hears only of the end, and the answers to its requests.
    Bystander,
    /// Hears when the log grows.
    Follower,
    /// Hears of every change of status.
    Watcher,
    Authority,
    Attached(Attachment),
    /// Carries the input of the attached client with this number.
    Typist(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    KeepingUp,
    Holding {
        since: Instant,
    },
    /// It has been sent this many rows of history.
    Skipped {
        seen: u64,
    },
}

/// A terminal of another size than the seat's. It is sent frames, and not the program's bytes.
pub struct Mirror {
    /// How many rows of history it has, and which modes.
    pub seen: u64,
    pub modes: String,
    pub drawn_at: Instant,
    pub is_stale: bool,
}

pub struct Client {
    pub wire: Wire,
    pub role: Role,
    /// The command that this client deals with, in place of the program.
    pub job: Option<u32>,
    /// The seat's pipes are this client's, and it stops when the client dies.
    pub tethered: bool,
    pub gone: bool,
    pub mirror: Option<Mirror>,
    pub active_at: Instant,
    pub unacknowledged_input: usize,
    /// The text of a send that has not been asked for yet.
    pub draft: Vec<u8>,
    pub told: Option<Status>,
    news_paid_until: Instant,
    has_news: bool,
    pace: Pace,
    patience: Duration,
}

impl Client {
    pub fn new(wire: Wire, role: Role) -> Self {
        Self {
            wire,
            role,
            job: None,
            tethered: false,
            gone: false,
            mirror: None,
            active_at: Instant::now(),
            unacknowledged_input: 0,
            draft: Vec::new(),
            told: None,
            news_paid_until: Instant::now(),
            has_news: false,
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

    pub fn sees_program(&self) -> bool {
        self.attachment().is_some() && self.job.is_none()
    }

    fn is_skipped(&self) -> bool {
        matches!(self.pace, Pace::Skipped { .. })
    }

    /// Whether this is a terminal that shows the seat's screen as it is now.
    pub fn is_painted(&self) -> bool {
        self.sees_program() && !self.is_lossless() && !self.is_skipped()
    }

    pub fn can_answer(&self) -> bool {
        self.is_painted() && self.mirror.is_none() && self.attachment().is_some_and(|attachment| attachment.answers)
    }

    /// A client that asks and never reads the answers is dropped, so that they cannot pile up.
    pub fn tell(&mut self, event: &Event) {
        self.gone |= self.wire.backlog() > 64 * MOST_BACKLOG;
        self.wire.put(event);
    }

    pub fn offer(&mut self, stream: Stream, bytes: &[u8]) {
        if let Some(mirror) = &mut self.mirror {
            mirror.is_stale = true;
        } else if !self.is_skipped() {
            self.wire.put_data(stream, bytes);
            self.patience = MOST_PATIENCE.min(self.patience + PATIENCE_PER_BYTE * bytes.len() as u32);
        }
    }

    pub fn log_grew(&mut self) {
        if self.role == Role::Follower && self.wire.backlog() == 0 {
            self.tell(&Event::LogGrew);
        }
    }

    pub fn announce(&mut self, status: &Status) {
        self.has_news = matches!(self.role, Role::Authority | Role::Watcher) && self.told.as_ref() != Some(status);
        if !self.has_news {
            return;
        }
        let (now, is_urgent) = (Instant::now(), self.told.as_ref().is_none_or(|told| told.state != status.state));
        if is_urgent || (self.news_paid_until <= now + NEWS_BURST && self.wire.backlog() == 0) {
            self.news_paid_until = self.news_paid_until.max(now) + NEWS_GAP;
            (self.told, self.has_news) = (Some(status.clone()), false);
            self.tell(&Event::Status(status.clone()));
        }
    }

    /// Acknowledges input in batches, so that a key costs one message and not two.
    pub fn acknowledge_input(&mut self) {
        if self.unacknowledged_input >= INPUT_WINDOW / 4 {
            let consumed = std::mem::take(&mut self.unacknowledged_input);
            self.tell(&Event::Consumed(consumed));
        }
    }

    /// Sends what the socket takes, when `scrolled` rows of history have been offered. If the client
    /// has just caught up after a skip, returns how many of those it was sent.
    pub fn flush(&mut self, scrolled: impl FnOnce() -> u64) -> Option<u64> {
        self.gone |= self.wire.flush().is_err();
        let backlog = self.wire.backlog();
        match self.pace {
            Pace::KeepingUp if backlog > MOST_BACKLOG && self.attachment().is_some() && self.mirror.is_none() => {
                self.pace = Pace::Holding { since: Instant::now() };
            }
            Pace::Holding { since } if backlog <= MOST_BACKLOG / 2 => {
                (self.pace, self.patience) = (Pace::KeepingUp, self.patience.saturating_sub(since.elapsed()));
            }
            Pace::Holding { .. } if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) => {
                (self.pace, self.patience) = (Pace::Skipped { seen: scrolled() }, Duration::ZERO);
            }
            Pace::Skipped { .. } if backlog == 0 => return self.stop_skipping(),
            _ => {}
        }
        None
    }

    /// If the client was being skipped, returns how many rows of history it was sent before that.
    pub fn stop_skipping(&mut self) -> Option<u64> {
        let Pace::Skipped { seen } = self.pace else { return None };
        self.pace = Pace::KeepingUp;
        Some(seen)
    }

    pub fn holds_output_back(&self) -> bool {
        matches!(self.pace, Pace::Holding { .. })
    }

    pub fn next_frame(&self) -> Option<Instant> {
        self.mirror
            .as_ref()
            .filter(|mirror| mirror.is_stale && self.wire.backlog() == 0)
            .map(|mirror| mirror.drawn_at + FRAME_GAP)
    }

    /// When patience with this client runs out, or when it is due news or a frame.
    pub fn deadline(&self) -> Option<Instant> {
        match self.pace {
            Pace::Holding { since } if !self.is_lossless() => Some(since + self.patience),
            _ if self.has_news && self.wire.backlog() == 0 => self.news_paid_until.checked_sub(NEWS_BURST),
            _ => self.next_frame(),
        }
    }
}
