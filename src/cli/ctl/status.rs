//! `seatctl status`.

use crate::cli::output;
use crate::cli::session::Session;
use crate::install::{Layout, is_packaged};
use crate::model::{Bytes, Gauge, Health, Mode, Result, word};
use crate::protocol::api::{Nothing, Request};

pub fn health(session: &mut Session) -> Result<Health> {
    Ok(session.client.call(&Request::Health(Nothing {}))?.parameters)
}

pub fn run(session: &mut Session) -> Result<()> {
    let health = health(session)?;
    let installed = if health.mode == Mode::User { Layout::user()? } else { Layout::system() }.installed();
    let packaged = health.mode == Mode::System && is_packaged();
    if session.json {
        let mut all = serde_json::json!(health);
        all["installed"] =
            serde_json::json!({ "active": installed.active, "previous": installed.previous, "packaged": packaged });
        return output::json(&all);
    }
    let of = |gauge: Option<Gauge>, show: fn(u64) -> String| {
        gauge.map(|Gauge { used, most }| format!("{} of {}", show(used), show(most)))
    };
    let source = match installed.active {
        _ if packaged => "from a package".to_owned(),
        Some(version) => version.to_string(),
        None => "no".to_owned(),
    };
    let enforced: Vec<_> = health.enforces.iter().map(word).collect();
    let up = output::elapsed(health.started_at, None);
    let fields = [
        ("authority", Some(format!("{} in {} mode, PID {}, up {up}", health.version, word(health.mode), health.pid))),
        ("program", Some(health.program.to_string())),
        ("installed", Some(source)),
        ("previous", installed.previous.map(|version| version.to_string())),
        ("admission", Some(if health.draining { "closed; `seatctl undrain` opens it" } else { "open" }.to_owned())),
        ("seats", Some(format!("{} of {}, and {} waiting", health.seats.used, health.seats.most, health.waiting))),
        ("enforces", Some(if enforced.is_empty() { "no cgroup limit".to_owned() } else { enforced.join(", ") })),
        ("tasks", of(health.slice_tasks, |count| count.to_string())),
        ("memory", of(health.slice_memory, |bytes| Bytes(bytes).to_string())),
        ("disk", of(health.disk, |bytes| Bytes(bytes).to_string())),
    ];
    output::fields(fields)
}
