//! Running other programs on the host.

use std::ffi::OsStr;
use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal};

use crate::durable;
use crate::protocol::is_readable_by;

/// Never the owner's PATH, which may lead into a folder that a seat wrote.
pub const TRUSTED_PATH: &str = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin";

/// A command that has nothing of this process's: no variable, no folder and no input.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", TRUSTED_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// A command whose output and errors go to one file. A pipe would be held by whatever it leaves running.
pub struct Overheard {
    child: Child,
    said: std::fs::File,
}

impl Overheard {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let said = durable::in_memory(b"")?;
        Ok(Self { child: command.stdout(said.try_clone()?).stderr(said.try_clone()?).spawn()?, said })
    }

    pub fn ends_within(&self, patience: Duration) -> io::Result<bool> {
        let process = rustix::process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        is_readable_by(process, Some(Instant::now() + patience))
    }

    /// For a command that leads a process group. The group is killed if that takes too long.
    pub fn wait_or_kill(&mut self, patience: Duration) -> io::Result<ExitStatus> {
        if !self.ends_within(patience)? {
            rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL)?;
        }
        self.child.wait()
    }

    pub fn first_words(&mut self, most_bytes: u64) -> io::Result<String> {
        durable::start_of(&mut self.said, most_bytes)
    }
}
