//! A process, told apart from any later one with the same PID.

use std::os::fd::OwnedFd;

use procfs::process::{Process, Stat};
use rustix::process::{Pid, PidfdFlags};
use serde::{Deserialize, Serialize};

/// Deeper than any real chain of parents.
const MOST_ANCESTORS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Birth {
    pub pid: i32,
    /// In clock ticks since boot.
    pub start_time: u64,
}

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

impl Birth {
    pub fn of(pid: i32) -> Option<Self> {
        stat(pid).map(|stat| Self { pid, start_time: stat.starttime })
    }

    /// A process, its parent, and so on.
    pub fn lineage(pid: i32) -> Vec<Self> {
        let chain = std::iter::successors(stat(pid), |child| stat(child.ppid)).take(MOST_ANCESTORS);
        chain.map(|stat| Self { pid: stat.pid, start_time: stat.starttime }).collect()
    }

    /// /proc may hide other users' processes, so not being there is no proof.
    pub fn is_provably_dead(&self) -> bool {
        match stat(self.pid) {
            Some(now) => now.starttime != self.start_time || (now.state == 'Z' && now.num_threads <= 1),
            None => Pid::from_raw(self.pid.max(0))
                .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)),
        }
    }

    /// A pidfd, if the process is still there.
    pub fn open(&self) -> Option<OwnedFd> {
        let process = rustix::process::pidfd_open(Pid::from_raw(self.pid.max(0))?, PidfdFlags::empty()).ok()?;
        (Self::of(self.pid) == Some(*self)).then_some(process)
    }
}
