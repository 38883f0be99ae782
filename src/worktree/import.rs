//! Bringing a private checkout's branch into the owner's repository.

use std::io::{self, Read, Write};

use rustix::fs::FileType;
use sha2::{Digest, Sha256};

use super::checkout::Record;
use super::files::{self, Next};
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
            if hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>() == name {
                copy.as_file().sync_all()?;
                copy.persist(place().join(&*name)).map_err(io::Error::from)?;
            }
            Ok(Next::Go)
        })
    }

    /// Returns what the owner should be told, if anything moved. Unless it is asked for `again`, a
    /// commit that was imported once is left to whatever the owner has done with it.
    pub fn import(&self, checkout: &Checkout, again: bool) -> Result<Option<String>> {
        let Some(record) = checkout.record()? else { return Ok(None) };
        let name = format!("refs/heads/{}", record.branch);
        let (loose, packed) = (files::read_text(&checkout.git.join(&name))?, format!("{} {name}", record.imported));
        let is_packed = || Ok(files::read_text(&checkout.git.join("packed-refs"))?.lines().any(|line| line == packed));
        if !again && (loose == record.imported || (loose.is_empty() && is_packed()?)) {
            return Ok(None);
        }
        let shadow = Shadow::of(self, checkout)?;
        let Some((_, tip)) = shadow.git.refs(&[&name])?.into_iter().find(|found| found.0 == name) else {
            return Ok(Some(format!(
                "{} no longer has the branch {}, so nothing was imported",
                OsText::from(&checkout.path),
                record.branch
            )));
        };
        let known = self.git.commit(&record.imported)?;
        shadow.hand_over([&tip].into_iter(), known.as_deref())?;
        self.import_large_files(checkout)?;
        let news = self.move_branch(&record.branch, &tip)?;
        files::store(&checkout.record_file(), &Record { imported: tip, ..record })?;
        Ok(news)
    }

    fn move_branch(&self, branch: &str, tip: &str) -> Result<Option<String>> {
        let (name, incoming) = (format!("refs/heads/{branch}"), format!("refs/seat/incoming/{branch}"));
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
        let mut changes = vec![format!("update {incoming} {tip}")];
        if let Some(earlier) = self.git.commit(&incoming)?
            && !self.git.is_ancestor(&earlier, tip)?
        {
            changes.push(format!("update {incoming}-{earlier:.12} {earlier}"));
        }
        self.git.update_refs(changes)?;
        Ok(Some(format!("{branch} {why}, so the seat's commits are in {incoming}")))
    }
}
