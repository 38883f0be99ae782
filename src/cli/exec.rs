//! `seat exec`.

use std::ffi::OsString;
use std::io::{IsTerminal, stdin, stdout};

use super::environment;
use super::relay::{self, Relay};
use super::session::{Acting, Session};
use crate::model::{OsText, Result, Size, Variable};
use crate::protocol::keeper::Job;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    #[command(flatten)]
    environment: environment::Options,
    /// The program and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let has_terminal = stdin().is_terminal() && stdout().is_terminal();
    let mut environment: Vec<Variable> = environment::inherited("TERM".as_ref()).into_iter().collect();
    environment.extend(args.environment.given()?);
    let job = Job {
        client: std::process::id(),
        command: args.command.iter().map(OsText::from).collect(),
        environment,
        terminal: has_terminal.then(|| relay::terminal_size().unwrap_or(Size::DEFAULT)),
    };
    let seat = session.living(&args.seat)?;
    relay::run(session, seat, Relay::Exec(job))
}
