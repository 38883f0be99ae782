//! Making sure that all which a run left is in the owner's repository.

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
        Ok(is_plain && !is_locked && self.changes(checkout)?.is_empty())
    }

    /// Imports the branch, which was at `before` when the run began. Returns the ref of whatever
    /// the run with this `key` left that is not on it.
    pub fn gather(&self, checkout: &Checkout, branch: &str, before: Option<&str>, key: &str) -> Result<Option<String>> {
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
                .hint(format!("merge refs/seat/incoming/{branch} into it")));
            }
            // The run rewrote history. Its files count, and no earlier commit is let go.
            let joined = self.git.make_commit(
                &self.tree(&theirs)?,
                &[theirs, ours.clone()],
                "Keep the commits that were rewritten",
            )?;
            self.git.update_refs([format!("update {name} {joined} {ours}")])?;
        }
        Ok(kept.map(|(name, _)| name))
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
