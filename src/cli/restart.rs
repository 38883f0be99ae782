//! `seat restart`.

use super::session::{Acting, Session};
use super::{environment, launch, output};
use crate::model::{Patience, Result};
use crate::protocol::api::{Lookup, Request, Restart};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    #[command(flatten)]
    environment: environment::Options,
    #[command(flatten)]
    patience: Patience,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let mut environment = args.environment.collect(&session.settings()?.launch.env, session.for_another)?;
    let exact = session.bind(&args.seat)?;
    let old = session
        .client
        .seat(&Request::Identify(Lookup { name: exact.name.clone(), generation: Some(exact.generation.clone()) }))?;
    old.workspace.iter().try_for_each(launch::check_folder)?;
    // Values are never stored, so they come from the caller again.
    for name in old.environment.iter().filter(|name| !environment::is_allowed(name)) {
        if !environment.iter().any(|variable| variable.name == *name) {
            match environment::inherited(name.as_os_str()) {
                Some(variable) => environment.push(variable),
                None => output::say(format_args!(
                    "{name} is not set here, so the new seat goes without it; `--env {name}=VALUE` passes it"
                )),
            }
        }
    }
    let restart = |wait, dropped: Option<_>| {
        let (name, generation) = (exact.name.clone(), dropped.unwrap_or_else(|| exact.generation.clone()));
        Request::Restart(Restart {
            name,
            generation,
            environment: environment.clone(),
            wait,
            priority: args.patience.priority,
        })
    };
    let seat = session.launch(args.patience.wait, restart)?.parameters.seat;
    launch::say_notes(&seat);
    session.report(&seat, &seat.handle)
}
