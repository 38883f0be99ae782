//! Scopes and sockets that the ledger has no record of.
//!
//! They may hold someone's work, so they are cleared only when their owner asks.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use super::Authority;
use super::uids::Uids;
use crate::model::{Code, Error, Name, Result, SeatId};
use crate::protocol::keeper::{Event, Request};
use crate::protocol::{Link, socket};

const PATIENCE: Duration = Duration::from_secs(15);

impl Authority {
    pub(super) fn residue(&self, wanted: impl Fn(&SeatId) -> bool) -> Result<Vec<SeatId>> {
        let sockets = fs::read_dir(self.places.keeper_sockets()).into_iter().flatten().flatten();
        let sockets = sockets.filter_map(|entry| SeatId::from_file_name(entry.file_name().to_str()?));
        let mut unrecorded = Vec::new();
        for id in sockets.chain(self.scopes.seats()).filter(wanted).collect::<BTreeSet<_>>() {
            if self.seats.by_generation(&id.generation)?.is_none() {
                unrecorded.push(id);
            }
        }
        Ok(unrecorded)
    }

    /// Returns the handles of what was cleared.
    pub(super) async fn clear_residue(&self, owner: u32, name: &Name) -> Result<Vec<String>> {
        let residue = self.residue(|id| id.owner == owner && id.name == *name)?;
        for id in &residue {
            let address = self.places.keeper_socket(id);
            if let Ok(mut keeper) = socket::connect_now(&address).and_then(Link::new) {
                keeper.put(&Request::Stop { grace: None });
                let ended = async { while !matches!(keeper.receive().await, Ok(Event::Ended(_)) | Err(_)) {} };
                let _ = tokio::time::timeout(PATIENCE, ended).await;
            }
            tokio::time::timeout(PATIENCE, self.scopes.dissolve(id, self.scopes.cgroup_for(id).as_ref()))
                .await
                .unwrap_or_else(|_| {
                    Err(Error::new(Code::System, format!("a process in {} will not die", id.unit())))
                })?;
            for file in [address, self.places.record_copy(&id.generation)] {
                let _ = fs::remove_file(file);
            }
            if let Some(uid) = Uids::of_unrecorded(id).filter(|&uid| !self.uids.is_taken(uid)) {
                self.uids.release(id, uid);
            }
            tracing::info!(handle = id.handle(), owner, "cleared {}, which had no record", id.handle());
        }
        Ok(residue.iter().map(SeatId::handle).collect())
    }
}
