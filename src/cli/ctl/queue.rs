//! `seatctl queue`.

use jiff::Timestamp;

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{QueueEntry, Result, printable};
use crate::protocol::api::{Nothing, QueueReply, Request};

fn row(entry: &QueueEntry) -> Vec<String> {
    let who = entry.handle.clone().or(entry.pid.map(|pid| format!("PID {pid}"))).unwrap_or_default();
    let what = entry.pool.as_ref().map_or("seat".to_owned(), |pool| format!("slot {}", printable(pool)));
    let [place, priority, left, reason] = match &entry.waiting {
        Some(waiting) => [
            waiting.place.unwrap_or(0).to_string(),
            waiting.priority.to_string(),
            output::elapsed(Timestamp::now(), Some(waiting.deadline)).to_string(),
            printable(&waiting.reason),
        ],
        None => ["-", "-", "-", "holds it"].map(str::to_owned),
    };
    vec![
        what,
        place,
        who,
        entry.owner_uid.to_string(),
        priority,
        output::elapsed(entry.since, None).to_string(),
        left,
        reason,
    ]
}

pub fn run(session: &mut Session) -> Result<()> {
    let QueueReply { entries, draining } = session.client.call(&Request::Queue(Nothing {}))?.parameters;
    if draining {
        output::say("the host is draining; `seatctl undrain` opens it again");
    }
    if session.json {
        output::json(&entries)
    } else if entries.is_empty() {
        output::say("nobody waits");
        Ok(())
    } else {
        output::table(&["FOR", "PLACE", "WHO", "UID", "PRIORITY", "TIME", "LEFT", "REASON"], entries.iter().map(row))
    }
}
