//! Questions that went to a person's terminal, so that each gets exactly one answer even if that
//! terminal stalls or leaves.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::query::Sure;
use super::scan::{ESC, sequence};

/// Longer than any usable link takes, and shorter than programs wait before they give up.
const PATIENCE: Duration = Duration::from_millis(1500);
const MOST_QUESTIONS: usize = 1024;

struct Question {
    terminal: u32,
    kind: Sure,
    /// The keeper's own answer and when it is due. `None` once it has been given.
    fallback: Option<(String, Instant)>,
}

#[derive(Default)]
pub struct Asked(VecDeque<Question>);

impl Asked {
    pub fn note(&mut self, terminal: u32, kind: Sure, answer: String, now: Instant) {
        self.0.drain(..self.0.len().saturating_sub(MOST_QUESTIONS - 1));
        self.0.push_back(Question { terminal, kind, fallback: Some((answer, now + PATIENCE)) });
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().find_map(|question| Some(question.fallback.as_ref()?.1))
    }

    /// The answers that the keeper must now give itself.
    pub fn overdue(&mut self, now: Instant) -> String {
        self.0.iter_mut().filter_map(|question| Some(question.fallback.take_if(|(_, due)| *due <= now)?.0)).collect()
    }

    /// The answers that a terminal which has left still owed.
    pub fn abandoned_by(&mut self, terminal: u32) -> String {
        let (left, others) = self.0.drain(..).partition::<VecDeque<_>, _>(|question| question.terminal == terminal);
        self.0 = others;
        left.into_iter().filter_map(|question| Some(question.fallback?.0)).collect()
    }

    /// What a terminal sent, without answers that come after the keeper's.
    pub fn sift<'a>(&mut self, terminal: u32, typed: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return typed.into();
        }
        let mut kept = Vec::with_capacity(typed.len());
        // Each piece but the first starts with an escape.
        for mut piece in typed.chunk_by(|_, &next| next != ESC) {
            if piece[0] == ESC
                && let Some((token, length)) = sequence(piece)
                && let Some(kind) = Sure::answered_by(token)
                && let Some(place) = self.0.iter().position(|asked| (asked.terminal, asked.kind) == (terminal, kind))
                && self.0.remove(place).is_some_and(|question| question.fallback.is_none())
            {
                piece = &piece[length..];
            }
            kept.extend_from_slice(piece);
        }
        kept.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(now: Instant) -> Asked {
        let mut asked = Asked::default();
        asked.note(1, Sure::Position, "ours".to_owned(), now);
        asked
    }

    #[test]
    fn an_answer_in_time_passes_and_the_keeper_gives_none() {
        let now = Instant::now();
        let mut asked = asked(now);
        assert_eq!(*asked.sift(1, b"a\x1b[3;4Rb"), *b"a\x1b[3;4Rb");
        assert_eq!(asked.overdue(now + PATIENCE) + &asked.abandoned_by(1), "");
    }

    #[test]
    fn a_late_answer_is_dropped_once_and_only_from_the_terminal_that_owed_it() {
        let now = Instant::now();
        let mut asked = asked(now);
        assert_eq!(
            [asked.overdue(now), asked.overdue(now + PATIENCE), asked.overdue(now + PATIENCE)],
            ["", "ours", ""]
        );
        assert_eq!(*asked.sift(2, b"\x1b[3;4R"), *b"\x1b[3;4R");
        assert_eq!(*asked.sift(1, b"a\x1b[3;4Rb\x1b[1;2R"), *b"ab\x1b[1;2R");
    }

    #[test]
    fn a_terminal_that_leaves_is_answered_for() {
        let mut asked = asked(Instant::now());
        assert_eq!([asked.abandoned_by(2), asked.abandoned_by(1)], ["", "ours"]);
        assert_eq!(asked.deadline(), None);
    }
}
