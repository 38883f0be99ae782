//! `seat worktree settle`. The commit is made inside a seat, since it runs the checkout's own filters.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::cli::logs::last_words;
use crate::cli::session::Session;
use crate::cli::{launch, output};
use crate::model::{Code, Error, OsText, Result};
use crate::worktree::{Checkout, Repository};

const COMMIT: &str = r#"git add --all && { git diff --cached --quiet || {
    git var GIT_COMMITTER_IDENT > /dev/null 2>&1 || set -- -c user.name=seat -c user.email=seat@localhost
    git "$@" -c core.hooksPath=/dev/null commit --quiet --no-gpg-sign --message 'wip: what was left uncommitted'; }; }"#;

#[derive(clap::Args)]
pub struct Args {
    /// The checkouts [default: this one; or, in the main one, every private checkout]
    paths: Vec<PathBuf>,
    /// Only show what would be committed
    #[arg(short = 'n', long)]
    dry_run: bool,
}

/// The options that give a seat a checkout which borrows the repository's objects.
pub fn showing(repository: &Repository, top: &Path) -> Result<Vec<OsString>> {
    let mounts = repository.borrowed()?.into_iter().flat_map(|folder| ["--mount".into(), folder.into()]);
    Ok(["-C".into(), top.into()].into_iter().chain(mounts).collect())
}

/// Runs a script, with its arguments, in a seat in the checkout.
pub fn commit_inside(
    session: &mut Session,
    repository: &Repository,
    checkout: &Checkout,
    script: &[&str],
) -> Result<()> {
    let mut words = if checkout.is_private() {
        showing(repository, &checkout.path)?
    } else {
        vec!["-C".into(), (&checkout.path).into()]
    };
    words.extend(["--timeout=1h", "--", "sh", "-c"].iter().chain(script).map(OsString::from));
    match launch::to_its_end(session, words, |seat| last_words(seat, 5))? {
        (exit, _) if exit.status() == 0 => Ok(()),
        (_, said) => {
            Err(Error::new(Code::Git, format!("cannot commit in {}: {said:.500}", OsText::from(&checkout.path))))
        }
    }
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let mut paths = args.paths.clone();
    if paths.is_empty() {
        let (repository, here) = super::checkout_at(".".as_ref(), true)?;
        let all = repository.checkouts()?;
        let is_main = all.first().is_some_and(|main| main.path == here.path);
        paths = all
            .into_iter()
            .filter(|other| if is_main { other.is_private() } else { other.path == here.path })
            .map(|other| other.path)
            .collect();
    }
    let mut reports = Vec::new();
    for path in &paths {
        let (repository, checkout) = super::checkout_at(path, true)?;
        let (shown, changes) = (OsText::from(&checkout.path), repository.changes(&checkout)?);
        if let Some(why) = repository.use_of(&checkout, &mut |paths| super::ask_holders(session, paths, false))? {
            let refusal = Error::new(Code::WrongState, format!("{shown} is left as it is: {why}"));
            if !args.paths.is_empty() {
                return Err(refusal);
            }
            output::say(refusal);
            continue;
        }
        if !args.dry_run && !changes.is_empty() {
            commit_inside(session, &repository, &checkout, &[COMMIT])?;
            repository.import(&checkout, false)?.into_iter().for_each(output::say);
        }
        let changes: Vec<_> = changes.iter().map(OsText::from).collect();
        if !session.json && !changes.is_empty() {
            let listed: String = changes.iter().map(|change| format!("\n  {change}")).collect();
            output::line(format_args!(
                "{} in {shown}:{listed}",
                if args.dry_run { "would commit" } else { "committed" }
            ))?;
        }
        reports.push(serde_json::json!({ "path": shown, "changes": changes }));
    }
    if session.json { output::json(&reports).map(|()| 0) } else { Ok(0) }
}
