//! The small single-threaded process that every worker is forked from.
//!
//! It lives outside the authority's cgroup, so keepers are born outside it too, and since they
//! are forks they share most of their memory. It leaves when the authority does.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;

use super::{Report, Spawn, worker};
use crate::model::{Context, Result};
use crate::protocol::Wire;
use crate::sys::{self, Forked};

pub const NAME: &str = "seat-spawner";

/// An `argv[0]` with room for the titles of its forks.
pub fn padded_name() -> String {
    format!("{NAME:96}")
}

/// Serves the socket on standard input.
pub fn run() -> Result<()> {
    match serve() {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        ended => ended.map(drop).context("the spawner failed"),
    }
}

fn serve() -> io::Result<Infallible> {
    let mut requests = Wire::accepting_descriptors(io::stdin().as_fd().try_clone_to_owned()?.into());
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    rustix::process::setsid()?;
    sys::set_title(NAME);
    sys::reap_automatically(true)?;
    // Keepers must not inherit the authority's shelter from the OOM killer. Lowering may be refused.
    let _ = std::fs::write("/proc/self/oom_score_adj", "0");
    loop {
        let wanted = requests.await_message(None)?;
        let mut link = Wire::accepting_descriptors(UnixStream::from(requests.take_descriptor()?));
        match sys::fork(CloneFlags::empty()).context("cannot start a keeper") {
            Ok(Forked::Child) => {
                drop(requests);
                match wanted {
                    Spawn::Worker(level) => worker::run(link, level),
                    Spawn::Notifier => super::notifier::run(link),
                    Spawn::Sweeper => super::sweeper::run(link),
                }
                sys::exit_now(0);
            }
            Ok(Forked::Parent(_)) => {}
            Err(error) => drop(link.await_send(&Report::Failed(error))),
        }
    }
}
