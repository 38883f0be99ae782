//! What each method does.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Authority;
use super::access::Caller;
use super::launch::Launched;
use super::ledger::Record;
use super::seats::Live;
use super::server::{Line, PROGRESS_EVERY};
use crate::model::{
    Code, Error, Generation, Glance, Health, Holders, Name, QueueEntry, Result, Seat, Span, State, Tally, Waiting, word,
};
use crate::protocol::api::{EventsReply, Exact, Launch, QueueReply, Request};
use crate::protocol::keeper;

const PAUSE_DEADLINE: Duration = Duration::from_secs(10);
/// Finding a place in a longer queue would make each launch cost more than the last.
const SHORT_QUEUE: usize = 256;
const LONGEST_GRACE: Span = Span::seconds(86_400);

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Seat(Box<Seat>),
    Seats(Vec<Seat>),
    Glances(Vec<Glance>),
    Owners(Vec<Tally>),
    Cleared(Vec<String>),
    Waiting(Option<Waiting>),
    #[serde(untagged)]
    Events(EventsReply),
    #[serde(untagged)]
    Queue(QueueReply),
    #[serde(untagged)]
    Holders(Holders),
    #[serde(untagged)]
    Health(Health),
}

impl From<Seat> for Answer {
    fn from(seat: Seat) -> Self {
        Self::Seat(seat.into())
    }
}

pub fn stale(newest: &Seat, asked: &Generation) -> Error {
    let age = Span::seconds(Timestamp::now().duration_since(newest.created_at).as_secs().unsigned_abs());
    Error::new(
        Code::StaleGeneration,
        format!("seat \"{}\" is now generation {}, not {asked}", newest.name, newest.generation),
    )
    .hint(format!("it was launched {age} ago; see `seat status {}`", newest.name))
}

fn wrong_state(seat: &Seat, wanted: &str) -> Error {
    Error::new(Code::WrongState, format!("{} is {}, so it cannot be {wanted}", seat.handle, word(seat.state)))
}

impl Authority {
    /// Any generation that the caller may read.
    fn find(&self, caller: &Caller, name: &Name, generation: Option<&Generation>) -> Result<Record> {
        if let Some(generation) = generation
            && let Some(record) = self.seats.by_generation(generation)?
            && record.seat.name == *name
            && (record.seat.owner_uid == caller.owner || caller.is_root())
        {
            return Ok(record);
        }
        match (self.seats.newest(caller.owner, name)?, generation) {
            (Some(newest), Some(asked)) => Err(stale(&newest.seat, asked)),
            (Some(newest), None) => Ok(newest),
            (None, _) => {
                Err(Error::new(Code::NoSuchSeat, format!("there is no seat \"{name}\"")).hint(if caller.is_root() {
                    "see `seat list --all`; name another owner's seat by its handle, or with --owner"
                } else {
                    "see `seat list --all`"
                }))
            }
        }
    }

    /// A generation that the caller may act on: one that has not been replaced.
    fn find_current(&self, caller: &Caller, Exact { name, generation }: &Exact) -> Result<Record> {
        let record = self.find(caller, name, Some(generation))?;
        if record.seat.state.has_ended()
            && let Some(newest) = self.seats.newest(record.seat.owner_uid, name)?
            && newest.seat.generation != *generation
        {
            return Err(stale(&newest.seat, generation));
        }
        Ok(record)
    }

    /// The seat, once it is as `wanted` or has ended.
    async fn once(&self, seat: Seat, wanted: impl Fn(&Seat) -> bool) -> Seat {
        match self.seats.live(&seat.generation) {
            Some(live) => live.until(wanted).await,
            None => seat,
        }
    }

    /// Tells the caller why the seat waits, until it does not. Returns whether the caller stayed.
    async fn await_admission(&self, live: &Live, line: &mut Line<'_>) -> bool {
        while live.state() == State::Queued {
            line.progress(self.explain(live.seat(), true).into()).await;
            tokio::select! {
                _ = live.until(|seat| seat.state != State::Queued) => {}
                () = tokio::time::sleep(PROGRESS_EVERY) => {}
                () = line.hung_up() => return false,
            }
        }
        true
    }

