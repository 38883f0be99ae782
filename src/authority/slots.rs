//! Pools that bound how many heavy commands run at once.
//!
//! A slot is a process's, and is watched through a pidfd. There is no descriptor for a stray child
//! to inherit, so the slot is free the moment that process ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::sync::Notify;

use super::requests::Answer;
use super::server::{Line, PROGRESS_EVERY};
use super::{Authority, boot};
use crate::admission::{Queue, Ticket};
use crate::model::{Code, Error, Event, Patience, QueueEntry, Result, Waiting};
use crate::protocol::api::Slot;
use crate::scope::Birth;
use crate::sys::Watched;

#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    process: Birth,
    owner: u32,
    handle: Option<String>,
    since: Timestamp,
}

struct Waiter {
    claim: Claim,
    deadline: Timestamp,
    granted: Rc<Notify>,
}

#[derive(Default)]
struct Pool {
    queue: Queue,
    waiters: HashMap<Ticket, Waiter>,
    holders: Vec<Claim>,
}

#[derive(Default)]
pub struct Slots(RefCell<BTreeMap<String, Pool>>);

/// The holders, kept under /run for the next authority.
#[derive(Serialize, Deserialize)]
struct Held {
    boot_id: String,
    claims: Vec<(String, Claim)>,
}

impl Slots {
    pub fn are_free(&self) -> bool {
        self.0.borrow().values().all(|pool| pool.holders.is_empty())
    }
}

impl Pool {
    fn waiting(&self, name: &str, ticket: Ticket) -> Option<Waiting> {
        let name_of = |claim: &Claim| claim.handle.clone().unwrap_or_else(|| format!("PID {}", claim.process.pid));
        // Other owners' seats are no business of this one.
        let own: Vec<_> =
            self.holders.iter().filter(|claim| claim.owner == ticket.owner).take(5).map(name_of).collect();
        let yours = if own.is_empty() { String::new() } else { format!(" (yours: {})", own.join(", ")) };
        Some(Waiting {
            place: Some(self.queue.place(ticket)),
            reason: format!("the pool \"{name}\" is full, with {} running{yours}", self.holders.len()),
            priority: ticket.priority,
            deadline: self.waiters.get(&ticket)?.deadline,
        })
    }
}

impl Authority {
    fn with_pool<T>(&self, name: &str, act: impl FnOnce(&mut Pool) -> T) -> T {
        act(self.slots.0.borrow_mut().entry(name.to_owned()).or_default())
    }

    fn store_holders(&self) {
        let pools = self.slots.0.borrow();
        let claims =
            pools.iter().flat_map(|(name, pool)| pool.holders.iter().map(|claim| (name.clone(), claim.clone())));
        let json =
            serde_json::to_vec(&Held { boot_id: boot::id(), claims: claims.collect() }).expect("it is plain data");
        let (file, partial) = (self.places.slot_holders(), self.places.slot_holders().with_extension("partial"));
        if let Err(error) = fs::write(&partial, json).and_then(|()| fs::rename(partial, &file)) {
            tracing::warn!("cannot write {}: {error}", file.display());
        }
    }

    pub(super) fn recover_slots(self: &Rc<Self>) {
        let held =
            fs::read(self.places.slot_holders()).ok().and_then(|json| serde_json::from_slice::<Held>(&json).ok());
        for (name, claim) in held.filter(|held| held.boot_id == boot::id()).into_iter().flat_map(|held| held.claims) {
            self.with_pool(&name, |pool| pool.queue.hold(claim.owner));
            self.hold(name, claim);
        }
    }

    fn hold(self: &Rc<Self>, name: String, claim: Claim) {
        let process = claim.process.open().and_then(|process| Watched::new(process, Interest::READABLE).ok());
        self.with_pool(&name, |pool| pool.holders.push(claim.clone()));
        let (authority, busy) = (self.clone(), self.business.begin());
        tokio::task::spawn_local(async move {
            if let Some(process) = process {
                let _ = process.readable().await;
            }
            authority.with_pool(&name, |pool| {
                pool.holders.retain(|holder| holder.process != claim.process);
                pool.queue.release(claim.owner);
            });
            authority.grant(&name);
            drop(busy);
        });
    }

