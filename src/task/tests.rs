//! The machine and the planner together, in a world that does whatever it likes.

use std::collections::HashMap;

use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::config::TaskSettings;
use crate::model::{Code, Error, Generation, Span};

fn task(id: i64, scope: u8, after: Option<i64>) -> Task {
    let mut task =
        Task::new(id, format!("t{id}").parse().unwrap(), "/r".into(), "/r/.git".into(), "b".into(), "main".into());
    task.scope =
        [None, Some("a"), Some("a/b"), Some("c")][usize::from(scope % 4)].into_iter().map(Into::into).collect();
    Task { work: Some(Work::default()), after: after.into_iter().collect(), ..task }
}

struct World {
    tasks: Vec<Task>,
    rules: TaskSettings,
    busy: HashMap<i64, Job>,
    base: u32,
    now: Timestamp,
    /// For each task, its failures, and the base that its last failed run began on.
    failures: HashMap<i64, (u32, String)>,
}

impl World {
    fn pair(&self) -> Pair {
        Pair { base: self.base.to_string(), branch: None }
    }

    fn tell(&mut self, id: i64, happening: Happening) {
        let task = &mut self.tasks[id as usize];
        let (retries, is_hold) =
            (task.counts.retries, matches!(happening, Happening::Erred(_) | Happening::HeldToo(_)));
        let was_failed = matches!(task.phase, Phase::Failed { .. });
        task.apply(happening, &self.rules, self.now);
        assert!(!is_hold || task.counts.retries == retries, "a hold spent a retry");
        if !was_failed && matches!(task.phase, Phase::Failed { .. }) {
            let failures = self.failures.entry(id).or_default();
            *failures = (failures.0 + 1, task.runs.last().unwrap().commits.base.clone());
            assert!(failures.0 <= 2, "a third retry");
        }
        if was_failed && task.phase == Phase::Waiting {
            assert_ne!(self.failures[&id].1, self.base.to_string(), "a retry on the same base");
        }
    }

    fn sweep(&mut self) {
        let pair = self.pair();
        for (id, step) in Board::new(&self.tasks).plan(&self.rules, &self.busy, |_| Some(pair.clone()), self.now) {
            match step {
                Step::Tell(happening) => self.tell(id, happening),
                Step::Do(job) => assert!(self.busy.insert(id, job).is_none(), "two jobs for one task"),
            }
        }
        let claimed: Vec<_> = self.tasks.iter().filter(|task| task.is_claimed()).collect();
        assert!(claimed.iter().filter(|task| !matches!(task.phase, Phase::Harvesting(_))).count() <= self.rules.jobs);
        assert!(claimed.iter().all(|one| claimed.iter().all(|other| one.id == other.id || !one.overlaps(other))));
        assert!(claimed.iter().flat_map(|task| &task.after).all(|&id| !self.tasks[id as usize].is_open()));
        assert!(self.busy.values().filter(|job| **job == Job::Land).count() <= 1);
    }

    /// Moves one task on, well if `luck` is 0.
    fn advance(&mut self, id: i64, luck: u8) {
        let task = &self.tasks[id as usize];
        let why = format!("status 1: {}", char::from(b'a' + luck));
        let happening = match (self.busy.remove(&id), luck) {
            (Some(_), 1) => Happening::Erred(Error::new(Code::LookupFailed, "")),
            (Some(_), 2) => Happening::Erred(Error::new(Code::AuthorityUnavailable, "")),
            (Some(Job::Start), _) => Happening::Started {
                generation: Generation::from_random([task.next_run() as u8; 8]),
                commits: self.pair(),
            },
            (Some(Job::Harvest), _) => Happening::Harvested(Harvest::default()),
            (Some(Job::Land), 3) => {
                Happening::Judged(Verdict::SentBack { cause: Cause::Conflict, why, judged: self.pair() })
            }
            (Some(Job::Land), _) => {
                self.base += 1;
                Happening::Judged(Verdict::Landed(String::new()))
            }
            (_, luck) => {
                let end = [End::Finished, End::Later, End::Tripped(why.clone()), End::Stranded(why.clone())];
                let end = end.get(usize::from(luck)).cloned().unwrap_or(End::Failed(why));
                let Some(run) = task.runs.last() else { return };
                Happening::Seen(run.generation.clone(), Sight::Ended(end, true))
            }
        };
        self.tell(id, happening);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_rules_hold_whatever_happens_and_every_task_comes_to_rest_once_the_world_behaves(
        shapes in prop::collection::vec((0..4u8, prop::option::weighted(0.2, 0..8i64)), 8),
        moves in prop::collection::vec((0..11i64, 0..8u8), 0..300),
        jobs in 1..4usize,
    ) {
        let tasks = shapes.iter().zip(0..).map(|(&(scope, after), id)| task(id, scope, after.filter(|&after| after < id))).collect();
        let rules = TaskSettings { jobs, land: true, ..TaskSettings::default() };
        let mut world = World { tasks, rules, busy: HashMap::new(), base: 0, now: Timestamp::UNIX_EPOCH, failures: HashMap::new() };
        for (who, luck) in moves {
            match who {
                // The watch is killed, with its jobs.
                8 => world.busy.clear(),
                9 => world.base += 1,
                10 => world.now = Span::seconds(10).after(world.now),
                id => world.advance(id, luck),
            }
            world.sweep();
        }
        for _ in 0..200 {
            (world.now, world.base) = (Span::seconds(1000).after(world.now), world.base + 1);
            (0..8).for_each(|id| world.advance(id, 0));
            world.sweep();
        }
        let board = Board::new(&world.tasks);
        for task in &world.tasks {
            let is_behind_another = task.phase == Phase::Waiting && board.predecessors(task).any(Task::is_open);
            prop_assert!(["landed", "needs-you"].contains(&task.state()) || is_behind_another, "{task:?}");
            prop_assert_eq!(&serde_json::from_value::<Task>(serde_json::json!(task)).unwrap(), task);
        }
    }
}

#[test]
fn a_breaker_tells_a_dead_start_from_a_silent_one_and_from_one_that_went_idle() {
    let at = |seconds| Span::seconds(seconds).after(Timestamp::UNIX_EPOCH);
    let stop_for = |sights: &[(u64, u64, Option<u64>)]| {
        let (mut task, rules, generation) =
            (task(0, 0, None), TaskSettings::default(), Generation::from_random([0; 8]));
        task.apply(Happening::Claimed, &rules, at(0));
        task.apply(Happening::Started { generation: generation.clone(), commits: Pair::default() }, &rules, at(0));
        for &(now, cpu_millis, printed) in sights {
            let (cpu_usec, printed_at) = (cpu_millis * 1000, printed.map(at));
            let vitals =
                Vitals { started_at: at(0), cpu_usec, printed_at, is_excused: false, says_done: false, question: None };
            task.apply(Happening::Seen(generation.clone(), Sight::Living(vitals)), &rules, at(now));
        }
        let Phase::Running { stopping, .. } = task.phase else { unreachable!() };
        stopping
    };
    assert!(matches!(stop_for(&[(121, 20, None)]), Some(End::Failed(why)) if why.contains("no sign of life")));
    assert_eq!(stop_for(&[(121, 900, None), (1900, 90_000, None), (3600, 90_100, None)]), None);
    assert!(matches!(stop_for(&[(10, 20, Some(5)), (1806, 500, Some(5))]), Some(End::Tripped(_))));
}
