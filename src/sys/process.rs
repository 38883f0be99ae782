//! Making processes.

use std::ffi::{CStr, c_char};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sched::CloneFlags;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use rustix::process::Pid;

use super::checked;

pub enum Forked {
    Parent(Pid),
    Child,
}

/// Forks into the given new namespaces. Refuses to fork a process that has threads.
pub fn fork(namespaces: CloneFlags) -> io::Result<Forked> {
    // The kernel accepts this request, and does nothing, only when there is no other thread.
    nix::sched::unshare(CloneFlags::CLONE_THREAD)?;
    let allowed = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUSER;
    let flags = (namespaces & allowed).bits() | libc::SIGCHLD;
    // SAFETY: with one thread no lock is held across the copy, and with these flags the child
    // shares no memory with its parent. libc's record of the thread's ID goes stale in the child,
    // which matters only to pthread calls aimed at other threads, and the child has none.
    let pid =
        checked(unsafe { libc::syscall(libc::SYS_clone, libc::c_long::from(flags), 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(pid as i32).map_or(Forked::Child, Forked::Parent))
}

/// Ends a forked child without running the exit handlers that it shares with its parent.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Gives the kernel back the heap that a burst left free. glibc would keep it for good.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether children vanish when they end, or wait to be reaped.
pub fn reap_automatically(automatically: bool) -> io::Result<()> {
    let handler = if automatically { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code of ours.
    unsafe { signal::signal(Signal::SIGCHLD, handler) }?;
    Ok(())
}

/// Starts `command` as the leader of a new session, with no signal ignored or blocked.
///
/// With `terminal`, its standard input becomes its controlling terminal.
pub fn spawn_as_leader(command: &mut Command, terminal: bool) -> io::Result<Child> {
    let prepare = move || {
        rustix::process::setsid()?;
        if terminal {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        for number in 1..=libc::SIGRTMAX() {
            // SAFETY: the default disposition runs no code of ours.
            unsafe { libc::signal(number, libc::SIG_DFL) };
        }
        SigSet::empty().thread_set_mask()?;
        Ok(())
    };
    // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Sets what `ps` shows. The title is cut to the length of this process's `argv[0]`.
pub fn set_title(title: &str) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    let name = title.split(' ').next().unwrap_or(title);
    if let Ok(name) = std::ffi::CString::new(name) {
        let _ = rustix::thread::set_name(&name);
    }
    // SAFETY: libc points this at `argv[0]`, which is writable, NUL-terminated and lives as long
    // as the process. The standard library copies it on demand and keeps no reference to it.
    let room = unsafe {
        let length = CStr::from_ptr(program_invocation_name).count_bytes();
        std::slice::from_raw_parts_mut(program_invocation_name.cast::<u8>(), length)
    };
    for (slot, byte) in room.iter_mut().zip(title.bytes().chain(std::iter::repeat(b' '))) {
        *slot = byte;
    }
}
