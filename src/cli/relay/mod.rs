//! Connects this process's streams to a seat's.
//!
//! Output flows on this thread and input on another, each over a connection of its own, so that a
//! stalled reader holds up neither typing, signals nor the detach key.

mod input;
mod tty;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};

use rustix::event::{PollFd, PollFlags};

use self::input::Input;
use self::tty::RawMode;
pub use self::tty::terminal_size;
use super::output;
use super::session::Session;
use crate::model::{Context, ControlKey, Error, Receipt, Result, Seat};
use crate::protocol::api::OneSeat;
use crate::protocol::keeper::{self, Attachment, Event, Request};
use crate::protocol::{Frame, Stream, Wire, wait_for};

pub struct Relay {
    /// The program has not started, and the launch has another reply to come.
    pub launching: bool,
    pub read_only: bool,
    pub detach_key: ControlKey,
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

/// `write_all` for a descriptor that another program may have made non-blocking.
fn write_fully(out: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&out, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                wait_for(&mut [PollFd::new(&out, PollFlags::OUT)], None)?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Copies output until the seat or the connection ends. `greeted` is set once the program runs.
fn show(wire: &mut Wire, owns_pipes: bool, greeted: &mut bool) -> Result<End> {
    loop {
        let Ok(frame) = wire.take() else { return Ok(End::Cut) };
        match frame {
            Some(Frame::Data(stream, bytes)) => {
                let written = if stream == Stream::Err {
                    write_fully(io::stderr(), bytes)
                } else {
                    write_fully(io::stdout(), bytes)
                };
                match written {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe && owns_pipes => {
                        drop(wire.await_send(&Request::CloseOutput(stream)))
                    }
                    written => written.context("cannot write the seat's output")?,
                }
            }
            Some(Frame::Message(Event::Hello { .. })) => *greeted = true,
            Some(Frame::Message(Event::Ended(receipt))) => return Ok(End::Ended(receipt.into())),
            Some(Frame::Message(Event::Refused(error))) => return Ok(End::Refused(error)),
            Some(_) => {}
            None => {
                let Ok(()) = wire.await_more(None) else { return Ok(End::Cut) };
            }
        }
    }
}

pub fn run(session: &mut Session, mut seat: Seat, relay: &Relay) -> Result<u8> {
    let on_terminal = seat.terminal && io::stdout().is_terminal();
    let interactive = on_terminal && io::stdin().is_terminal();
    let owns_pipes = relay.launching && !seat.terminal;
    let (left, mut greeted) = (Arc::new(OnceLock::new()), false);

    let end = match keeper::connect(&seat) {
        Ok(mut wire) => {
            if interactive {
                output::say(format_args!("attached to {}; {} detaches", seat.handle, relay.detach_key));
            }
            let signals = input::block_signals()?;
            let raw_mode = interactive.then(RawMode::enter).transpose()?;
            let size = terminal_size().filter(|_| on_terminal);
            let _ = wire.await_send(&Request::Attach(Attachment {
                size,
                read_only: relay.read_only,
                lossless: !on_terminal,
            }));
            let input = Input {
                seat: seat.clone(),
                attached: wire.as_fd().try_clone_to_owned().context("cannot share a socket")?.into(),
                signals,
                detach_key: interactive.then_some(relay.detach_key),
                forwards: !relay.read_only,
                owns_pipes,
                left: left.clone(),
                raw_mode: raw_mode.clone(),
            };
            std::thread::Builder::new().spawn(|| input.run()).context("cannot start a thread")?;
            if !relay.launching {
                session.client.hang_up();
            }
            let end = show(&mut wire, owns_pipes, &mut greeted);
            raw_mode.iter().for_each(RawMode::leave);
            end?
        }
        Err(error) if crate::protocol::socket::nobody_listens(&error) => End::Cut,
        Err(error) => return Err(keeper::unreachable(&seat, &error)),
    };

    match (end, left.get()) {
        (End::Ended(receipt), _) => seat.apply(*receipt),
        (End::Refused(error), _) => return Err(error),
        (End::Cut, Some(Left::Detached)) => {
            output::say(format_args!("detached; `seat attach {}` comes back", seat.name));
            return Ok(0);
        }
        (End::Cut, Some(Left::Signalled(number))) => return Ok(128 + *number as u8),
        (End::Cut, None) => {
            if relay.launching && !greeted {
                session.client.next_reply::<OneSeat>()?;
            }
            seat = super::wait::until_ended(session, &seat)?;
        }
    }
    output::exit_status(&seat)
}
