//! The keeper's protocol. A keeper outlives upgrades, so messages are only ever added: a keeper
//! refuses a request that it does not know, and a client passes over an event that it does not.

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Stream, Wire, socket};
use crate::model::{
    Activity, Code, Error, OsText, Picture, Receipt, Report, Result, Seat, Size, Span, State, Variable,
};
use crate::terminal::Key;

pub const VERSION: u32 = 1;

/// The most input that a client may have sent and not yet seen [`Event::Consumed`].
pub const INPUT_WINDOW: usize = 256 << 10;

pub const LARGEST_SEND: usize = 8 << 20;

/// A keeper answers at once unless it has been stopped.
const ANSWER_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Start receiving output.
    Attach(Attachment),
    /// Run a command, and receive its output and its end in place of the program's.
    Exec(Job),
    /// The data that follows is the input of that client, for the program or for its job.
    Type {
        client: u32,
        job: bool,
    },
    /// Paste the data that came before this, then press these keys.
    Send(Vec<Key>),
    /// Answered with [`Event::Screen`].
    Look,
    /// Start receiving [`Event::LogGrew`].
    Follow,
    /// Start receiving [`Event::Status`].
    Watch,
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
    /// Relay to this ssh-agent from now on, if the seat has a relay.
    Agent(OsText),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// A number that no other client has, such as its PID.
    pub client: u32,
    pub size: Option<Size>,
    pub read_only: bool,
    /// Hold the program back rather than skip any output. Such a client is never painted.
    pub lossless: bool,
    /// It is a terminal whose answers to the program's questions come back as input.
    pub answers: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub client: u32,
    /// Empty means the seat's shell.
    pub command: Vec<OsText>,
    /// Added to the program's.
    pub environment: Vec<Variable>,
    pub terminal: Option<Size>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The first thing on every connection. It is sent once the program runs.
    Hello {
        version: u32,
        status: Status,
    },
    Status(Status),
    Consumed(usize),
    LogGrew,
    /// Undo the modes that the output has set, and move to the top. A whole screen follows.
    Repaint,
    Screen(Box<Picture>),
    /// What was sent is on its way to the program, or the job has started.
    Done,
    Refused(Error),
    /// For the authority.
    Denied(Denial),
    /// The last thing on every connection.
    Ended(Box<Receipt>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub pid: u32,
    pub started_at: Timestamp,
    /// It has printed in the last moments.
    pub printing: bool,
    pub report: Option<Report>,
    pub title: Option<String>,
    /// The last [`Request::Send`], and whether the program has yet to react to it.
    pub sent_at: Option<Timestamp>,
    pub reacting: bool,
}

/// A connection that the seat's proxy refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Denial {
    pub message: String,
    pub hint: String,
}

impl Status {
    pub fn apply_to(&self, seat: &mut Seat) {
        let bounded = |text: &Option<String>| text.as_ref().map(|text| format!("{text:.512}"));
        (seat.state, seat.pid, seat.started_at) = (self.state, Some(self.pid), Some(self.started_at));
        seat.activity = match &self.report {
            Some(report) => report.activity,
            None if self.printing && self.state != State::Paused => Activity::Working,
            None => Activity::Idle,
        };
        seat.reports = self.report.is_some();
        seat.message = self.report.as_ref().and_then(|report| bounded(&report.message));
        seat.title = bounded(&self.title);
    }
}

/// Sends a request, and returns its answer or the seat's end.
pub fn ask(wire: &mut Wire, seat: &Seat, request: &Request) -> Result<Event> {
    wire.put(request);
    let deadline = Some(Instant::now() + ANSWER_DEADLINE);
    loop {
        match wire.await_message(deadline).map_err(|cause| unreachable(seat, &cause))? {
            Event::Hello { .. } => {}
            Event::Refused(error) => return Err(error),
            answer => return Ok(answer),
        }
    }
}

pub fn connect(seat: &Seat) -> io::Result<Wire> {
    socket::connect(seat.socket.as_ref().ok_or(io::ErrorKind::NotFound)?.as_path()).map(Wire::new)
}

pub fn unreachable(seat: &Seat, cause: &io::Error) -> Error {
    Error::new(Code::KeeperUnreachable, format!("lost contact with the keeper of {}: {cause}", seat.handle))
        .hint(format!("see `seat status {}`", seat.handle))
}
