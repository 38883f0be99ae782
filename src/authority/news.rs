//! Recording events, and telling owners of those that they asked for.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Authority;
use super::access::{Caller, account};
use super::requests::Answer;
use super::seats::Live;
use super::server::Line;
use crate::keeper::{Notification, Spawn};
use crate::model::{Context, Error, Event, LimitHits, Result, Seat, State, printable, word};
use crate::protocol::api::{Events, EventsReply};

/// A seat can print what it likes as fast as it likes. Past a burst, this much lies between its events.
const EVENT_GAP: Duration = Duration::from_secs(1);
const EVENT_BURST: u32 = 200;
const NOTIFICATION_GAP: Duration = Duration::from_secs(10);
const NOTIFICATION_BURST: u32 = 10;
/// It gives its command a minute.
const NOTIFIER_DEADLINE: Duration = Duration::from_secs(70);
const BATCH: u32 = 1000;
const LONGEST_MESSAGE: usize = 500;
/// A kernel tells of each refused fork, and a fork bomb has many.
const LIMIT_GAP: Duration = Duration::from_secs(5);

/// Lets a burst through, and after that one for each gap.
#[derive(Default)]
pub struct Allowance(Cell<Option<Instant>>);

impl Allowance {
    fn take(&self, gap: Duration, burst: u32) -> bool {
        let (now, paid_until) = (Instant::now(), self.0.get());
        let paid_until = paid_until.map_or(now, |until| until.max(now)) + gap;
        let is_allowed = paid_until <= now + gap * burst;
        is_allowed.then(|| self.0.set(Some(paid_until))).is_some()
    }
}

pub fn bounded(text: &str) -> String {
    format!("{:.LONGEST_MESSAGE$}", printable(text))
}

impl Authority {
    /// Returns the event with its cursor. A full disk loses it, and followers are told of no gap.
    pub(super) fn record(&self, event: Event) -> Event {
        let cursor = self.seats.ledger.add_event(&event).unwrap_or_default();
        self.seats.unsynced.notify_one();
        self.recorded.notify_waiters();
        Event { cursor, ..event }
    }

    fn events_after(&self, caller: &Caller, asked: Events) -> Result<EventsReply> {
        let ((before_oldest, newest), since) = (self.seats.ledger.event_span()?, asked.since.unwrap_or(Timestamp::MIN));
        let lost = asked.after.filter(|after| !(before_oldest..=newest).contains(after));
        let after = asked.after.filter(|_| lost.is_none()).unwrap_or(before_oldest);
        let mut events = self.seats.ledger.events(caller.only_owner(), after, since, BATCH)?;
        let more = events.len() == BATCH as usize;
        let cursor = events.last().filter(|_| more).map_or(newest, |last| last.cursor);
        if let Some(lost) = lost {
            let message =
                format!("the cursor {lost} is older than any event that is kept, or is unknown; the oldest follow");
            let hint = Some("`seat list --all` shows how things stand".to_owned());
            events.insert(0, Event { cursor: before_oldest, hint, ..Event::new("missed", None, message) });
        }
        Ok(EventsReply { events, cursor, more })
    }

    /// A follower is fed from the ledger, so one that reads slowly costs no memory.
    pub(super) async fn events(&self, caller: &Caller, mut asked: Events, line: &mut Line<'_>) -> Result<Answer> {
        for round in 0u64.. {
            let (recorded, reply) = (self.recorded.notified(), self.events_after(caller, asked)?);
            if !asked.follow {
                return Ok(Answer::Events(reply));
            }
            let more = reply.more;
            asked.after = Some(reply.cursor);
            if round == 0 || !reply.events.is_empty() {
                line.progress(Answer::Events(reply)).await;
            }
            if more { tokio::task::yield_now().await } else { recorded.await }
        }
        unreachable!("a follower ends this by leaving")
    }

    /// For what an administrator should find in the journal too.
    pub(super) fn announce(&self, event: Event) -> Event {
        tracing::warn!(
            event = event.kind,
            owner = event.owner_uid,
            handle = event.handle,
            "{}: {}",
            event.kind,
            event.message
        );
        self.record(event)
    }

    /// For what a seat's program can cause at will.
    pub(super) fn pass_on(self: &Rc<Self>, live: &Live, event: Event) {
        if live.events.take(EVENT_GAP, EVENT_BURST) {
            // With the seat as it is now in the ledger, the next authority does not tell of this again.
            let _ = self.seats.save(live);
            self.notify(live, self.record(event));
        }
    }

