//! Bringing a removed checkout back.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::git::Git;
use super::salvage::Stage;
use super::{Repository, Salvage, files};
use crate::model::{Code, Context, Error, OsText, Result, Span};

impl Repository {
    /// Restores the salvage of that path with that ID, or the newest. Returns what the owner should be told.
    pub fn restore(&self, path: &Path, id: Option<&str>) -> Result<Option<String>> {
        let _lock = self.lock(path, Span::seconds(60))?;
        self.finish_jobs_on(path)?;
        let none = || {
            Error::new(Code::BadPath, format!("nothing is salvaged of {}", OsText::from(path)))
                .hint("`seat worktree restore` lists what is")
        };
        let mut salvage = self
            .salvages()?
            .into_iter()
            .rfind(|salvage| salvage.path.as_path() == path && id.is_none_or(|id| id == salvage.id))
            .ok_or_else(none)?;
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(Code::BadPath, format!("{} is in the way", salvage.path))
                .hint(format!("move or reap it, and then `seat worktree restore {}`", salvage.id)));
        }
        if salvage.git.as_path().exists() {
            // Submodules name their stores by the registration's name.
            if self.trashed_git(&salvage).join("modules").exists() {
                return Err(Error::new(Code::BadPath, format!("another worktree is registered as {}", salvage.git))
                    .hint("reap that one first"));
            }
            salvage.git = salvage.git.as_path().with_file_name(&salvage.id).into();
        }
        if !salvage.trash.as_path().is_dir() {
            return Err(Error::new(Code::BadPath, format!("{} is missing or out of reach", salvage.trash))
                .hint(format!("what git has is under {}", salvage.refs())));
        }
        self.bring_back(&mut salvage)
    }

    /// Every step may be taken twice.
    pub(super) fn bring_back(&self, salvage: &mut Salvage) -> Result<Option<String>> {
        self.set_stage(salvage, Stage::Restoring)?;
        let (checkout, trash) = (salvage.checkout(), salvage.trash.as_path());
        let mut note = None;
        if trash.exists() {
            let partial = trash.with_added_extension("partial");
            self.read_back(salvage, |file, mode, bytes| {
                if file.symlink_metadata().is_ok() {
                    return Ok(());
                }
                let _ = fs::remove_file(&partial);
                let mut new = fs::File::create_new(&partial)?;
                new.write_all(&bytes).and_then(|()| new.set_permissions(Permissions::from_mode(mode)))?;
                fs::rename(&partial, file)
            })?;
            fs::File::open(trash)
                .and_then(|trash| Ok(rustix::fs::syncfs(trash)?))
                .context("cannot write the files back")?;
            note = self.restore_refs(salvage)?;
        }
        self.move_back(salvage)?;
        salvage.record.iter().try_for_each(|record| files::store(&checkout.record_file(), record))?;
        self.forget(salvage).map(|()| note)
    }

    fn restore_refs(&self, salvage: &Salvage) -> Result<Option<String>> {
        let checkout = salvage.checkout();
        if checkout.is_private() {
            let pin = self.git.pin(self.git.refs(&[&salvage.refs()])?.into_iter().map(|(_, id)| id))?;
            return self.git.update_refs(pin.map(|pin| format!("update {} {pin}", checkout.pin()))).map(|()| None);
        }
        let pointer = salvage.trash.as_path().join(".git");
        if salvage.git.as_path().ends_with(&salvage.id) {
            fs::write(pointer, [b"gitdir: ", salvage.git.as_bytes(), b"\n"].concat())
                .context("cannot register the checkout")?;
        }
        let Some((branch, head)) = salvage.branch.as_ref().zip(salvage.head.as_ref()) else { return Ok(None) };
        let why = match self.git.commit(&format!("refs/heads/{branch}"))? {
            None if self.git.update_refs([format!("create refs/heads/{branch} {head}")]).is_ok() => return Ok(None),
            None => "cannot be made again",
            Some(now) if now != *head => "has moved",
            Some(_) if self.is_checked_out(branch)? => "is checked out elsewhere",
            Some(_) => return Ok(None),
        };
        Git::of(&self.trashed_git(salvage))
            .with("GIT_COMMON_DIR", &self.common)
            .update_refs([format!("update HEAD {head}")])?;
        Ok(Some(format!("{branch} {why}, so HEAD is detached where it was")))
    }
}
