//! Running the command that `seat slot` or `seat lock` was given.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::model::{Code, Context, Error, OsText};

/// Returns only if the command cannot be run.
pub fn become_command(words: &[OsString]) -> Error {
    let cause = Command::new(&words[0]).args(&words[1..]).exec();
    let code = if cause.kind() == io::ErrorKind::NotFound { Code::CommandNotFound } else { Code::CommandNotExecutable };
    Err::<(), _>(cause).with_context(|| format!("cannot run \"{}\"", OsText::from(&words[0]))).unwrap_err().code(code)
}
