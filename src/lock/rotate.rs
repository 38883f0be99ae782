//! Putting a fresh file in a wedged lock's place.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{CWD, RenameFlags};

use super::{GUARD_BYTE, Lock, one_byte};

const MOST_KEPT: usize = 8;
const TIME: &str = "%Y%m%dT%H%M%S%.6fZ";

fn kept_prefix(path: &Path) -> OsString {
    [path.as_os_str(), ".wedged-".as_ref()].into_iter().collect()
}

fn delete_oldest_kept(path: &Path) {
    let prefix = kept_prefix(path);
    let is_kept = |file: &PathBuf| {
        let time = file.as_os_str().as_bytes().strip_prefix(prefix.as_bytes());
        time.is_some_and(|time| jiff::fmt::strtime::parse(TIME, time).is_ok())
    };
    let beside = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut kept: Vec<_> = beside.map(|entry| entry.path()).filter(is_kept).collect();
    kept.sort();
    kept.iter().rev().skip(MOST_KEPT).for_each(|file| drop(fs::remove_file(file)));
}

impl Lock {
    /// Rotates the file if `is_due` holds, and still holds once nobody else can be rotating or
    /// taking it. Returns where the old file is kept.
    pub fn rotate_if(&self, is_due: impl Fn(&Self) -> bool) -> io::Result<Option<PathBuf>> {
        if !is_due(self) {
            return Ok(None);
        }
        match fcntl(&self.file, FcntlArg::F_SETLK(&one_byte(GUARD_BYTE))) {
            Err(nix::Error::EAGAIN | nix::Error::EACCES) => return Ok(None),
            Err(nix::Error::EBADF) => return Err(io::ErrorKind::PermissionDenied.into()),
            guarded => guarded?,
        };
        let rotated = (is_due(self) && self.is_current()).then(|| self.swap()).transpose();
        fcntl(&self.file, FcntlArg::F_SETLK(&libc::flock { l_type: libc::F_UNLCK as _, ..one_byte(GUARD_BYTE) }))?;
        rotated
    }

    /// One exchange of names, so that the path never leads nowhere.
    fn swap(&self) -> io::Result<PathBuf> {
        let (path, old) = (self.real_path()?, self.file.metadata()?);
        let mut kept = kept_prefix(&path);
        kept.push(Timestamp::now().strftime(TIME).to_string());
        let fresh = File::options().write(true).create_new(true).mode(0o600).open(&kept)?;
        let exchange = || {
            // Only root may give a file away; others keep at least the group, if they are in it.
            let _ = fchown(&fresh, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&fresh, None, Some(old.gid())));
            fresh.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(old.mode() & 0o777))?;
            io::Result::Ok(rustix::fs::renameat_with(CWD, &kept, CWD, &path, RenameFlags::EXCHANGE)?)
        };
        exchange().inspect_err(|_| drop(fs::remove_file(&kept)))?;
        delete_oldest_kept(&path);
        Ok(kept.into())
    }
}
