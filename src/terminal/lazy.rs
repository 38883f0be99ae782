//! A screen that draws only when it is looked at, and so never draws most of a flood.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::modes::Modes;
use super::scan::{Scanner, Token};
use super::screen::Screen;
use crate::model::Size;

const MOST_UNDRAWN: usize = 1 << 20;

pub struct LazyScreen {
    screen: Screen,
    size: Size,
    /// Flows that follow each other, all printed in the modes that hold now.
    undrawn: Vec<u8>,
}

impl LazyScreen {
    pub fn new(size: Size) -> Self {
        Self { screen: Screen::new(size), size, undrawn: Vec::new() }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn defer(&mut self, flow: &[u8], modes: &Modes) {
        if self.undrawn.len() + flow.len() > MOST_UNDRAWN {
            self.skip_the_forgotten(modes);
            if self.undrawn.len() > MOST_UNDRAWN / 2 {
                self.current(modes);
            }
        }
        self.undrawn.extend_from_slice(flow);
        // Scrolling a part of the screen is slow, and none of it can be skipped.
        if self.screen.lines_to_forget().is_none() {
            self.current(modes);
        }
    }

    /// Of the lines that later ones would push out of the history, only the colours leave a trace.
    fn skip_the_forgotten(&mut self, modes: &Modes) {
        let oldest_kept =
            self.screen.lines_to_forget().and_then(|lines| memchr::memrchr_iter(b'\n', &self.undrawn).nth(lines));
        let Some(cut) = oldest_kept.and_then(|at| memchr::memrchr(b'\r', &self.undrawn[..at])) else { return };
        let reset = memchr::memrchr_iter(b'[', &self.undrawn[..cut])
            .find(|&at| is_reset(&self.undrawn[at.saturating_sub(1)..]));
        Scanner::default().feed(&self.undrawn[reset.map_or(0, |at| at - 1)..cut], |token, _| {
            if let Token::Csi(_) = token {
                self.screen.apply(token, modes);
            }
        });
        self.undrawn.drain(..cut);
    }

    /// Call before `modes` change.
    pub fn current(&mut self, modes: &Modes) -> &Screen {
        self.screen.wake();
        if !self.undrawn.is_empty() {
            let mut undrawn = std::mem::take(&mut self.undrawn);
            // A character that another sequence cut short is waited for no longer.
            undrawn.push(0);
            self.guarded(|screen| drop(Scanner::default().feed(&undrawn, |token, _| screen.apply(token, modes))));
            undrawn.clear();
            self.undrawn = undrawn;
        }
        &self.screen
    }

    /// A fault in drawing costs the picture, and never the seat.
    fn guarded(&mut self, act: impl FnOnce(&mut Screen)) {
        if catch_unwind(AssertUnwindSafe(|| act(&mut self.screen))).is_err() {
            self.screen = Screen::new(self.size);
        }
    }

    pub fn with(&mut self, modes: &Modes, act: impl FnOnce(&mut Screen)) {
        self.current(modes);
        self.guarded(act);
    }

    pub fn resize(&mut self, size: Size, modes: &Modes) {
        self.current(modes);
        self.size = size;
        self.guarded(|screen| screen.resize(size));
    }

    /// Takes as little memory as it can, until more is printed.
    pub fn rest(&mut self, modes: &Modes) {
        self.with(modes, Screen::rest);
        self.undrawn = Vec::new();
    }
}

fn is_reset(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x1b[0m") || bytes.starts_with(b"\x1b[m")
}
