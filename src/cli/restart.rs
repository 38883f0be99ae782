//! `seat restart`.

use std::collections::BTreeMap;

use super::session::{Acting, Session};
use super::{environment, launch, output};
use crate::config::Profile;
use crate::model::{Generation, OsText, Patience, Result, Seat, State, Target};
use crate::protocol::api::{List, Lookup, Request, Restart, Seats};

#[derive(clap::Args)]
pub struct Args {
    /// A handle; or a name, at a terminal or with --generation
    #[arg(required_unless_present = "lost", add = clap_complete::ArgValueCompleter::new(super::manual::seat_names))]
    pub seat: Option<Target>,
    /// Act only if this is the seat's generation; `current` takes whichever is
    #[arg(long, value_name = "G")]
    generation: Option<Generation>,
    /// Every seat of yours that is lost, as after a reboot
    #[arg(long, conflicts_with_all = ["seat", "generation"])]
    lost: bool,
    #[command(flatten)]
    environment: environment::Options,
    #[command(flatten)]
    patience: Patience,
}

/// The profile's way to go on, if the seat had begun a conversation.
fn resume_command(old: &Seat, profile: &Profile) -> Option<Vec<OsText>> {
    let has_any = |folder: &String| {
        let entries = old.home.iter().flat_map(|home| std::fs::read_dir(home.as_path().join(folder)));
        entries.flatten().next().is_some()
    };
    profile.resume.as_ref()?.if_any_in.as_ref().is_none_or(has_any).then_some(())?;
    let Some(command) = profile.resume_command(&old.command) else {
        output::say(format_args!("{} does not run its agent directly, so its command starts afresh", old.name));
        return None;
    };
    let is_dropped =
        |word: &&OsText| word.as_bytes().starts_with(b"-") && !command.contains(word) && word.as_bytes() != b"-p";
    let dropped: Vec<_> = old.command.iter().filter(is_dropped).cloned().collect();
    (!dropped.is_empty())
        .then(|| output::say(format_args!("{} resumes without {:.200}", old.name, output::command(&dropped))));
    Some(command)
}

fn restart(session: &mut Session, args: &Args, old: &Seat) -> Result<Seat> {
    let profile = session.profile(Some(old.profile.as_deref().unwrap_or("default")), None)?;
    let mut environment = args.environment.collect(session, &session.settings()?, &profile)?;
    old.workspace.iter().try_for_each(launch::check_folder)?;
    // Values are never stored, so they come from the caller again.
    for name in old.environment.iter().filter(|name| !environment::is_allowed(name)) {
        if !environment.iter().any(|variable| variable.name == *name) {
            match environment::inherited(name.as_os_str()) {
                Some(variable) => environment.push(variable),
                None => output::say(format_args!(
                    "{name} is not set here, so {} goes without it; `--env {name}=VALUE` passes it",
                    old.name
                )),
            }
        }
    }
    let command = resume_command(old, &profile);
    let restart = |wait, dropped: Option<_>| {
        Request::Restart(Restart {
            name: old.name.clone(),
            generation: dropped.unwrap_or_else(|| old.generation.clone()),
            environment: environment.clone(),
            command: command.clone(),
            ssh_agent: launch::own_agent().filter(|_| old.ssh_agent),
            wait,
            priority: args.patience.priority,
        })
    };
    Ok(session.launch(args.patience.wait, restart)?.parameters.seat).inspect(launch::say_notes)
}

fn restart_lost(session: &mut Session, args: &Args) -> Result<u8> {
    let Seats { seats } = session.client.call(&Request::List(List { all: true, usage: false }))?.parameters;
    // Root is shown everyone's, but has only its own variables to give.
    let is_own = |seat: &Seat| session.for_another || seat.owner_uid == rustix::process::geteuid().as_raw();
    let newest: BTreeMap<_, _> = seats.into_iter().filter(is_own).map(|seat| (seat.name.clone(), seat)).collect();
    let (mut restarted, mut status) = (Vec::new(), 0);
    for old in newest.values().filter(|seat| seat.state == State::Lost) {
        match restart(session, args, old) {
            Ok(seat) => {
                (!session.json).then(|| output::line(&seat.handle)).transpose()?;
                restarted.push(seat);
            }
            Err(error) => {
                status =
                    output::error(&crate::model::Error { message: format!("{}: {error}", old.handle), ..error }, false)
            }
        }
    }
    if restarted.is_empty() && status == 0 {
        output::say("no seat is lost");
    }
    session.json.then(|| output::json(&restarted)).transpose().map(|_| status)
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let Some(seat) = args.seat.clone() else { return restart_lost(session, args) };
    let exact = session.bind(&Acting { seat, generation: args.generation.clone() })?;
    let old =
        session.client.seat(&Request::Identify(Lookup { name: exact.name, generation: Some(exact.generation) }))?;
    let seat = restart(session, args, &old)?;
    session.report(&seat, &seat.handle)
}
