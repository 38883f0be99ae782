//! The files that the host's processes hold.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxFlags};

use crate::model::{HeldFile, Holders, OsText};

struct Search<'a> {
    owner: u32,
    paths: HashMap<&'a Path, usize>,
    seen: HashSet<(u64, u64)>,
    seen_mappings: HashSet<Vec<u8>>,
    found: Vec<HeldFile>,
}

impl Search<'_> {
    fn place_of(&self, name: &Path) -> Option<usize> {
        name.ancestors().find_map(|folder| self.paths.get(folder).copied())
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
            let path = self.place_of(&name);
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
            if let Some(path) = self.place_of(OsStr::from_bytes(&file[slash..]).as_ref()) {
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

fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

/// What is held under these paths, and anything else of the owner's, which may be the same file
/// under another name. Nothing is opened by those paths.
pub fn held_files(owner: u32, paths: &[OsText]) -> io::Result<Holders> {
    let paths = paths.iter().map(OsText::as_path).zip(0..).collect();
    let (mut search, mut unseen) =
        (Search { owner, paths, seen: HashSet::new(), seen_mappings: HashSet::new(), found: Vec::new() }, 0);
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
            unseen += usize::from(search.look_at(pid, &entry.path()).is_err_and(|error| !is_gone(&error)));
        }
    }
    // With hidepid, other users' processes are not even listed.
    unseen += usize::from(unseen == 0 && !Path::new("/proc/1").exists());
    Ok(Holders { seats: Vec::new(), files: search.found, unseen })
}
