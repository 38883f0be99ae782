//! A private checkout for a seat: a clone that borrows the owner's objects, which it sees read-only.

use std::fs;
use std::path::{Path, PathBuf};

use super::checkout::Record;
use super::files;
use super::furnish::{copy_ignored, setup_script};
use super::git::Git;
use super::remote::Found;
use super::repository::file_name;
use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::config::RepositorySettings;
use crate::lock::Lock;
use crate::model::{Code, Context, Error, OsText, Result, Span};

pub struct Wanted<'a> {
    pub source: &'a Path,
    pub branch: &'a str,
    pub base: Option<&'a str>,
    pub local_only: bool,
}

pub struct Prepared {
    pub top: PathBuf,
    /// Where in it the seat starts.
    pub directory: PathBuf,
    /// The checkout that the launch was made in.
    pub source: Option<PathBuf>,
    pub borrowed: Vec<PathBuf>,
    /// A shell script to run inside the seat, before its command.
    pub setup: Option<String>,
    pub notes: Vec<String>,
    /// Keeps the reaper off until the authority knows of the seat.
    _lock: Option<Lock>,
}

impl Repository {
    pub fn check_branch_name(&self, branch: &str) -> Result<()> {
        let is_valid = !branch.starts_with('-')
            && branch != "HEAD"
            && self.git.ask(&["check-ref-format", &format!("refs/heads/{branch}")])?.is_some();
        is_valid
            .then_some(())
            .ok_or_else(|| Error::new(Code::Usage, format!("\"{branch}\" cannot be the name of a branch")))
    }

    /// Where the branch's private checkout is, or would be.
    pub fn private_checkout(&self, branch: &str) -> Checkout {
        Checkout::private(self.store.join("checkouts").join(file_name(branch, branch.as_bytes())))
    }

    /// What a private checkout reads of this repository.
    pub fn borrowed(&self) -> Result<Vec<PathBuf>> {
        let objects = self.common.join("objects");
        // These lie in the git folder itself: a link or an alternate there may be a seat's doing.
        let shared = ["objects", "lfs/objects", "modules"].map(|inside| self.common.join(inside));
        if !files::read_text(&objects.join("info/alternates"))?.is_empty()
            || self.settings().any(|(key, _)| key.ends_with(".promisor"))
        {
            return Err(Error::new(
                Code::Git,
                "this repository borrows objects or is a partial clone, so a seat could not read them all",
            )
            .hint("use a full clone"));
        }
        Ok(shared.into_iter().filter(|folder| folder.canonicalize().is_ok_and(|real| real == *folder)).collect())
    }

