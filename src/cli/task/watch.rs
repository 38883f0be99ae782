//! `seat task watch`. One watch acts, and any other stands by until that one has gone.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::tips::Tips;
use super::{attempt, judge, observe, show};
use crate::cli::session::Session;
use crate::cli::{events, output, stop};
use crate::config::TaskSettings;
use crate::lock::Lock;
use crate::model::{Code, Error, Result, Span};
use crate::protocol::api::{Exact, List, Request, Seats};
use crate::task::{Board, Happening, Job, Phase, Step, Store, Task};

/// Nothing announces that a command has changed the store.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Default, clap::Args)]
pub struct Args {
    /// Leave once nothing is running, held or able to start
    #[arg(long)]
    until_idle: bool,
    /// How many tasks run at once [default: tasks.jobs, or 4]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
}

/// A job's result; or, with no task, word that a seat has changed.
type News = Option<(i64, Option<Happening>)>;

pub struct Watch {
    session: Session,
    pub store: Store,
    rules: TaskSettings,
    jobs: Option<u16>,
    /// `seat land` runs no task.
    only_lands: bool,
    lock: Option<Lock>,
    busy: HashMap<i64, Job>,
    tips: Tips,
    news: (Sender<News>, Receiver<News>),
    trouble: Option<Error>,
}

pub fn say_if_absent(store: &Store) {
    if !Lock::open(&store.watch_lock(), None).is_ok_and(|lock| lock.is_held()) {
        output::say("no watch is running; start `seat task watch`, or `systemctl --user start seat-task-watch`");
    }
}

fn carry_out(
    session: &mut Session,
    job: Job,
    task: &Task,
    earlier: &[String],
    rules: &TaskSettings,
) -> Result<Option<Happening>> {
    Ok(match (job, task.runs.last()) {
        (Job::Start, _) => Some(attempt::start(session, task, earlier, rules)?),
        (Job::Harvest, _) => Some(attempt::harvest(session, task, rules)?),
        (Job::Land, _) => Some(Happening::Judged(judge::land(session, task, rules)?)),
        (Job::Stop, run) => {
            let exact = run.map(|run| Exact { name: task.seat_name(), generation: run.generation.clone() });
            exact.map(|exact| stop::stop(session, exact, None)).transpose()?.and(None)
        }
    })
}

impl Watch {
    pub fn new(session: Session, args: &Args, only_lands: bool) -> Result<Self> {
        let (store, rules) = (Store::open()?, session.settings()?.tasks);
        let (busy, tips, news) = (HashMap::new(), Tips::default(), mpsc::channel());
        Ok(Self { session, store, rules, jobs: args.jobs, only_lands, lock: None, busy, tips, news, trouble: None })
    }

    /// Returns whether anything changed.
    fn tell(&self, happenings: Vec<(i64, Happening)>) -> Result<bool> {
        let apply = |(id, happening): (i64, Happening)| {
            let Some(before) = self.store.get(id)? else { return Ok(None) };
            let mut task = before.clone();
            task.apply(happening, &self.rules, Timestamp::now());
            (task != before).then(|| self.store.put(&task).map(|()| (before, task))).transpose()
        };
        let told = (!happenings.is_empty())
            .then(|| self.store.change(|| happenings.into_iter().map(apply).collect::<Result<Vec<_>>>()));
        let changes: Vec<_> = told.transpose()?.into_iter().flatten().flatten().collect();
        for (before, task) in changes.iter().filter(|_| !self.only_lands) {
            let is_running = |task: &Task| matches!(task.phase, Phase::Running { .. });
            let is_news = if task.state() == "running" {
                is_running(task) && !is_running(before)
            } else {
                task.state() != before.state()
            };
            is_news.then(|| output::say(show::line(&Board::new(&[]), task)));
        }
        Ok(!changes.is_empty())
    }

