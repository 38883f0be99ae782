//! `seat events`.

use super::output;
use super::session::Session;
use crate::model::{Moment, Result, printable};
use crate::protocol::api::{Events, EventsReply, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Only since then: a duration such as 10m, or a time such as "2027-01-31 09:00"
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let EventsReply { events } =
        session.client.call(&Request::Events(Events { since: args.since.map(|since| since.0) }))?.parameters;
    if session.json {
        return output::json(&events).map(|()| 0);
    }
    let lines = events.iter().map(|event| format!("{:.0} {} {}\n", event.at, event.kind, printable(&event.message)));
    output::text(&lines.collect::<String>()).map(|()| 0)
}
