//! `seat worktree`.

mod launch;
mod list;
mod reap;
mod restore;
mod settle;

use std::path::{Path, PathBuf};

pub use launch::Options;
pub use settle::{commit_inside, showing};

use super::output;
use super::session::Session;
use crate::model::{Code, Error, Holders, OsText, Result};
use crate::protocol::api::{AskHolders, Request};
use crate::task::Store;
use crate::worktree::{Checkout, Repository};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show every checkout of this repository, and why each would be kept
    #[command(visible_alias = "ls")]
    List,
    /// Import the branches of private checkouts into the repository
    Sync {
        /// The checkouts [default: every private checkout of this repository]
        paths: Vec<PathBuf>,
        /// Say nothing of a commit that has been imported before
        #[arg(long, hide = true)]
        at_end: bool,
    },
    /// Commit what was left uncommitted in a checkout, as a `wip:` commit
    Settle(settle::Args),
    /// Salvage and remove checkouts that are old and not in use
    Reap(reap::Args),
    /// List what can come back, or bring one checkout back
    Restore(restore::Args),
    /// Delete old salvage for good
    Purge(restore::PurgeArgs),
}

pub fn refuse_for_another(session: &Session) -> Result<()> {
    if session.for_another {
        return Err(Error::new(Code::PermissionDenied, "git is never run as root for another owner")
            .hint("run this as that user, without sudo"));
    }
    Ok(())
}

pub fn ask_holders(session: &mut Session, paths: Vec<OsText>, processes: bool) -> Result<Holders> {
    let tasks = Store::open_if_there()?.filter(|_| processes).map(|store| store.all()).transpose()?.unwrap_or_default();
    let claim = |(index, path)| {
        let task = tasks.iter().find(|task| task.is_open() && task.checkouts.contains(path))?;
        let what = if task.work.is_some() { "the task" } else { "the land ticket" };
        Some((index, format!("{what} {} needs it, and is {}", task.name, task.state())))
    };
    let claims = paths.iter().enumerate().filter_map(claim).collect();
    Ok(Holders { claims, ..session.client.call(&Request::Holders(AskHolders { paths, processes }))?.parameters })
}

/// Does what a keeper's death, a reboot or a killed run left undone.
fn catch_up(repository: &Repository) -> Result<()> {
    repository.finish_jobs()?.iter().for_each(output::say);
    for checkout in repository.checkouts()? {
        match repository.import(&checkout, false) {
            Ok(news) => news.into_iter().for_each(output::say),
            Err(error) => output::say(format_args!("cannot import from {}: {error}", OsText::from(&checkout.path))),
        }
    }
    Ok(())
}

/// The checkout at exactly that path, or around it if `may_be_inside`.
fn checkout_at(path: &Path, may_be_inside: bool) -> Result<(Repository, Checkout)> {
    let repository = Repository::around(path)?;
    let is_it = |checkout: &Checkout| path.canonicalize().is_ok_and(|real| may_be_inside || real == checkout.path);
    let none = || {
        Error::new(Code::BadPath, format!("{} is not a checkout", OsText::from(path))).hint("see `seat worktree list`")
    };
    let checkout = repository.checkout_around(path)?.filter(is_it).ok_or_else(none)?;
    Ok((repository, checkout))
}

fn sync(session: &Session, paths: &[PathBuf], at_end: bool) -> Result<u8> {
    let mut news = Vec::new();
    if paths.is_empty() {
        let repository = Repository::around(".".as_ref())?;
        repository.finish_jobs()?.iter().for_each(output::say);
        // One that fails must not keep the others from being imported.
        let imported: Vec<_> =
            repository.checkouts()?.iter().map(|checkout| repository.import(checkout, true)).collect();
        news = imported.into_iter().collect::<Result<Vec<_>>>()?.concat();
    }
    for path in paths {
        let (repository, checkout) = checkout_at(path, true)?;
        news.extend(repository.import(&checkout, !at_end)?);
    }
    if session.json {
        output::json(&news)
    } else {
        news.iter().try_for_each(|line| output::line(crate::model::printable(line)))
    }
    .map(|()| 0)
}

pub fn run(session: &mut Session, command: Command) -> Result<u8> {
    refuse_for_another(session)?;
    match command {
        Command::List => list::run(session),
        Command::Sync { paths, at_end } => sync(session, &paths, at_end),
        Command::Settle(args) => settle::run(session, &args),
        Command::Reap(args) => reap::run(session, &args),
        Command::Restore(args) => restore::run(session, &args),
        Command::Purge(args) => restore::purge(session, &args),
    }
}
