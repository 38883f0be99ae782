//! `seat events`.

use std::time::{Duration, Instant};

use super::output;
use super::session::{Global, Session};
use crate::model::{Code, Event, Moment, Result, printable};
use crate::protocol::api::{Events, EventsReply, Request};

/// How long a follower waits for an authority that has gone.
const OUTAGE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing; with --json, one event on each line
    #[arg(short, long)]
    follow: bool,
    /// Only since then: a duration such as 10m, or a time such as "2027-01-31 09:00"
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// Only those after the event with this cursor
    #[arg(long, value_name = "CURSOR", conflicts_with = "since")]
    after: Option<i64>,
}

/// Passes on each batch once, through restarts of the authority.
fn read(session: &mut Session, mut asked: Events, mut take: impl FnMut(Vec<Event>) -> Result<()>) -> Result<()> {
    let mut heard = None;
    loop {
        let mut reply = session.client.call::<EventsReply>(&Request::Events(asked));
        while let Ok(batch) = reply {
            let EventsReply { events, cursor, more } = batch.parameters;
            asked.after = Some(cursor);
            take(events)?;
            if !(more || asked.follow) {
                return Ok(());
            }
            reply = if batch.continues {
                session.client.next_reply()
            } else {
                session.client.call(&Request::Events(asked))
            };
            heard = Some(Instant::now());
        }
        match reply {
            Err(error) if error.code != Code::AuthorityUnavailable || heard.is_none_or(|at| at.elapsed() > OUTAGE) => {
                return Err(error);
            }
            _ => std::thread::sleep(RETRY_PAUSE),
        }
    }
}

pub fn since(session: &mut Session, time: jiff::Timestamp) -> Result<Vec<Event>> {
    let mut all = Vec::new();
    let keep = |events| {
        all.extend(events);
        Ok(())
    };
    read(session, Events { since: Some(time), after: None, follow: false }, keep).map(|()| all)
}

/// Passes on what happens from now on, for ever. What happens while no authority answers may be missed.
pub fn keep_following(global: Global, mut take: impl FnMut(&Event)) {
    while let Ok(mut session) = Session::new(global.clone()) {
        let asked = Events { since: Some(jiff::Timestamp::now()), after: None, follow: true };
        let _ = read(&mut session, asked, |events| {
            events.iter().for_each(&mut take);
            Ok(())
        });
        std::thread::sleep(10 * RETRY_PAUSE);
    }
}

fn line(event: &Event) -> String {
    let hint = event.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    // The message was worded on the seat's own host.
    let labelled =
        event.handle.as_ref().and_then(|handle| Some(event.message.replace(handle.rsplit_once(':')?.1, handle)));
    printable(&format!("{:.0} {} {}{hint}", event.at, event.kind, labelled.as_ref().unwrap_or(&event.message))) + "\n"
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let (asked, json) =
        (Events { since: args.since.map(|since| since.0), after: args.after, follow: args.follow }, session.json);
    args.follow.then(output::leave_with_reader);
    let mut all = Vec::new();
    read(session, asked, |events| {
        match json {
            true if args.follow => events.iter().try_for_each(output::json)?,
            true => all.extend(events),
            false => output::text(&events.iter().map(line).collect::<String>())?,
        }
        Ok(())
    })?;
    (json && !args.follow).then(|| output::json(&all)).transpose().map(|_| 0)
}
