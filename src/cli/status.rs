//! `seat status`.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::output;
use super::session::{Reading, Session};
use crate::model::{Bytes, Limit, Result, Seat, Span, word};
use crate::protocol::api::Request;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Reading,
}

fn moment(time: Timestamp) -> String {
    format!("{}, {} ago", time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z"), output::elapsed(time, None))
}

/// Such as "12M now, 40M at peak, limit 4G", with whatever is known.
fn against_limit(
    seat: &Seat,
    limit: Limit,
    figures: [(&str, Option<String>); 2],
    most: Option<String>,
) -> Option<String> {
    let mut parts: Vec<_> =
        figures.into_iter().filter_map(|(when, figure)| Some(format!("{} {when}", figure?))).collect();
    parts.extend(most.map(|most| format!("limit {most}")));
    parts.extend(seat.limits.unenforced.contains(&limit).then(|| "default limit not enforced on this host".to_owned()));
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn describe(seat: &Seat) -> Result<()> {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let (usage, limits) = (&seat.usage, &seat.limits);
    let size = |bytes: Option<u64>| text(bytes.map(Bytes));
    let cpu = text(usage.cpu_usec.map(|usec| Span(Duration::from_millis(usec / 1000))));
    let throttled = usage.limit_hits.cpu.filter(|&periods| periods > 0);
    let mut fields = vec![
        ("state", Some(output::state(seat))),
        (
            "waiting",
            seat.waiting.as_ref().map(|waiting| {
                format!(
                    "{} left, {}",
                    output::elapsed(Timestamp::now(), Some(waiting.deadline)),
                    output::waiting(waiting)
                )
            }),
        ),
        (
            "activity",
            Some(word(seat.activity) + &seat.message.as_ref().map(|said| format!(": {said}")).unwrap_or_default()),
        ),
        ("title", seat.title.clone()),
        ("error", text(seat.error.as_ref())),
        ("command", Some(output::command(&seat.command))),
        ("owner", Some(seat.owner.clone())),
        ("confine", Some(word(seat.confine) + &seat.uid.map(|uid| format!(", UID {uid}")).unwrap_or_default())),
        ("pid", text(seat.pid)),
        ("cgroup", seat.cgroup.clone()),
        ("workspace", text(seat.workspace.as_ref())),
        ("branch", seat.branch.clone()),
        ("profile", seat.profile.clone()),
        ("network", Some(seat.network.clone() + if seat.ssh_agent { ", with your ssh-agent" } else { "" })),
        ("home", text(seat.home.as_ref())),
        ("started", seat.started_at.map(moment)),
        ("ended", seat.ended_at.map(moment)),
        ("timeout", text(limits.timeout)),
        (
            "cpu",
            against_limit(
                seat,
                Limit::Cpu,
                [("used", cpu), ("periods throttled", text(throttled))],
                limits.cpu_percent.map(|percent| format!("{percent}%")),
            ),
        ),
        (
            "memory",
            against_limit(
                seat,
                Limit::Memory,
                [("now", size(usage.memory_bytes)), ("at peak", size(usage.memory_peak_bytes))],
                size(limits.memory_bytes),
            ),
        ),
        (
            "tasks",
            against_limit(
                seat,
                Limit::Tasks,
                [("now", text(usage.tasks)), ("at peak", text(usage.tasks_peak))],
                text(limits.tasks),
            ),
        ),
    ];
    fields.extend(seat.notes.iter().cloned().chain(output::warnings(seat)).map(|note| ("note", Some(note))));
    output::line(&seat.handle).and_then(|()| output::fields(fields))
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let seat = session.client.seat(&Request::Status(args.seat.lookup()?))?;
    if session.json { output::json(&seat) } else { describe(&seat) }.map(|()| 0)
}
