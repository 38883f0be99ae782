//! `seat wait --text`.

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use regex::{Regex, RegexBuilder};

use super::{ended_first, timed_out};
use crate::model::{Context, Result, Seat};
use crate::protocol::keeper::{self, Event, Request};
use crate::protocol::log::{self, Reader};
use crate::terminal::Plain;

/// A match may reach this far back into output that has been searched already.
const OVERLAP: usize = 8 << 10;
const SEARCH_SIZE: usize = 256 << 10;

/// Under a flood the screen is looked at this often, so that looking does not slow the program.
const LOOK_GAP: Duration = Duration::from_millis(10);

/// `^` and `$` match at each line.
pub fn pattern(text: &str) -> Result<Regex, String> {
    let cause = |error: regex::Error| error.to_string().rsplit("error: ").next().unwrap_or_default().to_owned();
    RegexBuilder::new(text).multi_line(true).build().map_err(cause)
}

/// Searches a log's plain text as it grows.
struct Search<'a> {
    pattern: &'a Regex,
    plain: Plain,
    text: String,
    found: Option<String>,
}

impl Search<'_> {
    fn look_in(&mut self, text: &str) {
        self.found = self.found.take().or_else(|| Some(self.pattern.find(text)?.as_str().to_owned()));
    }

    fn look_in_output(&mut self) {
        self.look_in(&(self.text.clone() + &self.plain.unfinished()));
        let cut = self.text.ceil_char_boundary(self.text.len().saturating_sub(OVERLAP));
        self.text
            .drain(..self.text[..cut].rfind('\n').filter(|line| cut - line < OVERLAP).map_or(cut, |line| line + 1));
    }

    fn read(&mut self, reader: &mut Reader) -> Result<()> {
        let visit = |bytes: &[u8]| {
            if self.found.is_none() {
                self.plain.feed(bytes, &mut self.text);
            }
            if self.text.len() > SEARCH_SIZE {
                self.look_in_output();
            }
            Ok(())
        };
        reader.read(visit).context("cannot read the log")?;
        self.look_in_output();
        Ok(())
    }
}

/// Returns the text that matched, in what was printed since the last send or, unless `only_new`, on the screen.
pub fn wait(seat: &Seat, pattern: &Regex, only_new: bool, deadline: Option<Instant>) -> Result<String> {
    let what = format!("printed /{pattern}/");
    let mut search = Search { pattern, plain: Plain::default(), text: String::new(), found: None };
    let mut reader = Reader::new(seat.log.as_path());
    let mut has_heard = false;
    if let Ok(mut wire) = keeper::connect(seat) {
        wire.put(&Request::Follow);
        let (mut is_looking, mut is_stale) = (false, true);
        loop {
            if is_stale && !is_looking {
                wire.put(&Request::Look);
                (is_looking, is_stale) = (true, false);
            }
            match wire.await_message(deadline.map(|deadline| deadline.max(Instant::now() + LOOK_GAP))) {
                Ok(Event::Hello { status, .. }) => {
                    (reader, has_heard) = (reader.since(status.sent_at.unwrap_or(Timestamp::MIN)), true)
                }
                Ok(Event::LogGrew) => is_stale = true,
                Ok(event @ (Event::Screen(_) | Event::Refused(_))) => {
                    if let (Event::Screen(picture), false) = (event, only_new) {
                        search.look_in(&picture.text());
                    }
                    search.read(&mut reader)?;
                    match search.found {
                        Some(found) => return Ok(found),
                        None if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                            return Err(timed_out(seat, &what));
                        }
                        None if is_stale => std::thread::sleep(LOOK_GAP),
                        None => {}
                    }
                    is_looking = false;
                }
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(timed_out(seat, &what)),
                Ok(Event::Ended(_)) | Err(_) => break,
                Ok(_) => {}
            }
        }
    }
    if let Some(picture) = log::last_screen(seat.log.as_path()) {
        if !only_new {
            search.look_in(&picture.text());
        }
        if !has_heard {
            reader = reader.since(picture.sent_at.unwrap_or(Timestamp::MIN));
        }
    }
    if seat.pid.is_some() {
        search.read(&mut reader)?;
    }
    search.found.ok_or_else(|| ended_first(seat, &what))
}
