//! A line on standard error that says what is being waited for.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::output;
use crate::model::{Span, Waiting, printable};

/// Into a log, news comes no oftener than this, and a reminder every twelfth time.
const LOG_GAP: Duration = Duration::from_secs(5);

/// A terminal's line is redrawn, and cleared when this is dropped.
#[derive(Default)]
pub struct Progress {
    logged: Option<(Instant, String)>,
    is_drawn: bool,
}

impl Progress {
    pub fn show(&mut self, news: &str, deadline: Timestamp) {
        let left = Span::seconds(Span::between(Timestamp::now(), deadline).0.as_secs_f64().round() as u64);
        let line = format!("{left} left, {news}");
        if stderr().is_terminal() {
            let width = rustix::termios::tcgetwinsize(stderr())
                .map(|size| usize::from(size.ws_col))
                .ok()
                .filter(|&width| width > 7);
            let _ = write!(stderr(), "\r\x1b[Kseat: {:.1$}", printable(&line), width.map_or(999, |width| width - 7));
            self.is_drawn = true;
        } else if self
            .logged
            .as_ref()
            .is_none_or(|(at, last)| at.elapsed() > LOG_GAP * if last == news { 12 } else { 1 })
        {
            output::say(line);
            self.logged = Some((Instant::now(), news.to_owned()));
        }
    }

    pub fn waiting(&mut self, waiting: &Waiting) {
        self.show(&output::waiting(waiting), waiting.deadline);
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = stderr().write_all(b"\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
