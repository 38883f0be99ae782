//! Where branches are, for a sweep that must start no process while nothing moves.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use crate::model::OsText;
use crate::task::{Pair, Phase, Task};
use crate::worktree::Repository;

type Stamp = [Option<(u64, i64, i64)>; 3];

#[derive(Default)]
pub struct Tips(HashMap<(OsText, String), (Stamp, Option<String>)>);

impl Tips {
    fn of(&mut self, task: &Task, branch: &str) -> Option<String> {
        // git replaces one of these whenever it moves the branch.
        let stamp = [&format!("refs/heads/{branch}"), "packed-refs", "reftable/tables.list"].map(|file| {
            let found = task.repository.as_path().join(file).metadata().ok()?;
            Some((found.ino(), found.ctime(), found.ctime_nsec()))
        });
        let key = (task.repository.clone(), branch.to_owned());
        if self.0.get(&key).is_none_or(|(known, _)| *known != stamp) {
            let tip = Repository::around(task.repository.as_path()).and_then(|repository| repository.tip(branch));
            self.0.insert(key.clone(), (stamp, tip.ok().flatten()));
        }
        self.0[&key].1.clone()
    }

    pub fn pair(&mut self, task: &Task) -> Option<Pair> {
        let needs_branch = matches!(task.phase, Phase::NeedsYou(_));
        Some(Pair {
            base: self.of(task, &task.base)?,
            branch: if needs_branch { Some(self.of(task, &task.branch)?) } else { None },
        })
    }
}
