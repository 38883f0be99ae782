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

fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let Seats { seats } = session.client.call(&Request::List(List { all: args.all }))?.parameters;
    if session.json {
        output::json(&seats)?;
    } else if seats.is_empty() {
        output::say(if args.all { "there are no seats" } else { "no seat is running; --all shows ended ones" });
    } else {
        let heading = ["SEAT", "OWNER", "STATE", "ACTIVITY", "TIME", "COMMAND"].map(str::to_owned).to_vec();
        output::line(table(&std::iter::once(heading).chain(seats.iter().map(row)).collect::<Vec<_>>()))?;
    }
    Ok(0)
}
