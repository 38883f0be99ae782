//! The seats that an authority knows: the living in memory, and all of them in the ledger.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use tokio::sync::{Notify, watch};

use super::activity::Sample;
use super::ledger::{Ledger, Record};
use super::news::Allowance;
use crate::confine::Credentials;
use crate::model::{Context, Generation, LimitHits, Name, Result, Seat, SeatId, Spec, State};
use crate::protocol::keeper::Request;
use crate::scope::CpuMeter;

pub fn random_generation() -> Result<Generation> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).context("cannot get random bytes")?;
    Ok(Generation::from_random(bytes))
}

/// A seat that has not ended, or whose end the ledger has not taken yet.
pub struct Live {
    pub id: SeatId,
    record: watch::Sender<Record>,
    /// To the task that supervises the seat.
    orders: RefCell<VecDeque<Request>>,
    orders_changed: Notify,
    pub cpu: Cell<Option<Sample>>,
    pub meter: OnceCell<Option<CpuMeter>>,
    pub events: Allowance,
    pub notifications: Allowance,
    pub told_hits: RefCell<LimitHits>,
}

impl Live {
    pub fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    pub fn seat(&self) -> Seat {
        self.record.borrow().seat.clone()
    }

    pub fn look<T>(&self, read: impl FnOnce(&Seat) -> T) -> T {
        read(&self.record.borrow().seat)
    }

    pub fn look_at_record<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.record.borrow())
    }

    pub fn state(&self) -> State {
        self.record.borrow().seat.state
    }

    /// The spec, and the rights to use, if its owner wants to be notified.
    pub fn to_notify(&self) -> Option<(Spec, Credentials)> {
        let record = self.record.borrow();
        record.credentials.clone().map(|credentials| (record.spec.clone(), credentials))
    }

    pub fn created_at(&self) -> jiff::Timestamp {
        self.record.borrow().seat.created_at
    }

    /// Each order comes from a connection that waits for its effect, which bounds them.
    pub fn order(&self, request: Request) {
        self.orders.borrow_mut().push_back(request);
        self.orders_changed.notify_one();
    }

    pub async fn next_order(&self) -> Request {
        loop {
            if let Some(order) = self.orders.borrow_mut().pop_front() {
                return order;
            }
            self.orders_changed.notified().await;
        }
    }

    pub fn has_ended(&self) -> bool {
        self.record.borrow().seat.state.has_ended()
    }

    pub fn change(&self, change: impl FnOnce(&mut Seat)) {
        self.change_record(|record| change(&mut record.seat));
    }

    pub fn change_record(&self, change: impl FnOnce(&mut Record)) {
        self.record.send_modify(change);
    }

    /// The seat, once it is as `wanted` or has ended.
    pub async fn until(&self, wanted: impl Fn(&Seat) -> bool) -> Seat {
        let _ = self.record.subscribe().wait_for(|record| record.seat.state.has_ended() || wanted(&record.seat)).await;
        self.seat()
    }

    pub async fn ended(&self) -> Seat {
        self.until(|_| false).await
    }
}

pub struct Seats {
    pub ledger: Ledger,
    /// Told whenever the ledger has something that a power cut would lose.
    pub unsynced: Notify,
    live: RefCell<HashMap<Generation, Rc<Live>>>,
}

impl Seats {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, unsynced: Notify::new(), live: RefCell::default() }
    }

    pub fn add(&self, record: Record) -> Rc<Live> {
        let live = Rc::new(Live {
            id: record.seat.id(),
            record: watch::Sender::new(record),
            orders: RefCell::default(),
            orders_changed: Notify::new(),
            cpu: Cell::new(None),
            meter: OnceCell::new(),
            events: Allowance::default(),
            notifications: Allowance::default(),
            told_hits: RefCell::default(),
        });
        self.live.borrow_mut().insert(live.id.generation.clone(), live.clone());
        live
    }

    /// The seat whose keeper is among these processes.
    pub fn kept_by(&self, pids: &[u32]) -> Option<SeatId> {
        let is_kept =
            |live: &&Rc<Live>| live.record.borrow().seat.keeper_pid.is_some_and(|keeper| pids.contains(&keeper));
        self.live.borrow().values().find(is_kept).map(|live| live.id.clone())
    }

    pub fn save(&self, live: &Live) -> Result<()> {
        self.unsynced.notify_one();
        self.ledger.save(&live.record.borrow())
    }

    /// Leaves the seat to the ledger.
    pub fn retire(&self, generation: &Generation) {
        self.live.borrow_mut().remove(generation);
    }

    pub fn live(&self, generation: &Generation) -> Option<Rc<Live>> {
        self.live.borrow().get(generation).cloned()
    }

    /// The living, and those whose ends the ledger has yet to take.
    pub fn known(&self, wanted: impl Fn(&SeatId) -> bool) -> Vec<Rc<Live>> {
        self.live.borrow().values().filter(|live| wanted(&live.id)).cloned().collect()
    }

    pub fn living(&self, wanted: impl Fn(&SeatId) -> bool) -> Vec<Rc<Live>> {
        self.known(wanted).into_iter().filter(|live| !live.has_ended()).collect()
    }

    /// The ledger may lag behind memory, never the other way.
    pub fn freshen(&self, record: Record) -> Record {
        self.live(&record.seat.generation).map_or(record, |live| live.record())
    }

    pub fn by_generation(&self, generation: &Generation) -> Result<Option<Record>> {
        self.live(generation).map_or_else(|| self.ledger.by_generation(generation), |live| Ok(Some(live.record())))
    }

    pub fn newest(&self, owner: u32, name: &Name) -> Result<Option<Record>> {
        Ok(self.ledger.newest(owner, name)?.map(|record| self.freshen(record)))
    }
}
