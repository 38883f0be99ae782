//! Connects this process's streams to a seat's.
//!
//! Output flows on this thread and input on another, each over a connection of its own, so that a
//! stalled reader holds up neither typing, signals nor the detach key.

mod input;
mod tty;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use self::input::Input;
pub use self::input::{block_endings, block_signals, is_ignored};
pub use self::tty::{Lent, terminal_size, write_fully};
use super::output;
use super::session::Session;
use crate::model::{Code, Context, ControlKey, Error, Receipt, Result, Seat, State};
use crate::protocol::api::OneSeat;
use crate::protocol::keeper::{self, Attachment, Event, Job, Request};
use crate::protocol::{Frame, Stream, Wire};

/// A slow terminal takes little time over this much, so leaving is never far behind the key.
const WRITE_SIZE: usize = 16 << 10;

pub enum Relay {
    Attach {
        /// The program has not started, and the launch has another reply to come.
        launching: bool,
        read_only: bool,
        detach_key: ControlKey,
    },
    Exec(Job),
}

/// Why the input thread ended the relay.
#[derive(Clone, Copy)]
enum Left {
    Detached,
    Signalled(i32),
}

enum End {
    Ended(Box<Receipt>),
    Refused(Error),
    /// The connection closed.
    Cut,
}

/// Where a seat's output goes.
struct Output {
    terminal: Option<Lent>,
    owns_pipes: bool,
    left: Arc<OnceLock<Left>>,
    /// Set once the program runs.
    greeted: bool,
}

impl Output {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match &mut self.terminal {
            Some(terminal) => bytes
                .chunks(WRITE_SIZE)
                .take_while(|_| self.left.get().is_none())
                .try_for_each(|piece| terminal.write(piece)),
            None if stream == Stream::Err => write_fully(io::stderr(), bytes),
            None => write_fully(io::stdout(), bytes),
        }
    }

    /// Copies output until the seat or the connection ends.
    fn show(&mut self, wire: &mut Wire) -> io::Result<End> {
        loop {
            let Ok(frame) = wire.take() else { return Ok(End::Cut) };
            match frame {
                Some(Frame::Data(stream, bytes)) => match self.write(stream, bytes) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe && self.owns_pipes => {
                        drop(wire.await_send(&Request::CloseOutput(stream)));
                    }
                    written => written?,
                },
                Some(Frame::Message(Event::Repaint)) => {
                    self.terminal.iter_mut().try_for_each(Lent::prepare_for_repaint)?
                }
                Some(Frame::Message(Event::Hello { .. })) => self.greeted = true,
                Some(Frame::Message(Event::Ended(receipt))) => return Ok(End::Ended(receipt)),
                Some(Frame::Message(Event::Refused(error))) => return Ok(End::Refused(error)),
                Some(_) => {}
                None => {
                    let Ok(()) = wire.await_more(None) else { return Ok(End::Cut) };
                }
            }
        }
    }
}

/// Returns how the relay ended, and whether the program had started by then.
fn relay(mut wire: Wire, seat: &Seat, relay: Relay, left: &Arc<OnceLock<Left>>) -> Result<(End, bool)> {
    let (has_terminal, is_job, owns_pipes, read_only, detach_key) = match &relay {
        &Relay::Attach { launching, read_only, detach_key } => {
            (seat.terminal, false, launching && !seat.terminal, read_only, Some(detach_key))
        }
        Relay::Exec(job) => (job.terminal.is_some(), true, true, false, None),
    };
    let on_terminal = has_terminal && io::stdout().is_terminal();
    let interactive = on_terminal && io::stdin().is_terminal();
    let detach_key = detach_key.filter(|_| interactive);
    let notice = detach_key.map(|key| {
        let remarks = [(seat.state == State::Paused, ", paused"), (read_only, ", read-only")];
        let remarks: String = remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect();
        format!("{}{remarks}; {key} detaches", seat.handle)
    });
    notice.iter().for_each(|notice| output::say(format_args!("attached to {notice}")));

    let signals = input::block_signals()?;
    let terminal = on_terminal.then(|| Lent::new(interactive, notice.as_deref())).transpose()?;
    let client = std::process::id();
    match relay {
        Relay::Attach { launching: is_launcher, .. } => {
            let agent = super::launch::own_agent().filter(|_| seat.ssh_agent && !read_only && !is_launcher);
            agent.into_iter().for_each(|path| wire.put(&Request::Agent(path)));
            let (size, answers) = (terminal_size().filter(|_| on_terminal), interactive && !read_only);
            let _ = wire.await_send(&Request::Attach(Attachment {
                client,
                size,
                read_only,
                lossless: !on_terminal,
                answers,
            }));
        }
        Relay::Exec(job) => {
            if !matches!(keeper::ask(&mut wire, seat, &Request::Exec(job))?, Event::Done) {
                return Err(Error::new(Code::WrongState, format!("{} has ended", seat.handle)));
            }
        }
    }
    let input = Input {
        seat: seat.clone(),
        attached: wire.as_fd().try_clone_to_owned().context("cannot share a socket")?.into(),
        signals,
        detach_key,
        typing: (!read_only).then_some(Request::Type { client, job: is_job }),
        owns_pipes,
        left: left.clone(),
        raw_mode: terminal.as_ref().and_then(|terminal| terminal.raw_mode.clone()),
    };
    std::thread::Builder::new().spawn(|| input.run()).context("cannot start a thread")?;

    let mut output = Output { terminal, owns_pipes, left: left.clone(), greeted: false };
    let end = match output.show(&mut wire) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            let _ = left.set(Left::Signalled(libc::SIGPIPE));
            End::Cut
        }
        end => end.context("cannot write the seat's output")?,
    };
    if let Some(terminal) = &mut output.terminal {
        terminal.interrupted = output.greeted && matches!(end, End::Cut);
    }
    Ok((end, output.greeted))
}

pub fn run(session: &mut Session, mut seat: Seat, how: Relay) -> Result<u8> {
    let (launching, is_job) = (matches!(how, Relay::Attach { launching: true, .. }), matches!(how, Relay::Exec(_)));
    if !launching {
        session.client.hang_up();
    }
    super::remote::tell_bound(&seat);
    let left = Arc::new(OnceLock::new());
    let (end, greeted) = match keeper::connect(&seat) {
        Ok(wire) => relay(wire, &seat, how, &left)?,
        Err(error) if crate::protocol::socket::nobody_listens(&error) => (End::Cut, false),
        Err(error) => return Err(keeper::unreachable(&seat, &error)),
    };
    match (end, left.get()) {
        (End::Ended(receipt), _) => seat.apply(*receipt),
        (End::Refused(error), _) => return Err(error),
        (End::Cut, Some(Left::Detached)) => {
            output::say(format_args!("detached; `seat attach {}` comes back", output::name(&seat)));
            return Ok(0);
        }
        (End::Cut, Some(Left::Signalled(number))) => return Ok(128 + *number as u8),
        (End::Cut, None) if is_job => return Err(keeper::unreachable(&seat, &io::ErrorKind::UnexpectedEof.into())),
        (End::Cut, None) => {
            if launching && !greeted {
                session.client.next_reply::<OneSeat>()?;
            }
            seat = super::wait::until_ended(session, &seat)?;
        }
    }
    output::exit_status(&seat)
}
