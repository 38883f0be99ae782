//! Init's descendants, which are all the other processes of a seat.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use procfs::process::Process;
use rustix::process::{Pid, Signal, WaitOptions};

use crate::scope::ProcessTree;

pub fn signal_all(signal: Signal) {
    if rustix::process::getpid().is_init() {
        // The group of PID 1 is spelt -1, which means every other process in the namespace.
        let _ = rustix::process::kill_process_group(Pid::INIT, signal);
    } else {
        // Init adopts orphans, so its descendants are the whole seat.
        let tree = ProcessTree::read();
        for process in
            tree.descendants(std::process::id() as i32).into_iter().filter_map(|stat| Pid::from_raw(stat.pid))
        {
            let _ = rustix::process::kill_process(process, signal);
        }
    }
}

/// Signals that end a job go to the program's whole group, as they do from a terminal.
pub fn signal_job(program: Pid, signal: Signal) {
    let _ = match signal {
        Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM => rustix::process::kill_process_group(program, signal),
        _ => rustix::process::kill_process(program, signal),
    };
}

/// Whether a process ignores the signals that only a shell with job control has cause to.
pub fn controls_jobs(process: Pid) -> bool {
    let mask = (1 << (libc::SIGTSTP - 1)) | (1 << (libc::SIGTTOU - 1));
    Process::new(process.as_raw_pid())
        .and_then(|process| process.status())
        .is_ok_and(|status| status.sigign & mask == mask)
}

/// Kills and reaps until init has no children.
pub fn exterminate() {
    while rustix::process::wait(WaitOptions::NOHANG).is_ok() {
        signal_all(Signal::KILL);
        let _ = rustix::process::wait(WaitOptions::empty());
    }
}

pub fn cpu_usec() -> Option<u64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
    (usage.user_time() + usage.system_time()).num_microseconds().try_into().ok()
}
