//! What has been written to a person's terminal, so far as it must be undone on leaving.
//!
//! The client keeps this itself, so it can restore the terminal when the keeper is dead.

use super::modes::Modes;
use super::scan::Scanner;

pub struct Trail {
    scanner: Scanner,
    modes: Modes,
}

impl Default for Trail {
    fn default() -> Self {
        Self { scanner: Scanner::of_flows(), modes: Modes::default() }
    }
}

impl Trail {
    pub fn follow(&mut self, written: &[u8]) {
        self.scanner.feed(written, |token, _| self.modes.observe(token));
    }

    pub fn is_on_alternate_screen(&self) -> bool {
        self.modes.is_alternate()
    }

    /// The bytes that undo it all. The trail starts again after them.
    pub fn undo(&mut self) -> String {
        let Self { scanner, modes } = std::mem::take(self);
        // Terminals differ in which of these two ends a sequence that was cut short.
        let cancel = if scanner.is_inside_a_sequence() { "\x18\x1b\\" } else { "" };
        cancel.to_owned() + &modes.undo()
    }
}
