//! Whether a silent seat is computing. That is only measured when someone asks, so that an idle
//! host has no timer running.

use std::cell::LazyCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Authority;
use super::seats::Live;
use crate::model::{Activity, Seat, State};
use crate::scope::ProcessTree;

/// A seat that uses more than one part in this many of a core is working.
const BUSY_SHARE: u32 = 20;

/// How far back "now" reaches. A seat that has used less than its share of this since it was last
/// looked at is idle, with no need to watch it.
const RECENT: Duration = Duration::from_secs(1);
const WATCH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Sample {
    at: Instant,
    used: Duration,
    was_working: bool,
}

impl Authority {
    /// Judges each of `silent` against its last sample, and returns those that must be watched to tell.
    fn judge(&self, living: &[Rc<Live>], silent: Vec<usize>, watched: bool, activities: &mut [Activity]) -> Vec<usize> {
        let (tree, now, mut doubtful) = (LazyCell::new(ProcessTree::read), Instant::now(), Vec::new());
        for index in silent {
            let live = &living[index];
            let used = live.look(|seat| match &seat.cgroup {
                Some(name) => live.meter.get_or_init(|| self.scopes.cgroup_named(name)?.cpu_meter()).as_ref()?.read(),
                None => Some(tree.cpu_time(seat.keeper_pid?.try_into().ok()?)),
            });
            let Some(used) = used else {
                activities[index] = Activity::Unknown;
                continue;
            };
            let last = live.cpu.get();
            let span = last.map_or(Duration::MAX, |last| now - last.at);
            let is_busy =
                used.saturating_sub(last.map_or(Duration::ZERO, |last| last.used)) > span.min(RECENT) / BUSY_SHARE;
            let sample = match last {
                Some(last) if span < WATCH && !watched => last,
                _ => Sample { at: now, used, was_working: is_busy && (watched || span <= RECENT) },
            };
            live.cpu.set(Some(sample));
            if sample.was_working {
                activities[index] = Activity::Working;
            } else if is_busy && span > RECENT {
                doubtful.push(index);
            }
        }
        doubtful
    }

    /// The activity of each, in order.
    pub(super) async fn measure_activity(&self, living: &[Rc<Live>]) -> Vec<Activity> {
        let mut activities: Vec<_> = living.iter().map(|live| live.look(|seat| seat.activity)).collect();
        let is_silent =
            |seat: &Seat| (seat.state, seat.activity, seat.reports) == (State::Running, Activity::Idle, false);
        let silent = (0..living.len()).filter(|&index| living[index].look(is_silent)).collect();
        let doubtful = self.judge(living, silent, false, &mut activities);
        if !doubtful.is_empty() {
            tokio::time::sleep(WATCH).await;
            self.judge(living, doubtful, true, &mut activities);
        }
        activities
    }
}
