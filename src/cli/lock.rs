//! `seat lock`. Both this process and the command hold the lock, and the stamp names both.

use std::ffi::OsString;
use std::path::PathBuf;

use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::io::FdFlags;
use rustix::process::{Pid, WaitOptions};

use super::{output, wrap};
use crate::lock::{Lock, Notice};
use crate::model::{Code, Context, Error, Exit, OsText, Result, Span};
use crate::sys::{self, Forked};

/// Above the descriptors that scripts use for themselves.
const OUT_OF_THE_WAY: i32 = 177;

#[derive(clap::Args)]
pub struct Args {
    /// The lock file, which flock(1) may share; it is made if need be
    file: PathBuf,
    /// Give up after waiting this long, with status 75
    #[arg(short, long, value_name = "DURATION", default_value = "5m")]
    wait: Span,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Passes on the signals that other processes send. A terminal's reach the command by themselves.
fn wait_for(command: Pid, signals: &SignalFd) -> std::io::Result<u8> {
    loop {
        if let Some((_, status)) = rustix::process::waitpid(Some(command), WaitOptions::NOHANG)? {
            return Ok(Exit::from_wait_status(status.as_raw(), None).status());
        }
        let sent = signals.read_signal()?.filter(|signal| signal.ssi_code <= 0);
        if let Some(signal) = sent.and_then(|signal| rustix::process::Signal::from_named_raw(signal.ssi_signo as i32)) {
            let _ = rustix::process::kill_process(command, signal);
        }
    }
}

pub fn run(Args { file, wait, command }: Args) -> Result<u8> {
    let shown = OsText::from(&file);
    let mut lock = Lock::acquire(&file, 0o666, wait, |notice| match notice {
        Notice::Waiting(holders) => output::say(format_args!("waiting up to {wait} for {shown}, held by {holders}")),
        Notice::Rotated(kept) => {
            output::say(format_args!("the holder of {shown} is dead; the old file is now {}", OsText::from(kept)))
        }
    })?;
    use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    let passed = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    let signals = passed
        .thread_block()
        .and_then(|()| SignalFd::with_flags(&passed, SfdFlags::SFD_CLOEXEC))
        .context("cannot watch for signals")?;
    match sys::reap_automatically(false)
        .and_then(|()| sys::fork(CloneFlags::empty()))
        .context("cannot start the command")?
    {
        Forked::Parent(child) => {
            wait_for(child, &signals).inspect(|_| lock.tidy()).context("cannot wait for the command")
        }
        Forked::Child => {
            passed.thread_unblock().context("cannot unblock signals")?;
            let passed_on =
                rustix::io::fcntl_dupfd_cloexec(&lock, OUT_OF_THE_WAY).context("cannot pass the lock on")?;
            rustix::io::fcntl_setfd(&passed_on, FdFlags::empty()).context("cannot pass the lock on")?;
            if !lock.add_this_process() {
                return Err(Error::new(Code::LockTimeout, format!("{shown} was replaced just as it was locked")));
            }
            Err(wrap::become_command(&command))
        }
    }
}
