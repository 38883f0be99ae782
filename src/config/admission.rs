//! The settings that say how much may run at once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Code, Error, LONGEST_WAIT, Memory, Patience, Percent, Result, Span};

pub fn host_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram as u64 * u64::from(system.mem_unit)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admission {
    pub max_seats: u32,
    pub max_seats_per_owner: u32,
    /// For each owner, in the queue for seats and in each pool's.
    pub max_queue: usize,
    pub wait: Span,
    /// What a new seat is expected to grow by, and within how long.
    pub seat_tasks: u32,
    pub seat_memory: Bytes,
    pub seat_growth: Span,
    pub min_free_memory: Memory,
    /// Unset means 256M, or a twentieth of a small disk.
    pub min_free_disk: Option<Memory>,
    pub max_memory_pressure: Percent,
    pub max_io_pressure: Percent,
    pub max_cpu_pressure: Percent,
}

impl Admission {
    pub fn for_host(memory: u64) -> Self {
        Self {
            max_seats: (memory >> 24).clamp(16, 4000) as u32,
            max_seats_per_owner: 1024,
            max_queue: 16_384,
            wait: Span::seconds(300),
            seat_tasks: 64,
            seat_memory: Bytes(192 << 20),
            seat_growth: Span::seconds(3),
            min_free_memory: Memory::Bytes(Bytes((memory / 20).min(1 << 30))),
            min_free_disk: None,
            max_memory_pressure: Percent(40),
            max_io_pressure: Percent(80),
            // A host that is building is always short of CPU, and agent.slice's weight deals with that.
            max_cpu_pressure: Percent(100),
        }
    }

    pub fn least_free_disk(&self, size: u64) -> u64 {
        self.min_free_disk.map_or((size / 20).min(256 << 20), |least| least.bytes(size))
    }

    /// How long a request may wait.
    pub fn bound(&self, patience: Patience) -> Result<Span> {
        if !(-100..=100).contains(&patience.priority) {
            return Err(Error::new(Code::Usage, "a priority is from -100 to 100"));
        }
        let wait = Some(patience.wait.unwrap_or(self.wait)).filter(|&wait| wait <= LONGEST_WAIT);
        wait.ok_or_else(|| Error::new(Code::Usage, "a wait is at most 30 days"))
    }

    pub fn check_queue(&self, waiting: usize) -> Result<()> {
        if waiting < self.max_queue {
            return Ok(());
        }
        Err(Error::new(
            Code::QueueFull,
            format!("the queue is full: {waiting} of yours wait, and admission.max_queue is {}", self.max_queue),
        )
        .hint("`seatctl queue` shows what they wait for"))
    }
}

impl Default for Admission {
    fn default() -> Self {
        Self::for_host(host_memory())
    }
}

/// How many commands each pool runs at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, u32>")]
pub struct Slots(pub BTreeMap<String, u32>);

impl From<BTreeMap<String, u32>> for Slots {
    fn from(mut pools: BTreeMap<String, u32>) -> Self {
        pools
            .entry("build".to_owned())
            .or_insert_with(|| (rustix::thread::sched_getaffinity(None).map_or(0, |cores| cores.count()) / 4).max(2));
        Self(pools)
    }
}

impl Default for Slots {
    fn default() -> Self {
        BTreeMap::new().into()
    }
}
