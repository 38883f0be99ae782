//! The `seatctl` command.

mod config;
mod drain;
mod queue;
mod rescue;

use clap::{Parser, Subcommand};

use super::session::{Global, Session};
use crate::model::Result;

/// Looks after a host's seats as a whole
#[derive(Parser)]
#[command(name = "seatctl", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Show who waits for a seat or a slot, and why
    Queue,
    /// Admit no more seats, wait for the living ones, and stop what is left; or free a wedged lock
    Drain(drain::Args),
    /// Admit seats again
    Undrain,
    /// Read or change a setting, in force at once
    #[command(subcommand)]
    Config(config::Command),
}

pub fn run(Cli { command, global }: Cli) -> Result<u8> {
    let session = &mut Session::for_host(global)?;
    match command {
        Command::Queue => queue::run(session),
        Command::Drain(args) => drain::run(session, &args),
        Command::Undrain => drain::undrain(session),
        Command::Config(command) => config::run(session, &command),
    }
    .map(|()| 0)
}