    fn make_clone(
        &self,
        checkout: &Checkout,
        branch: &str,
        start: &str,
        remote_tip: &Found,
        copy_in: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let mut refs: std::collections::BTreeMap<_, _> =
            self.git.refs(&["refs/heads", "refs/remotes", "refs/tags"])?.into_iter().collect();
        refs.insert(format!("refs/heads/{branch}"), start.to_owned());
        if let (Found::Present(tip), Some((remote, _))) = (remote_tip, self.remote()) {
            refs.insert(format!("refs/remotes/{remote}/{branch}"), tip.clone());
        }
        // Nobody has used a checkout that was never finished.
        let partial = checkout.path.with_added_extension("partial");
        files::delete(&partial)?;
        let (git, settings) = (partial.join(".git"), self.clone_settings(branch));
        self.make_borrower(&git, &format!("ref: refs/heads/{branch}"), &settings)?;
        // Scripts find a remote's default branch by where its HEAD leads. A file outranks the list below.
        for name in refs.keys().filter(|name| name.starts_with("refs/remotes/") && name.ends_with("/HEAD")) {
            if let Some(target) = self.git.ask(&["symbolic-ref", "--quiet", name])? {
                let written = fs::create_dir_all(git.join(name).with_file_name(""));
                written
                    .and_then(|()| fs::write(git.join(name), [b"ref: ", &target[..]].concat()))
                    .context("cannot write refs")?;
            }
        }
        fs::write(git.join("packed-refs"), refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect::<String>())
            .context("cannot write refs")?;
        // LFS files are filled in inside the seat. Out here git-lfs would hard-link the owner's.
        let unfiltered = [
            "filter.lfs.process=",
            "filter.lfs.smudge=",
            "filter.lfs.clean=",
            "filter.lfs.required=false",
            "checkout.workers=0",
        ];
        let check_out: Vec<_> = unfiltered
            .iter()
            .flat_map(|setting| ["-c", setting])
            .chain(["read-tree", "--reset", "-u", "HEAD"])
            .collect();
        std::thread::scope(|scope| {
            let pinned = scope.spawn(|| {
                let pin = self.git.pin(refs.values().cloned())?;
                self.git.update_refs(pin.map(|pin| format!("update {} {pin}", checkout.pin())))?;
                files::store(
                    &checkout.record_file(),
                    &Record {
                        branch: branch.to_owned(),
                        base: start.to_owned(),
                        imported: start.to_owned(),
                        refs_hash: None,
                    },
                )
            });
            Git::of(&git).in_tree(&partial).run(&check_out).and(pinned.join().expect("it does not panic"))
        })?;
        copy_in(&partial)?;
        fs::rename(&partial, &checkout.path).context("cannot put the checkout in place")
    }
}

/// What is known of a launch before anything is made.
struct Site {
    repository: Repository,
    source: Option<Checkout>,
    settings: RepositorySettings,
    checkout: Checkout,
    borrowed: Vec<PathBuf>,
}

impl Site {
    fn of(wanted: &Wanted<'_>) -> Result<Self> {
        let repository = Repository::around(wanted.source)?;
        repository.check_branch_name(wanted.branch)?;
        let source = repository.checkout_around(wanted.source)?.filter(|source| !source.is_private());
        let settings =
            source.as_ref().map(|source| RepositorySettings::load(&source.path)).transpose()?.unwrap_or_default();
        Ok(Self {
            checkout: repository.private_checkout(wanted.branch),
            borrowed: repository.borrowed()?,
            repository,
            source,
            settings,
        })
    }

    fn prepared(
        self,
        wanted: &Wanted<'_>,
        advance: Option<&str>,
        notes: Vec<String>,
        lock: Option<Lock>,
    ) -> Result<Prepared> {
        let setup = setup_script(&self.repository, &self.checkout, &self.settings, advance)?;
        let (top, source) = (self.checkout.path, self.source.map(|source| source.path));
        let real = wanted.source.canonicalize().unwrap_or_default();
        let inside =
            source.as_ref().and_then(|source| Some(top.join(real.strip_prefix(source).ok()?).components().collect()));
        let is_there = |inside: &PathBuf| !top.exists() || inside.canonicalize().is_ok_and(|real| real == *inside);
        let directory = inside.filter(is_there).unwrap_or_else(|| top.clone());
        Ok(Prepared { top, directory, source, borrowed: self.borrowed, setup, notes, _lock: lock })
    }
}

/// What [`prepare`] would give, with no branch or checkout made.
pub fn foresee(wanted: &Wanted<'_>) -> Result<Prepared> {
    Site::of(wanted)?.prepared(wanted, None, Vec::new(), None)
}

