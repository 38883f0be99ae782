//! From a request to a running program.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, PidfdFlags};

use super::access::Caller;
use super::ledger::Record;
use super::link::Link;
use super::requests::stale;
use super::seats::{Live, random_generation};
use super::supervise::Keeper;
use super::{Authority, boot, limits};
use crate::config::{Mode, Settings};
use crate::confine::{Account, Credentials, Identity};
use crate::keeper::{Order, Plan, Report};
use crate::model::{
    Activity, Code, Confine, Context, Error, Limit, Limits, Name, Outcome, Receipt, Result, Seat, SeatId, State, Usage,
    printable,
};
use crate::protocol::api::Launch;
use crate::scope;

const MOST_SEATS_OF_AN_OWNER: usize = 1024;
const LONGEST_KEY: usize = 256;
const MOST_VARIABLES: usize = 4096;
const MOST_NOTES: usize = 8;

/// From the fork to the program's first instruction.
const START_DEADLINE: Duration = Duration::from_secs(45);

/// After this long with no launch, there is time to prepare for the next.
const LULL: Duration = Duration::from_millis(30);

/// What a launch request led to.
pub enum Launched {
    New(Rc<Live>),
    /// Its key was used before.
    Earlier(Box<Seat>),
}

fn validate(request: &Launch) -> Result<()> {
    let invalid = |message: String| Err(Error::new(Code::Usage, message));
    if request.key.as_ref().is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY) {
        return invalid(format!("a key has from 1 to {LONGEST_KEY} bytes"));
    }
    if request.environment.len() > MOST_VARIABLES {
        return invalid(format!("a seat has at most {MOST_VARIABLES} variables"));
    }
    if request
        .environment
        .iter()
        .any(|variable| variable.name.as_bytes().is_empty() || variable.name.as_bytes().contains(&b'='))
    {
        return invalid("a variable's name is not empty and has no '='".to_owned());
    }
    if request.replace.is_some() && request.name.is_none() {
        return invalid("a generation to replace needs a name".to_owned());
    }
    request.spec.validate()
}

impl Authority {
    fn level(&self, asked: Option<Confine>) -> Result<Confine> {
        match (self.mode, asked) {
            (Mode::User, Some(Confine::Dedicated)) => {
                Err(Error::new(Code::ConfinementUnavailable, "a UID of its own needs an authority that runs as root")
                    .hint("install seat, run it with sudo, or pass `--confine shared-uid`"))
            }
            (Mode::User, None) => Ok(Confine::SharedUid),
            (_, asked) => Ok(asked.unwrap_or(Confine::Dedicated)),
        }
    }

    /// `RLIMIT_NPROC` counts one seat only where it has a UID or a user namespace to itself.
    fn counts_tasks_by_user(&self, level: Confine) -> bool {
        !self.scopes.enforces(Limit::Tasks)
            && (level == Confine::Dedicated || (level, self.mode) == (Confine::SharedUid, Mode::User))
    }

    /// Records a new seat for `owner` and sets it starting. The start goes on if the caller leaves.
    pub(super) async fn launch(self: &Rc<Self>, caller: &Caller, owner: u32, request: Launch) -> Result<Launched> {
        validate(&request)?;
        self.scopes.expect_a_move();
        let settings = self.settings.current()?;
        let level = self.level(request.spec.confine)?;
        let enforces =
            |limit| self.scopes.enforces(limit) || (limit == Limit::Tasks && self.counts_tasks_by_user(level));
        let limits = limits::resolve(&request.spec.limits, &settings.limits, scope::host_memory(), enforces)?;
        let account = caller.account(owner).await?;

        // Nothing is awaited between the last pass of this loop and the new record.
        loop {
            if let Some(key) = &request.key
                && let Some(earlier) = self.seats.ledger.by_key(owner, key)?
            {
                return Ok(Launched::Earlier(self.seats.freshen(earlier).seat.into()));
            }
            match self.predecessor(owner, &request)? {
                Some(living) => drop(self.stop(&living, None).await),
                None => break,
            }
        }
        if self.seats.living(|id| id.owner == owner).len() >= MOST_SEATS_OF_AN_OWNER {
            return Err(Error::new(
                Code::TooMany,
                format!("an owner has at most {MOST_SEATS_OF_AN_OWNER} living seats"),
            ));
        }
        let record = self.new_record(&request, &account, level, limits)?;
        let (live, orders) = self.seats.add(record);
        self.seats.save(&live).inspect_err(|_| self.seats.retire(&live.id.generation))?;

        let (authority, starting) = (self.clone(), live.clone());
        tokio::task::spawn_local(async move {
            let _busy = authority.business.begin();
            let mut keeper = None;
            let home = authority.places.home(owner, &starting.id.name);
            let new_home = (!home.exists()).then_some(home);
            let start = authority.start(&starting, request, account, &settings, &mut keeper);
            let late = || {
                Error::new(
                    Code::KeeperUnreachable,
                    format!("its keeper was silent for {START_DEADLINE:?} as it started"),
                )
            };
            match (tokio::time::timeout(START_DEADLINE, start).await.unwrap_or_else(|_| Err(late())), keeper) {
                (Ok(()), Some(keeper)) => {
                    tokio::task::spawn_local(authority.clone().prepare_for_next(level));
                    authority.supervise(&starting, keeper, orders).await;
                }
                (outcome, keeper) => {
                    authority.abandon(&starting, keeper, new_home, outcome.err().unwrap_or_else(late)).await
                }
            }
        });
        Ok(Launched::New(live))
    }

