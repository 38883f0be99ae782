//! The thread that passes on what is typed or piped in, signals, and changes of size.

use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};

use super::Left;
use super::tty::{RawMode, terminal_size};
use crate::model::{Context, ControlKey, Result, Seat};
use crate::protocol::keeper::{self, Event, INPUT_WINDOW, Request};
use crate::protocol::{Stream, Wire, wait_for};
use crate::terminal::DetachWatch;

/// A terminal is read this far ahead of the program, since the detach key comes after a paste.
const MOST_TYPED_AHEAD: usize = 64 << 20;

/// How long the output thread gets to finish before this one ends the process.
const LEAVE_PATIENCE: Duration = Duration::from_secs(5);

/// Call before any thread is started, so that all of them block these.
pub fn block_signals() -> Result<SignalFd> {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    block(SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH]), SfdFlags::empty())
}

/// For a command that only needs to put the terminal back first. Reading the result does not wait.
pub fn block_endings() -> Result<SignalFd> {
    block(SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]), SfdFlags::SFD_NONBLOCK)
}

fn block(signals: SigSet, flags: SfdFlags) -> Result<SignalFd> {
    let watched = signals.thread_block().and_then(|()| SignalFd::with_flags(&signals, flags | SfdFlags::SFD_CLOEXEC));
    watched.context("cannot watch for signals")
}

/// A blocked signal arrives even if it was to be ignored, as under nohup.
pub fn is_ignored(number: i32) -> bool {
    procfs::process::Process::myself()
        .and_then(|own| own.status())
        .is_ok_and(|status| status.sigign & (1 << (number - 1)) != 0)
}

pub struct Input {
    pub seat: Seat,
    /// The connection that output comes on.
    pub attached: UnixStream,
    pub signals: SignalFd,
    pub detach_key: Option<ControlKey>,
    /// How input is announced to the keeper, unless none is passed on.
    pub typing: Option<Request>,
    pub owns_pipes: bool,
    pub left: Arc<OnceLock<Left>>,
    pub raw_mode: Option<RawMode>,
}

/// Input on its way to a keeper, sent no faster than the program takes it.
struct Outgoing {
    wire: Option<Wire>,
    waiting: VecDeque<u8>,
    unacknowledged: usize,
    /// To be sent once nothing is waiting.
    last: Option<Request>,
}

impl Outgoing {
    fn send(&mut self, now: Option<&Request>) {
        let Some(wire) = &mut self.wire else { return self.waiting.clear() };
        while let length @ 1.. = self.waiting.as_slices().0.len().min(INPUT_WINDOW - self.unacknowledged) {
            wire.put_data(Stream::In, &self.waiting.as_slices().0[..length]);
            self.waiting.drain(..length);
            self.unacknowledged += length;
        }
        now.into_iter().chain(&self.last.take_if(|_| self.waiting.is_empty())).for_each(|request| wire.put(request));
        if wire.flush().is_err() {
            self.wire = None;
        }
    }

    fn receive(&mut self) {
        let Some(wire) = &mut self.wire else { return };
        let is_over = wire.fill_ready().is_err();
        while let Ok(Some(event)) = wire.take_message() {
            if let Event::Consumed(length) = event {
                self.unacknowledged = self.unacknowledged.saturating_sub(length);
            }
        }
        if is_over {
            self.wire = None;
        }
    }
}

impl Input {
    pub fn run(self) {
        let left = self.relay();
        let _ = self.left.set(left);
        let _ = self.attached.shutdown(Shutdown::Both);
        std::thread::sleep(LEAVE_PATIENCE);
        self.raw_mode.iter().for_each(RawMode::leave);
        std::process::exit(match left {
            Left::Detached => 0,
            Left::Signalled(number) => 128 + number,
        });
    }

    fn relay(&self) -> Left {
        let wire = self.typing.as_ref().and_then(|_| keeper::connect(&self.seat).ok());
        let mut outgoing = Outgoing { wire, waiting: VecDeque::new(), unacknowledged: 0, last: None };
        outgoing.send(self.typing.as_ref());
        let mut watch = self.detach_key.map(DetachWatch::new);
        let read_ahead = if watch.is_some() { MOST_TYPED_AHEAD } else { 1 };
        let mut is_open = self.typing.is_some() || watch.is_some();
        let (stdin, mut typed, mut passed) = (io::stdin(), Vec::with_capacity(64 << 10), Vec::new());
        loop {
            let wants_input =
                is_open && outgoing.waiting.len() < read_ahead && (outgoing.wire.is_some() || watch.is_some());
            let mut polled = vec![PollFd::new(&self.signals, PollFlags::IN)];
            polled.extend(wants_input.then(|| PollFd::new(&stdin, PollFlags::IN)));
            polled.extend(outgoing.wire.as_ref().map(Wire::interest));
            let patience = watch.as_ref().and_then(DetachWatch::patience).map(|patience| Instant::now() + patience);
            let timed_out = matches!(wait_for(&mut polled, patience), Ok(false));
            let mut ready = polled.iter().map(|polled| !polled.revents().is_empty());
            let (signalled, readable, answered) =
                (ready.next() == Some(true), wants_input && ready.next() == Some(true), ready.next() == Some(true));

            let mut signal = None;
            match signalled
                .then(|| self.signals.read_signal())
                .map(|read| read.ok().flatten().map(|signal| signal.ssi_signo as i32))
            {
                Some(Some(libc::SIGWINCH)) => self.report_size(),
                Some(Some(number)) if is_ignored(number) => {}
                Some(Some(number)) if self.owns_pipes && outgoing.wire.is_some() => {
                    signal = Some(Request::Signal(number))
                }
                Some(Some(number)) => return Left::Signalled(number),
                _ => {}
            }
            if answered {
                outgoing.receive();
            }
            typed.clear();
            if readable {
                match rustix::io::read(&stdin, rustix::buffer::spare_capacity(&mut typed)) {
                    Ok(1..) | Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
                    _ if watch.is_some() => return Left::Signalled(libc::SIGHUP),
                    _ => (is_open, outgoing.last) = (false, Some(Request::EndInput)),
                }
            }
            let detached = match &mut watch {
                Some(watch) => {
                    passed.clear();
                    if timed_out {
                        watch.release(&mut passed);
                    }
                    let detached = watch.feed(&typed, &mut passed);
                    outgoing.waiting.extend(&passed);
                    detached
                }
                None => {
                    outgoing.waiting.extend(&typed);
                    false
                }
            };
            outgoing.send(signal.as_ref());
            if detached {
                return Left::Detached;
            }
        }
    }

    fn report_size(&self) {
        if let Some((size, socket)) = terminal_size().zip(self.attached.try_clone().ok()) {
            let _ = Wire::new(socket).await_send(&Request::Resize(size));
        }
    }
}
