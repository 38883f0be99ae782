//! The command that an owner asked to have run, unconfined, once a seat has ended.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags};

use super::Plan;
use crate::confine::view::TRUSTED_PATH;
use crate::model::OsText;
use crate::protocol::wait_for;

/// After this long the seat's end is told, and the command goes on by itself.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_SAID: u64 = 2000;

pub struct AfterEnd(Command);

impl AfterEnd {
    pub fn of(plan: &Plan) -> Option<Self> {
        let (program, arguments) = plan.spec.after_end.split_first()?;
        let mut path = plan.places.program().with_file_name("").into_os_string();
        path.extend([":".as_ref(), std::ffi::OsStr::new(TRUSTED_PATH)]);
        let mut command = Command::new(program.as_os_str());
        command.args(arguments.iter().map(OsText::as_os_str)).current_dir("/").env_clear().env("PATH", path);
        command.env("HOME", plan.spec.home.as_ref().unwrap_or(&plan.owner.home).as_os_str()).stdin(Stdio::null());
        Some(Self(command))
    }

    /// Returns the lines that it printed.
    pub fn run(mut self) -> Vec<String> {
        let mut run = || {
            let mut said = crate::durable::in_memory(b"")?;
            let umask = rustix::process::umask(0o022.into());
            let child = self.0.stdout(said.try_clone()?).stderr(said.try_clone()?).spawn();
            rustix::process::umask(umask);
            let process = rustix::process::pidfd_open(Pid::from_child(&child?), PidfdFlags::empty())?;
            if !wait_for(&mut [PollFd::new(&process, PollFlags::IN)], Some(Instant::now() + PATIENCE))? {
                return Err(std::io::Error::other("it is still running"));
            }
            Ok(crate::durable::start_of(&mut said, MOST_SAID)?
                .lines()
                .map(|line| line.trim_start_matches("seat: ").to_owned())
                .collect())
        };
        run().unwrap_or_else(|error: std::io::Error| vec![format!("the command to run after its end: {error}")])
    }
}
