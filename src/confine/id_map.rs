//! User namespaces that serve as maps from one ID to another.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sched::CloneFlags;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, WaitOptions};

use super::Credentials;
use crate::sys::{self, Forked};

/// A map that shows `owner` as `seat`, and every other ID in `known` as itself.
///
/// `known` is this process's own map: IDs outside it cannot be mentioned.
fn swap_map(owner: u32, seat: u32, known: &str) -> String {
    let mut map = format!("{owner} {seat} 1\n");
    for line in known.lines() {
        let fields: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        let &[mut start, _, count] = fields.as_slice() else { continue };
        let end = start + count;
        for gap in [owner.min(seat).into(), owner.max(seat).into(), end] {
            if (start..=end).contains(&gap) {
                if gap > start {
                    map += &format!("{start} {start} {}\n", gap - start);
                }
                start = gap + 1;
            }
        }
    }
    map
}

fn open(proc: BorrowedFd<'_>, process: Pid, file: &str, access: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(proc, format!("{}/{file}", process.as_raw_pid()), access | OFlags::CLOEXEC, Mode::empty())?)
}

pub fn write_map(proc: BorrowedFd<'_>, process: Pid, file: &str, map: &str) -> io::Result<()> {
    File::from(open(proc, process, file, OFlags::WRONLY)?).write_all(map.as_bytes())
}

/// The namespace that makes the owner's files the seat's. `proc` is this PID namespace's `/proc`.
pub fn owner_to_seat(proc: BorrowedFd<'_>, owner: &Credentials, seat: &Credentials) -> io::Result<OwnedFd> {
    let (mut hold, release) = io::pipe()?;
    let Forked::Parent(helper) = sys::fork(CloneFlags::CLONE_NEWUSER)? else {
        drop(release);
        let _ = hold.read(&mut [0]);
        sys::exit_now(0);
    };
    let map = |file: &str, owner, seat| {
        let known = fs::read_to_string(format!("/proc/self/{file}"))?;
        write_map(proc, helper, file, &swap_map(owner, seat, &known))
    };
    let namespace = map("uid_map", owner.uid, seat.uid)
        .and_then(|()| map("gid_map", owner.gid, seat.gid))
        .and_then(|()| open(proc, helper, "ns/user", OFlags::RDONLY));
    drop(release);
    rustix::process::waitpid(Some(helper), WaitOptions::empty())?;
    namespace
}

/// Maps the owner to itself, in the user namespace that an unprivileged init was born into.
pub fn map_own_ids(own: &Credentials) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", own.uid))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", own.gid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_becomes_the_seat_and_others_stay_themselves() {
        let host = "         0          0 4294967295\n";
        assert_eq!(swap_map(1000, 70000, host), "1000 70000 1\n0 0 1000\n1001 1001 68999\n70001 70001 4294897294\n");
        assert_eq!(swap_map(0, 70000, host), "0 70000 1\n1 1 69999\n70001 70001 4294897294\n");
    }

    #[test]
    fn ids_that_a_container_lacks_are_left_out() {
        assert_eq!(swap_map(0, 60000, "0 1000 1\n1 100000 65536\n"), "0 60000 1\n1 1 59999\n60001 60001 5536\n");
    }
}