/// Makes the branch's private checkout, or takes up the one that it has.
pub fn prepare(wanted: &Wanted<'_>) -> Result<Prepared> {
    let (site, branch, mut notes) = (Site::of(wanted)?, wanted.branch, Vec::new());
    let Site { repository, source, settings, checkout, .. } = &site;
    files::make_private(&repository.store.join("checkouts"))?;

    // With no remote to ask, making the branch is itself the second lookup.
    let asks_remote = !wanted.local_only && repository.remote().is_some();
    let first = asks_remote.then(|| repository.look_up(branch, false)).transpose()?;
    let lock = repository.lock(&checkout.path, Span::seconds(60))?;
    repository.finish_jobs_on(&checkout.path)?;
    let is_there = checkout.path.exists();
    if is_there {
        notes.extend(repository.import(checkout, false)?);
    }
    let seen = repository.look_up(branch, wanted.local_only)?;
    let taken = || {
        Error::new(Code::BranchTaken, format!("{branch} appeared just now, so someone else is at work on it"))
            .hint("launch again to go on from it")
    };
    if first.is_some_and(|first| first.is_absent()) && !seen.is_absent() && !is_there {
        return Err(taken());
    }
    let resumed = repository.resume_from(branch, &seen, &mut notes)?;
    if (resumed.is_some() || is_there) && wanted.base.is_some() {
        notes.push(format!("{branch} exists, so the seat goes on from it and not from --base"));
    }

    if let Some(tip) = resumed.as_ref().filter(|_| !is_there)
        && let Some(incoming) = repository.git.commit(&format!("refs/seat/incoming/{branch}"))?
        && !repository.git.is_ancestor(&incoming, tip)?
    {
        notes.push(format!("refs/seat/incoming/{branch} has commits that {branch} lacks"));
    }

    let mut advance = None;
    if is_there {
        let imported = checkout.record()?.map(|record| record.imported).unwrap_or_default();
        if let Some(tip) =
            resumed.filter(|tip| *tip != imported && repository.git.is_ancestor(&imported, tip).unwrap_or(false))
        {
            let pin = repository.git.pin([checkout.pin(), tip.clone()])?;
            repository.git.update_refs(pin.map(|pin| format!("update {} {pin}", checkout.pin())))?;
            advance = Some(tip);
        }
    } else {
        let base = || match (wanted.base, &source) {
            (None, Some(source)) => repository.head_of(source),
            (base, Some(source)) => {
                source.own_git().with("GIT_COMMON_DIR", &repository.common).commit(base.unwrap_or("HEAD"))
            }
            (base, None) => repository.git.commit(base.unwrap_or("HEAD")),
        };
        let unknown = || {
            Error::new(Code::Usage, format!("{} is not a commit", wanted.base.unwrap_or("HEAD")))
                .hint("commit something, or give --base")
        };
        let start = resumed.map_or_else(|| base()?.ok_or_else(unknown), Ok)?;
        if seen.local == Found::Absent {
            let made = repository.git.update_refs([format!("create refs/heads/{branch} {start}")]);
            made.map_err(|error| {
                if matches!(repository.git.commit(&format!("refs/heads/{branch}")), Ok(Some(_))) {
                    taken()
                } else {
                    error
                }
            })?;
        }
        let shadow = source.as_ref().map(|source| Shadow::of(repository, source)).transpose()?;
        let copy_in = |into: &Path| {
            source
                .iter()
                .zip(&shadow)
                .try_for_each(|(source, shadow)| copy_ignored(source, shadow, &settings.worktree.copy, into))
        };
        let changes = std::thread::scope(|scope| {
            let changes = scope.spawn(|| shadow.as_ref().and_then(|shadow| shadow.changes().ok()).unwrap_or_default());
            repository
                .make_clone(checkout, branch, &start, &seen.remote, copy_in)
                .map(|()| changes.join().expect("it does not panic"))
        })?;
        if repository.salvages()?.iter().any(|salvage| salvage.path.as_path() == checkout.path) {
            notes.push(format!("an earlier checkout of {branch} was reaped; `seat worktree restore` lists it"));
        }
        let warning = |first: &PathBuf| {
            format!("the seat will not see {} uncommitted changes here, such as {}", changes.len(), OsText::from(first))
        };
        notes.extend(changes.first().map(warning));
    }

    site.prepared(wanted, advance.as_deref(), notes, Some(lock))
}
