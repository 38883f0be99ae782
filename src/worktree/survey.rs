//! Looking at checkouts, and deciding which must stay.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use rustix::fs::FileType;
use serde::Serialize;

use super::checkout::{Kind, pointer};
use super::files::{self, Next};
use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::model::{Error, Holders, OsText, Result, Span};

const FRESH_LOCK: Span = Span::seconds(3600);

#[derive(Clone, Copy)]
pub struct Ages {
    pub merged: Span,
    pub other: Span,
}

impl Ages {
    pub fn or_usual(both: Option<Span>) -> Self {
        Self { merged: both.unwrap_or(Span::seconds(86_400)), other: both.unwrap_or(Span::seconds(7 * 86_400)) }
    }
}

/// Asks who is using the paths.
pub type AskHolders<'a> = &'a mut dyn FnMut(Vec<OsText>) -> Result<Holders>;

#[derive(Serialize)]
pub struct Survey {
    #[serde(skip)]
    pub checkout: Checkout,
    pub path: OsText,
    pub kind: Kind,
    pub branch: Option<String>,
    pub bytes: u64,
    pub changed_at: Option<Timestamp>,
    /// `dirty`, `merged` or `clean`, where that was looked into.
    pub state: Option<&'static str>,
    /// Why it stays. If this is `None`, every check was made and passed.
    pub kept: Option<String>,
    #[serde(skip)]
    inodes: Vec<u64>,
    #[serde(skip)]
    device: u64,
}

fn failed(error: &Error) -> String {
    format!("a check failed: {error}")
}

fn modified(file: &Path) -> Option<Timestamp> {
    file.symlink_metadata().and_then(|found| found.modified()).ok()?.try_into().ok()
}

fn git_lock(checkout: &Checkout) -> Result<Option<String>> {
    let Some(reason) = files::read(&checkout.git.join("locked"))? else { return Ok(None) };
    let reason = String::from_utf8_lossy(&reason).trim().to_owned();
    let digits =
        |rest: &str| rest.split(|digit: char| !digit.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok();
    let pid =
        reason.to_lowercase().split_once("pid").and_then(|(_, rest)| rustix::process::Pid::from_raw(digits(rest)?));
    let is_stale = pid.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH));
    let stale =
        if is_stale { "; the lock is stale, since that process is gone: `git worktree unlock` lifts it" } else { "" };
    Ok(Some(format!("it is locked ({reason:.200}){stale}")))
}

/// The reasons that take no walk to find.
pub(super) fn plain_reason(checkout: &Checkout, all: &[Checkout]) -> Result<Option<String>> {
    let index_lock = modified(&checkout.git.join("index.lock"));
    let reason = match checkout.unfinished_operation() {
        _ if checkout.kind == Kind::Main => "it is the main checkout".to_owned(),
        _ if checkout.path.symlink_metadata().is_err() => "its folder is missing or out of reach".to_owned(),
        _ if !checkout.path.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw()) => {
            "it is another user's".to_owned()
        }
        _ if !checkout.is_registered_rightly()? => {
            "its .git does not lead back here; see `git worktree repair`".to_owned()
        }
        Some(operation) => format!("a {operation} is unfinished"),
        _ if index_lock.is_some_and(|at| Span::between(at, Timestamp::now()) < FRESH_LOCK) => {
            "it has a fresh index.lock".to_owned()
        }
        _ if all.iter().any(|other| other.path != checkout.path && other.path.starts_with(&checkout.path)) => {
            "it holds another checkout".to_owned()
        }
        _ => return git_lock(checkout),
    };
    Ok(Some(reason))
}

impl Survey {
    fn new(checkout: &Checkout) -> Self {
        let (path, kind, branch) = ((&checkout.path).into(), checkout.kind, checkout.branch().ok().flatten());
        Self {
            checkout: checkout.clone(),
            path,
            kind,
            branch,
            bytes: 0,
            changed_at: None,
            state: None,
            kept: None,
            inodes: Vec::new(),
            device: 0,
        }
    }

    pub(super) fn keep(&mut self, why: impl FnOnce() -> String) {
        self.kept.get_or_insert_with(why);
    }

    /// Reads the size, the age and the inodes of the files at `top`. It stops at a change after `enough`.
    pub(super) fn measure(&mut self, top: &Path, enough: Timestamp) -> Result<()> {
        let activity = ["HEAD", "logs/HEAD", "reftable/tables.list"]
            .into_iter()
            .filter_map(|file| modified(&self.checkout.git.join(file)));
        let mut newest = activity.max().map_or((0, 0), |at| (at.as_second(), at.subsec_nanosecond().into()));
        (self.bytes, self.inodes) = (0, Vec::new());
        files::walk(top, |inside, found| {
            if self.inodes.is_empty() {
                self.device = found.st_dev;
            } else if found.st_dev != self.device && files::kind(found) == FileType::Directory {
                return Err(std::io::Error::other("another filesystem is mounted there"));
            }
            self.inodes.push(found.st_ino);
            self.bytes += found.st_blocks as u64 * 512;
            // An editor's `git status` touches the git folder, and is no sign of work.
            let name = inside.as_os_str().as_encoded_bytes();
            if name.ends_with(b"/.git") && files::kind(found) == FileType::RegularFile {
                let git = pointer(&top.join(inside), b"gitdir: ").map_err(std::io::Error::other)?;
                if git.is_some_and(|git| git.parent().is_some_and(|list| list.ends_with("worktrees"))) {
                    self.kept = Some("it holds another checkout".to_owned());
                }
            }
            if name != b".git" && !name.starts_with(b".git/") {
                newest = newest.max((found.st_mtime, found.st_mtime_nsec as i64));
            }
            Ok(if newest.0 > enough.as_second() { Next::Stop } else { Next::Go })
        })?;
        self.changed_at = Some(Timestamp::new(newest.0, newest.1 as i32).unwrap_or(Timestamp::MAX));
        Ok(())
    }

