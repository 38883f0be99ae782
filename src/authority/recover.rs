//! Reconciles the ledger with what is really alive, at each start.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::gate::Waiter;
use super::ledger::{Queued, Record};
use super::pending::Pending;
use super::seats::Live;
use super::start::open_process;
use super::supervise::Keeper;
use super::{Authority, boot};
use crate::model::{Code, Confine, Error, Result, State};
use crate::protocol::keeper::{Event, Request};
use crate::protocol::{Link, socket};

/// How long the first request waits for keepers to say how their seats are.
const PATIENCE: Duration = Duration::from_secs(2);

fn adopt(socket: std::os::unix::net::UnixStream) -> io::Result<Keeper> {
    let pid = rustix::net::sockopt::socket_peercred(&socket)?.pid.as_raw_pid() as u32;
    let mut link = Link::new(socket)?;
    link.put(&Request::Supervise);
    Ok(Keeper { link, process: open_process(pid) })
}

impl Authority {
    pub(super) async fn recover(self: &Rc<Self>) -> Result<()> {
        if let Some(last) = self.seats.ledger.last()?.filter(|record| record.seat.confine == Confine::Dedicated) {
            last.seat.uid.into_iter().for_each(|uid| self.uids.continue_after(uid));
        }
        self.gate.draining.set(self.places.drain_marker().exists());
        self.recover_slots();
        let mut heard = JoinSet::new();
        for record in self.seats.ledger.alive()? {
            if record.seat.state == State::Queued {
                self.requeue(record);
                continue;
            }
            self.gate.count(record.seat.owner_uid);
            Pending::delete(&self.places, &record.seat.generation);
            let rebooted = record.boot_id != boot::id();
            if let Some(uid) = record.seat.uid.filter(|_| record.seat.confine == Confine::Dedicated) {
                self.uids.reserve(uid);
            }
            let live = self.seats.add(record);
            let (told, hear) = tokio::sync::oneshot::channel::<()>();
            let (authority, resumed, busy) = (self.clone(), live.clone(), self.business.begin());
            tokio::task::spawn_local(async move {
                authority.resume(&resumed, rebooted, told).await;
                drop(busy);
            });
            heard.spawn_local(async move {
                if hear.await.is_err() {
                    live.ended().await;
                }
            });
        }
        self.admit();
        let _ = tokio::time::timeout(PATIENCE, heard.join_all()).await;
        Ok(())
    }

    /// A launch whose client was waiting is withdrawn. The client sees that, and launches again.
    fn requeue(self: &Rc<Self>, record: Record) {
        let (queued, live) = (record.queued, self.seats.add(record));
        let Queued { priority, deadline, bytes } =
            queued.unwrap_or(Queued { priority: 0, deadline: live.created_at(), bytes: 0 });
        self.gate.join(Waiter { live: live.clone(), deadline, pending: None, bytes }, priority);
        if queued.is_none() {
            self.withdraw(
                &live,
                Error::new(Code::AuthorityUnavailable, "the authority restarted while its client waited"),
            );
        }
    }

    /// Takes up a seat that an earlier authority started. `alive` is told if its keeper answers.
    async fn resume(self: &Rc<Self>, live: &Live, rebooted: bool, alive: tokio::sync::oneshot::Sender<()>) {
        let address = self.places.keeper_socket(&live.id);
        let mut keeper = loop {
            match socket::connect_now(&address).and_then(adopt) {
                Ok(keeper) => break keeper,
                Err(error) if socket::nobody_listens(&error) => {
                    drop(alive);
                    let why = if rebooted { "the host restarted" } else { "its keeper died" };
                    return self.settle(live, self.receipt_on_disk(live, why)).await;
                }
                // Not being able to ask is no proof that the seat is gone.
                Err(error) => tracing::warn!(handle = live.id.handle(), "cannot reach the keeper: {error}"),
            }
            tokio::time::sleep(PATIENCE).await;
        };
        live.change(|seat| seat.socket = Some(address.into()));
        if let Ok(Ok(Event::Hello { status, .. })) = tokio::time::timeout(PATIENCE, keeper.link.receive()).await {
            self.note_status(live, status);
            let _ = alive.send(());
        } else {
            drop(alive);
        }
        self.supervise(live, keeper).await;
    }
}
