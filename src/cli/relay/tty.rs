//! The person's own terminal.

use std::io::{stdin, stdout};

use rustix::termios::{self, OptionalActions, Termios};

use crate::model::{Context, Result, Size};

pub fn terminal_size() -> Option<Size> {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin())).ok()?;
    Size { columns: size.ws_col, rows: size.ws_row }.usable()
}

/// The terminal's settings from before it was made raw.
#[derive(Clone)]
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> Result<Self> {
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
