//! What a sweep should do next, given every task.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::machine::Happening;
use super::model::{Cause, Hold, Need, Pair, Phase, Task};
use crate::config::TaskSettings;
use crate::model::OsText;

/// Slow work, which is done beside the sweeps. Each can be cut short and done again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Start,
    Stop,
    Harvest,
    Land,
}

#[derive(Debug)]
pub enum Step {
    Tell(Happening),
    Do(Job),
}

#[derive(Clone)]
pub struct Board<'a> {
    tasks: &'a [Task],
    by_id: HashMap<i64, &'a Task>,
    /// Those whose scopes are taken. One that is landing counts, so that the next starts from its work.
    occupying: Vec<&'a Task>,
}

fn is_due(task: &Task, now: Timestamp) -> bool {
    task.hold.as_ref().is_none_or(|hold| hold.until <= now)
}

impl<'a> Board<'a> {
    pub fn new(tasks: &'a [Task]) -> Self {
        let occupies =
            |task: &&Task| task.is_claimed() || (matches!(task.phase, Phase::Landing { .. }) && task.hold.is_none());
        let occupying = tasks.iter().filter(|task| !task.scope.is_empty()).filter(occupies).collect();
        Self { tasks, by_id: tasks.iter().map(|task| (task.id, task)).collect(), occupying }
    }

    pub fn get(&self, id: i64) -> Option<&'a Task> {
        self.by_id.get(&id).copied()
    }

    /// The tasks that `task` comes after, as far as they are still there.
    pub fn predecessors(&self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.after.iter().filter_map(|id| self.by_id.get(id).copied())
    }

    /// The other task that keeps a waiting one from starting, and how.
    pub fn obstacle(&self, task: &'a Task) -> Option<String> {
        if let Some(earlier) = self.predecessors(task).find(|earlier| earlier.is_open()) {
            return Some(format!("it comes after {}, which is {}", earlier.name, earlier.state()));
        }
        let rival = self.occupying.iter().find(|other| other.id != task.id && other.overlaps(task))?;
        Some(format!("its scope overlaps that of {}", rival.name))
    }

    /// `busy` has the jobs under way. `commits` is asked only of tasks that wait for one to move.
    pub fn plan(
        &self,
        rules: &TaskSettings,
        busy: &HashMap<i64, Job>,
        mut commits: impl FnMut(&Task) -> Option<Pair>,
        now: Timestamp,
    ) -> Vec<(i64, Step)> {
        let mut steps = Vec::new();
        for task in self.tasks.iter().filter(|task| !busy.contains_key(&task.id) && is_due(task, now)) {
            let step = match &task.phase {
                Phase::Starting => Some(Step::Do(Job::Start)),
                Phase::Running { stopping: Some(_), .. } => Some(Step::Do(Job::Stop)),
                Phase::Harvesting(_) => Some(Step::Do(Job::Harvest)),
                Phase::Failed { base, .. } => {
                    commits(task).filter(|now| now.base != *base).map(|_| Step::Tell(Happening::Moved))
                }
                Phase::NeedsYou(Need { judged: Some(judged), cause, .. }) => {
                    // A base that moves mends no conflict that a run has failed to mend.
                    let counts_base = task.work.is_none() || *cause == Cause::BaseRed;
                    let has_moved =
                        |now: &Pair| now.branch != judged.branch || (counts_base && now.base != judged.base);
                    commits(task).filter(has_moved).map(|_| Step::Tell(Happening::Moved))
                }
                _ => None,
            };
            steps.extend(step.map(|step| (task.id, step)));
        }
        steps.extend(self.landings(busy, now).map(|task| (task.id, Step::Do(Job::Land))));
        steps.extend(self.clone().starts(rules, now));
        steps
    }

    /// The oldest ticket of each repository in which nothing is being landed.
    fn landings(&self, busy: &HashMap<i64, Job>, now: Timestamp) -> impl Iterator<Item = &'a Task> {
        let landing = busy.iter().filter(|(_, job)| **job == Job::Land).filter_map(|(id, _)| self.by_id.get(id));
        let mut taken: HashSet<_> = landing.map(|task| &task.repository).collect();
        let ticket = |task: &'a Task| match task.phase {
            Phase::Landing { since } if is_due(task, now) && !busy.contains_key(&task.id) => Some((since, task)),
            _ => None,
        };
        let mut tickets: Vec<_> = self.tasks.iter().filter_map(ticket).collect();
        tickets.sort_by_key(|(since, task)| (*since, task.id));
        tickets.into_iter().map(|(_, task)| task).filter(move |task| taken.insert(&task.repository))
    }

    /// While a repository has a shared hold, one of its tasks tries for them all.
    fn starts(mut self, rules: &TaskSettings, now: Timestamp) -> Vec<(i64, Step)> {
        let mut shared = HashMap::<&OsText, &Hold>::new();
        for (task, hold) in
            self.tasks.iter().filter_map(|task| Some((task, task.hold.as_ref().filter(|hold| hold.is_shared)?)))
        {
            let latest = shared.entry(&task.repository).or_insert(hold);
            *latest = std::cmp::max_by_key(*latest, hold, |hold| hold.until);
        }
        let mut trying: HashSet<_> =
            self.tasks.iter().filter(|task| task.phase == Phase::Starting).map(|task| &task.repository).collect();
        // A harvest that is held runs nothing, so it takes no other task's turn.
        let takes_a_turn =
            |task: &&Task| task.is_claimed() && !(matches!(task.phase, Phase::Harvesting(_)) && task.hold.is_some());
        let (mut room, mut steps) =
            (rules.jobs.saturating_sub(self.tasks.iter().filter(takes_a_turn).count()), Vec::new());
        for task in self.tasks.iter().filter(|task| task.phase == Phase::Waiting) {
            if let Some(dropped) =
                self.predecessors(task).find(|earlier| matches!(earlier.phase, Phase::Dropped { was_open: true, .. }))
            {
                steps.push((
                    task.id,
                    Step::Tell(Happening::Orphaned(
                        dropped.id,
                        format!("it comes after {}, which was dropped", dropped.name),
                    )),
                ));
                continue;
            }
            let happening = match shared.get(&task.repository) {
                _ if room == 0 || !is_due(task, now) || self.obstacle(task).is_some() => continue,
                Some(hold)
                    if hold.until > now
                        && task.hold.as_ref().is_none_or(|own| own.is_shared && own.why != hold.why) =>
                {
                    Happening::HeldToo((*hold).clone())
                }
                Some(hold) if hold.until > now || !trying.insert(&task.repository) => continue,
                _ => {
                    room -= 1;
                    self.occupying.push(task);
                    Happening::Claimed
                }
            };
            steps.push((task.id, Step::Tell(happening)));
        }
        steps
    }
}
