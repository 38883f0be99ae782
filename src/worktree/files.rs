//! Reading folders that a seat may have filled with links, FIFOs and depth, and storing records.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::git::path;
use crate::model::{Context, OsText, Result};

const DEEPEST: usize = 256;
const LARGEST_READ: u64 = 64 << 20;

fn open_with(file: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, file, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// Opens a plain file whose path has no link in it.
pub fn open(file: &Path) -> io::Result<File> {
    let opened = open_with(file, OFlags::empty())?;
    if opened.metadata()?.is_file() { Ok(opened) } else { Err(io::Error::other("it is not a plain file")) }
}

/// `None` if there is no such file.
pub fn read(file: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match open(file).and_then(|opened| opened.take(LARGEST_READ).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(|_| Some(bytes)).with_context(|| format!("cannot read {}", OsText::from(file))),
    }
}

pub fn read_text(file: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&read(file)?.unwrap_or_default()).trim().to_owned())
}

pub fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

/// What a visitor wants after an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Go,
    SkipInside,
    Stop,
}

fn walk_below(
    folder: BorrowedFd<'_>,
    at: &mut PathBuf,
    depth: usize,
    visit: &mut dyn FnMut(&Path, &Stat) -> io::Result<Next>,
) -> io::Result<Next> {
    if depth > DEEPEST {
        return Err(io::Error::other(format!("folders are nested more than {DEEPEST} deep")));
    }
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        let found = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => continue,
            found => found?,
        };
        at.push(OsStr::from_bytes(name.to_bytes()));
        let mut next = visit(at, &found)?;
        if next == Next::Go && kind(&found) == FileType::Directory {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            next = walk_below(rustix::fs::openat(folder, name, flags, Mode::empty())?.as_fd(), at, depth + 1, visit)?;
        }
        if next == Next::Stop {
            return Ok(next);
        }
        at.pop();
    }
    Ok(Next::Go)
}

/// Visits the folder, as the empty path, and all below it, following no link. One that is missing is empty.
pub fn walk(top: &Path, mut visit: impl FnMut(&Path, &Stat) -> io::Result<Next>) -> Result<()> {
    let mut at = path(b"");
    let walked = match open_with(top, OFlags::DIRECTORY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.and_then(|folder| match visit(&at, &rustix::fs::fstat(&folder)?)? {
            Next::Go => walk_below(folder.as_fd(), &mut at, 0, &mut visit),
            next => Ok(next),
        }),
    };
    walked.map(drop).with_context(|| format!("cannot read {}", OsText::from(top.join(at))))
}

pub fn size(top: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(top, |_, found| {
        bytes += found.st_blocks as u64 * 512;
        Ok(Next::Go)
    });
    bytes
}

/// Copies a plain file with its mode and time. Returns false if there is none.
pub fn copy(from: &Path, to: &Path) -> io::Result<bool> {
    let mut source = match open(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        source => source?,
    };
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let (mut copy, found) = (File::create(to)?, source.metadata()?);
    copy.set_permissions(found.permissions())?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(found.modified()?).map(|()| true)
}

pub fn make_private(folder: &Path) -> Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot make {}", OsText::from(folder)))
}

/// Deletes a folder, read-only parts too.
pub fn delete(folder: &Path) -> Result<()> {
    walk(folder, |inside, found| {
        if kind(found) == FileType::Directory && found.st_mode & 0o700 != 0o700 {
            rustix::fs::chmod(folder.join(inside), Mode::RWXU)?;
        }
        Ok(Next::Go)
    })?;
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        deleted => deleted.with_context(|| format!("cannot delete {}", OsText::from(folder))),
    }
}

/// Never replaces anything, and is on the disk when it returns.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let renamed = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
        rustix::fs::renameat_with(CWD, from, CWD, to, rustix::fs::RenameFlags::NOREPLACE)?;
        crate::durable::sync_name(to).and_then(|()| crate::durable::sync_name(from))
    });
    renamed.with_context(|| format!("cannot move {} to {}", OsText::from(from), OsText::from(to)))
}

pub fn store(file: &Path, record: &impl Serialize) -> Result<()> {
    let stored = crate::durable::replace(file, &serde_json::to_vec(record).expect("a record is plain data"), 0o600);
    stored.with_context(|| format!("cannot write {}", OsText::from(file)))
}

pub fn load<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    read(file)?
        .map(|json| serde_json::from_slice(&json))
        .transpose()
        .with_context(|| format!("cannot read {}", OsText::from(file)))
}

/// What is in a folder, in order. One that is missing is empty.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.and_then(|listed| listed.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()),
    };
    let mut paths = listed.with_context(|| format!("cannot read {}", OsText::from(folder)))?;
    paths.sort();
    Ok(paths)
}
