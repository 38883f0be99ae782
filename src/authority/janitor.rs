//! Deleting what seats leave: on `seat rm`, and when history expires.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::Authority;
use super::ledger::Record;
use super::seats::{Live, random_generation};
use crate::keeper::{Spawn, Sweep};
use crate::model::{Context, OsText, Result, Seat};

const ROUND_EVERY: Duration = Duration::from_secs(3600);
const ROUND_AFTER_ENDS: u32 = 256;
/// An owner can stop a sweeper. After this long, the rest of their history waits for the next round.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Janitor {
    ends: Cell<u32>,
    due: Notify,
}

/// A log's folder is flat and the authority's own keeper filled it, unless the owner has meddled.
fn delete_log(folder: &Path) -> bool {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(16) {
        let _ = fs::remove_file(entry.path());
    }
    fs::remove_dir(folder).is_ok()
}

impl Janitor {
    /// A launch that failed leaves no folder, and a home that was never used is not kept.
    pub fn tidy_after(&self, authority: &Authority, live: &Live, failed: bool) {
        if failed {
            delete_log(&authority.places.log(&live.id));
        }
        let _ = fs::remove_dir(authority.places.home(live.id.owner, &live.id.name));
        self.ends.set((self.ends.get() + 1) % ROUND_AFTER_ENDS);
        if self.ends.get() == 0 {
            self.due.notify_one();
        }
    }
}

impl Authority {
    /// Whether the folder is without files afterwards. Doubt is no.
    async fn sweep(&self, what: Sweep, folder: &Path) -> bool {
        let Ok(mut sweeper) = self.spawner.spawn(Spawn::Sweeper, &self.scopes).await else { return false };
        sweeper.put(&(what, OsText::from(folder)));
        sweeper.receive().await.unwrap_or(false)
    }

    async fn delete(self: Rc<Self>, folders: Vec<PathBuf>) {
        for folder in folders.iter().filter(|folder| fs::remove_dir(folder).is_err()) {
            self.sweep(Sweep::Empty, folder).await;
            if let Err(error) = fs::remove_dir(folder) {
                tracing::warn!("cannot delete {}: {error}", folder.display());
            }
        }
    }

    /// Moves folders out of their names' way at once, and deletes them.
    pub(super) fn discard(self: &Rc<Self>, folders: Vec<PathBuf>) -> Result<impl Future<Output = ()> + use<>> {
        let mut doomed = Vec::new();
        for folder in folders.into_iter().filter(|folder| folder.exists()) {
            let trashed = self.places.trash().join(random_generation()?.as_str());
            fs::rename(&folder, &trashed).with_context(|| format!("cannot remove {}", folder.display()))?;
            doomed.push(trashed);
        }
        let deleting = tokio::task::spawn_local(self.clone().delete(doomed));
        Ok(async { drop(deleting.await) })
    }

    /// Deletes the records and logs of ended seats. Logs go first, since they make room for the rest.
    fn forget(self: &Rc<Self>, records: &[Record]) -> Result<impl Future<Output = ()> + use<>> {
        let logs = records.iter().map(|record| self.places.log(&record.seat.id()));
        let deleted = self.discard(logs.filter(|log| !delete_log(log)).collect())?;
        self.seats
            .ledger
            .together(|| records.iter().try_for_each(|record| self.seats.ledger.delete(&record.seat.generation)))?;
        records.iter().for_each(|record| self.seats.retire(&record.seat.generation));
        self.seats.unsynced.notify_one();
        Ok(deleted)
    }

    /// Deletes everything kept for the name of an ended seat.
    pub(super) async fn remove(self: &Rc<Self>, seat: &Seat) -> Result<()> {
        let generations = self.seats.ledger.generations(seat.owner_uid, &seat.name)?;
        let home = self.discard(vec![self.places.home(seat.owner_uid, &seat.name)])?;
        let logs = self.forget(&generations);
        home.await;
        // A full disk may have refused the ledger's part until now.
        logs.or_else(|_| self.forget(&generations))?.await;
        Ok(())
    }

    async fn expire_one(self: &Rc<Self>, record: Record) -> Result<()> {
        let seat = &record.seat;
        let home = self.places.home(seat.owner_uid, &seat.name);
        let is_newest = || {
            Ok(self
                .seats
                .newest(seat.owner_uid, &seat.name)?
                .is_some_and(|newest| newest.seat.generation == seat.generation))
        };
        // A record stays for as long as its home may hold work, since it is what remembers that.
        if record.home_was_workplace && is_newest()? && home.exists() && !self.sweep(Sweep::Look, &home).await {
            return Ok(());
        }
        let home = self.discard(if is_newest()? { vec![home] } else { Vec::new() })?;
        let log = self.forget(&[record])?;
        tokio::join!(home, log);
        Ok(())
    }

    async fn expire(self: &Rc<Self>) -> Result<()> {
        let (history, mut slow) = (self.settings.current()?.history.clone(), HashSet::new());
        let cutoff = Timestamp::now().checked_sub(history.keep.0).unwrap_or(Timestamp::MIN);
        for record in self.seats.ledger.expired(cutoff, history.max_seats)? {
            let owner = record.seat.owner_uid;
            if !slow.contains(&owner) {
                match tokio::time::timeout(PATIENCE, self.expire_one(record)).await {
                    Ok(expired) => expired?,
                    Err(_) => drop(slow.insert(owner)),
                }
            }
        }
        Ok(())
    }

    pub(super) async fn keep_house(self: &Rc<Self>) {
        for left in fs::read_dir(self.places.trash()).into_iter().flatten().flatten() {
            tokio::task::spawn_local(self.clone().delete(vec![left.path()]));
        }
        loop {
            if let Err(error) = self.expire().await {
                tracing::warn!("cannot expire history: {error}");
            }
            let _ = tokio::time::timeout(ROUND_EVERY, self.janitor.due.notified()).await;
        }
    }
}
