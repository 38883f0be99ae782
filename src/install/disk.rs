//! Every change that an install makes to files. Each is on the disk before the next begins.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;

use super::fault;
use crate::model::{Context, OsText, Result};
use crate::{durable, tool};

fn mutate(verb: &str, path: &Path, act: impl FnOnce() -> io::Result<()>) -> Result<()> {
    let what = format!("{verb} {}", OsText::from(path));
    act().and_then(|()| durable::sync_name(path)).with_context(|| format!("cannot {what}"))?;
    fault::after(&what)
}

fn make_parents(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    let make = |folder: &&Path| DirBuilder::new().mode(0o755).create(folder).and_then(|()| durable::sync_name(folder));
    missing.iter().rev().try_for_each(make)
}

pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    mutate("write", path, || make_parents(path).and_then(|()| durable::replace(path, content, mode)))
}

/// Makes `path` a link to `to`, by one rename.
pub fn link(path: &Path, to: &Path) -> Result<()> {
    if fs::read_link(path).is_ok_and(|old| old == to) {
        return Ok(());
    }
    mutate("link", path, || {
        let new = path.with_added_extension("new");
        let _ = fs::remove_file(&new);
        make_parents(path).and_then(|()| symlink(to, &new)).and_then(|()| fs::rename(&new, path))
    })
}

pub fn remove(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() { Ok(()) } else { mutate("remove", path, || fs::remove_file(path)) }
}

pub fn rename(old: &Path, new: &Path) -> Result<()> {
    mutate("make", new, || fs::rename(old, new))
}

/// Makes `top` and the folders in it read-only.
pub fn seal(top: &Path) -> Result<()> {
    fn seal_folder(folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                seal_folder(&entry.path())?;
            }
        }
        fs::set_permissions(folder, Permissions::from_mode(0o555)).and_then(|()| File::open(folder)?.sync_all())
    }
    mutate("seal", top, || seal_folder(top))
}

/// Seats' homes may be unreadable, or nested without end, which the standard tools cope with.
pub fn remove_tree(top: &Path) -> Result<()> {
    if top.symlink_metadata().is_err() {
        return Ok(());
    }
    let run = |program: &str, options: &[&str]| tool::command(program).args(options).arg(top).output();
    mutate("delete", top, || {
        if !rustix::process::geteuid().is_root() {
            run("chmod", &["-R", "u+rwX", "--"])?;
        }
        let ran = run("rm", &["-rf", "--one-file-system", "--"])?;
        let said = String::from_utf8_lossy(&ran.stderr);
        if ran.status.success() { Ok(()) } else { Err(io::Error::other(format!("{:.300}", said.trim()))) }
    })
}
