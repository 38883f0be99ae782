//! `seat launch --dry-run`. The view comes from the code that a keeper runs.

use std::collections::BTreeMap;

use serde_json::json;

use crate::cli::session::Session;
use crate::cli::{discover, environment, output};
use crate::confine::view::{self, Access, Facts, Kind, Seed};
use crate::confine::{Account, Credentials};
use crate::model::{Bytes, OsText, Result, word};
use crate::protocol::api::{Launch, Request};

fn describe(kind: &Kind, target: &OsText) -> (&'static str, String) {
    match kind {
        Kind::Bind { source, access } => (
            if *access == Access::Write { "writable" } else { "read-only" },
            if source == target { String::new() } else { source.to_string() },
        ),
        Kind::Layer { lower, .. } => ("layered", lower.to_string()),
        Kind::Scratch { bytes } => ("private", format!("memory, up to {}", Bytes(*bytes))),
        Kind::Terminals => ("private", String::new()),
        Kind::Empty => ("hidden", String::new()),
        Kind::File { .. } => ("generated", String::new()),
        Kind::Link { to } => ("link", to.to_string()),
    }
}

pub fn run(session: &mut Session, launch: Launch) -> Result<u8> {
    let (spec, given) = (launch.spec.clone(), launch.environment.clone());
    let seat = session.client.seat(&Request::Preview(launch.into()))?;
    let (id, owner) = (seat.id(), Account::of(seat.owner_uid, None)?);
    let planned = view::plan(&Facts {
        id: &id,
        level: seat.confine,
        owner: &owner,
        seat: &Credentials { groups: Vec::new(), ..owner.credentials.clone() },
        spec: &spec,
        environment: &given,
        places: &discover::layout()?.places,
        limits: &seat.limits,
        is_dry: true,
    })?;
    let view = planned.view;
    let mounts = view.entries.iter().map(|entry| (entry.target.clone(), describe(&entry.kind, &entry.target)));
    let seeds = view.seeds.iter().map(|seed| match seed {
        Seed::File { path, .. } => (path.clone(), ("copied", String::new())),
        Seed::Link { path, to } => (path.clone(), ("link", to.to_string())),
    });
    let files: BTreeMap<_, _> = mounts.chain(seeds).collect();
    let is_secret =
        |name: &OsText| !environment::is_allowed(name) && given.iter().any(|variable| variable.name == *name);
    let variables = view
        .environment
        .iter()
        .map(|variable| (&variable.name, (!is_secret(&variable.name)).then_some(&variable.value)));
    let variables: BTreeMap<_, _> = variables.collect();
    planned.notes.iter().for_each(output::say);

    if session.json {
        let file = |(path, (how, from)): (&OsText, &(&str, String))| json!({ "path": path, "how": how, "from": Some(from).filter(|from| !from.is_empty()) });
        let files: Vec<_> = files.iter().map(file).collect();
        return output::json(&json!({
            "command": spec.command, "directory": view.directory, "profile": spec.profile, "confine": seat.confine,
            "limits": seat.limits, "network": seat.network, "allow": spec.allow, "publish": spec.publish,
            "ssh_agent": spec.ssh_agent, "setup": spec.setup, "files": files, "environment": variables,
        }))
        .map(|()| 0);
    }
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let limits = &seat.limits;
    output::fields([
        ("command", Some(output::command(&spec.command))),
        ("folder", Some(view.directory.to_string())),
        ("set-up", spec.setup.clone()),
        ("profile", spec.profile.clone()),
        ("confine", Some(word(seat.confine))),
        ("memory", limits.memory_bytes.map(|bytes| Bytes(bytes).to_string())),
        ("tasks", limits.tasks.map(|tasks| tasks.to_string())),
        ("cpu", limits.cpu_percent.map(|percent| format!("{percent}%"))),
        ("timeout", limits.timeout.map(|timeout| timeout.to_string())),
        ("network", Some(seat.network.clone())),
        ("allow", list(spec.allow.iter().map(ToString::to_string).collect())),
        ("publish", list(spec.publish.iter().map(ToString::to_string).collect())),
        ("ssh-agent", spec.ssh_agent.as_ref().map(ToString::to_string)),
    ])?;
    output::line("")?;
    output::table(
        &["PATH", "IS", "FROM"],
        files.iter().map(|(path, (how, from))| vec![path.to_string(), (*how).to_owned(), from.clone()]),
    )?;
    output::line("")?;
    let value = |value: Option<&OsText>| value.map_or("(passed, not shown)".to_owned(), OsText::to_string);
    output::table(&["VARIABLE", "VALUE"], variables.iter().map(|(name, shown)| vec![name.to_string(), value(*shown)]))
        .map(|()| 0)
}
