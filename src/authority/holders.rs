//! Who is using a caller's folders, as far as the caller cannot see for itself.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::access::Caller;
use super::ledger::Record;
use super::{Authority, unblock};
use crate::model::{Code, Context, Error, Holders, OsText, Result, SeatUse};
use crate::scope::{held_files, is_owners};

const MOST_PATHS: usize = 10_000;
/// In place of a handle. Such a seat is told of only in a folder that is the caller's.
const ANOTHERS: &str = "of another owner";
const DEADLINE: Duration = Duration::from_secs(60);

/// Each owner has one search at a time, even past its deadline, so that theirs cannot take every blocking thread.
#[derive(Default)]
pub struct Turns(RefCell<HashMap<u32, Arc<tokio::sync::Mutex<()>>>>);

impl Authority {
    pub(super) async fn holders(&self, caller: &Caller, paths: Vec<OsText>, processes: bool) -> Result<Holders> {
        if paths.len() > MOST_PATHS {
            return Err(Error::new(Code::Usage, format!("at most {MOST_PATHS} paths can be asked about at once")));
        }
        let (owner, mut seats) = (caller.owner, self.seats_using(&paths, caller.owner));
        if !processes && seats.iter().all(|seat| seat.handle != ANOTHERS) {
            return Ok(Holders { seats, ..Holders::default() });
        }
        let search = move || {
            seats.retain(|seat| seat.handle != ANOTHERS || is_owners(paths[seat.path].as_path(), owner));
            let found = if processes { held_files(owner, &paths)? } else { Holders::default() };
            Ok(Holders { seats, ..found })
        };
        let in_turn = async {
            let turns = self.searches.0.borrow_mut().entry(owner).or_default().clone();
            let turn = turns.lock_owned().await;
            unblock(move || (search(), turn).0).await
        };
        let found = tokio::time::timeout(DEADLINE, in_turn).await.map_err(std::io::Error::from).flatten();
        found.context("cannot look at the host's processes")
    }

    fn seats_using(&self, paths: &[OsText], owner: u32) -> Vec<SeatUse> {
        let places: HashMap<&Path, usize> = paths.iter().map(OsText::as_path).zip(0..).collect();
        let uses = |Record { seat, spec, .. }: &Record| {
            let used = spec.mounts.iter().map(|mount| &mount.path).chain([&spec.directory]).chain(&seat.workspace);
            let around: BTreeSet<_> =
                used.flat_map(|used| used.as_path().ancestors()).filter_map(|folder| places.get(folder)).collect();
            let handle = if seat.owner_uid == owner { &seat.handle } else { ANOTHERS };
            around.into_iter().map(|&path| SeatUse { path, handle: handle.to_owned() }).collect::<Vec<_>>()
        };
        self.seats.living(|_| true).iter().flat_map(|live| live.look_at_record(uses)).collect()
    }
}
