//! The entry point of every part, and the `seat` command.
#![forbid(unsafe_code)]

mod attach;
mod ctl;
mod discover;
mod environment;
mod events;
mod exec;
mod launch;
mod list;
mod lock;
mod logs;
mod manual;
mod output;
mod pause;
mod progress;
mod relay;
mod remote;
mod restart;
mod rm;
mod screen;
mod send;
mod session;
mod slot;
mod status;
mod stop;
mod task;
mod top;
mod tunnel;
mod wait;
mod worktree;
mod wrap;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::session::{Acting, Global, Session};
use crate::model::{Code, Context, Error, OsText, Result};
use crate::{authority, gateway, keeper};

/// Runs coding agents, and any other program, each confined under a UID of its own
#[derive(Parser)]
#[command(
    name = "seat",
    version,
    after_help = "SEAT is a name, or a handle: NAME@GENERATION. HOST: before either is on another host."
)]
struct Cli {
    /// Act as if started in this folder, which with --host is on that host
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<std::path::PathBuf>,
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

// Describing every command's arguments would take a fifth of a short command's time.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a program in a new seat, and attach to it
    Launch(Box<launch::Args>),
    /// Connect this terminal to a seat
    Attach(attach::Args),
    /// Show living seats
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Watch every seat, with those that need you first
    Top(top::Args),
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
    /// Stop a seat if it lives, and run it again, detached, as a new generation; an agent resumes its conversation
    Restart(restart::Args),
    /// Delete an ended seat's home, logs and records
    Rm(rm::Args),
    /// Look after the checkouts of this repository
    #[command(subcommand)]
    Worktree(worktree::Command),
    /// Queue work for agents, and have it run and recovered unattended
    #[command(subcommand)]
    Task(task::Command),
    /// Merge branches onto the base one at a time, each only if the check passes
    Land(task::land::Args),
    /// Run a command once its pool has a free slot, inside a seat or outside
    Slot(slot::Args),
    /// Run a command holding a lock, like flock(1), but with a bound and no way to wedge
    Lock(lock::Args),
    /// Show what has happened to your seats and the host, in order
    Events(events::Args),
    #[command(hide = true)]
    Tunnel(tunnel::Args),
    #[command(hide = true)]
    ServeRemote,
}

fn run(Cli { folder, command, global }: Cli) -> Result<u8> {
    if let Some(folder) = folder {
        let entered = env::set_current_dir(&folder).with_context(|| format!("cannot enter {}", OsText::from(&folder)));
        entered.map_err(|error| error.code(Code::BadPath))?;
    }
    let session = || Session::new(global.clone());
    match command {
        Command::Launch(args) => launch::run(&mut session()?, *args),
        Command::Attach(args) => attach::run(&mut session()?, &args),
        Command::List(args) => list::run(&mut session()?, &args),
        Command::Status(args) => status::run(&mut session()?, args),
        Command::Logs(args) => logs::run(&mut session()?, args),
        Command::Screen(args) => screen::run(&mut session()?, args),
        Command::Send(args) => send::run(&mut session()?, args),
        Command::Exec(args) => exec::run(&mut session()?, &args),
        Command::Wait(args) => wait::run(&mut session()?, args),
        Command::Stop(args) => stop::run(&mut session()?, &args),
        Command::Pause(args) => pause::run(&mut session()?, &args, true),
        Command::Resume(args) => pause::run(&mut session()?, &args, false),
        Command::Restart(args) => restart::run(&mut session()?, &args),
        Command::Rm(args) => rm::run(&mut session()?, &args),
        Command::Worktree(command) => worktree::run(&mut session()?, command),
        Command::Slot(args) => slot::run(global, args),
        Command::Task(command) => task::run(global, command),
        Command::Land(args) => task::land::run(session()?, &args),
        Command::Top(args) => top::run(global, &args),
        Command::ServeRemote => remote::serve::run(),
        Command::Tunnel(args) => tunnel::run(args),
        Command::Lock(args) => lock::run(args),
        Command::Events(args) => events::run(&mut session()?, &args),
    }
}

fn usage_error(usage: &clap::Error) -> Error {
    let text = usage.to_string();
    Error::new(Code::Usage, text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
        .hint("see --help")
}

fn parse_and_run<C: Parser>(wants_json: fn(&C) -> bool, run: fn(C) -> Result<u8>) -> u8 {
    manual::complete(C::command);
    let command = C::command();
    let program = command.get_name().to_owned();
    let (json, outcome) = match command
        .try_get_matches()
        .and_then(|matches| Ok((C::from_arg_matches(&matches)?, matches)))
    {
        Ok((cli, matches)) => {
            let json = wants_json(&cli);
            (json, remote::Order::of(&program, &matches).and_then(|order| order.map_or_else(|| run(cli), remote::run)))
        }
        Err(usage)
            if usage.use_stderr() && env::args_os().take_while(|word| word != "--").any(|word| word == "--json") =>
        {
            (true, Err(usage_error(&usage)))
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
        Some(gateway::NAME) => finish(gateway::run(), false),
        Some("seatctl") => parse_and_run(|cli: &ctl::Cli| cli.global.json, ctl::run),
        _ => parse_and_run(|cli: &Cli| cli.global.json, run),
    })
}
