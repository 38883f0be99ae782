//! `seat worktree restore` and `seat worktree purge`.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Bytes, Context, OsText, Result, Span, printable};
use crate::worktree::{Repository, Salvage};

#[derive(clap::Args)]
pub struct Args {
    /// Where the checkout was, or the ID of one salvage [default: list what can come back]
    path: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    /// Only what was removed longer ago than this
    #[arg(long, value_name = "DURATION")]
    older_than: Span,
    /// Only say what would be deleted
    #[arg(short = 'n', long)]
    dry_run: bool,
}

fn show(session: &Session, repository: &Repository, salvages: &[Salvage]) -> Result<()> {
    let sized = salvages.iter().map(|salvage| (salvage, repository.salvage_bytes(salvage)));
    if session.json {
        let entry = |(salvage, bytes): (&Salvage, u64)| serde_json::json!({ "id": salvage.id, "path": salvage.path, "branch": salvage.branch, "removed_at": salvage.at, "refs": salvage.refs(), "trash": salvage.trash, "bytes": bytes });
        return output::json(&sized.map(entry).collect::<Vec<_>>());
    }
    let row = |(salvage, bytes): (&Salvage, u64)| {
        let branch = printable(salvage.branch.as_deref().unwrap_or("(detached)"));
        vec![
            salvage.path.to_string(),
            branch,
            output::elapsed(salvage.at, None).to_string(),
            Bytes(bytes).to_string(),
            salvage.id.clone(),
        ]
    };
    output::table(&["PATH", "BRANCH", "AGE", "TRASH", "ID"], sized.map(row))
}

/// The path with no links in it, though its end does not exist.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path: PathBuf = std::path::absolute(path).context("cannot find the current folder")?.components().collect();
    let real =
        path.ancestors().find_map(|folder| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?)));
    Ok(real.unwrap_or(path).components().collect())
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let Some(path) = args.path.as_deref().map(resolved).transpose()? else {
        let repository = Repository::around(".".as_ref())?;
        super::catch_up(&repository)?;
        return show(session, &repository, &repository.salvages()?).map(|()| 0);
    };
    let id = args.path.as_deref().and_then(Path::to_str);
    let find = |repository: Repository| {
        let salvage = repository
            .salvages()
            .ok()?
            .into_iter()
            .find(|salvage| salvage.path.as_path() == path || Some(&salvage.id[..]) == id)?;
        Some((repository, salvage.path.as_path().to_owned(), id.filter(|id| *id == salvage.id)))
    };
    let found = Repository::all()?.into_iter().flatten().find_map(find);
    let (repository, path, id) =
        found.map_or_else(|| Repository::around(".".as_ref()).map(|here| (here, path.clone(), None)), Ok)?;
    repository.restore(&path, id)?.into_iter().for_each(output::say);
    let path = OsText::from(path);
    if session.json {
        output::json(&serde_json::json!({ "path": path }))
    } else {
        output::line(format_args!("restored {path}"))
    }
    .map(|()| 0)
}

pub fn purge(session: &mut Session, args: &PurgeArgs) -> Result<u8> {
    let repository = Repository::around(".".as_ref())?;
    super::catch_up(&repository)?;
    let mut old = repository.salvages()?;
    old.retain(|salvage| Span::between(salvage.at, Timestamp::now()) >= args.older_than);
    show(session, &repository, &old)?;
    if !args.dry_run {
        old.iter().try_for_each(|salvage| repository.purge(salvage))?;
        output::say(format_args!("deleted {} for good; `git gc` frees what git held of them", old.len()));
    }
    Ok(0)
}
