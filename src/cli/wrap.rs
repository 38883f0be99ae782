//! Running the command that `seat slot` or `seat lock` was given.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::model::{Error, OsText};

/// Returns only if the command cannot be run.
pub fn become_command(words: &[OsString]) -> Error {
    Error::cannot_run(&OsText::from(&words[0]), Command::new(&words[0]).args(&words[1..]).exec())
}
