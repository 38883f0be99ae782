//! Removing the checkouts that a survey let go.

use std::path::Path;

use jiff::Timestamp;

use super::checkout::Kind;
use super::salvage::Stage;
use super::survey::{AskHolders, Survey, check_use, plain_reason};
use super::{Repository, Salvage, files};
use crate::lock::Lock;
use crate::model::{Code, Result, Span};

/// How many checkouts share one look at the host's processes.
pub const BATCH: usize = 16;

/// The lock and the salvage of a checkout whose removal has begun.
type Job = Option<(Lock, Salvage)>;

/// Takes a step with each checkout that is not kept. One for which it fails is.
fn each(batch: &mut [Survey], jobs: &mut [Job], mut step: impl FnMut(&mut Survey, &mut Job) -> Result<()>) {
    for (survey, job) in batch.iter_mut().zip(jobs).filter(|(survey, _)| survey.kept.is_none()) {
        if let Err(error) = step(survey, job) {
            survey.keep(|| format!("it could not be salvaged: {error}"));
        }
    }
}

impl Repository {
    fn move_to_trash(&self, salvage: &Salvage) -> Result<()> {
        // The registration goes first, since `git worktree prune` would delete one with no checkout.
        if salvage.kind == Kind::Linked {
            files::make_private(&self.common.join("seat-trash"))?;
            files::rename(salvage.git.as_path(), &self.trashed_git(salvage))?;
        }
        files::rename(salvage.path.as_path(), salvage.trash.as_path())
    }

    /// Moves back whatever has been moved.
    pub(super) fn move_back(&self, salvage: &Salvage) -> Result<()> {
        for (from, to) in [(salvage.trash.as_path(), &salvage.path), (&self.trashed_git(salvage), &salvage.git)] {
            if from.try_exists().unwrap_or(true) {
                files::rename(from, to.as_path())?;
            }
        }
        Ok(())
    }

    fn undo(&self, salvage: &mut Salvage) -> Result<()> {
        // If something else has taken its place, it stays restorable.
        match self.move_back(salvage) {
            Ok(()) => self.forget(salvage),
            Err(error) => self.set_stage(salvage, Stage::Done).and(Err(error)),
        }
    }

    /// Finishes or undoes what a run that was killed left of this checkout. The caller holds its lock.
    pub(super) fn finish_jobs_on(&self, checkout: &Path) -> Result<()> {
        for mut salvage in self.salvages()?.into_iter().filter(|salvage| salvage.path.as_path() == checkout) {
            match salvage.stage {
                Stage::Moving => self.undo(&mut salvage)?,
                Stage::Thinning => self.thin(&mut salvage)?,
                Stage::Restoring => drop(self.bring_back(&mut salvage)?),
                Stage::Purging => self.destroy(&mut salvage)?,
                Stage::Done => {}
            }
        }
        Ok(())
    }

    /// Returns what could not be finished.
    pub fn finish_jobs(&self) -> Result<Vec<String>> {
        let unfinished = self.salvages()?.into_iter().filter(|salvage| salvage.stage != Stage::Done);
        let finish = |salvage: Salvage| {
            self.lock(salvage.path.as_path(), Span::seconds(0))
                .and_then(|_lock| self.finish_jobs_on(salvage.path.as_path()))
                .err()
        };
        let troubles = unfinished
            .filter_map(finish)
            .filter(|error| error.code != Code::LockTimeout)
            .map(|error| error.message)
            .collect();
        let is_abandoned = |folder: &&std::path::PathBuf| {
            folder
                .metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 86_400))
        };
        files::entries(&self.store.join("scratch"))?
            .iter()
            .filter(is_abandoned)
            .for_each(|folder| drop(files::delete(folder)));
        Ok(troubles)
    }

    fn destroy(&self, salvage: &mut Salvage) -> Result<()> {
        self.set_stage(salvage, Stage::Purging)?;
        files::delete(salvage.trash.as_path()).and_then(|()| files::delete(&self.trashed_git(salvage)))?;
        self.forget(salvage)
    }

    /// Deletes a salvage for good.
    pub fn purge(&self, salvage: &Salvage) -> Result<()> {
        let _lock = self.lock(salvage.path.as_path(), Span::seconds(60))?;
        let current: Option<Salvage> = files::load(&self.manifest(&salvage.id))?;
        current.filter(|current| current.stage == Stage::Done).map_or(Ok(()), |mut current| self.destroy(&mut current))
    }

    /// Keeps a checkout that has changed since its survey, or that is in use, with its files at `top`.
    fn look_again(survey: &mut Survey, top: &Path) -> Result<()> {
        let before = survey.changed_at;
        survey.measure(top, Timestamp::MAX)?;
        if survey.changed_at > before {
            survey.keep(|| "it changed during the sweep".to_owned());
        }
        Ok(())
    }

    /// Salvages and removes each checkout that is not kept, or else says why it is. Returns the bytes freed.
    pub fn reap(&self, batch: &mut [Survey], ask: AskHolders<'_>) -> u64 {
        let mut jobs: Vec<Job> = batch.iter().map(|_| None).collect();
        each(batch, &mut jobs, |survey, job| {
            let lock = self.lock(&survey.checkout.path, Span::seconds(0))?;
            self.import(&survey.checkout, false)?;
            let (_, salvage) = job.insert((lock, self.salvage(&survey.checkout)?));
            self.read_back(salvage, |_, _, _| Ok(()))
        });
        check_use(batch, false, ask);
        each(batch, &mut jobs, |survey, job| {
            survey.kept = plain_reason(&survey.checkout, &self.checkouts()?)?;
            Self::look_again(survey, &survey.checkout.path.clone())?;
            let Some((_, salvage)) = job.as_ref().filter(|_| survey.kept.is_none()) else { return Ok(()) };
            self.move_to_trash(salvage)?;
            Self::look_again(survey, salvage.trash.as_path())
        });
        // Nothing can enter by its path now, and whatever slipped in is found by its inode.
        check_use(batch, false, ask);
        let mut freed = 0;
        for (survey, (_lock, mut salvage)) in
            batch.iter_mut().zip(jobs).filter_map(|(survey, job)| Some((survey, job?)))
        {
            if let Some(why) = &mut survey.kept {
                why.extend(
                    self.undo(&mut salvage).err().map(|error| format!("; {error}, so use `seat worktree restore`")),
                );
            } else if self.thin(&mut salvage).is_ok() {
                freed += survey.bytes.saturating_sub(files::size(salvage.trash.as_path()));
            }
        }
        freed
    }
}
