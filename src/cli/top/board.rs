//! What `seat top` knows, apart from how it is drawn.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use super::feed::News;
use crate::model::{Activity, Error, Health, Host, Seat, State};

pub const SAMPLES: usize = 8;

/// The last few measures of a seat, oldest first.
#[derive(Default)]
pub struct History {
    last: Option<(Instant, u64)>,
    /// In percent of a core.
    pub cpu: VecDeque<u64>,
    pub memory: VecDeque<u64>,
}

pub struct Place {
    pub host: Option<Host>,
    /// `None` until it has been heard from.
    pub health: Option<Result<Box<Health>, Error>>,
    pub seats: Vec<Seat>,
    pub histories: HashMap<String, History>,
}

#[derive(Default)]
pub struct Board {
    pub places: Vec<Place>,
    /// By handle, so that a key never lands on a seat that has slid under the cursor.
    pub chosen: Option<String>,
    pub screen: Option<(String, Vec<String>)>,
    pub remark: Option<String>,
    /// The seat that a `y` would stop.
    pub doomed: Option<String>,
}

pub fn has_hit_a_limit(seat: &Seat) -> bool {
    seat.usage.limit_hits.memory > Some(0) || seat.usage.limit_hits.tasks > Some(0)
}

pub fn needs_a_person(seat: &Seat) -> bool {
    seat.state == State::Running
        && (matches!(seat.activity, Activity::Blocked | Activity::Done) || has_hit_a_limit(seat))
}

impl History {
    fn add(&mut self, seat: &Seat, now: Instant) {
        let share = |((then, before), used): ((Instant, u64), u64)| {
            used.saturating_sub(before) * 100 / (now - then).as_micros().max(1) as u64
        };
        self.cpu.extend(self.last.zip(seat.usage.cpu_usec).map(share));
        self.memory.extend(seat.usage.memory_bytes);
        self.last = seat.usage.cpu_usec.map(|used| (now, used));
        for samples in [&mut self.cpu, &mut self.memory] {
            samples.drain(..samples.len().saturating_sub(SAMPLES));
        }
    }
}

impl Board {
    /// Those that need a person first, and those that wait last; each with the index of its place.
    pub fn rows(&self) -> Vec<(usize, &Seat)> {
        let mut rows: Vec<_> = self
            .places
            .iter()
            .enumerate()
            .flat_map(|(index, place)| place.seats.iter().map(move |seat| (index, seat)))
            .collect();
        rows.sort_by_key(|&(index, seat)| {
            let place = seat.waiting.as_ref().map(|waiting| waiting.place);
            (!needs_a_person(seat), seat.activity != Activity::Blocked, place, index, seat.created_at)
        });
        rows
    }

    pub fn position(&self, rows: &[(usize, &Seat)]) -> Option<usize> {
        rows.iter().position(|(_, seat)| Some(&seat.handle) == self.chosen.as_ref())
    }

    pub fn step(&mut self, by: isize) {
        let rows = self.rows();
        let to = self.position(&rows).map_or(0, |at| at.saturating_add_signed(by));
        self.chosen = rows.get(to).or(rows.last()).map(|(_, seat)| seat.handle.clone());
    }

    pub fn take(&mut self, index: usize, news: News) {
        let place = &mut self.places[index];
        match news {
            News::Screen { handle, lines } => self.screen = Some((handle, lines)),
            News::Trouble(error) => (place.health, place.seats) = (Some(Err(error)), Vec::new()),
            News::Seats { seats, health } => {
                let (mut old, now) = (std::mem::take(&mut place.histories), Instant::now());
                for seat in &seats {
                    let history = old.remove(&seat.handle).unwrap_or_default();
                    place.histories.entry(seat.handle.clone()).or_insert(history).add(seat, now);
                }
                (place.health, place.seats) = (Some(Ok(health)), seats);
            }
        }
        self.step(0);
    }
}
