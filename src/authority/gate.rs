//! The one gate that every launch goes through, and the launches that wait at it.
//!
//! A waiter is a record and no more: it has no process, and no task of its own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::Notify;

use super::Authority;
use super::pending::Pending;
use super::seats::Live;
use crate::admission::{Pressed, Queue, Ticket, obstacle};
use crate::config::Admission;
use crate::model::{Bytes, Code, Error, Event, Generation, Outcome, QueueEntry, Receipt, Result, Seat, Waiting};

/// Nothing announces that memory or pressure has eased, so the host is looked at while anyone waits.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// What one owner's waiting commands and environments may add up to.
const MOST_WAITING_BYTES: usize = 64 << 20;

pub struct Waiter {
    pub live: Rc<Live>,
    pub deadline: Timestamp,
    /// `None` for a launch that needs no client, whose part is on disk.
    pub pending: Option<Box<Pending>>,
    pub bytes: usize,
}

#[derive(Default)]
struct Waiters {
    queue: Queue,
    by_ticket: BTreeMap<Ticket, Waiter>,
    tickets: HashMap<Generation, Ticket>,
    deadlines: BTreeSet<(Timestamp, Ticket)>,
    bytes: HashMap<u32, usize>,
}

impl Waiters {
    fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.by_ticket.remove(&ticket)?;
        self.queue.leave(ticket);
        self.tickets.remove(&waiter.live.id.generation);
        self.deadlines.remove(&(waiter.deadline, ticket));
        *self.bytes.entry(ticket.owner).or_default() -= waiter.bytes;
        Some(waiter)
    }
}

#[derive(Default)]
pub struct Gate {
    waiters: RefCell<Waiters>,
    young: RefCell<VecDeque<(Instant, Rc<Live>)>>,
    pressed: Cell<Pressed>,
    /// What was last found in everyone's way.
    obstacle: RefCell<Option<String>>,
    pub draining: Cell<bool>,
    /// The authority is about to leave, so what has not started is left to the next.
    pub leaving: Cell<bool>,
    joined: Notify,
}

impl Gate {
    /// Counts a seat that an earlier authority admitted.
    pub fn count(&self, owner: u32) {
        self.waiters.borrow_mut().queue.hold(owner);
    }

    pub fn join(&self, waiter: Waiter, priority: i32) {
        let mut waiters = self.waiters.borrow_mut();
        let ticket = waiters.queue.join(waiter.live.id.owner, priority);
        waiters.tickets.insert(waiter.live.id.generation.clone(), ticket);
        waiters.deadlines.insert((waiter.deadline, ticket));
        *waiters.bytes.entry(ticket.owner).or_default() += waiter.bytes;
        waiters.by_ticket.insert(ticket, waiter);
    }

    pub fn leave(&self, generation: &Generation) -> Option<Waiter> {
        let ticket = *self.waiters.borrow().tickets.get(generation)?;
        self.waiters.borrow_mut().remove(ticket)
    }

    /// Whether the owner's waiters, the newest among them, are within their bounds.
    pub fn check_bounds(&self, owner: u32, rules: &Admission) -> Result<()> {
        let waiters = self.waiters.borrow();
        rules.check_queue(waiters.queue.waiting_of(owner) - 1)?;
        if waiters.bytes.get(&owner).is_some_and(|&bytes| bytes > MOST_WAITING_BYTES) {
            let most = Bytes(MOST_WAITING_BYTES as u64);
            return Err(Error::new(
                Code::QueueFull,
                format!("the queue is full: your waiting commands and variables pass {most}"),
            ));
        }
        Ok(())
    }

    /// Hands over a waiter's part, which is to be kept on disk from now on.
    pub fn take_pending(&self, generation: &Generation) -> Option<Box<Pending>> {
        let waiters = &mut *self.waiters.borrow_mut();
        waiters.by_ticket.get_mut(waiters.tickets.get(generation)?)?.pending.take()
    }

    /// How many seats have been admitted and have not ended.
    pub fn held(&self) -> u32 {
        self.waiters.borrow().queue.held()
    }

    pub fn len(&self) -> usize {
        self.waiters.borrow().by_ticket.len()
    }

    /// The launches whose clients are waiting.
    pub fn attended(&self) -> Vec<Rc<Live>> {
        let waiters = self.waiters.borrow();
        waiters.by_ticket.values().filter(|waiter| waiter.pending.is_some()).map(|waiter| waiter.live.clone()).collect()
    }

    pub fn watch(&self) {
        self.joined.notify_one();
    }
}

