//! The person's own terminal.

use std::io::{self, stdin, stdout};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags};
use rustix::termios::{self, OptionalActions, Termios};

use crate::model::{Context, Result, Size};
use crate::protocol::wait_for;
use crate::terminal::Trail;

pub fn terminal_size() -> Option<Size> {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin())).ok()?;
    Size { columns: size.ws_col, rows: size.ws_row }.usable()
}

/// `write_all` for a descriptor that another program may have made non-blocking.
pub fn write_fully(out: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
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

/// The terminal's settings from before it was made raw.
#[derive(Clone)]
pub struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(stdin()).context("cannot read the terminal's settings")?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw).context("cannot make the terminal raw")?;
        Ok(Self(before))
    }

    pub fn leave(&self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// The terminal while it is lent to a seat. Dropping this gives it back as it was.
pub struct Lent {
    pub raw_mode: Option<RawMode>,
    trail: Trail,
    /// Whether the program is left in mid-flight, with its cursor anywhere.
    pub interrupted: bool,
}

impl Lent {
    /// `title` shows until the program sets one.
    pub fn new(interactive: bool, title: Option<&str>) -> Result<Self> {
        let raw_mode = interactive.then(RawMode::enter).transpose()?;
        let title = title.map(|title| format!("\x1b]2;{title}\x07")).unwrap_or_default();
        let _ = write_fully(stdout(), format!("\x1b[22;0t{title}").as_bytes());
        Ok(Self { raw_mode, trail: Trail::default(), interrupted: true })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        write_fully(stdout(), bytes)?;
        self.trail.follow(bytes);
        Ok(())
    }

    pub fn prepare_for_repaint(&mut self) -> io::Result<()> {
        write_fully(stdout(), (self.trail.undo() + "\x1b[H").as_bytes())
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let fresh_line = if self.interrupted && !self.trail.is_on_alternate_screen() { "\r\n\x1b[J" } else { "" };
        let _ = write_fully(stdout(), (self.trail.undo() + fresh_line + "\x1b[23;0t").as_bytes());
        self.raw_mode.iter().for_each(RawMode::leave);
    }
}
