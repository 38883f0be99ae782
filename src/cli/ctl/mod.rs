//! The `seatctl` command.

mod config;
mod doctor;
mod drain;
mod install;
mod metrics;
mod queue;
mod report;
mod rescue;
mod status;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

pub use self::status::health;
use super::session::{Global, Session};
use crate::model::{Code, Error, Result};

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
    /// Install this build, or upgrade to it, as a transaction that ends no seat
    Install(install::InstallArgs),
    /// Go back to the version before the last install
    Rollback(install::Place),
    /// Remove what `install` put there
    Uninstall(install::UninstallArgs),
    /// Show the authority, its version and how full the host is
    Status,
    /// Check the host and the installation, and say what to do about each finding
    Doctor(doctor::Args),
    /// Show who waits for a seat or a slot, and why
    Queue,
    /// Sum up ended seats by owner: runs, failures, waits, limit hits and usage
    Report(report::Args),
    /// Print figures for Prometheus, as OpenMetrics
    Metrics,
    /// Admit no more seats, wait for the living ones, and stop what is left; or free a wedged lock
    Drain(drain::Args),
    /// Admit seats again
    Undrain,
    /// Read or change a setting, in force at once
    #[command(subcommand)]
    Config(config::Command),
    #[command(hide = true)]
    Recover(install::Place),
    #[command(hide = true)]
    Trial { socket: PathBuf },
    #[command(hide = true)]
    Stage { folder: PathBuf, prefix: String },
}

pub fn run(Cli { command, global }: Cli) -> Result<u8> {
    let session = &mut Session::for_host(global)?;
    match command {
        Command::Install(args) => install::install(session, &args),
        Command::Rollback(place) => install::rollback(session, &place),
        Command::Uninstall(args) => install::uninstall(session, &args),
        Command::Recover(place) => install::recover(&place),
        Command::Trial { socket } => install::trial(socket),
        Command::Stage { folder, prefix } => install::stage(&folder, &prefix),
        Command::Status => status::run(session),
        Command::Doctor(args) => return doctor::run(session, &args),
        Command::Report(args) => report::run(session, &args),
        Command::Metrics if session.json => {
            Err(Error::new(Code::Usage, "metrics are not JSON").hint("see `seatctl status --json`"))
        }
        Command::Metrics => metrics::run(session),
        Command::Queue => queue::run(session),
        Command::Drain(args) => drain::run(session, &args),
        Command::Undrain => drain::undrain(session),
        Command::Config(command) => config::run(session, &command),
    }
    .map(|()| 0)
}
