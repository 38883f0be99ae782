//! The entry point of every part, and the `seat` command.
#![forbid(unsafe_code)]

mod attach;
mod discover;
mod environment;
mod exec;
mod launch;
mod list;
mod logs;
mod output;
mod pause;
mod relay;
mod restart;
mod rm;
mod screen;
mod send;
mod session;
mod status;
mod stop;
mod wait;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::session::{Acting, Global, Session};
use crate::model::{Code, Error, Result};
use crate::{authority, keeper};

/// Runs coding agents, and any other program, each confined under a UID of its own
#[derive(Parser)]
#[command(name = "seat", version, after_help = "SEAT is a name, or a handle: NAME@GENERATION.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Start a program in a new seat, and attach to it
    Launch(launch::Args),
    /// Connect this terminal to a seat
    Attach(attach::Args),
    /// Show living seats
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Show everything about one seat
    Status(status::Args),
    /// Print what a seat has printed
    Logs(logs::Args),
    /// Print what a seat's screen shows
    Screen(screen::Args),
    /// Paste text into a seat, and press keys
    Send(send::Args),
    /// Run a command inside a seat, under the same confinement and limits
    Exec(exec::Args),
    /// Wait for a seat to end, and exit as its program did; or wait for text or an activity
    Wait(wait::Args),
    /// End a seat: TERM to every process, then KILL after the grace
    Stop(stop::Args),
    /// Freeze every process of a seat
    Pause(Acting),
    /// Let a paused seat go on
    Resume(Acting),
    /// Stop a seat if it lives, and run its command again, detached, as a new generation
    Restart(restart::Args),
    /// Delete an ended seat's home, logs and records
    Rm(rm::Args),
}

fn run(Cli { command, global }: Cli) -> Result<u8> {
    let session = &mut Session::new(global)?;
    match command {
        Command::Launch(args) => launch::run(session, args),
        Command::Attach(args) => attach::run(session, &args),
        Command::List(args) => list::run(session, &args),
        Command::Status(args) => status::run(session, args),
        Command::Logs(args) => logs::run(session, args),
        Command::Screen(args) => screen::run(session, args),
        Command::Send(args) => send::run(session, args),
        Command::Exec(args) => exec::run(session, &args),
        Command::Wait(args) => wait::run(session, args),
        Command::Stop(args) => stop::run(session, &args),
        Command::Pause(args) => pause::run(session, &args, true),
        Command::Resume(args) => pause::run(session, &args, false),
        Command::Restart(args) => restart::run(session, &args),
        Command::Rm(args) => rm::run(session, &args),
    }
}

fn seat() -> u8 {
    let (json, outcome) = match Cli::try_parse() {
        Ok(cli) => (cli.global.json, run(cli)),
        Err(usage)
            if usage.use_stderr() && env::args_os().take_while(|word| word != "--").any(|word| word == "--json") =>
        {
            let text = usage.to_string();
            let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            (true, Err(Error::new(Code::Usage, message).hint("see `seat --help`")))
        }
        Err(usage) => usage.exit(),
    };
    outcome.unwrap_or_else(|error| output::error(&error, json))
}

/// Runs the part that this executable was called as.
pub fn main() -> ExitCode {
    let called_as = env::args_os().next().unwrap_or_default();
    let finish = |outcome: Result<()>, json| outcome.map_or_else(|error| output::error(&error, json), |()| 0);
    ExitCode::from(match Path::new(&called_as).file_name().and_then(|name| name.to_str()).map(str::trim_end) {
        Some(authority::NAME) => {
            let options = authority::Options::parse();
            // A daemon's starter reads why it failed from standard output.
            finish(authority::run(&options), options.daemon)
        }
        Some(keeper::spawner::NAME) => finish(keeper::spawner::run(), false),
        _ => seat(),
    })
}
