//! From admission to a running program.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, PidfdFlags};

use super::Authority;
use super::ledger::Record;
use super::pending::Pending;
use super::seats::Live;
use super::supervise::Keeper;
use crate::config::Settings;
use crate::confine::{Credentials, Identity};
use crate::keeper::{Order, Plan, Report, Spawn};
use crate::model::{Code, Confine, Context, Error, Mode, Outcome, Receipt, Result, Seat, State, printable};
use crate::protocol::Link;
use crate::scope;

const MOST_NOTES: usize = 8;

/// From the fork to the program's first instruction.
const START_DEADLINE: Duration = Duration::from_secs(45);

const LEAVING_PATIENCE: Duration = Duration::from_secs(10);
/// After this long with no launch, there is time to prepare for the next.
const LULL: Duration = Duration::from_millis(30);

impl Authority {
    /// Sets an admitted seat starting. That goes on whether or not its caller stays.
    pub(super) fn begin(self: &Rc<Self>, live: Rc<Live>, pending: Option<Box<Pending>>, settings: Rc<Settings>) {
        self.scopes.expect_a_move();
        // A launch may have waited through a reboot, or a change of how seats are held.
        live.change_record(|Record { seat, boot_id, .. }| {
            (seat.state, *boot_id) = (State::Starting, super::boot::id());
            seat.unit = self.scopes.unit(&live.id);
            seat.cgroup = self.scopes.cgroup_for(&live.id).map(|cgroup| cgroup.name().to_owned());
        });
        let generation = &live.id.generation;
        let was_stored = pending.is_none();
        let pending =
            self.seats.save(&live).and_then(|()| pending.map_or_else(|| Pending::load(&self.places, generation), Ok));
        if was_stored {
            Pending::delete(&self.places, generation);
        }
        let (authority, busy) = (self.clone(), self.business.begin());
        tokio::task::spawn_local(async move {
            let mut keeper = None;
            let home = authority.places.home(live.id.owner, &live.id.name);
            let new_home = (!home.exists()).then_some(home);
            let start = async { authority.start(&live, *pending?, &settings, &mut keeper).await };
            let late = || {
                Error::new(
                    Code::KeeperUnreachable,
                    format!("its keeper was silent for {START_DEADLINE:?} as it started"),
                )
            };
            match (tokio::time::timeout(START_DEADLINE, start).await.unwrap_or_else(|_| Err(late())), keeper) {
                (Ok(()), Some(keeper)) => {
                    tokio::task::spawn_local(authority.clone().prepare_for_next(live.seat().confine));
                    authority.supervise(&live, keeper).await;
                }
                (outcome, keeper) => {
                    authority.abandon(&live, keeper, new_home, outcome.err().unwrap_or_else(late)).await
                }
            }
            drop(busy);
        });
    }

    /// Lets the seats that are starting get there, and their callers hear of it, before the authority leaves.
    pub(super) async fn finish_starts(&self) {
        self.gate.leaving.set(true);
        let finished = async {
            for live in self.seats.living(|_| true) {
                live.until(|seat| seat.state != State::Starting).await;
            }
        };
        let _ = tokio::time::timeout(LEAVING_PATIENCE, finished).await;
        tokio::time::sleep(LULL).await;
    }

    async fn prepare_for_next(self: Rc<Self>, level: Confine) {
        let launched = self.uids.next();
        tokio::time::sleep(LULL).await;
        if level == Confine::Dedicated && self.uids.next() == launched {
            self.uids.vet_next().await;
            crate::sys::release_free_memory();
        }
    }

    /// Leaves the keeper in `slot` as soon as there is one, so that a failure can be cleaned up.
    async fn start(
        self: &Rc<Self>,
        live: &Live,
        Pending { owner, environment, await_client }: Pending,
        settings: &Settings,
        slot: &mut Option<Keeper>,
    ) -> Result<()> {
        let Record { seat: Seat { confine: level, limits, .. }, spec, .. } = live.record();
        // It may have been queued by a newer release.
        spec.validate()?;
        let seat = if level == Confine::Dedicated {
            let uid = self.uids.take(settings.uids).await?;
            Credentials { uid, gid: uid, groups: Vec::new() }
        } else {
            owner.credentials.clone()
        };
        live.change(|record| record.uid = Some(seat.uid));

        let mut link = self.spawner.spawn(Spawn::Worker(level), &self.scopes).await?;
        let Report::Forked { keeper: keeper_pid, init } = report(&mut link).await? else { return Err(out_of_turn()) };
        let keeper = slot.insert(Keeper { link, process: open_process(keeper_pid) });
        live.change(|record| record.keeper_pid = Some(keeper_pid));

        let identity = Identity {
            level,
            privileged: self.mode != Mode::User,
            owner: owner.credentials.clone(),
            seat,
            task_limit: limits.tasks.filter(|_| self.counts_tasks_by_user(level)),
        };
        keeper.link.put(&Order::Plan(Box::new(Plan {
            id: live.id.clone(),
            places: self.places.clone(),
            owner,
            identity,
            spec,
            environment,
            limits: limits.clone(),
            grace: settings.stop.grace,
            log_size: settings.logs.max_size,
            await_client,
        })));

        // The kernel takes milliseconds to move init into its scope. All else is done meanwhile.
        let planned = async {
            let Report::Planned { workspace, notes } = report(&mut keeper.link).await? else {
                return Err(out_of_turn());
            };
            live.change_record(|record| {
                let seat = &mut record.seat;
                record.home_was_workplace |= workspace.is_none();
                seat.workspace = workspace;
                seat.notes = notes.iter().take(MOST_NOTES).map(|note| format!("{:.1000}", printable(note))).collect();
                seat.socket = Some(self.places.keeper_socket(&live.id).into());
            });
            self.seats.save(live)
        };
        let (enclosed, planned) = tokio::join!(self.scopes.enclose(&live.id, init, &limits), planned);
        planned?;
        let open = |cgroup: scope::Cgroup| cgroup.open_controls().context("cannot open the seat's cgroup");
        // A failure goes through the keeper, which has the better explanation if init failed first.
        match enclosed.and_then(|cgroup| cgroup.map(open).transpose()) {
            Ok(controls) => {
                keeper.link.put_with(&Order::Go { has_cgroup: controls.is_some() }, controls.into_iter().flatten())
            }
            Err(error) => keeper.link.put(&Order::Abort(error)),
        }

        let Report::Started(status) = report(&mut keeper.link).await? else { return Err(out_of_turn()) };
        self.note_status(live, status);
        Ok(())
    }

    /// Clears away a seat whose program did not start.
    async fn abandon(self: &Rc<Self>, live: &Live, keeper: Option<Keeper>, new_home: Option<PathBuf>, error: Error) {
        if let Some(keeper) = keeper {
            keeper.dismiss().await;
        }
        // A keeper that died without a word may have started the program first.
        let outcome = if error.code == Code::KeeperUnreachable {
            Outcome::lost(&error.message)
        } else {
            if let Ok(deleted) = self.discard(new_home.into_iter().collect()) {
                deleted.await;
            }
            Outcome::Failed(error)
        };
        self.settle(live, Receipt::bare(outcome, Timestamp::now())).await;
    }
}

pub fn open_process(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()
}

async fn report(link: &mut Link) -> Result<Report> {
    match link.receive().await {
        Ok(Report::Failed(error)) => Err(error),
        Ok(report) => Ok(report),
        Err(cause) => Err(Error::new(Code::KeeperUnreachable, format!("its keeper died as it started: {cause}"))),
    }
}

fn out_of_turn() -> Error {
    Error::new(Code::System, "the keeper spoke out of turn")
}
