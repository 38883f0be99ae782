//! `seat wait --activity`.

use std::io;
use std::time::{Duration, Instant};

use super::{ended_first, timed_out, until_ended};
use crate::cli::session::Session;
use crate::model::{Activity, Result, Seat, word};
use crate::protocol::api::{self, Lookup};
use crate::protocol::keeper::{self, Event, Request};

/// Nothing announces that a silent program has begun or finished computing.
const MEASURE_EVERY: Duration = Duration::from_millis(250);

pub fn wait(session: &mut Session, mut seat: Seat, wanted: &[Activity], deadline: Option<Instant>) -> Result<Seat> {
    let what = format!("become {}", wanted.iter().map(word).collect::<Vec<_>>().join(" or "));
    if let Ok(mut wire) = keeper::connect(&seat) {
        wire.put(&Request::Watch);
        let (mut status, mut measure_at) = (None, None);
        loop {
            let patience = deadline.map(|deadline| deadline.max(Instant::now() + MEASURE_EVERY / 25));
            match wire.await_message(patience.into_iter().chain(measure_at).min()) {
                Ok(Event::Hello { status: new, .. } | Event::Status(new)) => status = Some(new),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {}
                Ok(Event::Ended(_)) | Err(_) => break,
                Ok(_) => {}
            }
            measure_at = None;
            // What a program said before a send is not its answer to that send.
            if let Some(status) = status.as_ref().filter(|status| !status.reacting) {
                status.apply_to(&mut seat);
                if seat.activity == Activity::Idle && !seat.reports {
                    seat = session.client.seat(&api::Request::Status(Lookup::of(&seat)))?;
                    measure_at = Some(Instant::now() + MEASURE_EVERY);
                }
                if wanted.contains(&seat.activity) {
                    return Ok(seat);
                }
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(timed_out(&seat, &what));
            }
        }
    }
    let seat = until_ended(session, &seat)?;
    if wanted.contains(&seat.activity) { Ok(seat) } else { Err(ended_first(&seat, &what)) }
}
