//! Whether the host has room for one more seat.

use crate::config::Admission;
use crate::model::{Bytes, Gauge, LimitRequest, seats};

const PRESSURES: [&str; 3] = ["memory", "io", "cpu"];

/// The host at one moment. What it cannot measure is `None`, and is in nobody's way.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub seats: u32,
    /// Those admitted so lately that they do not show in the figures yet.
    pub young_seats: u32,
    pub slice_tasks: Option<Gauge>,
    /// Without the page cache, which gives way.
    pub slice_memory: Option<Gauge>,
    pub memory: Option<Gauge>,
    pub disk: Option<Gauge>,
    /// The percentage of the last 10 s in which tasks stalled, for each of [`PRESSURES`].
    pub pressure: [Option<f32>; 3],
}

/// Which pressures have passed their limit, and not yet fallen to half of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressed([bool; 3]);

fn pressure_limits(rules: &Admission) -> [u32; 3] {
    [rules.max_memory_pressure.0, rules.max_io_pressure.0, rules.max_cpu_pressure.0]
}

impl Pressed {
    pub fn next(self, rules: &Admission, host: &Host) -> Self {
        Self(std::array::from_fn(|kind| {
            let limit = pressure_limits(rules)[kind] as f32;
            let threshold = if self.0[kind] && limit < 100.0 { limit / 2.0 } else { limit };
            host.pressure[kind].is_some_and(|pressure| pressure > threshold)
        }))
    }
}

impl Gauge {
    fn free(self) -> u64 {
        self.most.saturating_sub(self.used)
    }

    /// Whether the young seats and one more can each grow by `each`, and leave `spare`. However small
    /// the whole is, an empty one has room.
    fn lacks(self, each: u64, host: &Host, spare: u64) -> bool {
        self.free() < each.min(self.most / 4).saturating_mul(u64::from(host.young_seats) + 1).saturating_add(spare)
    }
}

/// Why no seat can start now, if none can.
pub fn obstacle(rules: &Admission, host: &Host, pressed: Pressed) -> Option<String> {
    let growing = match host.young_seats {
        0 => String::new(),
        young => format!(", and {young} new seats have yet to grow"),
    };
    if host.seats >= rules.max_seats {
        return Some(format!("the host has {}, and admission.max_seats is {}", seats(host.seats), rules.max_seats));
    }
    if let Some(tasks) = host.slice_tasks.filter(|tasks| tasks.lacks(rules.seat_tasks.into(), host, 0)) {
        return Some(format!("agent.slice has {} of its {} tasks{growing}", tasks.used, tasks.most));
    }
    if let Some(memory) = host.slice_memory.filter(|memory| memory.lacks(rules.seat_memory.0, host, 0)) {
        return Some(format!(
            "agent.slice has {} of its {} of memory{growing}",
            Bytes(memory.used),
            Bytes(memory.most)
        ));
    }
    let lacks_memory =
        |memory: &Gauge| memory.lacks(rules.seat_memory.0, host, rules.min_free_memory.bytes(memory.most));
    if let Some(memory) = host.memory.filter(lacks_memory) {
        return Some(format!("the host has only {} of memory available{growing}", Bytes(memory.free())));
    }
    if let Some(disk) = host.disk.filter(|disk| disk.free() < rules.least_free_disk(disk.most)) {
        return Some(format!("the disk for homes and logs has only {} free", Bytes(disk.free())));
    }
    let kind = pressed.0.iter().position(|&is_pressed| is_pressed)?;
    Some(format!(
        "{} pressure has passed {}%, and must fall to half of that",
        PRESSURES[kind],
        pressure_limits(rules)[kind]
    ))
}

/// Why a seat with these limits could never have what it asks for, if it could not.
pub fn never_fits(asked: &LimitRequest, host: &Host) -> Option<String> {
    let memory = asked.memory.zip(host.memory).map(|(asked, memory)| (asked.bytes(memory.most), memory.most));
    if let Some((asked, most)) = memory.filter(|(asked, most)| asked > most) {
        return Some(format!("--memory is {}, and the host has {}", Bytes(asked), Bytes(most)));
    }
    let (asked, tasks) = asked.tasks.zip(host.slice_tasks).filter(|(asked, tasks)| u64::from(*asked) > tasks.most)?;
    Some(format!("--tasks is {asked}, and all of agent.slice has {}", tasks.most))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn idle(memory: u64, tasks: u64) -> Host {
        let empty = |most| Some(Gauge { used: 0, most });
        Host {
            seats: 0,
            young_seats: 0,
            slice_tasks: empty(tasks),
            slice_memory: empty(memory / 5 * 4),
            memory: Some(Gauge { used: memory / 2, most: memory }),
            disk: Some(Gauge { used: memory * 9, most: memory * 10 }),
            pressure: [Some(1.0), Some(20.0), Some(100.0)],
        }
    }

    #[test]
    fn pressure_closes_at_its_limit_and_opens_at_half() {
        let (rules, mut pressed) = (Admission::for_host(8 << 30), Pressed::default());
        let closed = [39.0, 41.0, 39.0, 21.0, 19.0, 39.0].map(|pressure| {
            let host = Host { pressure: [Some(pressure), None, None], ..idle(8 << 30, 16_384) };
            pressed = pressed.next(&rules, &host);
            obstacle(&rules, &host, pressed).is_some()
        });
        assert_eq!(closed, [false, true, true, true, false, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_healthy_host_of_any_size_admits(megabytes in 128..4_000_000u64, tasks in 8..100_000u64) {
            let (rules, host) = (Admission::for_host(megabytes << 20), idle(megabytes << 20, tasks));
            prop_assert_eq!(obstacle(&rules, &host, Pressed::default().next(&rules, &host)), None);
        }

        #[test]
        fn a_burst_is_admitted_only_as_far_as_it_can_grow(gigabytes in 1..512u64, tasks in 256..20_000u64, used in 0..20_000u64) {
            let (rules, mut host) = (Admission::for_host(gigabytes << 30), idle(gigabytes << 30, tasks));
            host.slice_tasks = Some(Gauge { used, most: tasks });
            while obstacle(&rules, &host, Pressed::default()).is_none() {
                (host.seats, host.young_seats) = (host.seats + 1, host.young_seats + 1);
            }
            let seats = u64::from(host.seats);
            prop_assert!(host.seats <= rules.max_seats);
            prop_assert!(seats * u64::from(rules.seat_tasks) <= tasks.saturating_sub(used));
            prop_assert!(seats * rules.seat_memory.0 <= gigabytes << 29);
        }
    }
}