    async fn once_started(&self, seat: Seat, line: &mut Line<'_>) -> Seat {
        match self.seats.live(&seat.generation) {
            Some(live) if self.await_admission(&live, line).await => live.until(|seat| !seat.state.is_pending()).await,
            _ => seat,
        }
    }

    pub(super) async fn stop(self: &Rc<Self>, live: &Live, grace: Option<Span>) -> Seat {
        let grace = grace.unwrap_or_else(|| self.settings.last_good().unwrap_or_default().stop.grace);
        if !self
            .withdraw(live, Error::new(Code::Withdrawn, format!("{} was stopped while it waited", live.id.handle())))
        {
            live.order(keeper::Request::Stop { grace: Some(grace.min(LONGEST_GRACE)) });
        }
        live.ended().await
    }

    async fn set_paused(&self, seat: Seat, paused: bool) -> Result<Seat> {
        let (order, wanted, verb) = if paused {
            (keeper::Request::Pause, State::Paused, "paused")
        } else {
            (keeper::Request::Resume, State::Running, "resumed")
        };
        let live = self.seats.live(&seat.generation).filter(|live| live.state() != State::Queued);
        let Some(live) = live else { return Err(wrong_state(&seat, verb)) };
        let obeyed = async {
            live.order(order);
            live.until(|seat| seat.state == wanted || seat.state == State::Stopping).await
        };
        match tokio::time::timeout(PAUSE_DEADLINE, obeyed).await {
            Ok(seat) if seat.state == wanted => Ok(seat),
            Ok(seat) => Err(wrong_state(&seat, verb)),
            Err(_) => Err(keeper::unreachable(&seat, &std::io::ErrorKind::TimedOut.into())),
        }
    }

    async fn launch_and_report(
        self: &Rc<Self>,
        caller: &Caller,
        owner: u32,
        request: Launch,
        line: &mut Line<'_>,
    ) -> Result<Seat> {
        let (attach, queue, replaced) = (request.attach, request.queue, request.replace.clone());
        let seat = match self.launch(caller, owner, request).await? {
            Launched::Earlier(seat) if queue => self.explain(*seat, true),
            Launched::Earlier(seat) => self.once_started(*seat, line).await,
            Launched::New(live) if queue && live.state() == State::Queued => {
                self.explain(live.seat(), self.gate.len() <= SHORT_QUEUE)
            }
            Launched::New(live) => {
                if !self.await_admission(&live, line).await {
                    self.withdraw(
                        &live,
                        Error::new(Code::Withdrawn, format!("the client of {} left while it waited", live.id.handle())),
                    );
                }
                let seat = live.until(|seat| seat.socket.is_some()).await;
                if attach && seat.state == State::Starting {
                    line.progress(seat.into()).await;
                }
                live.until(|seat| seat.state != State::Starting).await
            }
        };
        match &seat.error {
            Some(error) if seat.pid.is_none() => {
                let ended = replaced.map(|old| format!("; generation {old}, which it was to replace, has ended"));
                Err(Error { message: error.message.clone() + &ended.unwrap_or_default(), ..error.clone() })
            }
            _ => Ok(seat),
        }
    }

    fn queue(self: &Rc<Self>, caller: &Caller) -> QueueReply {
        self.admit();
        let mut entries = [self.queued_launches(), self.slot_entries()].concat();
        entries.retain(|entry| caller.only_owner().is_none_or(|owner| entry.owner_uid == owner));
        let place = |entry: &QueueEntry| entry.waiting.as_ref().and_then(|waiting| waiting.place);
        entries.sort_by(|one, other| (&one.pool, place(one)).cmp(&(&other.pool, place(other))));
        QueueReply { entries, draining: self.gate.draining.get() }
    }

    /// A request on the inner socket. The caller is the seat whose keeper it descends from.
    pub(super) async fn answer_seat(self: &Rc<Self>, request: Request, line: &mut Line<'_>) -> Result<Answer> {
        let lineage = line.lineage();
        let seat = self.seats.kept_by(&lineage.iter().map(|process| process.pid as u32).collect::<Vec<_>>());
        match (seat, request) {
            (Some(id), Request::Slot(slot)) => self.take_slot(id.owner, Some(id.handle()), &lineage, slot, line).await,
            (Some(_), _) => Err(Error::new(Code::InsideSeat, "a seat cannot launch or control seats")),
            (None, _) => Err(Error::new(Code::PermissionDenied, "only a seat may use this socket")),
        }
    }

