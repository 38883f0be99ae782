//! Dedicated UIDs: which are taken, and which to give next.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use nix::unistd::{Gid, Group, Uid, User};

use super::unblock;
use crate::config::UidRange;
use crate::confine::view::user_records;
use crate::keeper::USERDB;
use crate::model::{Code, Error, Result, SeatId};

#[derive(Default)]
pub struct Uids {
    taken: RefCell<HashSet<u32>>,
    /// UIDs are given in turn, so that one rests as long as it can before its next seat.
    next: Cell<u32>,
    vetted: Cell<Option<Vetted>>,
}

/// A UID that the host did not know, a moment ago. Asking takes as long as the rest of a launch.
#[derive(Clone, Copy)]
struct Vetted {
    uid: u32,
    at: Instant,
    files: [Option<SystemTime>; 4],
}

/// For a network directory, which has no file whose change would show.
const VETTING_LASTS: Duration = Duration::from_secs(600);

fn user_files() -> [Option<SystemTime>; 4] {
    ["/etc/passwd", "/etc/group", "/etc/subuid", "/etc/subgid"].map(|file| fs::metadata(file).ok()?.modified().ok())
}

/// A seat that the ledger has lost still has its record.
fn has_record(id: u32) -> bool {
    Path::new(USERDB).join(format!("{id}.user")).exists()
}

/// The ranges that the host lends to users for their containers.
fn subordinate_ranges() -> Vec<Range<u64>> {
    let files = ["/etc/subuid", "/etc/subgid"].map(|file| fs::read_to_string(file).unwrap_or_default());
    let range = |line: &str| {
        let mut numbers = line.split(':').skip(1).map(|field| field.trim().parse::<u64>().ok());
        let first = numbers.next()??;
        Some(first..first.saturating_add(numbers.next()??))
    };
    files.iter().flat_map(|file| file.lines()).filter_map(range).collect()
}

/// Whether an ID is one of the many that a user has for containers. Hosts also lend out single real users' IDs.
pub fn is_subordinate(id: u32) -> bool {
    id > u16::MAX.into() && subordinate_ranges().iter().any(|range| range.contains(&id.into()))
}

/// A lookup that fails is not a "yes": a name service that is down must not stop every launch.
fn host_knows(id: u32) -> bool {
    has_record(id)
        || subordinate_ranges().iter().any(|range| range.contains(&id.into()))
        || matches!(User::from_uid(Uid::from_raw(id)), Ok(Some(_)))
        || matches!(Group::from_gid(Gid::from_raw(id)), Ok(Some(_)))
}

/// How many IDs of the range the host's own files give to someone else.
pub fn foreign_ids(range: UidRange) -> u64 {
    let files = ["/etc/passwd", "/etc/group"].map(|file| fs::read_to_string(file).unwrap_or_default());
    let named = files.iter().flat_map(|file| file.lines()).filter_map(|line| line.split(':').nth(2)?.parse().ok());
    let mut ranges: Vec<_> = named.map(|id: u64| id..id + 1).chain(subordinate_ranges()).collect();
    ranges.sort_by_key(|taken| taken.start);
    let (mut next, mut count) = (u64::from(range.first), 0);
    for taken in ranges {
        let end = taken.end.min(u64::from(range.last) + 1);
        count += end.saturating_sub(taken.start.max(next));
        next = next.max(end);
    }
    count
}

impl Uids {
    pub fn is_taken(&self, uid: u32) -> bool {
        self.taken.borrow().contains(&uid)
    }

    /// Notes a UID that an earlier authority gave.
    pub fn reserve(&self, uid: u32) {
        self.taken.borrow_mut().insert(uid);
    }

    pub fn next(&self) -> u32 {
        self.next.get()
    }

    pub fn continue_after(&self, uid: u32) {
        self.next.set(uid + 1);
    }

    pub async fn take(&self, range: UidRange) -> Result<u32> {
        for _ in range.first..=range.last {
            let uid = Some(self.next.get()).filter(|&uid| range.contains(uid)).unwrap_or(range.first);
            self.next.set(uid + 1);
            if !self.taken.borrow_mut().insert(uid) {
                continue;
            }
            let is_current = |vetted: Vetted| vetted.at.elapsed() < VETTING_LASTS && vetted.files == user_files();
            let is_vetted = self.vetted.take().is_some_and(|vetted| vetted.uid == uid && is_current(vetted));
            if (is_vetted && !has_record(uid)) || !unblock(move || host_knows(uid)).await {
                return Ok(uid);
            }
            self.taken.borrow_mut().remove(&uid);
        }
        Err(Error::new(Code::TooMany, format!("every UID from {} to {} is in use", range.first, range.last))
            .hint("stop a seat, or widen [uids] in /etc/seat/config.toml"))
    }

    /// Asks about the next UID now, so that the next launch need not wait for the answer.
    pub async fn vet_next(&self) {
        let (uid, at, files) = (self.next.get(), Instant::now(), user_files());
        if self.vetted.get().is_none() && !unblock(move || host_knows(uid)).await {
            self.vetted.set(Some(Vetted { uid, at, files }));
        }
    }

    /// Only once nothing of the seat is left.
    pub fn release(&self, id: &SeatId, uid: u32) {
        let records = user_records(id, uid);
        // A record for this UID that is not this seat's is the host's.
        let is_ours = |file: &Path, record: &str| fs::read_to_string(file).is_ok_and(|text| record.starts_with(&text));
        for (file, record) in records {
            let file = Path::new(USERDB).join(file);
            if is_ours(&file, &record) {
                let _ = fs::remove_file(file);
            }
        }
        self.taken.borrow_mut().remove(&uid);
    }

    /// The UID of a seat that the ledger does not know.
    pub fn of_unrecorded(id: &SeatId) -> Option<u32> {
        let record: serde_json::Value =
            serde_json::from_slice(&fs::read(Path::new(USERDB).join(format!("{}.user", id.user()))).ok()?).ok()?;
        record["uid"].as_u64()?.try_into().ok()
    }
}
