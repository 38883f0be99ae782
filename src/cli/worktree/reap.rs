//! `seat worktree reap`.

use std::path::PathBuf;

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Bytes, Holders, Result, Span, printable};
use crate::worktree::Repository;
use crate::worktree::reap::BATCH;
use crate::worktree::survey::Ages;

#[derive(clap::Args)]
pub struct Args {
    /// Only these checkouts [default: all of this repository's]
    paths: Vec<PathBuf>,
    /// How long a checkout must have been idle [default: 1d if it is merged, else 1w]
    #[arg(long, value_name = "DURATION")]
    older_than: Option<Span>,
    /// Only say what would be removed
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// In every repository that a worktree command has been used in
    #[arg(long, conflicts_with = "paths")]
    all: bool,
    /// Go on though other users' processes cannot be seen, as when seat is not installed
    #[arg(long)]
    only_my_processes: bool,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let whole = |repository: Result<Repository>| repository.map(|repository| (repository, None));
    let targets: Vec<_> = match &args.paths[..] {
        [] if args.all => Repository::all()?.into_iter().map(whole).collect(),
        [] => vec![Ok(whole(Repository::around(".".as_ref()))?)],
        paths => paths
            .iter()
            .map(|path| super::checkout_at(path, false).map(|(repository, checkout)| Ok((repository, Some(checkout)))))
            .collect::<Result<_>>()?,
    };
    let (json, mut reports, mut freed, mut removed, mut status) = (session.json, Vec::new(), 0, 0, 0);
    let mut ask = |paths| {
        let holders = super::ask_holders(session, paths, true)?;
        Ok(Holders { unseen: if args.only_my_processes { 0 } else { holders.unseen }, ..holders })
    };
    for target in targets {
        let swept = target.and_then(|(repository, only)| {
            if !args.dry_run {
                super::catch_up(&repository)?;
            }
            let checkouts = only.map_or_else(|| repository.checkouts(), |only| Ok(vec![only]))?;
            let mut surveys = repository.survey(&checkouts, Ages::or_usual(args.older_than), false, &mut ask)?;
            surveys.sort_by_key(|survey| survey.kept.is_none());
            for batch in surveys.chunks_mut(BATCH) {
                if !args.dry_run {
                    freed += repository.reap(batch, &mut ask);
                }
                for survey in batch.iter() {
                    let outcome = if survey.kept.is_some() {
                        "kept"
                    } else if args.dry_run {
                        "would remove"
                    } else {
                        "removed"
                    };
                    removed += usize::from(survey.kept.is_none());
                    freed += if args.dry_run && survey.kept.is_none() { survey.bytes } else { 0 };
                    reports.push(serde_json::json!({ "path": survey.path, "outcome": outcome, "reason": survey.kept }));
                    if !json {
                        let why = survey.kept.as_ref().map(|why| format!(": {}", printable(why))).unwrap_or_default();
                        output::line(format_args!("{outcome} {}{why}", survey.path))?;
                    }
                }
            }
            Ok(())
        });
        status = swept.map_or_else(|error| output::error(&error, false), |()| status);
    }
    output::say(match args.dry_run {
        true => format!("would remove {removed}, taking {}", Bytes(freed)),
        false => {
            format!("removed {removed} and freed {}; `seat worktree restore` brings one back", Bytes(freed))
        }
    });
    if json {
        output::json(&reports)?;
    }
    Ok(status)
}
