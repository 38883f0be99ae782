//! Input on its way to a program, with the pauses that keep a key from being taken for part of a paste.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::pty::OpenptFlags;
use rustix::termios::LocalModes;

use crate::protocol::is_readable_by;

/// A terminal does not announce that its input has been read.
const CHECK_EVERY: Duration = Duration::from_millis(5);

/// After this long a program that reads nothing gets the rest anyway.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// What follows `after` bytes waits until the program has read those, and then for `pause`.
struct Gate {
    after: u64,
    pause: Duration,
}

pub struct InputQueue {
    bytes: VecDeque<u8>,
    written: u64,
    written_at: Instant,
    /// The latest that the program can have read what was written, as far as is known.
    read_by: Instant,
    gates: VecDeque<Gate>,
    held_until: Option<Instant>,
}

/// Whether the terminal driver collects whole lines for the program.
pub fn collects_lines(master: BorrowedFd<'_>) -> bool {
    rustix::termios::tcgetattr(master).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
}

fn has_unread(master: BorrowedFd<'_>) -> bool {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    rustix::pty::ioctl_tiocgptpeer(master, flags)
        .is_ok_and(|slave| is_readable_by(&slave, Some(Instant::now())).unwrap_or(false))
}

impl InputQueue {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            bytes: VecDeque::new(),
            written: 0,
            written_at: now,
            read_by: now,
            gates: VecDeque::new(),
            held_until: None,
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn push_gate(&mut self, pause: Duration) {
        self.gates.push_back(Gate { after: self.written + self.bytes.len() as u64, pause });
    }

    pub fn open_gates(&mut self) {
        self.gates.clear();
    }

    /// When to try again, if a gate is in the way.
    pub fn held_until(&self) -> Option<Instant> {
        self.held_until
    }

    fn hold(&mut self, master: BorrowedFd<'_>, pause: Duration) -> Option<Instant> {
        let now = Instant::now();
        if collects_lines(master) {
            return None;
        }
        if has_unread(master) {
            if now > self.written_at + LONGEST_WAIT {
                self.gates.truncate(1);
                return None;
            }
            self.read_by = now + CHECK_EVERY;
            return Some(self.read_by);
        }
        Some(self.read_by.min(now) + pause).filter(|&until| until > now)
    }

    /// Writes as much as the program takes and the gates let through.
    pub fn write_to(&mut self, end: BorrowedFd<'_>) -> io::Result<()> {
        self.held_until = None;
        while !self.bytes.is_empty() {
            let open = self.gates.front().map_or(u64::MAX, |gate| gate.after - self.written);
            if open == 0 {
                self.held_until = self.hold(end, self.gates[0].pause);
                if self.held_until.is_some() {
                    return Ok(());
                }
                self.gates.pop_front();
                continue;
            }
            let front = self.bytes.as_slices().0;
            let length = match rustix::io::write(end, &front[..open.min(front.len() as u64) as usize]) {
                Err(Errno::AGAIN) => return Ok(()),
                written => written?,
            };
            self.bytes.drain(..length);
            self.written += length as u64;
            self.written_at = Instant::now();
            self.read_by = self.written_at;
        }
        self.bytes.shrink_to(4096);
        Ok(())
    }
}
