//! `seat list`.

use super::output;
use super::session::Session;
use crate::model::{Result, Seat, printable, word};
use crate::protocol::api::{List, Request, Seats};

const WIDEST_COMMAND: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// Ended seats too
    #[arg(short, long)]
    all: bool,
}

fn row(seat: &Seat) -> Vec<String> {
    let mut command = output::command(&seat.command);
    if let Some((cut, _)) = command.char_indices().nth(WIDEST_COMMAND) {
        command.replace_range(cut.., "…");
    }
    let time = output::elapsed(seat.created_at, seat.ended_at).to_string();
    vec![seat.handle.clone(), printable(&seat.owner), output::state(seat), word(seat.activity), time, command]
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let Seats { seats } = session.client.call(&Request::List(List { all: args.all }))?.parameters;
    if session.json {
        output::json(&seats)?;
    } else if seats.is_empty() {
        output::say(if args.all { "there are no seats" } else { "no seat is running; --all shows ended ones" });
    } else {
        output::table(&["SEAT", "OWNER", "STATE", "ACTIVITY", "TIME", "COMMAND"], seats.iter().map(row))?;
    }
    Ok(0)
}
