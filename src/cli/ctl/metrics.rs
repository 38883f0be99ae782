//! `seatctl metrics`. All are gauges, which OpenMetrics and Prometheus's older format write alike.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::health;
use crate::cli::session::Session;
use crate::cli::{events, output};
use crate::model::{Gauge, Result, Seat, Span, State, word};
use crate::protocol::api::{List, Nothing, QueueReply, Request, Seats};

const RECENT: Duration = Duration::from_secs(3600);
const TROUBLES: [&str; 6] = ["admission-timeout", "failed", "limit", "lock-rotated", "lost", "network-denied"];

fn labels(pairs: &[(&str, &str)]) -> String {
    let pair = |(name, value): &(&str, &str)| {
        format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    format!("{{{}}}", pairs.iter().map(pair).collect::<Vec<_>>().join(","))
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Samples with the same labels are added up.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let mut sums = BTreeMap::<_, f64>::new();
        samples.into_iter().for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
        if !sums.is_empty() {
            self.0 += &format!("# HELP seat_{name} {help}\n# TYPE seat_{name} gauge\n");
            self.0.extend(sums.iter().map(|(labels, value)| format!("seat_{name}{labels} {value}\n")));
        }
    }

    fn single(&mut self, name: &str, help: &str, value: Option<u64>) {
        self.family(name, help, value.map(|value| (String::new(), value as f64)));
    }

    fn gauge(&mut self, stem: &str, unit: &str, what: &str, gauge: Option<Gauge>) {
        self.single(&format!("{stem}{unit}"), &format!("{what}."), gauge.map(|gauge| gauge.used));
        self.single(&format!("{stem}_limit{unit}"), &format!("{what}, at most."), gauge.map(|gauge| gauge.most));
    }
}

pub fn run(session: &mut Session) -> Result<()> {
    let (health, now) = (health(session)?, Timestamp::now());
    let Seats { seats } = session.client.call(&Request::List(List { all: false, usage: true }))?.parameters;
    let QueueReply { entries, .. } = session.client.call(&Request::Queue(Nothing {}))?.parameters;
    let recent = events::since(session, now - RECENT)?;

    let mut page = Page::default();
    page.family(
        "authority_info",
        "The authority's version and mode.",
        [(labels(&[("version", &health.version), ("mode", &word(health.mode))]), 1.0)],
    );
    page.single(
        "authority_start_time_seconds",
        "When the authority started.",
        health.started_at.as_second().try_into().ok(),
    );
    page.single("draining", "Whether admission is closed.", Some(health.draining.into()));
    page.gauge("admitted", "", "Seats that have been admitted and have not ended", Some(health.seats));
    page.gauge("slice_tasks", "", "Processes and threads in agent.slice", health.slice_tasks);
    page.gauge("slice_memory", "_bytes", "Memory of agent.slice that cannot be reclaimed", health.slice_memory);
    page.gauge("disk", "_bytes", "Space used on the disk of homes and logs", health.disk);
    let pressures = [("cpu", health.pressure.cpu), ("io", health.pressure.io), ("memory", health.pressure.memory)];
    let pressures = pressures
        .into_iter()
        .filter_map(|(name, share)| Some((labels(&[("resource", name)]), f64::from(share?) / 100.0)));
    page.family("pressure_ratio", "The share of the last ten seconds that work was stalled.", pressures);
    page.single("residue", "Scopes and sockets that have no record.", Some(health.residue.len() as u64));

    let standing = |seat: &Seat| {
        labels(&[("owner", &seat.owner), ("state", &word(seat.state)), ("activity", &word(seat.activity))])
    };
    page.family("seats", "Seats that have not ended.", seats.iter().map(|seat| (standing(seat), 1.0)));
    let mut by_owner = |name: &str, help: &str, figure: fn(&Seat) -> Option<f64>| {
        let running = seats.iter().filter(|seat| seat.state != State::Queued);
        page.family(name, help, running.filter_map(|seat| Some((labels(&[("owner", &seat.owner)]), figure(seat)?))));
    };
    by_owner("owner_cpu_seconds", "CPU time that living seats have used.", |seat| {
        Some(seat.usage.cpu_usec? as f64 / 1e6)
    });
    by_owner("owner_memory_bytes", "Memory of living seats.", |seat| Some(seat.usage.memory_bytes? as f64));
    by_owner("owner_tasks", "Processes and threads of living seats.", |seat| Some(seat.usage.tasks? as f64));

    // For each queue, how many wait and the longest wait so far.
    let mut queues = BTreeMap::from([("seats".to_owned(), (0.0, 0.0))]);
    for entry in entries.iter().filter(|entry| entry.waiting.is_some()) {
        let (count, oldest) =
            queues.entry(entry.pool.as_ref().map_or("seats".to_owned(), |pool| format!("slot:{pool}"))).or_default();
        (*count, *oldest) = (*count + 1.0, Span::between(entry.since, now).0.as_secs_f64().max(*oldest));
    }
    let queues = || queues.iter().map(|(name, figures)| (labels(&[("queue", name)]), *figures));
    page.family(
        "waiters",
        "Launches, and commands that want a slot, that wait.",
        queues().map(|(labels, (count, _))| (labels, count)),
    );
    page.family(
        "oldest_waiter_age_seconds",
        "How long the oldest waiter has waited.",
        queues().map(|(labels, (_, age))| (labels, age)),
    );
    let count = |kind| (labels(&[("kind", kind)]), recent.iter().filter(|event| event.kind == kind).count() as f64);
    page.family("recent_events", "Events of the last hour that are signs of trouble.", TROUBLES.map(count));
    output::text(&(page.0 + "# EOF\n"))
}
