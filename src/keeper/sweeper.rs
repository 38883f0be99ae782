//! Looks into a seat's home, or empties it. It is forked by the spawner, and becomes the folder's owner at once.
//!
//! The contents are a seat's work, and may be links, unreadable, or nested without end, which the
//! standard tools cope with.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use crate::confine::Credentials;
use crate::model::{Context, OsText, Result};
use crate::protocol::Wire;
use crate::{sys, tool};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sweep {
    Look,
    Empty,
}

/// Returns whether the folder is now without files. Mount points leave empty ones, which do not count.
fn sweep(what: Sweep, folder: &Path) -> Result<bool> {
    let found = folder.symlink_metadata().context("cannot find it")?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        Credentials { uid: found.uid(), gid: found.gid(), groups: Vec::new() }.drop_to(true)?;
    }
    let run = |program: &str, before: &[&str], after: &[&str]| {
        let ran = tool::command(program).args(before).arg(folder).args(after).stderr(Stdio::null()).output();
        ran.is_ok_and(|ran| ran.status.success() && ran.stdout.is_empty())
    };
    sys::reap_automatically(false).context("cannot wait for children")?;
    Ok(match what {
        Sweep::Look => run("find", &[], &["!", "-type", "d", "!", "-empty", "-print", "-quit"]),
        Sweep::Empty => {
            run("chmod", &["-R", "u+rwX"], &[]);
            run("find", &[], &["-xdev", "-mindepth", "1", "-delete"])
        }
    })
}

pub fn run(mut authority: Wire) {
    sys::set_title("seat-sweeper");
    if let Ok((what, folder)) = authority.await_message::<(Sweep, OsText)>(None) {
        let _ = authority.await_send(&sweep(what, folder.as_path()).unwrap_or(false));
    }
}