    fn look(&mut self, repository: &Repository, all: &[Checkout], ages: Ages, thorough: bool) -> Result<()> {
        self.kept = plain_reason(&self.checkout, all)?;
        if (self.kept.is_some() && !thorough) || !self.checkout.path.exists() {
            return Ok(());
        }
        let now = Timestamp::now();
        let enough = now.checked_sub(ages.merged.0).ok().filter(|_| !thorough).unwrap_or(Timestamp::MAX);
        self.measure(&self.checkout.path.clone(), enough)?;
        let idle = Span::between(self.changed_at.unwrap_or(now), now);
        if thorough || (ages.merged..ages.other).contains(&idle) {
            let shadow = Shadow::of(repository, &self.checkout)?;
            let is_merged =
                || Ok(self.kind != Kind::Main && shadow.is_merged(&self.checkout, &repository.main_lines()?)?);
            self.state = Some(if !shadow.changes()?.is_empty() {
                "dirty"
            } else if is_merged()? {
                "merged"
            } else {
                "clean"
            });
        }
        let due = if self.state == Some("merged") { ages.merged } else { ages.other };
        if idle < due {
            self.keep(|| format!("it changed {} ago", Span::seconds(idle.0.as_secs())));
        }
        Ok(())
    }
}

/// Keeps each checkout that a seat or a process is using.
pub(super) fn check_use(surveys: &mut [Survey], thorough: bool, ask: AskHolders<'_>) {
    if !thorough && surveys.iter().all(|survey| survey.kept.is_some()) {
        return;
    }
    let holders = match ask(surveys.iter().map(|survey| survey.path.clone()).collect()) {
        Ok(holders) => holders,
        Err(error) => return surveys.iter_mut().for_each(|survey| survey.keep(|| failed(&error))),
    };
    let held: BTreeSet<_> = holders.files.iter().map(|file| file.inode).collect();
    for (index, survey) in surveys.iter_mut().enumerate().filter(|(_, survey)| survey.kind != Kind::Main) {
        let own: Vec<_> = survey.inodes.iter().filter(|inode| held.contains(inode)).collect();
        let process = holders
            .files
            .iter()
            .find(|file| file.path == Some(index) || (file.device == survey.device && own.contains(&&file.inode)));
        let seat = holders
            .seats
            .iter()
            .find(|seat| seat.path == index)
            .map(|seat| format!("the seat {} is using it", seat.handle));
        if let Some(user) = seat.or(process.map(|file| format!("PID {} ({}) is using it", file.pid, file.command))) {
            survey.kept = Some(
                survey
                    .kept
                    .take()
                    .filter(|why| !why.starts_with("it changed") && !why.contains("is using it"))
                    .map_or(user.clone(), |why| format!("{why}; {user}")),
            );
        } else if let Some((_, claim)) = holders.claims.iter().find(|(path, _)| *path == index) {
            survey.kept = Some(claim.clone());
        } else if holders.unseen > 0 {
            survey.keep(|| {
                format!("{} processes cannot be looked into; install seat, or pass --only-my-processes", holders.unseen)
            });
        }
    }
}

impl Repository {
    /// With `thorough`, everything is measured even of a checkout that is sure to stay.
    pub fn survey(&self, wanted: &[Checkout], ages: Ages, thorough: bool, ask: AskHolders<'_>) -> Result<Vec<Survey>> {
        let (all, next) = (self.checkouts()?, AtomicUsize::new(0));
        let work = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let look = |(index, checkout)| {
                let mut survey = Survey::new(checkout);
                if let Err(error) = survey.look(self, &all, ages, thorough) {
                    survey.keep(|| failed(&error));
                }
                (index, survey)
            };
            indexes.map_while(|index| Some((index, wanted.get(index)?))).map(look).collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let mut surveys: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("it does not panic")).collect()
        });
        surveys.sort_by_key(|(index, _)| *index);
        let mut surveys: Vec<_> = surveys.into_iter().map(|(_, survey)| survey).collect();
        check_use(&mut surveys, thorough, ask);
        Ok(surveys)
    }

    /// Why a checkout is not to be touched now, whatever its age.
    pub fn use_of(&self, checkout: &Checkout, ask: AskHolders<'_>) -> Result<Option<String>> {
        let holders = ask(vec![(&checkout.path).into()])?;
        let seat = holders.seats.first().map(|seat| format!("the seat {} is using it", seat.handle));
        Ok(seat.or(checkout.unfinished_operation().map(|operation| format!("a {operation} is unfinished"))))
    }
}
