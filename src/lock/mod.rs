//! flock(2) locks that a stray descriptor cannot wedge.
//!
//! The holder stamps the file with its processes, and takes an OFD lock on one byte that the stamp
//! names, through the same descriptor. While that byte is locked, the descriptor that made the
//! stamp is open somewhere. If the stamp's processes are dead too, the lock is a ghost's, and the
//! file is swapped for a fresh one. A leftover stamp under a plain flock(1) has no locked byte.
//!
//! Whoever rotates holds a POSIX lock on byte 0, which no child inherits, and judges again under
//! it. A new holder checks that nobody does, and that the path still leads to its file.
#![forbid(unsafe_code)]

mod rotate;
mod stamp;
#[cfg(test)]
mod tests;
mod users;

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};

use self::stamp::Stamp;
pub use self::users::{User, Users};
use crate::model::{Code, Context, Error, OsText, Result, Span};

const GUARD_BYTE: i64 = 0;
/// Scripts often write their PID in a lock file. Anything longer is data.
const LARGEST_NOTE: u64 = 32;
const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// How long a wait lasts before it is worth telling of.
const SILENT_WAIT: Duration = Duration::from_secs(1);

pub enum Notice<'a> {
    /// With who holds the lock.
    Waiting(&'a str),
    /// With where the old file is kept.
    Rotated(&'a Path),
}

/// An open lock file. One that [`Lock::acquire`] returns is held until every copy of it is closed.
pub struct Lock {
    file: File,
    path: PathBuf,
    stamp: Option<Stamp>,
}

fn one_byte(offset: i64) -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: offset, l_len: 1, l_pid: 0 }
}

impl Lock {
    /// `mode` is for a file that has to be made.
    pub fn open(path: &Path, mode: Option<u32>) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
        // As with flock(1), a folder, or a file that may only be read, can be locked too.
        let writable = options.clone().write(true).create(mode.is_some()).mode(mode.unwrap_or(0)).open(path);
        let file = writable.or_else(|refused| options.open(path).map_err(|_| refused))?;
        Ok(Self { file, path: path.to_owned(), stamp: None })
    }

    pub fn acquire(path: &Path, mode: u32, wait: Span, mut notice: impl FnMut(Notice<'_>)) -> Result<Self> {
        let (start, mut pause, mut has_told) = (Instant::now(), FIRST_PAUSE, false);
        let cannot = || format!("cannot lock {}", OsText::from(path));
        loop {
            let mut lock =
                Self::open(path, Some(mode)).with_context(cannot).map_err(|error| error.code(Code::BadPath))?;
            let mut trouble = String::new();
            match lock.file.try_lock() {
                Ok(()) if lock.claim().with_context(cannot)? => return Ok(lock),
                Ok(()) => drop(lock.file.unlock()),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
                Err(TryLockError::WouldBlock) => match lock.rotate_if(Self::is_a_ghosts) {
                    Ok(Some(kept)) => {
                        notice(Notice::Rotated(&kept));
                        continue;
                    }
                    Ok(None) => {}
                    Err(error) => trouble = format!("; its holder is dead, but it cannot be rotated: {error}"),
                },
            }
            if !lock.is_current() {
                continue;
            }
            // Whoever is rotating it is about to finish.
            let bound = if lock.is_byte_locked(GUARD_BYTE) { wait.0.max(SILENT_WAIT) } else { wait.0 };
            if start.elapsed() >= bound {
                let holders = lock.users().describe_holders();
                let message = format!("{} is still held after {wait}, by {holders}{trouble}", OsText::from(path));
                return Err(Error::new(Code::LockTimeout, message)
                    .hint("if that is a stray, `seatctl drain --lock FILE` frees the file"));
            }
            if start.elapsed() >= SILENT_WAIT && !std::mem::replace(&mut has_told, true) {
                notice(Notice::Waiting(&lock.users().describe_holders()));
            }
            drop(lock);
            std::thread::sleep(pause.min(bound.saturating_sub(start.elapsed())));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn claim(&mut self) -> io::Result<bool> {
        if Stamp::read(&self.file).is_some_and(|stamp| stamp.living_command().is_some()) {
            return Ok(false);
        }
        // A file that holds anything else is someone's data, and gets no stamp.
        if Stamp::may_replace(&self.file)? {
            self.stamp =
                Stamp::fresh().filter(|stamp| fcntl(&self.file, FcntlArg::F_OFD_SETLK(&one_byte(stamp.byte))).is_ok());
        }
        Ok(self.add_this_process())
    }

    /// Makes this process one whose life keeps the lock from being rotated, as a forked child must
    /// before it relies on the lock. Returns whether the lock is still good.
    pub fn add_this_process(&mut self) -> bool {
        let is_written = self.stamp.as_mut().is_none_or(|stamp| stamp.add_this_process(&self.file).is_ok());
        if let Some(stamp) = self.stamp.take_if(|_| !is_written) {
            // With the byte free, whatever the file says counts for nothing.
            let free = libc::flock { l_type: libc::F_UNLCK as _, ..one_byte(stamp.byte) };
            let _ = fcntl(&self.file, FcntlArg::F_OFD_SETLK(&free));
        }
        !self.is_byte_locked(GUARD_BYTE) && self.is_current()
    }

    /// Whether a lock covers that byte and no other. A program's lock on the whole file does not count.
    fn is_byte_locked(&self, offset: i64) -> bool {
        let mut found = one_byte(offset);
        fcntl(&self.file, FcntlArg::F_GETLK(&mut found)).is_ok()
            && (i32::from(found.l_type), found.l_start, found.l_len) == (libc::F_WRLCK, offset, 1)
    }

    fn is_current(&self) -> bool {
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        self.path
            .metadata()
            .map(identity)
            .is_ok_and(|at_path| self.file.metadata().map(identity).is_ok_and(|own| own == at_path))
    }

    pub fn is_a_ghosts(&self) -> bool {
        Stamp::read(&self.file).is_some_and(|stamp| {
            // A stray may have unlocked the descriptor, and someone else have locked the file since.
            let is_unlocked = || users::lockers(&self.file).iter().any(|locker| !stamp.names(*locker));
            stamp.is_of_the_dead() && self.is_byte_locked(stamp.byte) && !is_unlocked()
        })
    }

    /// Leaves a file that the command used for data as it would be with no stamp.
    pub fn tidy(&self) {
        let _ = self.stamp.as_ref().map(|_| Stamp::take_from_data(&self.file));
    }

    /// Why the file must not be rotated even on an operator's word, if it must not.
    pub fn objection(&self) -> Option<String> {
        let holder = Stamp::read(&self.file).and_then(|stamp| stamp.living().next());
        let is_data = !Stamp::may_replace(&self.file).unwrap_or(false)
            && !self.file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_NOTE);
        let living =
            holder.map(|holder| format!("its stamp names PID {}, which is alive; end that instead", holder.pid));
        living.or(is_data.then(|| "it is a folder or holds data, which its holder may still be writing".to_owned()))
    }

    /// Whether anyone else holds the file.
    pub fn is_held(&self) -> bool {
        self.file.try_lock().map(|()| self.file.unlock()).is_err()
    }

    pub fn users(&self) -> Users {
        let mut users = Users::of(&self.file);
        if users.holders.is_empty() {
            users.holders.extend(Stamp::read(&self.file).and_then(|stamp| stamp.living_command()).map(User::of));
        }
        users
    }

    /// Where the file is, past any links.
    fn real_path(&self) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
