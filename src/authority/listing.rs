//! Answers about many seats at once. History is read off the one thread, since it can be long.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::access::Caller;
use super::ledger::Ledger;
use super::seats::Live;
use super::{Authority, unblock};
use crate::model::{Glance, Result, Seat, State, Tally};
use crate::protocol::api::List;

impl Authority {
    async fn read_history<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // One at a time, so that these cannot add up to much memory.
        let (_turn, path) = (self.history.lock().await, self.places.ledger());
        unblock(move || read(&Ledger::open_to_read(&path)?)).await
    }

    /// Oldest first, with the activity of each living seat measured.
    async fn listed<T: Send + 'static>(
        &self,
        caller: &Caller,
        all: bool,
        view: fn(&Seat) -> T,
        of_live: impl Fn(&Live, crate::model::Activity) -> T,
    ) -> Result<Vec<T>> {
        let owner = caller.only_owner();
        let read = move |ledger: &Ledger| {
            let mut history = Vec::new();
            ledger.each(owner, None, |seat| history.push((seat.generation.clone(), view(&seat))))?;
            Ok(history)
        };
        let history = if all { self.read_history(read).await? } else { Vec::new() };
        let mut living = self.seats.known(|id| owner.is_none_or(|owner| id.owner == owner));
        living.retain(|live| all || !live.has_ended());
        living.sort_by_cached_key(|live| live.created_at());
        let activities = self.measure_activity(&living).await;
        let fresh =
            living.iter().zip(activities).map(|(live, activity)| (&live.id.generation, of_live(live, activity)));
        if !all {
            return Ok(fresh.map(|(_, seen)| seen).collect());
        }
        // The ledger may lag behind memory.
        let mut fresh: HashMap<_, _> = fresh.collect();
        let mut listed: Vec<_> =
            history.into_iter().map(|(generation, old)| fresh.remove(&generation).unwrap_or(old)).collect();
        listed.extend(living.iter().filter_map(|live| fresh.remove(&live.id.generation)));
        Ok(listed)
    }

    pub(super) async fn list(&self, caller: &Caller, List { all, usage }: List) -> Result<Vec<Seat>> {
        let of_live = |live: &Live, activity| {
            let seat = Seat { activity, ..live.seat() };
            if seat.state == State::Queued {
                self.explain(seat, true)
            } else if usage {
                self.with_usage(seat)
            } else {
                seat
            }
        };
        self.listed(caller, all, Seat::clone, of_live).await
    }

    pub(super) async fn glance(&self, caller: &Caller, all: bool) -> Result<Vec<Glance>> {
        self.listed(caller, all, Glance::of, |live, activity| Glance { activity, ..live.look(Glance::of) }).await
    }

    pub(super) async fn report(&self, caller: &Caller, since: Timestamp) -> Result<Vec<Tally>> {
        let owner = caller.only_owner();
        self.read_history(move |ledger| {
            let mut tallies = BTreeMap::<String, Tally>::new();
            ledger.each(owner, Some(since), |seat| tallies.entry(seat.owner.clone()).or_default().add(&seat))?;
            Ok(tallies.into_iter().map(|(owner, tally)| Tally { owner, ..tally }).collect())
        })
        .await
    }
}
