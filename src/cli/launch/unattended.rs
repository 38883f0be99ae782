//! Launches that seat's own tools make, worded as a person would word them.

use std::ffi::OsString;

use clap::Parser;

use super::{Args, start};
use crate::cli::session::Session;
use crate::model::{Code, Error, Exit, Result, Seat};
use crate::protocol::api::{Exact, Lookup, Request};

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
struct Words {
    #[command(flatten)]
    args: Args,
}

fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Args> {
    Words::try_parse_from(words).map(|words| words.args).map_err(|usage| crate::cli::usage_error(&usage))
}

/// A task decides its own name, folder and branch, and what is stored must hold no secret.
pub fn check_task_options(options: &[String]) -> Result<()> {
    const ALLOWED: [&str; 12] = [
        "allow",
        "confine",
        "cpu",
        "env",
        "local",
        "memory",
        "mount",
        "net",
        "priority",
        "profile",
        "ssh-agent",
        "tasks",
    ];
    for option in options {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        if !name.strip_prefix("--").is_some_and(|name| ALLOWED.contains(&name)) {
            return Err(Error::new(Code::Usage, format!("a task cannot be launched with {name:.64}"))
                .hint(format!("each is written --with=--NAME=VALUE, and is one of {}", ALLOWED.join(", "))));
        }
        if name == "--env" && value.contains('=') {
            return Err(Error::new(Code::Usage, "a task stores no value of a variable")
                .hint("give its name, and set it for the watch"));
        }
    }
    if options.is_empty() { Ok(()) } else { parse(options.iter().map(OsString::from)).map(drop) }
}

pub fn detached(session: &mut Session, words: Vec<OsString>) -> Result<Seat> {
    Ok(start(session, Args { detach: true, ..parse(words)? })?.parameters.seat)
}

/// Runs a seat that its owner is not told of, and removes it once `read` has looked at it.
pub fn to_its_end<T>(session: &mut Session, words: Vec<OsString>, read: impl FnOnce(&Seat) -> T) -> Result<(Exit, T)> {
    let seat = start(session, Args { detach: true, is_own: true, ..parse(words)? })?.parameters.seat;
    let seat = session.client.seat(&Request::Wait(Lookup::of(&seat)))?;
    let found = read(&seat);
    let _ = crate::cli::rm::remove(session, Exact::of(&seat), false);
    seat.exit
        .map(|exit| (exit, found))
        .ok_or_else(|| seat.error.unwrap_or_else(|| Error::new(Code::Lost, "its end was not seen")))
}
