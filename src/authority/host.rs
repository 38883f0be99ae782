//! Measuring the host, for admission and for whoever asks.

use procfs::Current;

use super::Authority;
use super::access::Caller;
use crate::admission::Host;
use crate::model::{Gauge, Health, Limit, Pressure, Residue, Result};

fn gauge(most: u64, free: u64) -> Gauge {
    Gauge { used: most.saturating_sub(free), most }
}

impl Authority {
    pub(super) fn measure_disk(&self) -> Option<Gauge> {
        let disk = rustix::fs::statvfs(self.places.state()).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(gauge(disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize))
    }

    pub(super) fn health(&self, caller: &Caller) -> Result<Health> {
        let (host, waiting) = (self.measure_host(), self.gate.len());
        let [memory, io, cpu] = host.pressure;
        let residue = self.residue(|id| caller.only_owner().is_none_or(|owner| id.owner == owner))?;
        let describe = |id: &crate::model::SeatId| Residue {
            handle: id.handle(),
            owner_uid: id.owner,
            can_be_adopted: self.places.record_copy(&id.generation).exists(),
        };
        Ok(Health {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            program: std::env::current_exe().unwrap_or_default().into(),
            pid: std::process::id(),
            mode: self.mode,
            started_at: self.started_at,
            draining: self.gate.draining.get(),
            seats: Gauge { used: self.gate.held().into(), most: self.settings.last_good()?.admission.max_seats.into() },
            waiting,
            enforces: [Limit::Memory, Limit::Tasks, Limit::Cpu]
                .into_iter()
                .filter(|&limit| self.scopes.enforces(limit))
                .collect(),
            slice_tasks: host.slice_tasks,
            slice_memory: host.slice_memory,
            disk: host.disk,
            pressure: Pressure { memory, io, cpu },
            residue: residue.iter().map(describe).collect(),
        })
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
