//! `seat wait`.

mod activity;
mod text;

use std::io;
use std::time::Instant;

use super::output;
use super::session::{Reading, Session};
use crate::model::{Activity, Code, Error, Result, Seat, Span};
use crate::protocol::api::{Exact, Lookup, Request};
use crate::protocol::keeper::{self, Event};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Reading,
    /// Wait until this matches the screen, or what was printed since the last `seat send`
    #[arg(long, value_name = "REGEX", value_parser = text::pattern, allow_hyphen_values = true)]
    text: Option<regex::Regex>,
    /// With --text, pass over what the screen still shows from before the last `seat send`
    #[arg(long, requires = "text")]
    new: bool,
    /// Wait until the activity is this, or one of these
    #[arg(long, value_name = "STATE[,STATE]", value_delimiter = ',', conflicts_with = "text")]
    activity: Vec<Activity>,
    /// Give up after this long, with status 124; the seat goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

/// The seat, once its start has succeeded or failed. One that is queued is waited for until `deadline`.
pub fn once_started(session: &mut Session, lookup: Lookup, deadline: Option<Instant>) -> Result<Seat> {
    let seat = session.client.seat(&Request::Identify(lookup))?;
    super::remote::tell_bound(&seat);
    if !seat.state.is_pending() {
        return Ok(seat);
    }
    Ok(session
        .admitted(&Request::Locate(Exact { name: seat.name, generation: seat.generation }), deadline)?
        .parameters
        .seat)
}

/// Asks the authority how a seat ended, when its keeper cannot say.
pub fn until_ended(session: &mut Session, seat: &Seat) -> Result<Seat> {
    session.client.hang_up();
    session.client.seat(&Request::Wait(Lookup::of(seat)))
}

fn timed_out(seat: &Seat, what: &str) -> Error {
    Error::new(Code::Timeout, format!("{} has not {what} yet", seat.handle))
}

fn ended_first(seat: &Seat, what: &str) -> Error {
    Error::new(Code::WrongState, format!("{} ended, and had not {what}", seat.handle))
        .hint(format!("see `seat logs {}`", seat.handle))
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let deadline = args.timeout.and_then(|timeout| Instant::now().checked_add(timeout.0));
    let mut seat = once_started(session, args.seat.lookup()?, deadline)?;
    // Waiting at the keeper is not disturbed by a restart of the authority.
    session.client.hang_up();
    if let Some(pattern) = &args.text {
        let found = text::wait(&seat, pattern, args.new, deadline)?;
        let report = serde_json::json!({ "handle": seat.handle, "text": found });
        return if session.json { output::json(&report) } else { output::line(found) }.map(|()| 0);
    }
    if !args.activity.is_empty() {
        let seat = activity::wait(session, seat, &args.activity, deadline)?;
        return session.report(&seat, crate::model::word(seat.activity));
    }
    let told = keeper::connect(&seat).and_then(|mut wire| {
        loop {
            if let Event::Ended(receipt) = wire.await_message(deadline)? {
                return Ok(receipt);
            }
        }
    });
    match told {
        Ok(receipt) => seat.apply(*receipt),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(timed_out(&seat, "ended")),
        Err(_) if seat.state.has_ended() => {}
        Err(_) => seat = until_ended(session, &seat)?,
    }
    let status = output::exit_status(&seat);
    if session.json {
        output::json(&seat)?;
        return Ok(status.unwrap_or_else(|error| error.code.exit_status()));
    }
    status
}
