//! Follows a program's output, so as to stand in for its terminal and to bring another up to date.

use std::borrow::Cow;
use std::ops::Range;

use super::lazy::LazyScreen;
use super::modes::{CURSOR_VISIBLE, Modes};
use super::query::{self, Kind};
use super::report;
use super::scan::{BEL, Scanner, Token};
use crate::model::{Picture, Report, Size};

pub struct Question {
    place: Range<usize>,
    pub kind: Kind,
    pub answer: String,
}

/// The whole tokens that one read completed.
pub struct Printed<'a> {
    bytes: Cow<'a, [u8]>,
    pub questions: Vec<Question>,
    pub has_report: bool,
}

impl Printed<'_> {
    /// What goes to a terminal. Only one that `answers` is asked anything.
    pub fn for_terminal(&self, answers: bool) -> Cow<'_, [u8]> {
        let mut withheld = self.questions.iter().filter(|question| !answers || question.kind == Kind::Ours).peekable();
        if withheld.peek().is_none() {
            return Cow::Borrowed(&self.bytes);
        }
        let (mut passed, mut from) = (Vec::new(), 0);
        for question in withheld {
            passed.extend_from_slice(&self.bytes[from..question.place.start]);
            from = question.place.end;
        }
        passed.extend_from_slice(&self.bytes[from..]);
        passed.into()
    }
}

pub struct Emulator {
    scanner: Scanner,
    modes: Modes,
    screen: LazyScreen,
    report: Option<Report>,
}

impl Emulator {
    pub fn new(size: Size) -> Self {
        Self { scanner: Scanner::of_flows(), modes: Modes::default(), screen: LazyScreen::new(size), report: None }
    }

    pub fn feed<'a>(&mut self, bytes: &'a [u8]) -> Printed<'a> {
        let (mut questions, mut has_report) = (Vec::new(), false);
        let bytes = self.scanner.feed(bytes, |token, place| {
            if let Token::Flow(flow) = token {
                return self.screen.defer(flow, &self.modes);
            }
            self.screen.current(&self.modes);
            self.modes.observe(token);
            self.screen.with(&self.modes, |screen| screen.apply(token, &self.modes));
            has_report |= report::observe(&mut self.report, token);
            if let Some((kind, answer)) = query::answer(token, self.screen.current(&self.modes), &self.modes) {
                questions.push(Question { place, kind, answer });
            }
        });
        // As in xterm, an answer ends as its question did.
        for question in
            questions.iter_mut().filter(|asked| asked.kind != Kind::Ours && bytes[asked.place.end - 1] == BEL)
        {
            question.answer = question.answer.replace("\x1b\\", "\x07");
        }
        Printed { bytes, questions, has_report }
    }

    /// The start of a token that has not been passed on.
    pub fn unfinished(&self) -> &[u8] {
        self.scanner.pending()
    }

    #[cfg(test)]
    pub(super) fn styles(&mut self) -> Vec<String> {
        self.screen.current(&self.modes).styles()
    }

    pub fn size(&self) -> Size {
        self.screen.size()
    }

    pub fn resize(&mut self, size: Size) {
        self.screen.resize(size, &self.modes);
    }

    pub fn rest(&mut self) {
        self.screen.rest(&self.modes);
    }

    pub fn modes(&self) -> &Modes {
        &self.modes
    }

    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// How many rows have ever scrolled off the top.
    pub fn scrolled(&mut self) -> u64 {
        self.screen.current(&self.modes).scrolled()
    }

    /// What brings a terminal with no modes set to this state. It has the first `seen` rows of
    /// history already.
    pub fn paint(&mut self, seen: u64, terminal: Size) -> Vec<u8> {
        let (mut out, modes) = (Vec::new(), &self.modes);
        self.screen.with(&self.modes, |screen| screen.paint_main(seen, terminal, &mut out));
        out.extend(modes.restore_keyboard(false).bytes());
        if modes.is_alternate() {
            self.screen.with(&self.modes, |screen| screen.paint_alternate(terminal, &mut out));
            out.extend(modes.restore_keyboard(true).bytes());
        }
        out.extend(modes.restore().bytes());
        self.screen.with(&self.modes, |screen| screen.paint_cursor(modes, &mut out));
        out.extend(self.scanner.lead_in().bytes());
        out
    }

    /// What redraws a terminal of another size, on which the program's own bytes would wrap and
    /// scroll in the wrong places. It has the modes already.
    pub fn frame(&mut self, seen: u64, terminal: Size) -> Vec<u8> {
        let mut out = b"\x1b[?2026h\x1b[?6;25;69l\x1b[?7h\x1b[4l".to_vec();
        self.screen.with(&self.modes, |screen| screen.paint_frame(seen, terminal, &mut out));
        out.extend(self.modes.title().iter().flat_map(|title| format!("\x1b]2;{title}\x07").into_bytes()));
        out.extend_from_slice(if self.modes.is_set(CURSOR_VISIBLE) { b"\x1b[?25h\x1b[?2026l" } else { b"\x1b[?2026l" });
        out
    }

    pub fn picture(&mut self) -> Picture {
        let screen = self.screen.current(&self.modes);
        let (lines, wraps) = screen.lines(false).unzip();
        Picture {
            size: screen.size(),
            cursor: screen.position(),
            cursor_visible: self.modes.is_set(CURSOR_VISIBLE),
            alternate: self.modes.is_alternate(),
            title: self.modes.title().map(str::to_owned),
            sent_at: None,
            lines,
            wraps,
            ansi: screen.lines(true).map(|(line, _)| line).collect(),
        }
    }
}
