//! Making sure that all which a run left is in the owner's repository.

use super::git::{fields, path};
use super::shadow::Shadow;
use super::{Checkout, Repository, files};
use crate::model::{Code, Error, OsText, Result};

/// Where, in a private checkout, `harvest.sh` keeps what it must not commit to the branch.
const KEPT: &str = "refs/seat-harvest/";

impl Repository {
    /// Whether a checkout is on its branch with nothing left to commit.
    pub fn is_settled(&self, checkout: &Checkout, branch: &str) -> Result<bool> {
        let is_locked = checkout.git.join("index.lock").symlink_metadata().is_ok();
        let is_plain = checkout.branch()?.as_deref() == Some(branch) && checkout.unfinished_operation().is_none();
        let shadow = Shadow::of(self, checkout)?;
        let staged = shadow.git.run(&["ls-files", "--stage", "-z"])?;
        let mut links = fields(&staged)
            .filter(|entry| entry.starts_with(b"160000"))
            .filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
        let has_nested = links.any(|link| checkout.path.join(path(link)).join(".git").symlink_metadata().is_ok());
        Ok(is_plain && !is_locked && !has_nested && shadow.changes()?.is_empty())
    }

    /// Imports the branch, which was at `before`, or was made at `base`, when the run began.
    /// Returns where the run with this `key` has left work that is not on it.
    pub fn gather(
        &self,
        checkout: &Checkout,
        branch: &str,
        before: Option<&str>,
        base: &str,
        key: &str,
    ) -> Result<Option<String>> {
        self.import(checkout, true)?;
        let shadow = Shadow::of(self, checkout)?;
        let own = &shadow.git;
        let kept = own.commit(&format!("{KEPT}{key}"))?.map(|commit| (format!("refs/seat/harvest/{key}"), commit));
        self.git.update_refs(kept.iter().map(|(name, commit)| format!("update {name} {commit}")))?;

        let name = format!("refs/heads/{branch}");
        if let Some((theirs, ours)) = own.commit(&name)?.zip(self.tip(branch)?)
            && !self.contains(&ours, &theirs)?
        {
            if before.is_some_and(|before| before != ours) || self.is_checked_out(branch)? {
                return Err(Error::new(
                    Code::Git,
                    format!("{branch} is checked out, or was changed while its run worked"),
                )
                .hint(format!("merge {theirs:.12}, which is under refs/seat/incoming/, into it")));
            }
            // The run rewrote history. Its files count, and no earlier commit is let go.
            let joined = self.git.make_commit(
                &self.tree(&theirs)?,
                &[theirs, ours.clone()],
                "Keep the commits that were rewritten",
            )?;
            self.git.update_refs([format!("update {name} {joined} {ours}")])?;
        }
        if let Some((name, _)) = kept {
            return Ok(Some(format!(
                "it left a half-deleted tree or an unfinished merge: that is in {name}, and not on its branch"
            )));
        }
        let tip = self.tip(branch)?.unwrap_or_default();
        let began_at = before.unwrap_or(base);
        let set_aside = self.git.refs(&["refs/seat/incoming"])?;
        for (_, commit) in own.refs(&["refs/heads"])? {
            if let Some((incoming, _)) = set_aside.iter().find(|(_, id)| *id == commit)
                && self.tree(&tip)? == self.tree(began_at)?
                && !self.contains(&tip, &commit)?
            {
                return Ok(Some(format!("its commits are in {incoming}, and none is on {branch}")));
            }
        }
        Ok(None)
    }
}

impl Checkout {
    /// Where a run leaves word for its watch.
    pub fn mailbox(&self, key: &str) -> OsText {
        self.git.join(format!("seat-{key}")).into()
    }
}

/// Reads what a run may have left in its mailbox, or in place of it.
pub fn read_mail(mailbox: &OsText, kind: &str) -> Option<String> {
    let mut text = Vec::new();
    let file = files::open(&mailbox.as_path().with_added_extension(kind)).ok()?;
    std::io::Read::read_to_end(&mut std::io::Read::take(file, 8000), &mut text).ok()?;
    Some(String::from_utf8_lossy(&text).replace('\0', ""))
}
