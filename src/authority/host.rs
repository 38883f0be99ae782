//! Measuring the host, for admission.

use procfs::Current;

use super::Authority;
use crate::admission::{Gauge, Host};

fn gauge(most: u64, free: u64) -> Gauge {
    Gauge { used: most.saturating_sub(free), most }
}

impl Authority {
    pub(super) fn measure_disk(&self) -> Option<Gauge> {
        let disk = rustix::fs::statvfs(self.places.state()).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(gauge(disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize))
    }

    /// The counts of seats are the gate's to fill in.
    pub(super) fn measure_host(&self) -> Host {
        let memory =
            procfs::Meminfo::current().ok().and_then(|memory| Some(gauge(memory.mem_total, memory.mem_available?)));
        let slice = self.scopes.slice();
        Host {
            seats: 0,
            young_seats: 0,
            slice_tasks: slice.and_then(|slice| slice.tasks()),
            slice_memory: slice.and_then(|slice| slice.memory()),
            memory,
            disk: self.measure_disk(),
            pressure: [
                procfs::MemoryPressure::current().ok().map(|pressure| pressure.full.avg10),
                procfs::IoPressure::current().ok().map(|pressure| pressure.full.avg10),
                procfs::CpuPressure::current().ok().map(|pressure| pressure.some.avg10),
            ],
        }
    }
}
