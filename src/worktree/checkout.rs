//! A repository's checkouts, found by reading files.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Repository;
use super::files::{self, Next};
use super::git::{Git, path};
use crate::model::Result;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Main,
    Linked,
    /// A seat's own clone.
    Private,
}

#[derive(Clone)]
pub struct Checkout {
    pub path: PathBuf,
    pub kind: Kind,
    /// Its own git folder.
    pub(super) git: PathBuf,
}

/// What is known of a private checkout, kept beside it where its seat cannot write.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub branch: String,
    /// The commit that it was made at, and the last that was imported.
    pub base: String,
    pub imported: String,
    /// Of its refs as they were at the last import.
    pub refs_hash: Option<String>,
}

const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or am"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisect"),
];

impl Checkout {
    pub fn private(path: PathBuf) -> Self {
        Self { git: path.join(".git"), path, kind: Kind::Private }
    }

    pub fn is_private(&self) -> bool {
        self.kind == Kind::Private
    }

    pub(super) fn record_file(&self) -> PathBuf {
        self.path.with_added_extension("json")
    }

    pub(super) fn record(&self) -> Result<Option<Record>> {
        if self.is_private() { files::load(&self.record_file()) } else { Ok(None) }
    }

    /// The ref that keeps what a private checkout borrows.
    pub(super) fn pin(&self) -> String {
        format!("refs/seat/pins/{}", self.path.file_name().unwrap_or_default().display())
    }

    /// Changes when any of its refs does.
    pub(super) fn refs_hash(&self) -> Result<String> {
        let mut names = vec![path(b"HEAD"), path(b"packed-refs")];
        files::walk(&self.git.join("refs"), |inside, found| {
            names.extend((files::kind(found) != FileType::Directory).then(|| Path::new("refs").join(inside)));
            Ok(Next::Go)
        })?;
        names.sort();
        let mut hash = Sha256::new();
        for name in names {
            hash.update(name.as_os_str().as_encoded_bytes());
            hash.update(files::read(&self.git.join(name))?.unwrap_or_default());
        }
        Ok(crate::model::hex(&hash.finalize()))
    }

    /// In this format refs and their logs are not files, so git must be asked.
    pub(super) fn has_reftable(&self) -> bool {
        !self.is_private() && self.git.join("reftable").exists()
    }

    /// For the refs and settings of a checkout that is not private.
    pub(super) fn own_git(&self) -> Git {
        Git::of(&self.git)
    }

    pub fn branch(&self) -> Result<Option<String>> {
        let head = match self.has_reftable() {
            true => self.own_git().ask(&["symbolic-ref", "--quiet", "HEAD"])?.unwrap_or_default(),
            false => files::read(&self.git.join("HEAD"))?.unwrap_or_default(),
        };
        Ok(String::from_utf8_lossy(&head)
            .trim()
            .trim_start_matches("ref: ")
            .strip_prefix("refs/heads/")
            .map(str::to_owned))
    }

    /// Each commit that a ref has been at, oldest first, with what moved it there.
    pub(super) fn reflog(&self, name: &str) -> Result<Vec<(String, String)>> {
        let entry = |id: &str, what: &str| {
            id.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| (id.to_owned(), what.to_owned()))
        };
        if self.has_reftable() {
            let log = self.own_git().line(&[
                "log",
                "--walk-reflogs",
                "--no-show-signature",
                "--format=%H %gs",
                name,
                "--",
            ])?;
            return Ok(log
                .lines()
                .rev()
                .filter_map(|line| line.split_once(' ').map_or(entry(line, ""), |(id, what)| entry(id, what)))
                .collect());
        }
        let log = files::read_text(&self.git.join("logs").join(name))?;
        Ok(log
            .lines()
            .filter_map(|line| entry(line.split(' ').nth(1)?, line.split_once('\t').unwrap_or_default().1))
            .collect())
    }

    /// Doubt counts as one.
    pub fn unfinished_operation(&self) -> Option<&'static str> {
        let is_a_ref = |name: &str| {
            name.ends_with("_HEAD") && self.has_reftable() && !matches!(self.own_git().commit(name), Ok(None))
        };
        Some(
            OPERATIONS
                .into_iter()
                .find(|(name, _)| self.git.join(name).symlink_metadata().is_ok() || is_a_ref(name))?
                .1,
        )
    }

    /// Whether moving the branch would pull it from under this checkout.
    fn is_on(&self, branch: &str) -> Result<bool> {
        for file in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
            let named = files::read_text(&self.git.join(file))?;
            if named.trim_start_matches("refs/heads/") == branch {
                return Ok(true);
            }
        }
        Ok(self.branch()?.as_deref() == Some(branch))
    }

    /// Whether a linked checkout's `.git` leads back to its registration, as both are a seat's to forge.
    pub(super) fn is_registered_rightly(&self) -> Result<bool> {
        Ok(self.kind != Kind::Linked
            || pointer(&self.path.join(".git"), b"gitdir: ")?.and_then(|git| git.canonicalize().ok()).as_ref()
                == Some(&self.git))
    }
}

pub(super) fn pointer(file: &Path, prefix: &[u8]) -> Result<Option<PathBuf>> {
    let named = |line: Vec<u8>| {
        Some(file.with_file_name("").join(path(line.strip_suffix(b"\n").unwrap_or(&line).strip_prefix(prefix)?)))
    };
    Ok(files::read(file)?.and_then(named))
}

impl Repository {
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let mut all: Vec<_> = self
            .main_checkout()
            .map(|path| Checkout { path, kind: Kind::Main, git: self.common.clone() })
            .into_iter()
            .collect();
        for git in files::entries(&self.common.join("worktrees"))?.into_iter().filter(|git| git.is_dir()) {
            if let Some(named) = pointer(&git.join("gitdir"), b"")?.as_deref().and_then(Path::parent) {
                all.push(Checkout {
                    path: named.canonicalize().unwrap_or_else(|_| named.to_owned()),
                    kind: Kind::Linked,
                    git,
                });
            }
        }
        let private = files::entries(&self.store.join("checkouts"))?.into_iter().map(Checkout::private);
        all.extend(private.filter(|checkout| checkout.path.is_dir() && checkout.record_file().exists()));
        Ok(all)
    }

    /// The innermost checkout that holds `folder`.
    pub fn checkout_around(&self, folder: &Path) -> Result<Option<Checkout>> {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let around = self.checkouts()?.into_iter().filter(|checkout| folder.starts_with(&checkout.path));
        Ok(around.max_by_key(|checkout| checkout.path.as_os_str().len()))
    }

    pub fn checkouts_on(&self, branch: &str) -> Result<Vec<Checkout>> {
        let own = self.private_checkout(branch).path;
        let is_on =
            |checkout: &Checkout| if checkout.is_private() { Ok(checkout.path == own) } else { checkout.is_on(branch) };
        self.checkouts()?
            .into_iter()
            .filter_map(|checkout| is_on(&checkout).map(|is_on| is_on.then_some(checkout)).transpose())
            .collect()
    }

    pub(super) fn is_checked_out(&self, branch: &str) -> Result<bool> {
        Ok(self.checkouts_on(branch)?.iter().any(|checkout| !checkout.is_private()))
    }

    /// The commit of a checkout that shares this repository's refs.
    pub(super) fn head_of(&self, checkout: &Checkout) -> Result<Option<String>> {
        checkout.own_git().with("GIT_COMMON_DIR", &self.common).commit("HEAD")
    }
}
