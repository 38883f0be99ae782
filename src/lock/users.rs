//! Who really holds a lock, and who waits for it.
//!
//! /proc/locks names only the process that took a lock, and in a PID namespace it drops the whole
//! entry once that one has died. So each process's descriptors and mappings are looked at.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use procfs::process::Process;
use serde::Serialize;

use crate::model::printable;
use crate::scope::Birth;

const MOST_NAMED: usize = 5;

#[derive(Clone, PartialEq, Serialize)]
pub struct User {
    #[serde(flatten)]
    pub process: Birth,
    pub command: String,
}

impl User {
    pub(super) fn of(process: Birth) -> Self {
        Self {
            process,
            command: Process::new(process.pid).and_then(|found| found.cmdline()).unwrap_or_default().join(" "),
        }
    }
}

impl fmt::Display for User {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PID {} ({:.80})", self.process.pid, printable(&self.command))
    }
}

#[derive(Default, Serialize)]
pub struct Users {
    pub holders: Vec<User>,
    /// Those blocked in flock(2).
    pub waiters: Vec<User>,
}

/// The PIDs that /proc/locks gives for flocks on the file, and whether each is waiting.
fn listed(file: &File) -> Vec<(i32, bool)> {
    let Ok(found) = file.metadata() else { return Vec::new() };
    let name = format!("{:02x}:{:02x}:{}", rustix::fs::major(found.dev()), rustix::fs::minor(found.dev()), found.ino());
    let entry = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let pid =
            fields.windows(2).find(|pair| pair[1] == name).filter(|_| fields.contains(&"FLOCK"))?[0].parse().ok()?;
        (pid > 0).then_some((pid, fields.contains(&"->")))
    };
    fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(entry).collect()
}

/// The processes that took the file's flocks, as far as they can be seen from here.
pub fn lockers(file: &File) -> Vec<i32> {
    listed(file).into_iter().filter(|(_, waits)| !waits).map(|(pid, _)| pid).collect()
}

fn is_blocked_on(process: &Process, descriptor: i32) -> bool {
    let call = format!("{} {descriptor:#x} ", libc::SYS_flock);
    let calls =
        |task: procfs::process::Task| fs::read_to_string(format!("/proc/{}/task/{}/syscall", task.pid, task.tid));
    process.tasks().into_iter().flatten().flatten().flat_map(calls).any(|current| current.starts_with(&call))
}

impl Users {
    pub fn of(file: &File) -> Self {
        let (mut users, listed) = (Self::default(), listed(file));
        let Ok(wanted) = file.metadata() else { return users };
        let is_it = |found: fs::Metadata| (found.dev(), found.ino()) == (wanted.dev(), wanted.ino());
        let mut mappers = Vec::new();
        for process in procfs::process::all_processes().into_iter().flatten().flatten() {
            let pid = process.pid;
            let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            let descriptors: Vec<i32> = open
                .filter(|entry| fs::metadata(entry.path()).is_ok_and(is_it))
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .collect();
            let carries_lock = |descriptor: &i32| {
                let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).unwrap_or_default();
                info.lines().any(|line| line.starts_with("lock:") && line.contains("FLOCK"))
            };
            let is_mapped = || {
                let device = (rustix::fs::major(wanted.dev()) as i32, rustix::fs::minor(wanted.dev()) as i32);
                process.maps().is_ok_and(|maps| maps.iter().any(|map| (map.dev, map.inode) == (device, wanted.ino())))
            };
            let group = if descriptors.iter().any(carries_lock) {
                &mut users.holders
            } else if listed.contains(&(pid, true)) || descriptors.iter().any(|&open| is_blocked_on(&process, open)) {
                &mut users.waiters
            } else if users.holders.is_empty() && (listed.contains(&(pid, false)) || is_mapped()) {
                &mut mappers
            } else {
                continue;
            };
            group.extend(Birth::of(pid).map(User::of));
        }
        // A mapping does not say whether it carries the lock, so it is named only for want of better.
        if users.holders.is_empty() {
            users.holders = mappers;
        }
        users
    }

    pub fn describe_holders(&self) -> String {
        let named: Vec<_> = self.holders.iter().take(MOST_NAMED).map(User::to_string).collect();
        match self.holders.len() {
            0 => "a process of another user or PID namespace, or a descriptor in flight on a socket".to_owned(),
            1..=MOST_NAMED => named.join(", "),
            count => format!("{} and {} more", named.join(", "), count - MOST_NAMED),
        }
    }
}
