//! The order of those who wait: by priority, then fair between owners, then by arrival.
//!
//! Every waiter asks the same of the host, so none can be in the way of one that would fit. Only an
//! owner's own limit sets waiters apart, and those are passed over.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// After this many have gone ahead of the oldest waiter, it goes, whatever its priority.
const MOST_PASSES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket {
    arrival: u64,
    pub owner: u32,
    pub priority: i32,
}

#[derive(Clone, Default)]
struct Line {
    by_priority: BTreeSet<(Reverse<i32>, Ticket)>,
    by_arrival: BTreeSet<Ticket>,
    holding: u32,
    last_turn: u64,
}

#[derive(Clone, Default)]
pub struct Queue {
    lines: BTreeMap<u32, Line>,
    arrivals: u64,
    turns: u64,
    passes: u32,
    places: OnceCell<HashMap<Ticket, usize>>,
}

impl Queue {
    fn line(&mut self, owner: u32) -> &mut Line {
        self.places.take();
        self.lines.entry(owner).or_default()
    }

    pub fn join(&mut self, owner: u32, priority: i32) -> Ticket {
        self.arrivals += 1;
        let ticket = Ticket { arrival: self.arrivals, owner, priority };
        let line = self.line(owner);
        line.by_priority.insert((Reverse(priority), ticket));
        line.by_arrival.insert(ticket);
        ticket
    }

    pub fn leave(&mut self, ticket: Ticket) {
        let line = self.line(ticket.owner);
        line.by_priority.remove(&(Reverse(ticket.priority), ticket));
        line.by_arrival.remove(&ticket);
    }

    /// Counts a place that was had without waiting here.
    pub fn hold(&mut self, owner: u32) {
        self.line(owner).holding += 1;
    }

    pub fn release(&mut self, owner: u32) {
        let line = self.line(owner);
        line.holding = line.holding.saturating_sub(1);
    }

    pub fn held(&self) -> u32 {
        self.lines.values().map(|line| line.holding).sum()
    }

    pub fn held_by(&self, owner: u32) -> u32 {
        self.lines.get(&owner).map_or(0, |line| line.holding)
    }

    pub fn waiting_of(&self, owner: u32) -> usize {
        self.lines.get(&owner).map_or(0, |line| line.by_arrival.len())
    }

    /// Gives a place to the next waiter whose owner holds fewer than `most_of_an_owner`.
    pub fn admit(&mut self, most_of_an_owner: u32) -> Option<Ticket> {
        let open = || self.lines.values().filter(|line| line.holding < most_of_an_owner);
        let oldest = *open().filter_map(|line| line.by_arrival.first()).min()?;
        let rank = |line: &Line| {
            let &(priority, ticket) = line.by_priority.first()?;
            Some((priority, line.holding, line.last_turn, ticket))
        };
        let chosen = if self.passes >= MOST_PASSES { oldest } else { open().filter_map(rank).min()?.3 };
        self.passes = if chosen == oldest { 0 } else { self.passes + 1 };
        self.turns += 1;
        self.leave(chosen);
        self.hold(chosen.owner);
        self.line(chosen.owner).last_turn = self.turns;
        Some(chosen)
    }

    /// From 1, if places were to come free and nobody else to arrive. The first call after a change
    /// takes time in proportion to the queue's length.
    pub fn place(&self, ticket: Ticket) -> usize {
        let order = || {
            let mut future = self.clone();
            std::iter::from_fn(|| future.admit(u32::MAX)).zip(1..).collect()
        };
        self.places.get_or_init(order).get(&ticket).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn waiters(most: usize) -> impl Strategy<Value = Vec<(u32, i32)>> {
        prop::collection::vec((0..4u32, -2..3), 1..most)
    }

    fn joined(waiters: &[(u32, i32)]) -> (Queue, Vec<Ticket>) {
        let mut queue = Queue::default();
        let tickets = waiters.iter().map(|&(owner, priority)| queue.join(owner, priority)).collect();
        (queue, tickets)
    }

    #[test]
    fn owners_take_turns_at_a_single_place() {
        let (mut queue, _) = joined(&[(1, 0), (1, 0), (1, 0), (2, 0), (2, 0)]);
        let turn = || queue.admit(9).inspect(|ticket| queue.release(ticket.owner)).map(|ticket| ticket.owner);
        assert_eq!(std::iter::from_fn(turn).collect::<Vec<_>>(), [1, 2, 1, 2, 1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn order_is_by_priority_then_by_fewest_held_then_by_arrival(waiters in waiters(MOST_PASSES as usize)) {
            let (mut queue, mut left) = joined(&waiters);
            let places: HashMap<_, _> = left.iter().map(|&ticket| (ticket, queue.place(ticket))).collect();
            for place in 1..=waiters.len() {
                let before = queue.clone();
                let chosen = queue.admit(u32::MAX).unwrap();
                prop_assert_eq!(places[&chosen], place);
                left.retain(|&ticket| ticket != chosen);
                let rank = |ticket: &Ticket| (Reverse(ticket.priority), before.held_by(ticket.owner));
                for other in &left {
                    prop_assert!(rank(&chosen) <= rank(other));
                    prop_assert!((other.owner, other.priority) != (chosen.owner, chosen.priority) || chosen < *other);
                }
            }
        }

        #[test]
        fn an_owner_at_their_limit_holds_up_nobody(waiters in waiters(60), most in 1..5u32) {
            let (mut queue, _) = joined(&waiters);
            while queue.admit(most).is_some() {}
            for owner in 0..4 {
                let asked = waiters.iter().filter(|waiter| waiter.0 == owner).count() as u32;
                prop_assert_eq!(queue.held_by(owner), asked.min(most));
            }
        }

        #[test]
        fn nobody_starves_under_a_stream_of_higher_priorities(waiters in waiters(20), rival in 0..4u32) {
            let (mut queue, mut left) = joined(&waiters);
            for _ in 0..waiters.len() * (MOST_PASSES as usize + 1) {
                queue.join(rival, 100);
                let chosen = queue.admit(1).unwrap();
                queue.release(chosen.owner);
                left.retain(|&ticket| ticket != chosen);
            }
            prop_assert_eq!(left, []);
        }
    }
}