    fn begin(&mut self, job: Job, task: &Task, earlier: Vec<String>) {
        let (global, rules, task, news) =
            (self.session.global(), self.rules.clone(), task.clone(), self.news.0.clone());
        self.busy.insert(task.id, job);
        std::thread::spawn(move || {
            let outcome =
                Session::new(global).and_then(|mut session| carry_out(&mut session, job, &task, &earlier, &rules));
            // A stop that fails is tried again at once, unless this waits.
            (outcome.is_err() && job == Job::Stop).then(|| std::thread::sleep(rules.sweep.0));
            news.send(Some((task.id, outcome.unwrap_or_else(|error| Some(Happening::Erred(error))))))
        });
    }

    /// Releases the claims whose seats are gone, and stops the seats of dropped tasks.
    fn observe(&mut self) -> Result<()> {
        let (tasks, mut seen) = (self.store.all()?, Vec::new());
        for (task, run) in tasks
            .iter()
            .filter(|task| matches!(task.phase, Phase::Running { .. }))
            .filter_map(|task| Some((task, task.runs.last()?)))
        {
            seen.extend(
                observe::sight(&mut self.session, task, run)?
                    .map(|sight| (task.id, Happening::Seen(run.generation.clone(), sight))),
            );
        }
        self.tell(seen)?;
        let dropped: Vec<_> =
            tasks.iter().filter(|task| matches!(task.phase, Phase::Dropped { .. })).map(Task::key_prefix).collect();
        if !dropped.is_empty() {
            let Seats { seats } =
                self.session.client.call(&Request::List(List { all: false, usage: false }))?.parameters;
            for seat in seats.iter().filter(|seat| {
                seat.key.as_ref().is_some_and(|key| dropped.iter().any(|prefix| key.starts_with(prefix)))
            }) {
                stop::stop(&mut self.session, Exact::of(seat), Some(Span::seconds(1)))?;
            }
        }
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        let observed = if self.only_lands { Ok(()) } else { self.observe() };
        loop {
            let tasks = self.store.all()?;
            let rules = TaskSettings { jobs: self.jobs.map_or(self.rules.jobs, usize::from), ..self.rules.clone() };
            let (board, mut happenings) = (Board::new(&tasks), Vec::new());
            for (id, step) in board.plan(&rules, &self.busy, |task| self.tips.pair(task), Timestamp::now()) {
                match (step, board.get(id)) {
                    (Step::Do(job), Some(task)) if job == Job::Land || !self.only_lands => {
                        self.begin(job, task, board.predecessors(task).map(|earlier| earlier.branch.clone()).collect());
                    }
                    (Step::Tell(happening), _) if !self.only_lands => happenings.push((id, happening)),
                    _ => {}
                }
            }
            if !self.tell(happenings)? {
                return observed;
            }
        }
    }

    fn take(&mut self, (id, happening): (i64, Option<Happening>)) -> Result<()> {
        self.busy.remove(&id);
        let mut happenings = Vec::new();
        if matches!(happening, Some(Happening::Started { .. })) {
            // It has got past whatever held the others of its repository.
            let tasks = self.store.all()?;
            let repository = tasks.iter().find(|task| task.id == id).map(|task| &task.repository);
            let is_freed = |task: &&Task| {
                Some(&task.repository) == repository && task.hold.as_ref().is_some_and(|hold| hold.is_shared)
            };
            happenings.extend(tasks.iter().filter(is_freed).map(|task| (task.id, Happening::Lifted)));
        }
        happenings.extend(happening.map(|happening| (id, happening)));
        self.tell(happenings).map(drop)
    }

