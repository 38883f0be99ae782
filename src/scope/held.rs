//! The files that the host's processes hold.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};

use crate::model::{HeldFile, Holders, OsText};

struct Search<'a> {
    owner: u32,
    paths: &'a HashMap<&'a Path, usize>,
    seen: HashSet<(u64, u64)>,
    seen_mappings: HashSet<Vec<u8>>,
    found: Vec<HeldFile>,
}

impl Search<'_> {
    /// A process with mounts of its own may have another folder under the same name.
    fn place_of(&self, pid: i32, name: &Path) -> Option<usize> {
        let (folder, &place) = name.ancestors().find_map(|folder| self.paths.get_key_value(folder))?;
        let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino())).ok();
        let theirs = identity(&Path::new(&format!("/proc/{pid}/root")).join(folder.strip_prefix("/").ok()?));
        (theirs.is_none() || theirs == identity(folder)).then_some(place)
    }

    fn add(&mut self, pid: i32, path: Option<usize>, device: u64, inode: u64) {
        let command = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned();
        self.found.push(HeldFile { path, device, inode, pid, command });
    }

    fn follow(&mut self, pid: i32, link: &Path) -> io::Result<()> {
        // A file server that has gone away must not hang this.
        let found = match rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::UID | StatxFlags::INO) {
            Ok(found) => found,
            // The link itself can be read if it is only the filesystem that refuses, as FUSE does root.
            Err(_) => return fs::read_link(link).map(drop),
        };
        let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
        if self.seen.insert((device, found.stx_ino)) {
            let name = fs::read_link(link)?;
            let path = self.place_of(pid, &name);
            if path.is_some() || (found.stx_uid == self.owner && name.is_absolute()) {
                self.add(pid, path, device, found.stx_ino);
            }
        }
        Ok(())
    }

    fn look_at_mappings(&mut self, pid: i32, folder: &Path) -> io::Result<()> {
        let mut maps = Vec::with_capacity(16 << 10);
        fs::File::open(folder.join("maps"))?.read_to_end(&mut maps)?;
        for line in maps.split(|&byte| byte == b'\n') {
            let mut columns = line.splitn(4, |&byte| byte == b' ');
            let (Some(range), Some(file)) = (columns.next(), columns.nth(2)) else { continue };
            let Some(slash) = file.iter().position(|&byte| byte == b'/').filter(|_| !self.seen_mappings.contains(file))
            else {
                continue;
            };
            self.seen_mappings.insert(file.to_vec());
            let range: Vec<_> = range
                .split(|&byte| byte == b'-')
                .map(|end| String::from_utf8_lossy(end).trim_start_matches('0').to_owned())
                .collect();
            // Only root may follow these links; for others the name has to do.
            let _ = self.follow(pid, &folder.join("map_files").join(range.join("-")));
            if let Some(path) = self.place_of(pid, OsStr::from_bytes(&file[slash..]).as_ref()) {
                self.add(pid, Some(path), 0, 0);
            }
        }
        Ok(())
    }

    fn look_at(&mut self, pid: i32, folder: &Path) -> io::Result<()> {
        let unless_gone =
            |looked: io::Result<()>| looked.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) });
        unless_gone(self.follow(pid, &folder.join("cwd")))?;
        for entry in fs::read_dir(folder.join("fd"))? {
            unless_gone(self.follow(pid, &entry?.path()))?;
        }
        self.look_at_mappings(pid, folder)
    }
}

/// A process whose first thread has exited shows what it holds only under its others.
fn living_thread(process: PathBuf) -> PathBuf {
    let is_living = |folder: &PathBuf| !fs::read_link(folder.join("cwd")).is_err_and(|error| is_gone(&error));
    let threads = || {
        fs::read_dir(process.join("task"))
            .ok()?
            .flatten()
            .map(|thread| Path::new("/proc").join(thread.file_name()))
            .find(is_living)
    };
    if is_living(&process) { None } else { threads() }.unwrap_or(process)
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

/// A link or a `..` could make the answer tell of a folder that the owner cannot reach.
pub fn is_owners(path: &Path, owner: u32) -> bool {
    let opened =
        rustix::fs::openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    !path.components().any(|part| part == Component::ParentDir)
        && opened.and_then(rustix::fs::fstat).is_ok_and(|found| found.st_uid == owner)
}

/// What is held under those of these paths that are the owner's, and anything else of the owner's,
/// which may be the same file under another name.
pub fn held_files(owner: u32, paths: &[OsText]) -> io::Result<Holders> {
    let paths = paths.iter().map(OsText::as_path).zip(0..).filter(|(path, _)| is_owners(path, owner)).collect();
    let mut pids: Vec<i32> = Vec::new();
    for entry in fs::read_dir("/proc")? {
        pids.extend(entry?.file_name().to_str().and_then(|name| name.parse::<i32>().ok()));
    }
    let search = |pids: &[i32]| {
        let mut search =
            Search { owner, paths: &paths, seen: HashSet::new(), seen_mappings: HashSet::new(), found: Vec::new() };
        let is_unseen = |pid: &&i32| {
            search.look_at(**pid, &living_thread(format!("/proc/{pid}").into())).is_err_and(|error| !is_gone(&error))
        };
        (pids.iter().filter(is_unseen).count(), search.found)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    let (unseen, files): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let workers: Vec<_> =
            pids.chunks(pids.len().div_ceil(threads).max(1)).map(|pids| scope.spawn(|| search(pids))).collect();
        workers.into_iter().map(|worker| worker.join().expect("it does not panic")).unzip()
    });
    // With hidepid, other users' processes are not even listed.
    let unseen = unseen.into_iter().sum::<usize>().max(usize::from(!pids.contains(&1)));
    Ok(Holders { seats: Vec::new(), claims: Vec::new(), files: files.into_iter().flatten().collect(), unseen })
}
