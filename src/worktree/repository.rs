//! The owner's repository, and the folder in which seat keeps what it has for it.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::files;
use super::git::{Git, path};
use crate::config::worktrees_folder;
use crate::confine::view::{git_setting, parse_git_settings};
use crate::lock::Lock;
use crate::model::{Code, Context, Error, OsText, Result, Span};

pub struct Repository {
    /// The git folder that all its checkouts share.
    pub common: PathBuf,
    pub(super) store: PathBuf,
    pub(super) git: Git,
    settings: Vec<(String, Vec<u8>)>,
    /// A settings file with what the owner's own say of this repository, `includeIf` and all.
    pub(super) user_settings: Vec<u8>,
}

/// A file name that reads like `readable`, and that no other `exact` has.
pub(super) fn file_name(readable: &str, exact: &[u8]) -> String {
    let safe = |character: char| if character.is_ascii_alphanumeric() || character == '_' { character } else { '-' };
    let hash = crate::model::hex(&Sha256::digest(exact)[..4]);
    format!("{}-{hash}", readable.chars().map(safe).take(60).collect::<String>().trim_start_matches('-'))
}

fn stores() -> Result<PathBuf> {
    let folder = worktrees_folder().ok_or_else(|| Error::new(Code::BadPath, "you have no home folder"))?;
    files::make_private(&folder)?;
    folder.canonicalize().context("cannot find the folder for checkouts")
}

