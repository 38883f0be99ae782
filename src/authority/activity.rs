//! Whether a silent seat is computing. That is only measured when someone asks, so that an idle
//! host has no timer running.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use super::Authority;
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
    fn cpu_times(&self, seats: &[&mut Seat]) -> Vec<Option<Duration>> {
        let tree = LazyCell::new(ProcessTree::read);
        let used = |seat: &&mut Seat| match &seat.cgroup {
            Some(name) => self.scopes.cgroup_named(name)?.cpu_time(),
            None => Some(tree.cpu_time(seat.keeper_pid?.try_into().ok()?)),
        };
        seats.iter().map(used).collect()
    }

    /// Judges each seat against its last sample, and returns those that must be watched to tell.
    fn judge<'a>(&self, seats: Vec<&'a mut Seat>, watched: bool) -> Vec<&'a mut Seat> {
        let (times, now, mut doubtful) = (self.cpu_times(&seats), Instant::now(), Vec::new());
        for (seat, used) in seats.into_iter().zip(times) {
            let Some((live, used)) = self.seats.live(&seat.generation).zip(used) else {
                seat.activity = Activity::Unknown;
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
                seat.activity = Activity::Working;
            } else if is_busy && span > RECENT {
                doubtful.push(seat);
            }
        }
        doubtful
    }

    pub(super) async fn measure_activity(&self, seats: &mut [Seat]) {
        let is_silent =
            |seat: &&mut Seat| (seat.state, seat.activity, seat.reports) == (State::Running, Activity::Idle, false);
        let doubtful = self.judge(seats.iter_mut().filter(is_silent).collect(), false);
        if !doubtful.is_empty() {
            tokio::time::sleep(WATCH).await;
            self.judge(doubtful, true);
        }
    }
}
