//! Results go to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags};
use serde::Serialize;

use crate::model::{Context, Error, Exit, OsText, Reason, Result, Seat, Span, State, Waiting, printable, word};

/// A reader that has left, as `head` does, is not an error.
pub fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

/// For a command that waits between its lines: it ends as soon as its reader has left.
pub fn leave_with_reader() {
    std::thread::spawn(|| {
        // A pipe reports an error once its reader has left, with nothing written to it.
        let _ = crate::protocol::wait_for(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None);
        std::process::exit(0)
    });
}

pub fn text(lines: &str) -> Result<()> {
    written(io::stdout().write_all(lines.as_bytes()))
}

pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

pub fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let rows: Vec<Vec<String>> =
        [heading.iter().map(|&name| name.to_owned()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    text(&rows.iter().map(line).collect::<String>())
}

/// A line for each field that has a value.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Result<()> {
    let line = |(name, value): (&str, Option<String>)| Some(format!("{name:>11}: {}\n", printable(&value?)));
    text(&fields.into_iter().filter_map(line).collect::<String>())
}

/// JSON may leave DEL and the C1 controls bare, and terminals act on those.
pub fn json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).context("cannot write JSON")?;
    let (mut safe, mut copied) = (String::with_capacity(json.len() + 1), 0);
    for at in memchr::memchr2_iter(0x7f, 0xc2, json.as_bytes()) {
        if let Some(control) = json[at..].chars().next().filter(|character| character.is_control()) {
            safe += &format!("{}\\u{:04x}", &json[copied..at], u32::from(control));
            copied = at + control.len_utf8();
        }
    }
    text(&(safe + &json[copied..] + "\n"))
}

/// Tells the person something that is not a result.
pub fn say(text: impl Display) {
    let _ = io::stderr().write_all(format!("seat: {}\n", printable(&text.to_string())).as_bytes());
}

/// Returns the status to exit with.
pub fn error(error: &Error, as_json: bool) -> u8 {
    if as_json {
        let _ = json(&serde_json::json!({ "error": error }));
    } else {
        let hint = error.hint.as_ref().map(|hint| format!("  hint: {}\n", printable(hint))).unwrap_or_default();
        let _ = io::stderr().write_all(format!("error: {}\n{hint}", printable(&error.message)).as_bytes());
    }
    error.code.exit_status()
}

/// The time from `start` to `end` or now, to the second.
pub fn elapsed(start: Timestamp, end: Option<Timestamp>) -> Span {
    Span::seconds(end.unwrap_or_else(Timestamp::now).duration_since(start).as_secs().max(0).unsigned_abs())
}

/// A command as a person would type it.
pub fn command(words: &[OsText]) -> String {
    let quoted = |word: &OsText| match word.to_string() {
        plain if !plain.is_empty() && plain.chars().all(|c| c.is_alphanumeric() || "-_./=:@%+,".contains(c)) => plain,
        other => format!("'{}'", other.replace('\'', "'\\''")),
    };
    if words.is_empty() { "(shell)".to_owned() } else { words.iter().map(quoted).collect::<Vec<_>>().join(" ") }
}

pub fn exit(exit: Exit) -> String {
    let how = match (exit.code, exit.signal) {
        (Some(code), _) => format!("status {code}"),
        (_, signal) => {
            let number = i32::from(signal.unwrap_or(0));
            nix::sys::signal::Signal::try_from(number)
                .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
        }
    };
    if matches!(exit.reason, Reason::Exited | Reason::Signaled) { how } else { format!("{how}, {}", word(exit.reason)) }
}

pub fn waiting(waiting: &Waiting) -> String {
    format!(
        "waiting{}: {}",
        waiting.place.map(|place| format!(" at place {place}")).unwrap_or_default(),
        waiting.reason
    )
}

/// The name, with the host if that is another.
pub fn name(seat: &Seat) -> &str {
    seat.handle.rsplit_once('@').unwrap_or_default().0
}

/// The state, with the exit if there is one.
pub fn state(seat: &Seat) -> String {
    state_with(seat.state, seat.exit)
}

pub fn state_with(state: State, ended: Option<Exit>) -> String {
    word(state) + &ended.map(|ended| format!(" ({})", exit(ended))).unwrap_or_default()
}

/// What the owner should not miss about a seat's run.
pub fn warnings(seat: &Seat) -> Vec<String> {
    let hits = &seat.usage.limit_hits;
    let count =
        |count: Option<u64>, what: &str| count.filter(|&count| count > 0).map(|count| format!("{what}: {count}"));
    let git = (!seat.git_settings_changed.is_empty()).then(|| {
        format!(
            "git hooks, or settings that can run a program, were changed; check them before you run git there: {}",
            seat.git_settings_changed.join(", ")
        )
    });
    [
        count(hits.memory, "processes killed at the memory limit"),
        count(hits.tasks, "forks refused at the tasks limit"),
        count(Some(seat.log_dropped_bytes), "bytes left out of the log because its disk was full"),
        git,
    ]
    .into_iter()
    .flatten()
    .chain(seat.after_end.iter().cloned())
    .collect()
}

pub fn say_warnings(seat: &Seat) {
    warnings(seat).iter().for_each(|warning| say(format_args!("{}: {warning}", seat.handle)));
}

/// Says what should be said of an ended seat, and returns the status that stands for its end.
pub fn exit_status(seat: &Seat) -> Result<u8> {
    say_warnings(seat);
    match (seat.exit, &seat.error) {
        (Some(ended), _) => {
            if !matches!(ended.reason, Reason::Exited | Reason::Signaled) {
                say(format_args!("{} ended ({})", seat.handle, exit(ended)));
            }
            Ok(ended.status())
        }
        (None, Some(error)) => Err(error.clone()),
        (None, None) => Err(Error::new(crate::model::Code::WrongState, format!("{} has not ended", seat.handle))),
    }
}
