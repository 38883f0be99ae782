//! The job that lands one branch, or says whose fault it is that it cannot.

use std::ffi::OsString;

use crate::cli::logs::last_words;
use crate::cli::session::Session;
use crate::cli::{launch, output, worktree};
use crate::config::{RepositorySettings, TaskSettings};
use crate::model::{Code, Error, Exit, Reason, Result};
use crate::task::{Cause, Pair, Store, Task, Verdict};
use crate::worktree::{Merged, Repository, some_of};

/// A base that moves this often during one landing is left for a later sweep.
const MOST_TRIES: usize = 5;
const LINES_OF_OUTPUT: usize = 30;

struct Check<'a> {
    session: &'a mut Session,
    repository: &'a Repository,
    task: &'a Task,
    rules: &'a TaskSettings,
    settings: RepositorySettings,
}

impl Check<'_> {
    /// The end of its output, if it is red. A tree is tested once.
    fn failure(&mut self, commit: &str) -> Result<Option<String>> {
        let Some(command) = self.task.check.as_ref().or(self.settings.land.check.as_ref()) else { return Ok(None) };
        let (store, tree) = (Store::open()?, self.repository.tree(commit)?);
        if let Some(known) = store.checked(self.task, &tree, command)? {
            return Ok(known);
        }
        let scratch = self.repository.scratch(commit)?;
        let script =
            self.repository.furnish(&scratch, self.task.source.as_path(), &self.settings)? + "exec sh -c \"$1\"";
        // The name ends any check that a killed watch left running.
        let mut words = worktree::showing(self.repository, &scratch.top)?;
        let timeout = format!("--timeout={}us", self.rules.check_timeout.0.as_micros());
        words.extend(
            [&format!("--name={}", self.repository.label("land")), "--generation=current", &timeout]
                .map(OsString::from),
        );
        words.extend(
            self.task.work.iter().flat_map(|work| work.options.first()).map(|path| path.as_os_str().to_owned()),
        );
        words.extend(super::attempt::NOBODY_TYPES.map(OsString::from));
        words.extend(["--", "sh", "-ec", &script, "check", command].map(OsString::from));
        let (exit, said) = launch::to_its_end(self.session, words, |seat| last_words(seat, LINES_OF_OUTPUT))?;
        let failure = match exit {
            Exit { reason: Reason::Stopped, .. } | Exit { code: Some(75), .. } => {
                return Err(Error::new(Code::Withdrawn, format!("the check ended with {}", output::exit(exit))));
            }
            exit if exit.status() == 0 => None,
            exit => Some(format!("{}\n{said}", output::exit(exit))),
        };
        store.record_check(self.task, &tree, command, failure.as_deref()).map(|()| failure)
    }

    fn blame(&mut self, base: &str, tip: &str, merged: String) -> Result<(Cause, String)> {
        let Task { base: base_name, branch, .. } = self.task;
        Ok(if let Some(output) = self.failure(base)? {
            (Cause::BaseRed, format!("the check fails on {base_name} itself: {output}"))
        } else if let Some(output) = self.failure(tip)? {
            (Cause::BranchRed, format!("the check fails on {branch}: {output}"))
        } else {
            (
                Cause::RedTogether,
                format!("the check passes on {base_name} and on {branch}, but not on the two merged: {merged}"),
            )
        })
    }
}

pub fn land(session: &mut Session, task: &Task, rules: &TaskSettings) -> Result<Verdict> {
    let repository = Repository::around(task.repository.as_path())?;
    let tip_of = |branch: &str| {
        repository.tip(branch)?.ok_or_else(|| Error::new(Code::Git, format!("there is no branch {branch}")))
    };
    for _ in 0..MOST_TRIES {
        let (base, tip) = (tip_of(&task.base)?, tip_of(&task.branch)?);
        if repository.contains(&base, &tip)? {
            return rules.push_base.then(|| repository.push(&task.base)).transpose().map(|_| Verdict::Landed(base));
        }
        let mut check =
            Check { session, repository: &repository, task, rules, settings: repository.settings_at(&base)? };
        let (cause, why) = match repository.merge(&base, &tip, &format!("Merge branch '{}'", task.branch))? {
            Merged::Conflict(files) => (
                Cause::Conflict,
                format!("{} conflicts with {}: in {}; merge {base}", task.branch, task.base, some_of(&files)),
            ),
            Merged::Commit(merged) => match check.failure(&merged)? {
                Some(output) => check.blame(&base, &tip, output)?,
                None => {
                    // The check may have taken long enough for the owner to think again.
                    let is_wanted = Store::open()?.get(task.id)?.is_some_and(|now| now.phase == task.phase);
                    is_wanted
                        .then_some(())
                        .ok_or_else(|| Error::new(Code::Withdrawn, "it is no longer to be landed"))?;
                    repository.advance(&task.base, &base, &merged)?;
                    continue;
                }
            },
        };
        return Ok(Verdict::SentBack { cause, why, judged: Pair { base, branch: Some(tip) } });
    }
    Err(Error::new(Code::BranchTaken, format!("{} or {} keeps moving", task.base, task.branch)))
}
