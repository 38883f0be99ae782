//! From a request to a place in the queue.

use std::rc::Rc;

use jiff::Timestamp;

use super::access::Caller;
use super::gate::Waiter;
use super::ledger::{Queued, Record};
use super::pending::Pending;
use super::requests::stale;
use super::seats::{Live, random_generation};
use super::{Authority, boot, drain, limits};
use crate::admission::never_fits;
use crate::config::{Admission, Settings, host_memory};
use crate::confine::Account;
use crate::model::{
    Activity, Code, Confine, Error, Event, Limit, LimitRequest, Limits, Mode, Name, Net, Patience, Result, Seat,
    SeatId, Span, Spec, State, Usage, word,
};
use crate::protocol::api::Launch;

const LONGEST_KEY: usize = 256;
const MOST_VARIABLES: usize = 4096;

/// A seat that replaces a living one takes over its place.
const AHEAD_OF_ALL: i32 = 101;

/// With less than this free, a launch could not even record that it waits.
const LEAST_DISK: u64 = 128 << 10;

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
    if request.queue && request.attach {
        return invalid("a launch that is queued cannot be attached to".to_owned());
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
    pub(super) fn counts_tasks_by_user(&self, level: Confine) -> bool {
        !self.scopes.enforces(Limit::Tasks)
            && (level == Confine::Dedicated || (level, self.mode) == (Confine::SharedUid, Mode::User))
    }

    /// What no amount of waiting would mend.
    fn refuse_at_once(&self, asked: &LimitRequest) -> Result<()> {
        if self.gate.draining.get() {
            return Err(drain::refusal());
        }
        if self.measure_disk().is_some_and(|disk| disk.most - disk.used < LEAST_DISK) {
            return Err(Error::disk_full(format!("the disk of {} is full", self.places.state().display())));
        }
        let never = (asked.memory.is_some() || asked.tasks.is_some()).then(|| never_fits(asked, &self.measure_host()));
        never.flatten().map_or(Ok(()), |why| {
            Err(Error::new(Code::NeverFits, format!("the seat can never fit: {why}")).hint("ask for less"))
        })
    }

    /// Records a new seat for `owner`, and starts it or has it wait.
    pub(super) async fn launch(self: &Rc<Self>, caller: &Caller, owner: u32, request: Launch) -> Result<Launched> {
        validate(&request)?;
        if self.gate.len() == 0 {
            self.scopes.expect_a_move();
        }
        let settings = self.settings.current()?;
        let wait = settings.admission.bound(Patience { wait: request.wait, priority: request.priority })?;
        let level = self.level(request.spec.confine)?;
        let limits = self.limits(&request.spec, &settings, level)?;
        let account = caller.account(owner).await?;

        let mut kept_place = None;
        // Nothing is awaited between the last pass of this loop and the new record.
        loop {
            if let Some(key) = &request.key
                && let Some(earlier) = self.seats.ledger.by_key(owner, key)?
            {
                return Ok(Launched::Earlier(self.seats.freshen(earlier).seat.into()));
            }
            self.refuse_at_once(&request.spec.limits)?;
            match self.predecessor(owner, &request)? {
                Some(living) => {
                    if living.state() != State::Queued {
                        kept_place.get_or_insert_with(|| self.keep_place(owner));
                    }
                    self.stop(&living, None).await;
                }
                None => break,
            }
        }
        if let Some(exclusive) = &request.spec.exclusive
            && let Some(holder) = self
                .seats
                .living(|id| id.owner == owner)
                .iter()
                .find(|live| live.look_at_record(|record| record.spec.exclusive.as_ref() == Some(exclusive)))
        {
            return Err(Error::new(Code::BranchTaken, format!("the seat {} holds {exclusive}", holder.id.handle())));
        }
        let mut record = self.new_record(&request, &account, level, limits)?;
        let bytes = serde_json::to_vec(&request).map_or(0, |json| json.len());
        let terms = Queued {
            priority: if kept_place.is_some() { AHEAD_OF_ALL } else { request.priority },
            deadline: wait.after(record.seat.created_at),
            bytes,
        };
        record.queued = request.queue.then_some(terms);
        let live = self.seats.add(record);
        let pending = Pending { owner: account, environment: request.environment, await_client: request.attach };
        self.gate.join(
            Waiter { live: live.clone(), deadline: terms.deadline, pending: Some(pending.into()), bytes },
            terms.priority,
        );
        drop(kept_place);
        self.admit();
        if live.state() == State::Queued {
            self.record_wait(&live, request.queue, &settings.admission).inspect_err(|_| {
                self.gate.leave(&live.id.generation);
                self.seats.retire(&live.id.generation);
                Pending::delete(&self.places, &live.id.generation);
            })?;
        }
        Ok(Launched::New(live))
    }

    /// Runs a seat that does nothing, past the gate, since a host is often drained or full when it is upgraded.
    pub(super) async fn trial(self: &Rc<Self>, caller: &Caller) -> Result<Seat> {
        const STATUS: u8 = 7;
        let command = ["/bin/sh", "-c", &format!("exit {STATUS}")].map(Into::into).into();
        let limits = LimitRequest { timeout: Some(Span::seconds(30)), ..LimitRequest::default() };
        let request = Launch::of(Spec { command, directory: "/".into(), limits, ..Spec::default() });
        let (settings, level) = (self.settings.current()?, self.level(None)?);
        let (limits, owner) = (self.limits(&request.spec, &settings, level)?, caller.account(caller.owner).await?);
        let live = self.seats.add(self.new_record(&request, &owner, level, limits)?);
        self.gate.count(live.id.owner);
        self.begin(
            live.clone(),
            Some(Pending { owner, environment: Vec::new(), await_client: false }.into()),
            settings,
        );
        let seat = live.ended().await;
        self.remove(&seat).await?;
        match (seat.exit, &seat.error) {
            (Some(exit), _) if exit.status() == STATUS => Ok(seat),
            (_, Some(error)) => Err(error.clone()),
            (exit, None) => Err(Error::new(Code::System, format!("a seat that exits with {STATUS} gave {exit:?}"))),
        }
    }

    pub(super) async fn preview(&self, caller: &Caller, request: &Launch) -> Result<Seat> {
        validate(request)?;
        let level = self.level(request.spec.confine)?;
        let limits = self.limits(&request.spec, &*self.settings.current()?, level)?;
        Ok(self.new_record(request, &caller.account(caller.owner).await?, level, limits)?.seat)
    }

    fn limits(&self, spec: &Spec, settings: &Settings, level: Confine) -> Result<Limits> {
        let enforces =
            |limit| self.scopes.enforces(limit) || (limit == Limit::Tasks && self.counts_tasks_by_user(level));
        limits::resolve(&spec.limits, &settings.limits, host_memory(), enforces)
    }

    fn record_wait(self: &Rc<Self>, live: &Live, unattended: bool, rules: &Admission) -> Result<()> {
        self.gate.check_bounds(live.id.owner, rules)?;
        if let Some(pending) = unattended.then(|| self.gate.take_pending(&live.id.generation)).flatten() {
            pending.store(&self.places, &live.id.generation)?;
        }
        self.seats.save(live)?;
        self.record(Event::new("queued", Some(&live.id), format!("{} is queued", live.id.handle())));
        self.gate.watch();
        self.time_out_waiters();
        Ok(())
    }

    /// The living seat that must end before this launch can have its name.
    fn predecessor(&self, owner: u32, request: &Launch) -> Result<Option<Rc<Live>>> {
        let Some(name) = &request.name else { return Ok(None) };
        let newest = self.seats.newest(owner, name)?.map(|record| record.seat);
        match (newest, &request.replace) {
            // An earlier try of this very launch has taken the name, and failed.
            (Some(seat), _) if seat.state == State::Failed && seat.key.is_some() && seat.key == request.key => Ok(None),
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
            state: State::Queued,
            waiting: None,
            activity: Activity::Unknown,
            reports: false,
            message: None,
            title: None,
            owner: account.name.clone(),
            owner_uid: owner,
            uid: None,
            unit: None,
            cgroup: None,
            pid: None,
            keeper_pid: None,
            workspace: None,
            exit: None,
            error: None,
            command: request.spec.command.clone(),
            confine: level,
            profile: request.spec.profile.clone(),
            branch: request.spec.branch.clone(),
            network: if request.spec.allow.is_empty() {
                word(request.spec.net.unwrap_or(Net::Host))
            } else {
                "proxy".to_owned()
            },
            ssh_agent: request.spec.ssh_agent.is_some(),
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
            after_end: Vec::new(),
            home: (level != Confine::None).then(|| self.places.home(owner, &id.name).into()),
            log: self.places.log(&id).into(),
            socket: None,
        };
        let home_was_workplace = self.seats.newest(owner, &id.name)?.is_some_and(|earlier| earlier.home_was_workplace);
        Ok(Record {
            seat,
            spec: request.spec.clone(),
            boot_id: boot::id(),
            home_was_workplace,
            queued: None,
            credentials: request.spec.notify.then(|| account.credentials.clone()),
        })
    }
}
