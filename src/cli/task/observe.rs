//! Looking at a run's seat.

use jiff::Timestamp;

use super::inside::QUESTION;
use crate::cli::logs::last_words;
use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Activity, Code, Exit, Reason, Result, Seat, Span, State};
use crate::protocol::api::{Lookup, Request};
use crate::task::{End, Run, Sight, Task, Vitals};
use crate::worktree::{Checkout, read_mail};

pub fn mail(task: &Task, run: &Run, kind: &str) -> Option<String> {
    read_mail(&Checkout::private(task.checkouts.first()?.as_path().to_owned()).mailbox(&task.key(run.number)), kind)
}

fn printed_at(seat: &Seat) -> Option<Timestamp> {
    let files = std::fs::read_dir(seat.log.as_path()).ok()?.flatten();
    let segments = files
        .filter(|file| file.file_name().as_encoded_bytes().starts_with(b"output."))
        .flat_map(|file| file.metadata());
    segments.filter(|found| found.len() > 0).flat_map(|found| found.modified()).max()?.try_into().ok()
}

fn end(seat: &Seat) -> End {
    match (seat.exit, &seat.error) {
        (Some(Exit { reason: Reason::Timeout, .. }), _) => {
            End::Tripped(format!("it ran past its time budget of {}", seat.limits.timeout.unwrap_or(Span::seconds(0))))
        }
        (Some(Exit { reason: Reason::Stopped, .. }), _) => End::Stranded("its seat was stopped".to_owned()),
        (Some(Exit { code: Some(0), .. }), _) => End::Finished,
        (Some(Exit { code: Some(75), .. }), _) => End::Later,
        (Some(exit), _) => {
            End::Failed(format!("{}: {}", output::exit(exit), last_words(seat, 3)).trim_end_matches(": ").to_owned())
        }
        (_, Some(error)) if seat.state == State::Lost => End::Stranded(error.message.clone()),
        (_, Some(error)) if crate::task::is_environmental(error) => End::NotAdmitted(error.message.clone()),
        (_, error) => End::NeverRan(error.as_ref().map(ToString::to_string).unwrap_or_default()),
    }
}

/// `None` while the seat has yet to start. An authority that does not answer is an error, and never "gone".
pub fn sight(session: &mut Session, task: &Task, run: &Run) -> Result<Option<Sight>> {
    let lookup = Lookup { name: task.seat_name(), generation: Some(run.generation.clone()) };
    let seat = match session.client.seat(&Request::Status(lookup)) {
        Err(error) if matches!(error.code, Code::NoSuchSeat | Code::StaleGeneration) => {
            return Ok(Some(Sight::Ended(End::Stranded("its seat was removed".to_owned()), false)));
        }
        seat => seat?,
    };
    if seat.state.has_ended() {
        let by_itself = seat.exit.is_some_and(|exit| exit.reason == Reason::Exited);
        return Ok(Some(Sight::Ended(end(&seat), by_itself)));
    }
    // Where no cgroup counts CPU time, the authority still judges it. A seat counts as working as it starts.
    let is_working = seat.activity == Activity::Working && seat.usage.cpu_usec.is_none();
    let vitals = |started_at| Vitals {
        started_at,
        cpu_usec: seat.usage.cpu_usec.unwrap_or(0),
        printed_at: printed_at(&seat),
        is_excused: seat.state == State::Paused
            || (is_working && Span::between(started_at, Timestamp::now()) > Span::seconds(3)),
        says_done: seat.reports && seat.activity == Activity::Done,
        question: mail(task, run, QUESTION),
    };
    Ok(seat.started_at.map(vitals).map(Sight::Living))
}
