//! Who is using a caller's folders, as far as the caller cannot see for itself.

use std::time::Duration;

use super::access::Caller;
use super::{Authority, unblock};
use crate::model::{Code, Context, Error, Holders, OsText, Result, SeatUse};
use crate::scope::held_files;

const MOST_PATHS: usize = 10_000;
const DEADLINE: Duration = Duration::from_secs(60);

impl Authority {
    pub(super) async fn holders(&self, caller: &Caller, paths: Vec<OsText>, processes: bool) -> Result<Holders> {
        if paths.len() > MOST_PATHS {
            return Err(Error::new(Code::Usage, format!("at most {MOST_PATHS} paths can be asked about at once")));
        }
        let mut seats = Vec::new();
        for record in self.seats.living(|_| true).iter().map(|live| live.record()) {
            let writable = record
                .spec
                .mounts
                .iter()
                .map(|mount| &mount.path)
                .chain([&record.spec.directory])
                .chain(&record.seat.workspace);
            let used: Vec<_> = writable.map(OsText::as_path).collect();
            let is_own = record.seat.owner_uid == caller.owner;
            let handle = if is_own { record.seat.handle.clone() } else { "of another owner".to_owned() };
            let inside =
                paths.iter().enumerate().filter(|(_, path)| used.iter().any(|used| used.starts_with(path.as_path())));
            seats.extend(inside.map(|(path, _)| SeatUse { path, handle: handle.clone() }));
        }
        if !processes {
            return Ok(Holders { seats, ..Holders::default() });
        }
        let owner = caller.owner;
        let search = async {
            // One at a time, so that these cannot take every blocking thread.
            let _turn = self.searches.lock().await;
            unblock(move || held_files(owner, &paths)).await
        };
        let found = tokio::time::timeout(DEADLINE, search).await.map_err(std::io::Error::from).flatten();
        Ok(Holders { seats, ..found.context("cannot look at the host's processes")? })
    }
}
