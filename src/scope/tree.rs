//! Processes by parentage, for a seat that has no cgroup or no PID namespace to find them by.

use std::collections::HashMap;
use std::time::Duration;

use procfs::process::Stat;

/// Every process at one moment.
pub struct ProcessTree {
    children: HashMap<i32, Vec<Stat>>,
}

impl ProcessTree {
    pub fn read() -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for stat in procfs::process::all_processes().into_iter().flatten().flat_map(|process| process?.stat()) {
            children.entry(stat.ppid).or_default().push(stat);
        }
        Self { children }
    }

    pub fn descendants(&self, ancestor: i32) -> Vec<&Stat> {
        let (mut found, mut pending) = (Vec::new(), vec![ancestor]);
        // The processes were not read at one instant, so a reused PID could close a loop.
        while let Some(parent) = pending.pop() {
            let next = self.children.get(&parent).into_iter().flatten().filter(|child| child.pid != ancestor);
            pending.extend(next.clone().map(|child| child.pid));
            found.extend(next);
        }
        found
    }

    /// What the descendants have used, with those that they have reaped.
    pub fn cpu_time(&self, ancestor: i32) -> Duration {
        let ticks = |stat: &Stat| stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
        Duration::from_millis(
            self.descendants(ancestor).into_iter().map(ticks).sum::<u64>() * 1000 / procfs::ticks_per_second(),
        )
    }
}
