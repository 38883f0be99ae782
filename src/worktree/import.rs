//! Bringing a private checkout's branch into the owner's repository.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use rustix::fs::FileType;
use sha2::{Digest, Sha256};

use super::checkout::Record;
use super::files::{self, Next};
use super::repository::file_name;
use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::model::{OsText, Result};

impl Repository {
    /// Copies the LFS objects that the owner lacks, if they are what their names say.
    pub(super) fn import_large_files(&self, checkout: &Checkout) -> Result<()> {
        let (theirs, ours) = (checkout.git.join("lfs/objects"), self.common.join("lfs/objects"));
        files::walk(&theirs, |inside, found| {
            let name = inside.file_name().unwrap_or_default().to_string_lossy();
            let is_named_well = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
            let place = || ours.join(&name[..2]).join(&name[2..4]);
            if files::kind(found) != FileType::RegularFile || !is_named_well || place().join(&*name).exists() {
                return Ok(Next::Go);
            }
            std::fs::create_dir_all(place())?;
            let (mut source, mut copy) =
                (files::open(&theirs.join(inside))?, tempfile::NamedTempFile::new_in(place())?);
            let (mut hash, mut chunk) = (Sha256::new(), vec![0; 1 << 16]);
            while let length @ 1.. = source.read(&mut chunk)? {
                hash.update(&chunk[..length]);
                copy.write_all(&chunk[..length])?;
            }
            if crate::model::hex(&hash.finalize()) == name {
                copy.as_file().sync_all()?;
                copy.persist(place().join(&*name)).map_err(io::Error::from)?;
            }
            Ok(Next::Go)
        })
    }

    /// Returns what the owner should be told. Unless it is asked for `again`, a commit that was
    /// imported once is left to whatever the owner has done with it.
    pub fn import(&self, checkout: &Checkout, again: bool) -> Result<Vec<String>> {
        let Some(record) = checkout.record()? else { return Ok(Vec::new()) };
        let refs_hash = Some(checkout.refs_hash()?);
        if !again && refs_hash == record.refs_hash {
            return Ok(Vec::new());
        }
        let (shadow, mut news) = (Shadow::of(self, checkout)?, Vec::new());
        let (name, refs) = (format!("refs/heads/{}", record.branch), shadow.git.refs(&[])?);
        let known = self.git.commit(&checkout.pin())?;
        let tips: Vec<_> = refs.iter().map(|(_, id)| id.clone()).chain(shadow.git.commit("HEAD")?).collect();
        let asked: String =
            tips.iter().map(|id| format!("{id}\n")).chain(known.iter().map(|id| format!("^{id}\n"))).collect();
        let unpinned = shadow.git.feed(&["rev-list", "--stdin"], asked).map_err(|error| {
            match checkout.git.join("shallow").exists() {
                true => crate::model::Error {
                    message: format!(
                        "its commits build on a shallow fetch, so run `git fetch` and `seat worktree sync`: {error}"
                    ),
                    ..error
                },
                false => error,
            }
        })?;
        let unpinned: HashSet<_> = unpinned.lines().collect();
        let new: Vec<_> = tips.into_iter().filter(|id| unpinned.contains(&id[..])).collect();
        if !new.is_empty() {
            // A seat's own gc drops what the owner has too, so from now on the owner's must keep it.
            shadow.hand_over(new.iter(), known.as_deref())?;
            self.import_large_files(checkout)?;
            let pin = self.git.pin(new.iter().cloned().chain(known))?;
            self.git.update_refs(pin.map(|pin| format!("update {} {pin}", checkout.pin())))?;
        }

        let tip = refs.iter().find(|found| found.0 == name).map(|(_, tip)| tip.clone());
        match &tip {
            Some(tip) if again || *tip != record.imported => news.extend(self.move_branch(&record.branch, tip)?),
            Some(_) => {}
            None => news.push(format!("{} no longer has the branch {}", OsText::from(&checkout.path), record.branch)),
        }
        for (other, id) in
            refs.iter().filter(|(other, id)| *other != name && new.contains(id) && Some(id) != tip.as_ref())
        {
            if let Some(branch) = other.strip_prefix("refs/heads/") {
                news.push(format!("the seat's commits on {branch} are in {}", self.set_aside(branch, id)?));
            }
        }
        files::store(
            &checkout.record_file(),
            &Record { imported: tip.unwrap_or(record.imported), refs_hash, ..record },
        )?;
        Ok(news)
    }

    fn move_branch(&self, branch: &str, tip: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let why = match self.git.commit(&name)? {
            Some(ours) if self.git.is_ancestor(tip, &ours)? => return Ok(None),
            Some(ours) if !self.git.is_ancestor(&ours, tip)? => "has commits that the seat's lacks",
            _ if self.is_checked_out(branch)? => "is checked out",
            ours => match self.git.update_refs([
                ours.map_or(format!("create {name} {tip}"), |ours| format!("update {name} {tip} {ours}"))
            ]) {
                Ok(()) => return Ok(Some(format!("{branch} is now at {tip:.12}"))),
                Err(_) => "could not be moved",
            },
        };
        Ok(Some(format!("{branch} {why}, so the seat's commits are in {}", self.set_aside(branch, tip)?)))
    }

    /// Returns the ref. What that held before is kept too, unless `tip` has it.
    fn set_aside(&self, branch: &str, tip: &str) -> Result<String> {
        // `fix` and `fix/x` cannot both be refs.
        let flat = || format!("refs/seat/incoming/{}", file_name(branch, branch.as_bytes()));
        self.set_aside_as(format!("refs/seat/incoming/{branch}"), tip).or_else(|_| self.set_aside_as(flat(), tip))
    }

    fn set_aside_as(&self, incoming: String, tip: &str) -> Result<String> {
        let mut changes = vec![format!("update {incoming} {tip}")];
        if let Some(earlier) = self.git.commit(&incoming)?
            && !self.git.is_ancestor(&earlier, tip)?
        {
            changes.push(format!("update {incoming}-{earlier:.12} {earlier}"));
        }
        self.git.update_refs(changes).map(|()| incoming)
    }
}
