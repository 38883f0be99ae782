//! The command that an owner asked to have run, unconfined, once a seat has ended.

use std::process::Command;
use std::time::Duration;

use super::Plan;
use crate::model::OsText;
use crate::tool::{self, Overheard, TRUSTED_PATH};

/// After this long the seat's end is told, and the command goes on by itself.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_SAID: u64 = 2000;

pub struct AfterEnd(Command);

impl AfterEnd {
    pub fn of(plan: &Plan) -> Option<Self> {
        let (program, arguments) = plan.spec.after_end.split_first()?;
        let mut path = plan.places.program().with_file_name("").into_os_string();
        path.extend([":".as_ref(), std::ffi::OsStr::new(TRUSTED_PATH)]);
        let mut command = tool::command(program.as_os_str());
        command.args(arguments.iter().map(OsText::as_os_str)).env("PATH", path);
        command.env("HOME", plan.spec.home.as_ref().unwrap_or(&plan.owner.home).as_os_str());
        Some(Self(command))
    }

    /// Returns the lines that it printed.
    pub fn run(mut self) -> Vec<String> {
        let mut run = || {
            let umask = rustix::process::umask(0o022.into());
            let started = Overheard::start(&mut self.0);
            rustix::process::umask(umask);
            let mut command = started?;
            if !command.ends_within(PATIENCE)? {
                return Err(std::io::Error::other("it is still running"));
            }
            Ok(command
                .first_words(MOST_SAID)?
                .lines()
                .map(|line| line.trim_start_matches("seat: ").to_owned())
                .collect())
        };
        run().unwrap_or_else(|error: std::io::Error| vec![format!("the command to run after its end: {error}")])
    }
}