    fn grant(self: &Rc<Self>, name: &str) {
        let size = self.settings.last_good().ok().and_then(|settings| settings.slots.0.get(name).copied()).unwrap_or(0);
        let next =
            |pool: &mut Pool| pool.waiters.remove(&(pool.queue.held() < size).then(|| pool.queue.admit(u32::MAX))??);
        let mut has_granted = false;
        while let Some(waiter) = self.with_pool(name, next) {
            self.hold(name.to_owned(), Claim { since: Timestamp::now(), ..waiter.claim });
            waiter.granted.notify_one();
            has_granted = true;
        }
        if has_granted {
            self.store_holders();
        }
    }

    /// Returns once the first process of `lineage` may go on.
    pub(super) async fn take_slot(
        self: &Rc<Self>,
        owner: u32,
        handle: Option<String>,
        lineage: &[Birth],
        request: Slot,
        line: &mut Line<'_>,
    ) -> Result<Answer> {
        let (settings, name) = (self.settings.last_good()?, &request.pool);
        let wait = settings.admission.bound(Patience { wait: request.wait, priority: request.priority })?;
        if !settings.slots.0.contains_key(name) {
            let pools: Vec<_> = settings.slots.0.keys().map(String::as_str).collect();
            return Err(Error::new(
                Code::Usage,
                format!("there is no pool \"{name:.64}\"; there is {}", pools.join(", ")),
            )
            .hint(format!("`seatctl config set slots.{name:.64} N` makes it")));
        }
        let &process =
            lineage.first().ok_or_else(|| Error::new(Code::System, "the authority cannot see the calling process"))?;
        // What a holder starts runs in that holder's slot, so asking again cannot deadlock.
        if self.with_pool(name, |pool| pool.holders.iter().any(|holder| lineage.contains(&holder.process))) {
            return Ok(Answer::Waiting(None));
        }
        let (since, granted) = (Timestamp::now(), Rc::new(Notify::new()));
        let waiter = Waiter {
            claim: Claim { process, owner, handle: handle.clone(), since },
            deadline: wait.after(since),
            granted: granted.clone(),
        };
        let ticket = self.with_pool(name, |pool| {
            let ticket = pool.queue.join(owner, request.priority);
            pool.waiters.insert(ticket, waiter);
            ticket
        });
        let refusal = loop {
            self.grant(name);
            let found = self.with_pool(name, |pool| Some((pool.waiting(name, ticket)?, pool.queue.waiting_of(owner))));
            let Some((waiting, count)) = found else { return Ok(Answer::Waiting(None)) };
            let left = crate::model::Span::between(Timestamp::now(), waiting.deadline).0;
            if left.is_zero() {
                let message = format!("no slot came free within {wait}: {}", waiting.reason);
                self.announce(Event {
                    owner_uid: Some(owner),
                    handle,
                    ..Event::new("admission-timeout", None, &message)
                });
                break Error::new(Code::AdmissionTimeout, message).hint("see `seatctl queue`, or give a longer --wait");
            }
            if let Err(full) = settings.admission.check_queue(count - 1)
                && self
                    .with_pool(name, |pool| pool.waiters.keys().all(|other| other.owner != owner || *other <= ticket))
            {
                break full;
            }
            line.progress(Answer::Waiting(Some(waiting))).await;
            tokio::select! {
                () = granted.notified() => {}
                () = tokio::time::sleep(left.min(PROGRESS_EVERY)) => {}
                () = line.hung_up() => break Error::new(Code::Withdrawn, "the client left"),
            }
        };
        self.with_pool(name, |pool| pool.waiters.remove(&ticket).inspect(|_| pool.queue.leave(ticket)));
        Err(refusal)
    }

    /// Also takes up any change in the pools' sizes.
    pub(super) fn slot_entries(self: &Rc<Self>) -> Vec<QueueEntry> {
        let names: Vec<_> = self.slots.0.borrow().keys().cloned().collect();
        names.iter().for_each(|name| self.grant(name));
        let mut entries = Vec::new();
        for (name, pool) in self.slots.0.borrow().iter() {
            let holders = pool.holders.iter().map(|claim| (claim, None));
            let waiters = pool.waiters.iter().map(|(&ticket, waiter)| (&waiter.claim, pool.waiting(name, ticket)));
            entries.extend(holders.chain(waiters).map(|(claim, waiting)| QueueEntry {
                pool: Some(name.clone()),
                handle: claim.handle.clone(),
                pid: Some(claim.process.pid),
                owner_uid: claim.owner,
                since: claim.since,
                waiting,
            }));
        }
        entries
    }
}