impl Repository {
    /// The repository that `folder` is in, or whose private checkout it is in.
    pub fn around(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder).context("cannot find the current folder")?;
        let folder = folder.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        let stores = stores()?;
        // A private checkout's own `.git` is a seat's word, and is not asked.
        if let Some(store) = folder.strip_prefix(&stores).ok().and_then(|inside| inside.components().next()) {
            return Self::stored_in(&stores.join(store));
        }
        let found = Git::within(&folder).run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).map_err(
            |error| {
                Error::new(
                    Code::BadPath,
                    format!("{} is not in a git repository of yours: {error}", OsText::from(&folder)),
                )
            },
        )?;
        let common =
            path(found.strip_suffix(b"\n").unwrap_or(&found)).canonicalize().context("cannot find the repository")?;
        let named = if common.ends_with(".git") { common.parent().unwrap_or(&common) } else { &common };
        let name = file_name(&named.file_name().unwrap_or_default().to_string_lossy(), common.as_os_str().as_bytes());
        let repository = Self::open(common, stores.join(name))?;
        if !repository.store.join("repository.json").exists() {
            files::make_private(&repository.store)?;
            files::store(&repository.store.join("repository.json"), &OsText::from(&repository.common))?;
        }
        Ok(repository)
    }

    /// Each repository that a worktree command has been used in. One that is gone is an error
    /// for as long as there are checkouts or salvage of it.
    pub fn all() -> Result<Vec<Result<Self>>> {
        let holds_work = |store: &Path| {
            ["checkouts", "salvage"]
                .iter()
                .any(|part| files::entries(&store.join(part)).is_ok_and(|all| !all.is_empty()))
        };
        let open = |store: PathBuf| Some(Self::stored_in(&store)).filter(|opened| opened.is_ok() || holds_work(&store));
        Ok(files::entries(&stores()?)?.into_iter().filter_map(open).collect())
    }

    fn stored_in(store: &Path) -> Result<Self> {
        let common: Option<OsText> = files::load(&store.join("repository.json"))?;
        let gone = || {
            Error::new(
                Code::BadPath,
                format!(
                    "the repository of {} is no longer at {}",
                    OsText::from(store),
                    common.clone().unwrap_or_default()
                ),
            )
            .hint("put it back to reach the checkouts and salvage there")
        };
        Self::open(
            common.clone().filter(|common| common.as_path().exists()).ok_or_else(gone)?.as_path().to_owned(),
            store.to_owned(),
        )
    }

    fn open(common: PathBuf, store: PathBuf) -> Result<Self> {
        if !common.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw()) {
            return Err(Error::new(Code::PermissionDenied, format!("{} is another user's", OsText::from(&common)))
                .hint("run this as that user"));
        }
        let git = Git::of(&common);
        let listed = parse_git_settings(&git.clone().with_user_settings().run(&[
            "config",
            "--list",
            "--null",
            "--show-scope",
        ])?);
        let scoped = listed.as_chunks().0.iter().map(|[(scope, _), setting]| (scope, setting));
        let users = scoped.clone().filter(|(scope, (key, _))| *scope == "global" && !key.starts_with("include"));
        let user_settings = users.flat_map(|(_, (key, value))| git_setting(key, value)).collect();
        Ok(Self { settings: scoped.map(|(_, setting)| setting.clone()).collect(), user_settings, common, store, git })
    }

    pub(super) fn settings(&self) -> impl DoubleEndedIterator<Item = (&str, &[u8])> {
        self.settings.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    pub(super) fn setting(&self, key: &str) -> Option<&[u8]> {
        Some(self.settings().rfind(|setting| setting.0 == key)?.1)
    }

    /// A seat's name that no other repository's would be.
    pub fn label(&self, purpose: &str) -> String {
        file_name(purpose, self.common.as_os_str().as_bytes())
    }

    pub(super) fn main_checkout(&self) -> Option<PathBuf> {
        let elsewhere = self.setting("core.worktree").and_then(|tree| self.common.join(path(tree)).canonicalize().ok());
        let is_bare = self
            .setting("core.bare")
            .is_some_and(|bare| [&b"true"[..], b"yes", b"on", b"1"].contains(&&bare.to_ascii_lowercase()[..]));
        elsewhere.or(self.common.parent().filter(|_| self.common.ends_with(".git") && !is_bare).map(Path::to_owned))
    }

    pub(super) fn has_large_files(&self) -> Result<bool> {
        Ok(!files::entries(&self.common.join("lfs/objects"))?.is_empty())
    }

    /// Held while the checkout at that path is made, launched in, removed or restored.
    pub(super) fn lock(&self, checkout: &Path, wait: Span) -> Result<Lock> {
        files::make_private(&self.store.join("locks"))?;
        Lock::acquire(
            &self.store.join("locks").join(file_name("", checkout.as_os_str().as_bytes())),
            0o600,
            wait,
            |_| {},
        )
    }

    /// Writes a git folder that borrows this repository's objects, with only these settings.
    pub(super) fn make_borrower(
        &self,
        git: &Path,
        head: &str,
        settings: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<()> {
        let format = self.setting("extensions.objectformat").map(|format| ("extensions.objectformat", format));
        let fixed = [
            ("core.repositoryformatversion", if format.is_some() { b"1" } else { &b"0"[..] }),
            ("core.bare", b"false"),
        ];
        let config: Vec<u8> = fixed
            .into_iter()
            .chain(format)
            .chain(settings.iter().map(|(key, value)| (key.as_ref(), value.as_ref())))
            .flat_map(|(key, value)| git_setting(key, value))
            .collect();
        let objects = self.common.join("objects");
        // git reads a quoted line here, but git-lfs does not.
        let is_plain = !objects.as_os_str().as_bytes().contains(&b'\n');
        let alternates =
            if is_plain { objects.as_os_str().as_bytes().to_vec() } else { super::git::quoted(&objects).into() };
        let made = || {
            ["objects/info", "refs/heads"].iter().try_for_each(|folder| std::fs::create_dir_all(git.join(folder)))?;
            std::fs::write(git.join("objects/info/alternates"), [&alternates[..], b"\n"].concat())?;
            std::fs::write(git.join("HEAD"), format!("{head}\n"))?;
            for shared in ["shallow", "info/exclude"] {
                if let Ok(real) = self.common.join(shared).canonicalize() {
                    files::copy(&real, &git.join(shared))?;
                }
            }
            std::fs::write(git.join("config"), config)
        };
        made().with_context(|| format!("cannot make {}", OsText::from(git)))
    }
}
