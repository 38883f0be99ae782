//! `seatctl drain --lock`, for a host whose own scripts are wedged behind a lock file.

use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::cli::output;
use crate::lock::{Lock, User};
use crate::model::{Code, Context, Error, OsText, Result};
use crate::protocol::is_readable_by;

const GRACE: Duration = Duration::from_secs(2);

fn is_agreed(question: &str) -> bool {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return true;
    }
    output::say(format_args!("{question} [y/N]"));
    stdin().lines().next().is_some_and(|answer| answer.is_ok_and(|answer| answer.trim_start().starts_with(['y', 'Y'])))
}

/// Left alone they would wake if the holder ever let go, and then exclude nobody.
fn end_waiters(old: &Lock) -> Vec<User> {
    let mut ended = Vec::new();
    for signal in [Signal::TERM, Signal::KILL] {
        let send = |waiter: &User| {
            waiter.process.open().is_some_and(|process| rustix::process::pidfd_send_signal(process, signal).is_ok())
        };
        let signalled: Vec<_> = old.users().waiters.into_iter().filter(send).collect();
        let deadline = Some(Instant::now() + GRACE);
        for process in signalled.iter().filter_map(|waiter| waiter.process.open()) {
            let _ = is_readable_by(&process, deadline);
        }
        ended.extend(signalled.into_iter().filter(|waiter| !ended.contains(waiter)).collect::<Vec<_>>());
    }
    ended
}

pub fn run(file: &Path, dry_run: bool, json: bool) -> Result<()> {
    let shown = OsText::from(file);
    let lock = Lock::open(file, None)
        .with_context(|| format!("cannot open {shown}"))
        .map_err(|error| error.code(Code::BadPath))?;
    let (held, users) = (lock.is_held(), lock.users());
    let say = |line: String| if json { Ok(()) } else { output::line(line) };
    say(if held {
        format!("{shown} is held by {}", users.describe_holders())
    } else {
        format!("nobody holds {shown}")
    })?;
    users.waiters.iter().try_for_each(|waiter| say(format!("{waiter} waits for it")))?;

    if let Some(why) = lock.objection().filter(|_| held && !dry_run) {
        return Err(Error::new(Code::WrongState, format!("{shown} is left as it is: {why}")));
    }
    let (mut kept, mut ended) = (None, Vec::new());
    if held
        && !dry_run
        && is_agreed(&format!("rotate it, and end {} waiters? Its holder will exclude nobody.", users.waiters.len()))
    {
        kept = lock.rotate_if(Lock::is_held).with_context(|| format!("cannot rotate {shown}"))?.map(OsText::from);
        let changed =
            || Error::new(Code::WrongState, format!("{shown} was freed or rotated meanwhile")).hint("look again");
        say(format!("rotated; the old file is {}", kept.as_ref().ok_or_else(changed)?))?;
        ended = end_waiters(&lock);
        ended.iter().try_for_each(|waiter| say(format!("ended {waiter}")))?;
    }
    let report = serde_json::json!({ "held": held, "holders": users.holders, "waiters": users.waiters, "kept": kept, "ended": ended });
    if json { output::json(&report) } else { Ok(()) }
}
