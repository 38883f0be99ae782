//! Whether a checkout's work is all in the main line, by a merge, a rebase or a squash.

use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::model::Result;

impl Repository {
    /// The remote's default branch, and the usual names for the local one.
    pub(super) fn main_lines(&self) -> Result<Vec<String>> {
        let names = [
            "refs/heads/main",
            "refs/heads/master",
            "refs/remotes/*/HEAD",
            "refs/remotes/*/main",
            "refs/remotes/*/master",
        ];
        let mut tips: Vec<_> = self.git.refs(&names)?.into_iter().map(|(_, id)| id).collect();
        if tips.is_empty() {
            tips.extend(self.git.commit("HEAD")?);
        }
        tips.sort();
        tips.dedup();
        Ok(tips)
    }
}

impl Shadow {
    pub(super) fn is_merged(&self, checkout: &Checkout, main_lines: &[String]) -> Result<bool> {
        let Some(head) = self.git.commit("HEAD")? else { return Ok(false) };
        // A branch that was only just made is in the main line too, but has merged nothing.
        if !checkout.reflog("HEAD")?.iter().any(|(_, what)| what.starts_with("commit")) {
            return Ok(false);
        }
        for main in main_lines {
            let has_all_patches =
                |tip: &str| Ok(!self.git.line(&["cherry", main, tip])?.lines().any(|line| line.starts_with('+')));
            let Some(fork) = self.git.ask(&["merge-base", main, &head])? else { continue };
            let squashed = || {
                let tree = self.git.line(&["rev-parse", "HEAD^{tree}"])?;
                self.git.make_commit(&tree, &[String::from_utf8_lossy(&fork).trim().to_owned()], "squashed")
            };
            if has_all_patches(&head)? || has_all_patches(&squashed()?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