    async fn prepare_for_next(self: Rc<Self>, level: Confine) {
        let launched = self.uids.next();
        tokio::time::sleep(LULL).await;
        if level == Confine::Dedicated && self.uids.next() == launched {
            self.uids.vet_next().await;
            crate::sys::release_free_memory();
        }
    }

    /// The living seat that must end before this launch can have its name.
    fn predecessor(&self, owner: u32, request: &Launch) -> Result<Option<Rc<Live>>> {
        let Some(name) = &request.name else { return Ok(None) };
        let newest = self.seats.newest(owner, name)?.map(|record| record.seat);
        match (newest, &request.replace) {
            (Some(seat), Some(asked)) if seat.generation != *asked => Err(stale(&seat, asked)),
            (Some(seat), None) if !seat.state.has_ended() => Err(Error::new(
                Code::NameTaken,
                format!("seat \"{name}\" is already running, as generation {}", seat.generation),
            )
            .hint(format!("choose another name, or replace it with `--generation {}`", seat.generation))),
            (Some(seat), _) => Ok(self.seats.live(&seat.generation).filter(|live| !live.has_ended())),
            (None, Some(_)) => {
                Err(Error::new(Code::StaleGeneration, format!("there is no seat \"{name}\" to replace")))
            }
            (None, None) => Ok(None),
        }
    }

    fn new_record(&self, request: &Launch, account: &Account, level: Confine, limits: Limits) -> Result<Record> {
        let owner = account.credentials.uid;
        let id = loop {
            let generation = random_generation()?;
            let program = request.spec.command.first().unwrap_or(&account.shell);
            let name = request.name.clone().unwrap_or_else(|| Name::derived(program, &generation));
            let name_is_fine = request.name.is_some() || self.seats.ledger.newest(owner, &name)?.is_none();
            if name_is_fine && self.seats.ledger.by_generation(&generation)?.is_none() {
                break SeatId { owner, name, generation };
            }
        };
        let seat = Seat {
            name: id.name.clone(),
            generation: id.generation.clone(),
            handle: id.handle(),
            state: State::Starting,
            activity: Activity::Unknown,
            reports: false,
            message: None,
            title: None,
            owner: account.name.clone(),
            owner_uid: owner,
            uid: None,
            unit: self.scopes.unit(&id),
            cgroup: self.scopes.cgroup_for(&id).map(|cgroup| cgroup.name().to_owned()),
            pid: None,
            keeper_pid: None,
            workspace: None,
            exit: None,
            error: None,
            command: request.spec.command.clone(),
            confine: level,
            terminal: request.spec.terminal.is_some(),
            environment: request.environment.iter().map(|variable| variable.name.clone()).collect(),
            key: request.key.clone(),
            limits,
            usage: Usage::default(),
            created_at: Timestamp::now(),
            started_at: None,
            ended_at: None,
            notes: Vec::new(),
            git_settings_changed: Vec::new(),
            log_dropped_bytes: 0,
            home: (level != Confine::None).then(|| self.places.home(owner, &id.name).into()),
            log: self.places.log(&id).into(),
            socket: None,
        };
        let home_was_workplace = self.seats.newest(owner, &id.name)?.is_some_and(|earlier| earlier.home_was_workplace);
        Ok(Record { seat, spec: request.spec.clone(), boot_id: boot::id(), home_was_workplace })
    }

    /// Leaves the keeper in `slot` as soon as there is one, so that a failure can be cleaned up.
    async fn start(
        &self,
        live: &Live,
        request: Launch,
        owner: Account,
        settings: &Settings,
        slot: &mut Option<Keeper>,
    ) -> Result<()> {
        let Seat { confine: level, limits, .. } = live.seat();
        let seat = if level == Confine::Dedicated {
            let uid = self.uids.take(settings.uids).await?;
            Credentials { uid, gid: uid, groups: Vec::new() }
        } else {
            owner.credentials.clone()
        };
        live.change(|record| record.uid = Some(seat.uid));

        let mut link = self.spawner.spawn(level, &self.scopes).await?;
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
            spec: request.spec,
            environment: request.environment,
            limits: limits.clone(),
            grace: settings.stop.grace,
            log_size: settings.logs.max_size,
            await_client: request.attach,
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
    async fn abandon(&self, live: &Live, keeper: Option<Keeper>, new_home: Option<PathBuf>, error: Error) {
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
