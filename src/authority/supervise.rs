//! Watching a keeper, and clearing up when its seat ends.
//!
//! A keeper runs as the owner, who can stop or kill it, so nothing here depends on its good will.

use std::fs;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::Signal;
use tokio::io::Interest;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Authority;
use super::news::{bounded, ending};
use super::seats::Live;
use super::uids::Uids;
use crate::keeper::read_receipt;
use crate::model::{self, Confine, Outcome, Receipt, Span, State};
use crate::protocol::Link;
use crate::protocol::keeper::{Denial, Event, Request, Status};
use crate::sys::Watched;

/// How long after the grace a keeper gets to finish a stop before it is killed.
const STOP_MARGIN: Duration = Duration::from_secs(10);

/// How long the news of a seat's end waits for its scope to be gone.
const DISSOLVE_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub struct Keeper {
    pub link: Link,
    pub process: Option<OwnedFd>,
}

impl Keeper {
    fn signal(&self, signal: Signal) {
        if let Some(process) = &self.process {
            let _ = rustix::process::pidfd_send_signal(process, signal);
        }
    }

    /// Hangs up on a keeper whose program has not started, on which it clears up and leaves.
    pub async fn dismiss(self) {
        drop(self.link);
        let Some(process) = self.process.and_then(|process| Watched::new(process, Interest::READABLE).ok()) else {
            return;
        };
        if timeout(DISSOLVE_PATIENCE, process.readable()).await.is_err() {
            let _ = rustix::process::pidfd_send_signal(process.get_ref(), Signal::KILL);
        }
    }
}

impl Authority {
    pub(super) fn note_status(self: &Rc<Self>, live: &Live, status: Status) {
        if !matches!(status.state, State::Running | State::Paused | State::Stopping) {
            return;
        }
        let before = live.seat();
        live.change(|seat| status.apply_to(seat));
        self.tell_of_change(live, &before, &live.seat());
        if before.pid.is_none() {
            tracing::info!(handle = live.id.handle(), owner = live.id.owner, "started {}", live.id.handle());
            // The keeper knows this too, and tells the next authority.
            let _ = self.seats.save(live);
            super::rebuild::keep_copy(&self.places, &live.record());
        }
    }

    pub(super) async fn supervise(self: &Rc<Self>, live: &Live, mut keeper: Keeper) {
        let mut give_up: Option<Instant> = None;
        let mut limits = std::pin::pin!(self.watch_limits(live));
        let told = loop {
            tokio::select! {
                () = &mut limits => {}
                event = keeper.link.receive() => match event {
                    Ok(Event::Hello { status, .. } | Event::Status(status)) => self.note_status(live, status),
                    Ok(Event::Ended(receipt)) => break Some(*receipt),
                    Ok(Event::Denied(Denial { message, hint })) => {
                        let event = model::Event::new("network-denied", Some(&live.id), bounded(&message));
                        self.pass_on(live, model::Event { hint: Some(bounded(&hint)), ..event });
                    }
                    Ok(_) => {}
                    Err(_) => break None,
                },
                order = live.next_order() => {
                    if let Request::Stop { grace } = &order {
                        let deadline = Instant::now() + grace.map_or(Duration::ZERO, |Span(grace)| grace) + STOP_MARGIN;
                        give_up = Some(give_up.map_or(deadline, |earlier| earlier.min(deadline)));
                        keeper.signal(Signal::CONT);
                    }
                    if keeper.link.backlog() == 0 {
                        keeper.link.put(&order);
                    }
                }
                () = async { sleep_until(give_up.unwrap_or_else(Instant::now)).await }, if give_up.is_some() => {
                    keeper.signal(Signal::KILL);
                    break None;
                }
            }
            let _ = keeper.link.flush();
        };
        let receipt = told.unwrap_or_else(|| self.receipt_on_disk(live, "its keeper died"));
        let release_keeper = async {
            live.ended().await;
            keeper.link.put(&Request::Settled);
            let _ = keeper.link.flush();
            drop(keeper);
        };
        tokio::join!(self.settle(live, receipt), release_keeper);
    }

    /// The receipt that a keeper left, or one that says why there is none.
    pub(super) fn receipt_on_disk(&self, live: &Live, why_not: &str) -> Receipt {
        read_receipt(&self.places.receipt(&live.id), live.id.owner)
            .unwrap_or_else(|| Receipt::bare(Outcome::lost(why_not), Timestamp::now()))
    }

    /// Ends a seat: nothing of it is left running, its end is recorded, and its UID is free again.
    pub(super) async fn settle(self: &Rc<Self>, live: &Live, receipt: Receipt) {
        let seat = live.seat();
        let cgroup = seat.cgroup.as_ref().and_then(|name| self.scopes.cgroup_named(name));
        let _ = fs::remove_file(self.places.keeper_socket(&live.id));
        let clear = async {
            while let Err(error) = self.scopes.dissolve(&live.id, cgroup.as_ref()).await {
                tracing::warn!(handle = seat.handle, "{error}");
                sleep(RETRY_PAUSE).await;
            }
            if let Some(uid) =
                seat.uid.or_else(|| Uids::of_unrecorded(&live.id)).filter(|_| seat.confine == Confine::Dedicated)
            {
                self.uids.release(&live.id, uid);
            }
        };
        tokio::pin!(clear);
        let is_clear = timeout(DISSOLVE_PATIENCE, &mut clear).await.is_ok();

        self.janitor.tidy_after(self, live, matches!(receipt.outcome, Outcome::Failed(_)));
        live.change(|seat| seat.apply(receipt));
        self.free_place(live.id.owner);
        let ended = live.seat();
        let (hits, event) = (&ended.usage.limit_hits, ending(&ended));
        tracing::info!(
            handle = ended.handle,
            owner = ended.owner_uid,
            memory_limit_hits = hits.memory,
            task_limit_hits = hits.tasks,
            "{}",
            event.message,
        );
        self.tell_of_limits(live, hits);
        self.notify(live, self.record(event));
        let record = async {
            // Until the ledger has room, memory answers and the receipt on disk is the record.
            while self.seats.live(&live.id.generation).is_some()
                && let Err(error) = self.seats.save(live)
            {
                tracing::warn!(handle = seat.handle, "{error}");
                sleep(RETRY_PAUSE).await;
            }
            self.seats.retire(&live.id.generation);
            let _ = fs::remove_file(self.places.record_copy(&live.id.generation));
        };
        tokio::join!(record, async {
            if !is_clear {
                clear.await;
            }
        });
    }
}