    pub(super) fn notify(self: &Rc<Self>, live: &Live, event: Event) {
        let Some((notice, (spec, credentials))) = event.notice().and_then(|notice| Some((notice, live.to_notify()?)))
        else {
            return;
        };
        if !live.has_ended() && !live.notifications.take(NOTIFICATION_GAP, NOTIFICATION_BURST) {
            return;
        }
        let (authority, seat, busy) = (self.clone(), live.seat(), self.business.begin());
        tokio::task::spawn_local(async move {
            let id = seat.id();
            let delivered = async {
                let owner = account(id.owner, Some(credentials)).await?;
                let settings = spec.settings_file(&owner.home);
                let mut notifier = authority.spawner.spawn(Spawn::Notifier, &authority.scopes).await?;
                notifier.put(&Notification { owner, settings, notice, event, seat });
                let answer = tokio::time::timeout(NOTIFIER_DEADLINE, notifier.receive::<Option<Error>>()).await;
                answer.context("it hung")?.context("it died")?.map_or(Result::Ok(()), Err)
            };
            if let Err(error) = delivered.await {
                let message = format!("notify.command failed for {}: {}", id.handle(), bounded(&error.message));
                authority.record(Event::new("notify-failed", Some(&id), message));
            }
            drop(busy);
        });
    }

    /// Tells of what differs between two sights of a living seat.
    pub(super) fn tell_of_change(self: &Rc<Self>, live: &Live, before: &Seat, now: &Seat) {
        let event = |kind: &str, news: &str| Event::new(kind, Some(&live.id), format!("{} {news}", now.handle));
        match (before.state, now.state) {
            _ if before.pid.is_none() => drop(self.record(event("started", "has started"))),
            (State::Running, State::Paused) => self.pass_on(live, event("paused", "is paused")),
            (State::Paused, State::Running) => self.pass_on(live, event("resumed", "is running again")),
            _ => {}
        }
        if now.reports && (before.reports, before.activity) != (true, now.activity) {
            let (kind, said) = (word(now.activity), now.message.as_ref().map(|said| format!(": {}", bounded(said))));
            self.pass_on(live, event(&kind, &format!("is {kind}{}", said.unwrap_or_default())));
        }
    }

    /// Tells of the hits that are new since `told`.
    pub(super) fn tell_of_limits(self: &Rc<Self>, live: &Live, hits: &LimitHits) {
        let told = live.told_hits.replace(hits.clone());
        for (count, before, what, option) in [
            (hits.memory, told.memory, "processes killed at its memory limit", "--memory"),
            (hits.tasks, told.tasks, "forks refused at its tasks limit", "--tasks"),
        ] {
            if let Some(count) = count.filter(|&count| count > before.unwrap_or(0)) {
                let event = Event::new("limit", Some(&live.id), format!("{} has had {count} {what}", live.id.handle()));
                self.pass_on(live, Event { hint: Some(format!("launch it with a higher {option}")), ..event });
            }
        }
    }

    pub(super) async fn watch_limits(self: &Rc<Self>, live: &Live) {
        let cgroup = live.seat().cgroup.and_then(|name| self.scopes.cgroup_named(&name));
        if let Some((cgroup, watch)) = cgroup.and_then(|cgroup| Some((cgroup.clone(), cgroup.watch_limits()?))) {
            while watch.changed().await.is_ok() && cgroup.exists() {
                let hits = cgroup.usage().limit_hits;
                let is_news =
                    (hits.memory, hits.tasks) != (live.told_hits.borrow().memory, live.told_hits.borrow().tasks);
                self.tell_of_limits(live, &hits);
                tokio::time::sleep(if is_news { LIMIT_GAP } else { LIMIT_GAP / 25 }).await;
            }
        }
        std::future::pending().await
    }
}

/// The event for a seat's end.
pub fn ending(seat: &Seat) -> Event {
    let how = match (&seat.exit, &seat.error) {
        (Some(exit), _) => format!("status {}, {}", exit.status(), word(exit.reason)),
        (_, error) => bounded(error.as_ref().map_or("", |error| &error.message)),
    };
    let (state, hint) = (word(seat.state), seat.error.as_ref().and_then(|error| error.hint.as_deref()).map(bounded));
    Event { exit: seat.exit, hint, ..Event::new(&state, Some(&seat.id()), format!("{} {state}: {how}", seat.handle)) }
}
