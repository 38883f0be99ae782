//! `seatctl drain` and `seatctl undrain`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use crate::cli::output;
use crate::cli::progress::Progress;
use crate::cli::session::Session;
use crate::model::{Result, Span, printable};
use crate::protocol::api::{Drain, Lookup, Nothing, Request, Seats};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// How long seats get to end by themselves
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    timeout: Span,
    /// Leave the seats alone, and free this lock file: rotate it, and end those that wait on the old one
    #[arg(long, value_name = "FILE", conflicts_with = "timeout")]
    lock: Option<PathBuf>,
    /// With --lock, only show who holds the file and who waits
    #[arg(long, requires = "lock")]
    dry_run: bool,
}

pub fn run(session: &mut Session, args: &Args) -> Result<()> {
    if let Some(file) = &args.lock {
        return super::rescue::run(file, args.dry_run, session.json);
    }
    let (deadline, mut progress) = (args.timeout.after(Timestamp::now()), Progress::default());
    let (mut living, mut ended) = (BTreeMap::new(), Vec::new());
    let mut drain = |session: &mut Session, request| -> Result<usize> {
        let Seats { seats } = session.client.call(&Request::Drain(request))?.parameters;
        living.extend(seats.iter().map(|seat| (seat.handle.clone(), seat.clone())));
        let is_left = |handle: &String| seats.iter().any(|seat| seat.handle == *handle && !seat.state.has_ended());
        for (_, last_seen) in living.extract_if(.., |handle, _| !is_left(handle)) {
            // Its owner may have removed it already.
            let seat = session.client.seat(&Request::Identify(Lookup::of(&last_seen))).ok();
            let how = seat.as_ref().map_or("ended, and was removed".to_owned(), output::state);
            progress.clear();
            if !session.json {
                output::line(format_args!("{} of {}: {how}", last_seen.handle, printable(&last_seen.owner)))?;
            }
            ended.extend(seat);
        }
        let names: Vec<_> = living.keys().take(3).map(String::as_str).collect();
        if !living.is_empty() {
            progress.show(
                &format!("waiting for {}, such as {}", crate::model::seats(living.len() as u64), names.join(", ")),
                deadline,
            );
        }
        Ok(living.len())
    };
    let mut left = drain(session, Drain { close: true, stop: false })?;
    while left > 0 {
        std::thread::sleep(LOOK_EVERY.min(Span::between(Timestamp::now(), deadline).0));
        left = drain(session, Drain { close: false, stop: Timestamp::now() >= deadline })?;
    }
    progress.clear();
    output::say("drained; `seatctl undrain` opens the host again");
    if session.json { output::json(&ended) } else { Ok(()) }
}

pub fn undrain(session: &mut Session) -> Result<()> {
    session.client.call::<Seats>(&Request::Undrain(Nothing {}))?;
    if session.json {
        output::json(&serde_json::json!({ "draining": false }))
    } else {
        output::line("admission is open")
    }
}
