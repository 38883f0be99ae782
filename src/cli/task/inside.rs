//! What a run can say to its watch.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::output;
use crate::model::{Code, Context, Error, Moment, Result, Span};

pub const MAILBOX: &str = "SEAT_TASK_MAILBOX";
pub const QUESTION: &str = "question";
pub const COME_BACK: &str = "later";

fn post(kind: &str, text: &str) -> Result<()> {
    let outside = || Error::new(Code::Usage, "only a task's run can do this, from inside its seat");
    let file = PathBuf::from(std::env::var_os(MAILBOX).ok_or_else(outside)?).with_added_extension(kind);
    crate::durable::replace(&file, text.as_bytes(), 0o644).with_context(|| format!("cannot write {}", file.display()))
}

pub fn ask(question: &str) -> Result<()> {
    post(QUESTION, question).map(|()| output::say("asked; this run will be stopped, and the next one gets the answer"))
}

pub fn later(when: &str) -> Result<u8> {
    let from_now = when.parse().map(|span: Span| span.after(Timestamp::now()));
    let time =
        from_now.or_else(|_| when.parse().map(|Moment(time)| time)).map_err(|why| Error::new(Code::Usage, why))?;
    post(COME_BACK, &time.to_string()).map(|()| 75)
}