impl Authority {
    /// Starts as many waiters as there is room for.
    pub(super) fn admit(self: &Rc<Self>) {
        if self.gate.len() == 0 || self.gate.leaving.get() {
            return;
        }
        let (settings, mut host) = match self.settings.last_good() {
            Ok(settings) => (settings, self.measure_host()),
            Err(mistake) => return drop(self.gate.obstacle.replace(Some(mistake.message))),
        };
        let (gate, rules) = (&self.gate, &settings.admission);
        gate.pressed.set(gate.pressed.get().next(rules, &host));
        loop {
            gate.young
                .borrow_mut()
                .retain(|(admitted, live)| admitted.elapsed() < rules.seat_growth.0 && !live.has_ended());
            (host.seats, host.young_seats) = (gate.held(), gate.young.borrow().len() as u32);
            let draining = gate.draining.get().then(|| "the host is draining".to_owned());
            gate.obstacle.replace(draining.or_else(|| obstacle(rules, &host, gate.pressed.get())));
            let mut waiters = gate.waiters.borrow_mut();
            let ticket =
                gate.obstacle.borrow().is_none().then(|| waiters.queue.admit(rules.max_seats_per_owner)).flatten();
            let Some(waiter) = ticket.and_then(|ticket| waiters.remove(ticket)) else { return };
            drop(waiters);
            gate.young.borrow_mut().push_back((Instant::now(), waiter.live.clone()));
            self.begin(waiter.live, waiter.pending, settings.clone());
        }
    }

    /// Keeps a place from the queue until the result is dropped.
    pub(super) fn keep_place(self: &Rc<Self>, owner: u32) -> impl Sized + use<> {
        struct Kept(Rc<Authority>, u32);
        impl Drop for Kept {
            fn drop(&mut self) {
                self.0.free_place(self.1);
            }
        }
        self.gate.count(owner);
        Kept(self.clone(), owner)
    }

    /// Gives an ended seat's place to the next.
    pub(super) fn free_place(self: &Rc<Self>, owner: u32) {
        self.gate.waiters.borrow_mut().queue.release(owner);
        self.admit();
    }

    fn waiting(&self, waiters: &Waiters, ticket: Ticket, with_place: bool) -> Option<Waiting> {
        let own_limit = || {
            format!(
                "its owner has {}, which is admission.max_seats_per_owner",
                crate::model::seats(waiters.queue.held_by(ticket.owner))
            )
        };
        Some(Waiting {
            place: with_place.then(|| waiters.queue.place(ticket)),
            reason: self.gate.obstacle.borrow().clone().unwrap_or_else(own_limit),
            priority: ticket.priority,
            deadline: waiters.by_ticket.get(&ticket)?.deadline,
        })
    }

    /// Adds why a queued seat waits.
    pub(super) fn explain(&self, mut seat: Seat, with_place: bool) -> Seat {
        let waiters = self.gate.waiters.borrow();
        seat.waiting =
            waiters.tickets.get(&seat.generation).and_then(|&ticket| self.waiting(&waiters, ticket, with_place));
        seat
    }

    pub(super) fn queued_launches(&self) -> Vec<QueueEntry> {
        let waiters = self.gate.waiters.borrow();
        let entry = |(&ticket, waiter): (&Ticket, &Waiter)| QueueEntry {
            pool: None,
            handle: Some(waiter.live.id.handle()),
            pid: None,
            owner_uid: ticket.owner,
            since: waiter.live.created_at(),
            waiting: self.waiting(&waiters, ticket, true),
        };
        waiters.by_ticket.iter().map(entry).collect()
    }

    /// Ends a launch that is still waiting. Returns whether it was.
    pub(super) fn withdraw(self: &Rc<Self>, live: &Live, why: Error) -> bool {
        if self.gate.leave(&live.id.generation).is_none() {
            return false;
        }
        let kind = if why.code == Code::AdmissionTimeout { "admission-timeout" } else { "withdrawn" };
        let event = self.announce(Event { hint: why.hint.clone(), ..Event::new(kind, Some(&live.id), &why.message) });
        live.change(|seat| seat.apply(Receipt::bare(Outcome::Failed(why), Timestamp::now())));
        self.notify(live, event);
        // With its part gone it cannot start again, even if a full disk keeps it queued in the ledger.
        Pending::delete(&self.places, &live.id.generation);
        if self.seats.save(live).is_ok() {
            self.seats.retire(&live.id.generation);
        }
        true
    }

    pub(super) fn time_out_waiters(self: &Rc<Self>) {
        let first = || {
            let waiters = self.gate.waiters.borrow();
            let &(_, ticket) = waiters.deadlines.first().filter(|(deadline, _)| *deadline <= Timestamp::now())?;
            Some((waiters.by_ticket.get(&ticket)?.live.clone(), self.waiting(&waiters, ticket, false)?))
        };
        while let Some((live, Waiting { reason, deadline, .. })) = first() {
            let waited = crate::model::Span::between(live.created_at(), deadline);
            let message = format!("{} was not admitted within {waited}: {reason}", live.id.handle());
            self.withdraw(
                &live,
                Error::new(Code::AdmissionTimeout, message).hint("see `seatctl queue`, or give a longer --wait"),
            );
        }
    }

    pub(super) async fn keep_gate(self: &Rc<Self>) {
        loop {
            let busy = self.business.begin();
            while self.gate.len() > 0 {
                self.admit();
                self.time_out_waiters();
                tokio::time::sleep(LOOK_EVERY).await;
            }
            drop(busy);
            self.gate.joined.notified().await;
        }
    }
}
