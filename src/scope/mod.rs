//! Where a seat's processes are held and limited.
#![forbid(unsafe_code)]

mod birth;
mod cgroup;
mod held;
mod subtree;
mod systemd;
mod tree;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use birth::Birth;
pub use cgroup::{Cgroup, Controls, CpuMeter};
pub use held::{held_files, is_owners};
use subtree::Subtree;
pub use systemd::{Bus, Manager};
pub use tree::ProcessTree;

use crate::config::host_memory;
use crate::model::{Context, Limit, Limits, Percent, Result, SeatId};

const SLICE: &str = "agent.slice";

/// What `units/agent.slice` says, for hosts where it is not installed.
const SLICE_TASKS: u32 = 16_384;
const SLICE_MEMORY: Percent = Percent(80);
const SLICE_WEIGHT: u64 = 20;

const MOVES_STAY_QUICK: Duration = Duration::from_millis(15);

enum Driver {
    Systemd(Manager),
    Subtree(Subtree),
    /// No cgroup can be had, and a seat is held by its PID namespace alone.
    Nothing,
}

pub struct Scopes {
    driver: Driver,
    /// Where the cgroup v2 tree is mounted.
    mount: Option<PathBuf>,
    slice: Option<Cgroup>,
    enforceable: Vec<Limit>,
    move_expected_at: Cell<Option<Instant>>,
}

impl Scopes {
    fn new(driver: Driver, mount: Option<PathBuf>, slice: Option<Cgroup>, enforceable: Vec<Limit>) -> Self {
        Self { driver, mount, slice, enforceable, move_expected_at: Cell::new(None) }
    }

    pub async fn with_systemd(bus: Bus) -> Result<Self> {
        let manager = Manager::new(bus);
        let mount = cgroup::mount_point();
        let root = manager.control_group().await?;
        let root = mount.as_deref().map(|mount| Cgroup::new(mount, &root));
        let enforceable = root.as_ref().map(Cgroup::enforceable).unwrap_or_default();
        manager.provide_slice(&enforceable).await;
        Ok(Self::new(Driver::Systemd(manager), mount, root.map(|root| root.child(SLICE)), enforceable))
    }

    /// Uses a subtree of this process's own cgroup, if it may make one.
    pub fn without_systemd() -> Self {
        let mount = cgroup::mount_point();
        match mount.as_deref().map(Subtree::create) {
            Some(Ok(subtree)) => {
                let (slice, enforceable) = (Some(subtree.slice().clone()), subtree.slice().enforceable());
                Self::new(Driver::Subtree(subtree), mount, slice, enforceable)
            }
            _ => Self::new(Driver::Nothing, mount, None, Vec::new()),
        }
    }

    pub fn slice(&self) -> Option<&Cgroup> {
        self.slice.as_ref()
    }

    pub fn enforces(&self, limit: Limit) -> bool {
        self.enforceable.contains(&limit)
    }

    /// The systemd unit that a seat has.
    pub fn unit(&self, id: &SeatId) -> Option<String> {
        matches!(self.driver, Driver::Systemd(_)).then(|| id.unit())
    }

    /// The cgroup that a seat gets.
    pub fn cgroup_for(&self, id: &SeatId) -> Option<Cgroup> {
        Some(self.slice.as_ref()?.child(&id.unit()))
    }

    /// A cgroup by the name that `/proc/PID/cgroup` gives it.
    pub fn cgroup_named(&self, name: &str) -> Option<Cgroup> {
        Some(Cgroup::new(self.mount.as_deref()?, name))
    }

    /// Every seat that has a scope, whether or not the ledger knows it.
    pub fn seats(&self) -> Vec<SeatId> {
        let children = self.slice.iter().flat_map(Cgroup::children);
        children.filter_map(|name| SeatId::from_file_name(&name)).collect()
    }

    /// Takes the process that keepers are forked from out of the authority's cgroup.
    pub async fn house_keepers(&self, spawner: u32, tag: &str) -> Result<()> {
        match &self.driver {
            Driver::Systemd(manager) => {
                manager.start_keepers_scope(&format!("seat-keepers-{tag}.scope"), spawner).await
            }
            Driver::Subtree(subtree) => subtree.keepers().admit(spawner).context("cannot make a cgroup for keepers"),
            Driver::Nothing => Ok(()),
        }
    }

    /// The first move between cgroups after a lull waits some 10 ms for an RCU grace period, and
    /// those that follow do not. Moving this process to where it is begins that wait now, while
    /// there is other work to do.
    pub fn expect_a_move(&self) {
        let own = || self.cgroup_named(&cgroup::of_process(std::process::id()).ok()?);
        if self.move_expected_at.replace(Some(Instant::now())).is_none_or(|last| last.elapsed() > MOVES_STAY_QUICK)
            && let Some(own) = own()
        {
            tokio::task::spawn_blocking(move || own.admit(0));
        }
    }

    /// Puts a seat's init in a new scope under `limits`, and confirms both with the kernel.
    pub async fn enclose(&self, id: &SeatId, init: u32, limits: &Limits) -> Result<Option<Cgroup>> {
        let limits = Limits { tasks: limits.tasks.filter(|_| self.enforces(Limit::Tasks)), ..limits.clone() };
        let cgroup = self.cgroup_for(id);
        match (&self.driver, &cgroup) {
            (Driver::Systemd(manager), _) => manager.start_seat_scope(id, init, &limits).await?,
            (Driver::Subtree(_), Some(cgroup)) => {
                let made =
                    cgroup.create().and_then(|()| cgroup.write_limits(&limits)).and_then(|()| cgroup.admit(init));
                made.with_context(|| format!("cannot make the cgroup {}", cgroup.name()))?;
            }
            _ => {}
        }
        if let Some(cgroup) = &cgroup {
            cgroup.confirm(init, &limits)?;
        }
        Ok(cgroup)
    }

    /// Kills what is left in a seat's scope and removes it. Only a stuck process makes this wait.
    pub async fn dissolve(&self, id: &SeatId, cgroup: Option<&Cgroup>) -> Result<()> {
        if let Some(cgroup) = cgroup {
            cgroup.kill_and_wait().await.with_context(|| format!("cannot empty {}", cgroup.name()))?;
        }
        match (&self.driver, cgroup) {
            (Driver::Systemd(manager), _) if cgroup.is_none_or(Cgroup::exists) => manager.stop_unit(&id.unit()).await,
            (Driver::Systemd(_), _) | (_, None) => Ok(()),
            (_, Some(cgroup)) => cgroup.remove().with_context(|| format!("cannot remove {}", cgroup.name())),
        }
    }

    /// Removes the cgroups that this authority made, where nothing is left in them.
    pub fn tidy(&self) {
        if let Driver::Subtree(subtree) = &self.driver {
            subtree.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_slice_has_the_same_limits_as_one_made_on_demand() {
        let unit = include_str!("../../units/agent.slice");
        for setting in [
            format!("TasksMax={SLICE_TASKS}"),
            format!("MemoryMax={}%", SLICE_MEMORY.0),
            format!("CPUWeight={SLICE_WEIGHT}"),
            format!("IOWeight={SLICE_WEIGHT}"),
        ] {
            assert!(unit.lines().any(|line| line == setting), "{setting}");
        }
    }
}
