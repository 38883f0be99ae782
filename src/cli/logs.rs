//! `seat logs`.

use std::io::{self, Write};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags};

use super::session::{Reading, Session};
use super::{output, wait};
use crate::model::{Code, Moment, Result, Seat, State};
use crate::protocol::keeper::{self, Event, Request};
use crate::protocol::log::Reader;
use crate::protocol::wait_for;
use crate::terminal::Plain;

const WRITE_SIZE: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Reading,
    /// Keep printing until the seat ends
    #[arg(short, long)]
    follow: bool,
    /// Every byte as it was printed, control codes too
    #[arg(long)]
    raw: bool,
    /// Only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<usize>,
    /// Only what was printed since then: a duration such as 10m, or a time such as "2027-01-31 09:00"
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
}

fn last_lines(text: &[u8], count: usize) -> &[u8] {
    let Some(before_last) = count.checked_sub(1) else { return &[] };
    let finished = text.strip_suffix(b"\n").unwrap_or(text);
    &text[memchr::memrchr_iter(b'\n', finished).nth(before_last).map_or(0, |at| at + 1)..]
}

/// The last lines that a seat printed, as plain text.
pub fn last_words(seat: &Seat, count: usize) -> String {
    const MOST_BYTES: usize = 4000;
    let (mut plain, mut text) = (Plain::default(), String::new());
    let _ = Reader::new(seat.log.as_path()).read(|bytes| {
        plain.feed(bytes, &mut text);
        text.drain(..text.ceil_char_boundary(text.len().saturating_sub(MOST_BYTES)));
        Ok(())
    });
    plain.flush(true, &mut text);
    String::from_utf8_lossy(last_lines(text.trim().as_bytes(), count)).into_owned()
}

struct Printer {
    plain: Option<Plain>,
    /// Until the first flush, output is collected so that its end can be cut off.
    tail: Option<usize>,
    pending: Vec<u8>,
}

impl Printer {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.pending.len();
        self.pending.extend_from_slice(bytes);
        match self.tail {
            // Looking for the tail only when the length has doubled keeps the cost linear.
            Some(count) if before.max(WRITE_SIZE).ilog2() < self.pending.len().max(WRITE_SIZE).ilog2() => {
                self.pending = last_lines(&self.pending, count.saturating_add(1)).to_vec();
                Ok(())
            }
            None if self.pending.len() >= WRITE_SIZE => self.print(None),
            _ => Ok(()),
        }
    }

    /// With `flush`, an unfinished line is printed too; it says whether nothing more will come.
    fn print(&mut self, flush: Option<bool>) -> io::Result<()> {
        let (tail, mut text) = (self.tail.take(), String::new());
        let cut = |bytes, extra| tail.map_or(bytes, |count: usize| last_lines(bytes, count.saturating_add(extra)));
        let shown = match &mut self.plain {
            Some(plain) => {
                plain.feed(cut(&self.pending, 1), &mut text);
                flush.into_iter().for_each(|last| plain.flush(last, &mut text));
                text.as_bytes()
            }
            None => &self.pending,
        };
        io::stdout().write_all(cut(shown, 0))?;
        self.pending.clear();
        io::stdout().flush()
    }
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let seat = match wait::once_started(session, args.seat.lookup()?, (!args.follow).then(std::time::Instant::now)) {
        Err(queued) if queued.code == Code::Timeout => {
            output::say(queued);
            return Ok(0);
        }
        seat => seat?,
    };
    session.client.hang_up();
    if seat.state == State::Failed {
        output::say(format_args!("{} never ran", seat.handle));
        return Ok(0);
    }
    let mut keeper = args.follow.then(|| keeper::connect(&seat).ok()).flatten();
    keeper.take_if(|wire| wire.await_send(&Request::Follow).is_err());
    let mut reader = Reader::new(seat.log.as_path()).since(args.since.map_or(Timestamp::MIN, |since| since.0));
    let mut printer = Printer { plain: (!args.raw).then(Plain::default), tail: args.tail, pending: Vec::new() };
    let mut print = || loop {
        reader.read(|bytes| printer.add(bytes))?;
        printer.print(Some(keeper.is_none()))?;
        let Some(wire) = &mut keeper else { return Ok(()) };
        // A pipe reports an error once its reader has left, with nothing written to it.
        let out = io::stdout();
        let mut polled = [wire.interest(), PollFd::new(&out, PollFlags::empty())];
        wait_for(&mut polled, None)?;
        if !polled[1].revents().is_empty() {
            return Ok(());
        }
        let mut has_ended = wire.fill_ready().is_err();
        while let Ok(Some(event)) = wire.take_message() {
            has_ended |= matches!(event, Event::Ended(_));
        }
        keeper.take_if(|_| has_ended);
    };
    output::written(print())?;
    if reader.skipped() && args.tail.is_none() && args.since.is_none() {
        output::say("older output is gone: the log keeps only the newest, up to logs.max_size");
    }
    Ok(0)
}