    pub(super) fn with_usage(&self, mut seat: Seat) -> Seat {
        if let Some(cgroup) =
            seat.cgroup.as_ref().filter(|_| !seat.state.has_ended()).and_then(|name| self.scopes.cgroup_named(name))
        {
            seat.usage = cgroup.usage();
        }
        seat
    }

    pub(super) async fn answer(
        self: &Rc<Self>,
        caller: &Caller,
        request: Request,
        line: &mut Line<'_>,
    ) -> Result<Answer> {
        let seat = match request {
            Request::Launch(launch) => self.launch_and_report(caller, caller.owner, *launch, line).await?,
            Request::Restart(restart) => {
                let Record { seat, mut spec, .. } =
                    self.find_current(caller, &Exact { name: restart.name, generation: restart.generation })?;
                spec.command = restart.command.unwrap_or(spec.command);
                spec.ssh_agent = spec.ssh_agent.map(|old| restart.ssh_agent.unwrap_or(old));
                let (name, replace) = (Some(seat.name), Some(seat.generation));
                let launch = Launch {
                    spec,
                    environment: restart.environment,
                    name,
                    replace,
                    key: None,
                    attach: false,
                    queue: false,
                    wait: restart.wait,
                    priority: restart.priority,
                };
                self.launch_and_report(caller, seat.owner_uid, launch, line).await?
            }
            Request::Status(lookup) => {
                let mut seat = self.with_usage(self.find(caller, &lookup.name, lookup.generation.as_ref())?.seat);
                let living: Vec<_> = self.seats.live(&seat.generation).into_iter().collect();
                seat.activity = self.measure_activity(&living).await.pop().unwrap_or(seat.activity);
                self.explain(seat, true)
            }
            Request::Locate(exact) => self.once_started(self.find_current(caller, &exact)?.seat, line).await,
            Request::List(list) => return self.list(caller, list).await.map(Answer::Seats),
            Request::Glance(list) => return self.glance(caller, list.all).await.map(Answer::Glances),
            Request::Report(asked) => return self.report(caller, asked.since).await.map(Answer::Owners),
            Request::Identify(lookup) => self.find(caller, &lookup.name, lookup.generation.as_ref())?.seat,
            Request::Wait(lookup) => {
                self.once(self.find(caller, &lookup.name, lookup.generation.as_ref())?.seat, |_| false).await
            }
            Request::Stop(stop) => {
                let seat = self.find_current(caller, &Exact { name: stop.name, generation: stop.generation })?.seat;
                match self.seats.live(&seat.generation) {
                    Some(live) => self.stop(&live, stop.grace).await,
                    None => seat,
                }
            }
            Request::Pause(exact) => self.set_paused(self.find_current(caller, &exact)?.seat, true).await?,
            Request::Resume(exact) => self.set_paused(self.find_current(caller, &exact)?.seat, false).await?,
            Request::Remove(exact) => {
                let seat = self.find_current(caller, &exact)?.seat;
                if !seat.state.has_ended() {
                    return Err(wrong_state(&seat, "removed").hint(format!("first `seat stop {}`", seat.handle)));
                }
                self.remove(&seat).await?;
                seat
            }
            Request::Slot(slot) => return self.take_slot(caller.owner, None, &line.lineage(), slot, line).await,
            Request::Queue(_) => return Ok(Answer::Queue(self.queue(caller))),
            Request::Drain(drain) => return self.drain(drain).await.map(Answer::Seats),
            Request::Undrain(_) => return self.set_draining(false).await.map(|()| Answer::Seats(Vec::new())),
            Request::Events(asked) => return self.events(caller, asked, line).await,
            Request::Holders(asked) => {
                return self.holders(caller, asked.paths, asked.processes).await.map(Answer::Holders);
            }
            Request::Health(_) => return self.health(caller).map(Answer::Health),
            Request::Preview(launch) => self.preview(caller, &launch).await?,
            Request::Trial(_) => self.trial(caller).await?,
            Request::Clear(clear) => return self.clear_residue(caller.owner, &clear.name).await.map(Answer::Cleared),
        };
        Ok(seat.into())
    }
}
