//! A temporary git folder of our own, with plain copies of a checkout's index, refs and objects.
//!
//! It has none of the checkout's settings, hooks, links or alternates. So git can run in it, and
//! runs nothing of a seat's and reads no other repository.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::FileType;
use tempfile::TempDir;

use super::checkout::Kind;
use super::files::{self, Next};
use super::git::{Git, as_file, fields, path};
use super::{Checkout, Repository};
use crate::model::{Code, Context, Error, OsText, Result};

/// The settings that say how files are to be read, and that name no program.
const CARRIED: [&str; 6] =
    ["core.autocrlf", "core.eol", "core.excludesfile", "core.filemode", "core.ignorecase", "core.symlinks"];

pub(super) struct Shadow {
    folder: TempDir,
    pub git: Git,
    owners_objects: PathBuf,
    has_submodules: bool,
}

fn is_object(inside: &Path) -> bool {
    let is_loose = inside.parent().is_some_and(|fan| fan.as_os_str().len() == 2);
    is_loose || (inside.starts_with("pack") && inside.extension().is_some_and(|end| end == "pack" || end == "idx"))
}

impl Shadow {
    pub fn empty(repository: &Repository) -> Result<Self> {
        let scratch = repository.store.join("scratch");
        files::make_private(&scratch)?;
        let folder = tempfile::tempdir_in(scratch).context("cannot make a temporary folder")?;
        let carried: Vec<_> = repository.settings().filter(|(key, _)| CARRIED.contains(key)).collect();
        repository.make_borrower(folder.path(), "ref: refs/heads/unborn", &carried)?;
        Ok(Self {
            git: Git::of(folder.path()),
            folder,
            owners_objects: repository.common.join("objects"),
            has_submodules: false,
        })
    }

    pub fn of(repository: &Repository, checkout: &Checkout) -> Result<Self> {
        let mut shadow = Self::empty(repository)?;
        let own = shadow.folder.path();
        let cannot = || format!("cannot read the git folder of {}", OsText::from(&checkout.path));
        let copy = |inside: &Path| files::copy(&checkout.git.join(inside), &own.join(inside));
        let copy_folder = |name: &str, wanted: fn(&Path) -> bool| {
            files::walk(&checkout.git.join(name), |inside, found| match files::kind(found) {
                FileType::RegularFile if wanted(inside) => copy(&Path::new(name).join(inside)).map(|_| Next::Go),
                FileType::Symlink if name == "refs" => Err(io::Error::other("it is a link")),
                _ => Ok(Next::Go),
            })
        };
        let indexes =
            files::entries(&checkout.git)?.into_iter().filter_map(|file| Some(PathBuf::from(file.file_name()?)));
        for index in indexes
            .filter(|name| name == Path::new("index") || name.file_stem().is_some_and(|stem| stem == "sharedindex"))
        {
            copy(&index).with_context(cannot)?;
        }
        if checkout.has_reftable() {
            let refs = checkout.own_git().refs(&["refs/bisect", "refs/rewritten", "refs/worktree"])?;
            shadow.git.update_refs(refs.iter().map(|(name, id)| format!("create {name} {id}")))?;
        } else if checkout.kind != Kind::Main {
            copy_folder("refs", |name| name.extension().is_none_or(|end| end != "lock"))?;
        }
        // Objects come last, so that those which the refs name are there even while a seat commits.
        if checkout.is_private() {
            ["HEAD", "packed-refs", "info/exclude"]
                .iter()
                .try_for_each(|file| copy(file.as_ref()).map(drop))
                .with_context(cannot)?;
            copy_folder("objects", is_object)?;
            shadow.drop_shallow_fetches(repository, checkout)?;
        } else if let Some(head) = repository.head_of(checkout)? {
            std::fs::write(own.join("HEAD"), head + "\n").with_context(cannot)?;
        }
        shadow.git = shadow.git.in_tree(&checkout.path);
        shadow.has_submodules = checkout.path.join(".gitmodules").symlink_metadata().is_ok();
        Ok(shadow)
    }

    /// What `git fetch --depth` brought lacks its history, so no repository can take it. The remote still has it.
    fn drop_shallow_fetches(&self, repository: &Repository, checkout: &Checkout) -> Result<()> {
        let (ends, file) = (files::read_text(&checkout.git.join("shallow"))?, self.file("their-shallow"));
        if ends == files::read_text(&self.file("shallow"))? || ends.is_empty() {
            return Ok(());
        }
        let known = repository.git.feed(&["cat-file", "--batch-check=%(objectname)"], &ends)?;
        let options: Vec<_> = known
            .lines()
            .filter_map(|line| line.strip_suffix(" missing"))
            .map(|end| format!("--contains={end}"))
            .collect();
        if options.is_empty() {
            return Ok(());
        }
        std::fs::write(&file, ends + "\n").context("cannot copy a list of commits")?;
        let asked: Vec<_> = options.iter().map(String::as_str).chain(["refs/remotes", "refs/tags"]).collect();
        let fetched = self.git.clone().with("GIT_SHALLOW_FILE", file).refs(&asked)?;
        fetched.iter().try_for_each(|(name, _)| self.git.update_refs([format!("delete {name}")]))
    }

    /// git with the owner's own settings as they are for the real repository, which a condition on the folder would miss here.
    pub fn with_user_settings(&self, git: Git, repository: &Repository) -> Result<Git> {
        let file = self.file("user-config");
        std::fs::write(&file, &repository.user_settings).context("cannot copy your git settings")?;
        Ok(git.with_user_settings().with("GIT_CONFIG_GLOBAL", file))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn list_files(&self, options: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.git.run(&[&["ls-files", "-z", "--exclude-standard"], options].concat())?).map(path).collect())
    }

    /// The paths with uncommitted changes. A submodule is not looked into, since that would run git there.
    pub fn changes(&self) -> Result<Vec<PathBuf>> {
        let status = self.git.run(&["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"])?;
        let mut changes: BTreeSet<_> = fields(&status).map(|entry| path(&entry[3..])).collect();
        if self.has_submodules {
            let staged = ["diff", "--cached", "--name-only", "-z", "--no-renames", "--ignore-submodules=none"];
            changes.extend(fields(&self.git.run(&staged)?).map(path));
        }
        Ok(changes.into_iter().collect())
    }

    /// Gives the owner's repository what these objects need, checked as a fetch would check it.
    pub fn hand_over<'a>(&self, objects: impl Iterator<Item = &'a String>, known: Option<&str>) -> Result<()> {
        let wanted: String = objects.map(|id| format!("{id}\n")).chain(known.map(|id| format!("^{id}\n"))).collect();
        let mut packer = self.git.command(&["pack-objects", "--quiet", "--revs", "--local", "--stdout"]);
        let mut packer = packer
            .stdin(as_file(wanted.as_bytes())?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let owners = self.git.clone().with("GIT_OBJECT_DIRECTORY", &self.owners_objects);
        let unpacked = owners.pipe(&["unpack-objects", "-q", "--strict"], packer.stdout.take().expect("it was piped"));
        let packed = packer.wait_with_output().context("cannot run git")?;
        if !packed.status.success() && !packed.stderr.is_empty() {
            return Err(Error::new(
                Code::Git,
                format!("its objects are incomplete: {:.300}", String::from_utf8_lossy(&packed.stderr).trim()),
            ));
        }
        unpacked?;
        owners.feed(&["rev-list", "--objects", "--quiet", "--stdin"], wanted).map(drop)
    }
}

impl Repository {
    pub fn changes(&self, checkout: &Checkout) -> Result<Vec<PathBuf>> {
        Shadow::of(self, checkout)?.changes()
    }
}
