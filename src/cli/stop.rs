//! `seat stop`.

use super::output;
use super::session::{Acting, Session};
use crate::model::{Result, Seat, Span};
use crate::protocol::api::{Clear, Cleared, Exact, Request, Stop};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    /// How long the seat gets between TERM and KILL [default: 5s]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
}

pub fn stop(session: &mut Session, Exact { name, generation }: Exact, grace: Option<Span>) -> Result<Seat> {
    session.client.seat(&Request::Stop(Stop { name, generation, grace }))
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    // What has no record has no generation to give. Clearing it cannot touch a recorded seat.
    if args.seat.names_no_generation() {
        let cleared: Cleared =
            session.client.call(&Request::Clear(Clear { name: args.seat.seat.name.clone() }))?.parameters;
        if !cleared.cleared.is_empty() {
            let plain = format!("cleared {}, which had no record", cleared.cleared.join(", "));
            return if session.json { output::json(&cleared) } else { output::line(plain) }.map(|()| 0);
        }
    }
    let exact = session.bind(&args.seat)?;
    let seat = stop(session, exact, args.grace)?;
    output::say_warnings(&seat);
    session.report(&seat, format_args!("{} {}", seat.handle, output::state(&seat)))
}