    /// Sweeps if this is the watch that acts. Returns every task.
    pub fn turn(&mut self) -> Result<Vec<Task>> {
        if self.lock.is_none() {
            self.lock = match Lock::acquire(&self.store.watch_lock(), 0o600, Span::seconds(0), |_| {}) {
                Err(error) if error.code == Code::LockTimeout => None,
                acquired => Some(acquired?),
            };
        }
        // A mistake in the settings, or an authority that is down, ends no watch.
        let loaded = self.session.settings().map(|settings| self.rules = settings.tasks);
        let swept = if self.lock.is_some() { self.sweep() } else { Ok(()) };
        let trouble = loaded.and(swept).err();
        trouble.iter().filter(|&trouble| Some(trouble) != self.trouble.as_ref()).for_each(output::say);
        self.trouble = trouble;
        self.store.all()
    }

    /// Waits until there is cause for another turn.
    pub fn rest(&mut self) -> Result<()> {
        let is_waiting = self.lock.is_none() || self.trouble.is_some();
        let (version, until) = (
            self.store.version()?,
            Instant::now() + self.rules.sweep.0.min(if is_waiting { 4 * LOOK_EVERY } else { Duration::MAX }),
        );
        while let Some(left) = until
            .checked_duration_since(Instant::now())
            .filter(|_| self.store.version().is_ok_and(|now| now == version))
        {
            if let Ok(first) = self.news.1.recv_timeout(left.min(LOOK_EVERY)) {
                let all: Vec<_> = [first].into_iter().chain(self.news.1.try_iter()).flatten().collect();
                return all.into_iter().try_for_each(|news| self.take(news));
            }
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    fn wake_on_events(&self) {
        let (global, news) = (self.session.global(), self.news.0.clone());
        std::thread::spawn(move || {
            let is_a_runs = |handle: &String| handle.starts_with(Task::SEAT_PREFIX);
            events::keep_following(global, |event| {
                drop(event.handle.as_ref().is_some_and(is_a_runs).then(|| news.send(None)))
            })
        });
    }
}

/// What waits for something that no person has been asked for, and that may never come.
fn stalled(tasks: &[Task]) -> impl Iterator<Item = &Task> {
    tasks.iter().filter(|task| {
        task.hold.as_ref().is_some_and(|hold| !hold.is_stated) || matches!(task.phase, Phase::Failed { .. })
    })
}

pub fn run(session: Session, args: &Args) -> Result<u8> {
    let mut watch = Watch::new(session, args, false)?;
    watch.wake_on_events();
    let (mut last, mut changed_at, mut has_told) = (Vec::new(), Instant::now(), false);
    loop {
        let tasks = watch.turn()?;
        if watch.lock.is_none() && !std::mem::replace(&mut has_told, true) {
            output::say("another watch is running; this one takes over if that one ends");
        }
        let board = Board::new(&tasks);
        let can_start = |task| matches!(task, &Task { phase: Phase::Waiting, .. }) && board.obstacle(task).is_none();
        let is_active = |task: &Task| ["running", "landing"].contains(&task.state());
        if args.until_idle
            && !watch.is_busy()
            && !tasks.iter().any(|task| is_active(task) || task.state() == "held" || can_start(task))
        {
            return show::list(&watch.session).map(|()| 0);
        }
        // A run that only comes back to say "later" again is no change.
        let states: Vec<_> =
            tasks.iter().map(|task| if task.counts.holds > 0 { "held" } else { task.state() }).collect();
        let is_expected = |task: &Task| task.hold.as_ref().is_some_and(|hold| hold.is_stated);
        if states != last
            || stalled(&tasks).next().is_none()
            || states.iter().any(|state| ["running", "landing"].contains(state))
            || tasks.iter().any(is_expected)
        {
            (last, changed_at) = (states, Instant::now());
        } else if changed_at.elapsed() > watch.rules.stall.0 && !tasks.iter().any(is_active) {
            let waits: Vec<_> = stalled(&tasks).take(10).map(|task| show::line(&board, task)).collect();
            return Err(Error::new(
                Code::Stalled,
                format!("nothing has changed for {}: {}", watch.rules.stall, waits.join("; ")),
            )
            .hint("mend that, and start the watch again"));
        }
        watch.rest()?;
    }
}
