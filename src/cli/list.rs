//! `seat list`.

use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::output;
use super::remote::{self, Connection, Order};
use super::session::Session;
use crate::model::{Context, Error, Glance, Host, Result, printable, word};
use crate::protocol::api::{Glances, List, Request};

const WIDEST_COMMAND: usize = 60;
/// For a host to answer at all.
pub const HOST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Ended seats too
    #[arg(short, long)]
    all: bool,
}

/// Reading the records, only to write them again, would double the time.
#[derive(serde::Deserialize)]
struct Unread {
    seats: Vec<Box<RawValue>>,
}

fn row(seat: &Glance) -> Vec<String> {
    let mut command = output::command(&seat.command);
    if let Some((cut, _)) = command.char_indices().nth(WIDEST_COMMAND) {
        command.replace_range(cut.., "…");
    }
    let (state, time) = (output::state_with(seat.state, seat.exit), output::elapsed(seat.created_at, seat.ended_at));
    vec![printable(&seat.handle), printable(&seat.owner), state, word(seat.activity), time.to_string(), command]
}

fn ask(host: &Host, all: bool) -> Result<Vec<Value>> {
    let mut said = Value::Null;
    let order = Order::plain(host, &["list", "--json", "--all"][..2 + usize::from(all)]);
    Connection::open(&order, Some(HOST_PATIENCE))?
        .lines(|line| serde_json::from_slice(line).map(|all| said = all).context("it is not JSON"))?;
    match said {
        Value::Array(seats) => Ok(seats),
        other => Err(serde_json::from_value(other["error"].clone()).with_context(|| format!("{host} gave no list"))?),
    }
}

/// The hosts to merge with this one.
pub fn other_hosts(session: &Session) -> Result<Vec<Host>> {
    if remote::label().is_some() || session.names_a_host {
        Ok(Vec::new())
    } else {
        Ok(session.settings()?.remote.hosts)
    }
}

fn unreachable(host: &Host, error: &Error) -> Value {
    json!({ "host": host, "handle": format!("{host}:"), "state": "unreachable", "error": error })
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    // A mistake in the settings must not hide this host's seats.
    let (hosts, all) = (other_hosts(session).inspect_err(|error| output::say(error)).unwrap_or_default(), args.all);
    let asked: Vec<_> = hosts.iter().cloned().map(|host| std::thread::spawn(move || ask(&host, all))).collect();
    let answers = hosts.iter().zip(asked).map(|(host, asked)| (host, asked.join().expect("it does not panic")));
    let list = List { all, usage: false };

    if session.json {
        let Unread { mut seats } = session.client.call(&Request::List(list))?.parameters;
        let others = answers.flat_map(|(host, answer)| answer.unwrap_or_else(|error| vec![unreachable(host, &error)]));
        seats.extend(others.flat_map(|seat| to_raw_value(&seat)));
        return output::json(&seats).map(|()| 0);
    }
    let Glances { glances } = session.client.call(&Request::Glance(list))?.parameters;
    let mut rows: Vec<_> = glances.iter().map(row).collect();
    for (host, answer) in answers {
        match answer
            .and_then(|seats| serde_json::from_value::<Vec<Glance>>(seats.into()).context("cannot read its list"))
        {
            Ok(seats) => rows.extend(seats.iter().map(row)),
            Err(error) => rows.push(
                [&format!("{host}:"), "", "unreachable", "", "", &printable(&error.message)].map(str::to_owned).into(),
            ),
        }
    }
    if rows.is_empty() {
        output::say(if all { "there are no seats" } else { "no seat is running; --all shows ended ones" });
        return Ok(0);
    }
    output::table(&["SEAT", "OWNER", "STATE", "ACTIVITY", "TIME", "COMMAND"], rows.into_iter()).map(|()| 0)
}
