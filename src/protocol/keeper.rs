//! The keeper's protocol. A keeper outlives upgrades, so messages are only ever added: a keeper
//! refuses a request that it does not know, and a client passes over an event that it does not.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Stream, Wire, socket};
use crate::model::{Code, Error, Receipt, Seat, Size, Span, State};

pub const VERSION: u32 = 1;

/// The most input that a client may have sent and not yet seen [`Event::Consumed`].
pub const INPUT_WINDOW: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Start receiving output.
    Attach(Attachment),
    /// Start receiving [`Event::LogGrew`].
    Follow,
    /// The sender is the authority, and will answer [`Event::Ended`] with [`Request::Settled`].
    Supervise,
    Settled,
    Resize(Size),
    EndInput,
    /// Nobody reads this stream any more, so the program should get SIGPIPE.
    CloseOutput(Stream),
    Signal(i32),
    Stop {
        grace: Option<Span>,
    },
    Pause,
    Resume,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub size: Option<Size>,
    pub read_only: bool,
    /// Hold the program back rather than skip any output.
    pub lossless: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The first thing on every connection. It is sent once the program runs.
    Hello {
        version: u32,
        status: Status,
    },
    /// To the authority, at every change.
    Status(Status),
    Consumed(usize),
    LogGrew,
    Refused(Error),
    /// The last thing on every connection.
    Ended(Receipt),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub pid: u32,
    pub started_at: Timestamp,
}

pub fn connect(seat: &Seat) -> io::Result<Wire> {
    socket::connect(seat.socket.as_ref().ok_or(io::ErrorKind::NotFound)?.as_path()).map(Wire::new)
}

pub fn unreachable(seat: &Seat, cause: &io::Error) -> Error {
    Error::new(Code::KeeperUnreachable, format!("lost contact with the keeper of {}: {cause}", seat.handle))
        .hint(format!("see `seat status {}`", seat.handle))
}
