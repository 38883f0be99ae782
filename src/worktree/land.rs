//! The git side of landing a branch: merging it apart from everything, and moving the base.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{Git, fields, path};
use super::shadow::Shadow;
use super::{Checkout, Repository, files};
use crate::config::RepositorySettings;
use crate::model::{Code, Context, Error, OsText, Result};

pub enum Merged {
    Commit(String),
    Conflict(Vec<PathBuf>),
}

/// A checkout of one commit that is deleted when this is dropped. Nothing is ever read back from it.
pub struct Scratch {
    pub top: PathBuf,
    git: Git,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = files::delete(&self.top);
    }
}

/// A few of the paths, for a message.
pub fn some_of(paths: &[PathBuf]) -> String {
    let named: Vec<_> = paths.iter().take(20).map(|path| OsText::from(path).to_string()).collect();
    named.join(", ")
        + &if paths.len() > named.len() { format!(" and {} more", paths.len() - named.len()) } else { String::new() }
}

impl Repository {
    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.git.commit(&format!("refs/heads/{branch}"))
    }

    pub fn branches_under(&self, prefix: &str) -> Result<Vec<String>> {
        let refs = self.git.refs(&[&format!("refs/heads/{prefix}")])?;
        Ok(refs.iter().filter_map(|(name, _)| name.strip_prefix("refs/heads/")).map(str::to_owned).collect())
    }

    pub fn commit(&self, revision: &str) -> Result<Option<String>> {
        self.git.commit(revision)
    }

    pub fn tree(&self, commit: &str) -> Result<String> {
        self.git.line(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn contains(&self, newer: &str, older: &str) -> Result<bool> {
        self.git.is_ancestor(older, newer)
    }

    pub fn settings_at(&self, commit: &str) -> Result<RepositorySettings> {
        let found = self.git.ask(&["rev-parse", "--quiet", "--verify", &format!("{commit}:.seat.toml")])?;
        let text = found.map(|_| self.git.line(&["cat-file", "blob", &format!("{commit}:.seat.toml")])).transpose()?;
        RepositorySettings::parse(&text.unwrap_or_default(), &format!(".seat.toml at {commit:.12}"))
    }

    /// One landing is under way at a time, so whatever is there already was left by one that was killed.
    pub fn scratch(&self, commit: &str) -> Result<Scratch> {
        let folder = self.store.join("landing");
        let _ = files::delete(&folder);
        files::make_private(&folder)?;
        let top = tempfile::tempdir_in(folder).context("cannot make a scratch checkout")?.keep();
        let scratch = Scratch { git: Git::of(&top.join(".git")).in_tree(&top), top };
        self.make_borrower(&scratch.top.join(".git"), commit, &[("", ""); 0])?;
        scratch.git.run(&["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"]).map(|_| scratch)
    }

    /// The merge commit goes straight into the owner's objects, before any check can touch it.
    pub fn merge(&self, base: &str, tip: &str, message: &str) -> Result<Merged> {
        if self.contains(tip, base)? {
            return Ok(Merged::Commit(tip.to_owned()));
        }
        let scratch = self.scratch(base)?;
        let own = |key, usual: &'static str| OsStr::from_bytes(self.setting(key).unwrap_or(usual.as_bytes()));
        let (name, email) = (own("user.name", "seat"), own("user.email", "seat@localhost"));
        let git = scratch.git.clone().with("GIT_OBJECT_DIRECTORY", self.common.join("objects"));
        let git = git
            .with("GIT_AUTHOR_NAME", name)
            .with("GIT_COMMITTER_NAME", name)
            .with("GIT_AUTHOR_EMAIL", email)
            .with("GIT_COMMITTER_EMAIL", email);
        let merged = git.run(&["merge", "--quiet", "--no-ff", "--message", message, tip]);
        let conflicts: Vec<_> =
            fields(&git.run(&["diff", "--name-only", "--diff-filter=U", "-z"])?).map(path).collect();
        match merged {
            Err(_) if !conflicts.is_empty() => Ok(Merged::Conflict(conflicts)),
            merged => merged.and_then(|_| git.line(&["rev-parse", "HEAD"])).map(Merged::Commit),
        }
    }

    /// Takes a checkout's files and index from one commit to another, as a fast-forward would. It runs
    /// in a shadow, so none of the repository's own settings can run a program.
    fn update_files(&self, checkout: &Checkout, old: &str, new: &str) -> Result<()> {
        let dirty = |why: String| Error::new(Code::Dirty, format!("{}: {why}", OsText::from(&checkout.path)));
        if let Some(operation) = checkout.unfinished_operation() {
            return Err(dirty(format!("a {operation} is unfinished")));
        }
        let shadow = Shadow::of(self, checkout)?;
        let git =
            shadow.with_user_settings(shadow.git.clone(), self)?.with("GIT_INDEX_FILE", checkout.git.join("index"));
        let filters = git.ask(&["config", "--name-only", "--get-regexp", r"^filter\."])?.unwrap_or_default();
        let is_known = |key: &str| String::from_utf8_lossy(&filters).lines().any(|known| known == key);
        if let Some((key, _)) = self.settings().find(|(key, _)| key.starts_with("filter.") && !is_known(key)) {
            return Err(Error::new(
                Code::Git,
                format!("the base is checked out, and its files need {key}, which is not run"),
            )
            .hint("check out another branch there, or move that setting to your own git settings"));
        }
        // git would write over an ignored file without a word.
        let changed =
            git.run(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", old, new])?;
        let tracked: std::collections::HashSet<_> = shadow.list_files(&["--cached"])?.into_iter().collect();
        let mut untracked = Vec::new();
        for file in fields(&changed).map(path) {
            let is_foreign = |part: &&Path| {
                !tracked.contains(*part)
                    && checkout.path.join(part).symlink_metadata().is_ok_and(|found| !found.is_dir())
            };
            untracked.extend(file.ancestors().find(is_foreign).map(Path::to_owned));
            // A file that takes a folder's place takes all that is in it.
            if checkout.path.join(&file).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                files::walk(&checkout.path.join(&file), |inside, found| {
                    let is_file = files::kind(found) != rustix::fs::FileType::Directory;
                    untracked.extend(Some(file.join(inside)).filter(|inside| is_file && !tracked.contains(inside)));
                    Ok(files::Next::Go)
                })?;
            }
        }
        if !untracked.is_empty() {
            return Err(dirty(format!("landing would write over the untracked {}", some_of(&untracked))));
        }
        let mut settings: Vec<OsText> = vec![
            "core.splitIndex=false".into(),
            [OsStr::new("lfs.storage="), self.common.join("lfs").as_ref()]
                .into_iter()
                .collect::<std::ffi::OsString>()
                .into(),
        ];
        let patterns = Path::new("info/sparse-checkout");
        if files::copy(&checkout.git.join(patterns), &shadow.file("").join(patterns))
            .context("cannot read the sparse patterns")?
        {
            let is_sparse =
                checkout.own_git().line(&["config", "--type=bool", "--default=false", "core.sparseCheckout"])?;
            settings.push(format!("core.sparseCheckout={is_sparse}").into());
        }
        let run = |arguments: &[&str]| {
            let options = settings.iter().flat_map(|setting| [OsStr::new("-c"), setting.as_os_str()]);
            git.run(&options.chain(arguments.iter().map(OsStr::new)).collect::<Vec<_>>())
        };
        let _ = run(&["update-index", "-q", "--ignore-submodules", "--refresh"]);
        run(&["read-tree", "-m", "-u", old, new]).map(drop).map_err(|error| {
            let touched =
                git.run(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new]).unwrap_or_default();
            let changes = shadow.changes().unwrap_or_default();
            let both: Vec<_> = fields(&touched).map(path).filter(|file| changes.contains(file)).collect();
            dirty(if both.is_empty() {
                error.message
            } else {
                format!("landing would write over uncommitted changes in {}", some_of(&both))
            })
        })
    }

    /// Returns false, having changed nothing, if the branch is no longer at `old`.
    pub fn advance(&self, branch: &str, old: &str, new: &str) -> Result<bool> {
        if self.tip(branch)?.as_deref() != Some(old) {
            return Ok(false);
        }
        let checkouts = self.checkouts_on(branch)?;
        let checkout = checkouts.iter().find(|checkout| !checkout.is_private());
        if let Some(checkout) = checkout.filter(|checkout| !checkout.is_registered_rightly().unwrap_or(false)) {
            return Err(Error::new(
                Code::Dirty,
                format!("{branch} is checked out in {}, which is out of reach", OsText::from(&checkout.path)),
            ));
        }
        // The files go first. If this is killed between the two, doing it again finds them done.
        checkout.iter().try_for_each(|checkout| self.update_files(checkout, old, new))?;
        let Err(error) = self.git.run(&["update-ref", "-m", "seat land", &format!("refs/heads/{branch}"), new, old])
        else {
            return Ok(true);
        };
        let now = self.tip(branch)?.unwrap_or_else(|| old.to_owned());
        checkout.iter().try_for_each(|checkout| self.update_files(checkout, new, &now))?;
        if now == old { Err(error) } else { Ok(false) }
    }
}
