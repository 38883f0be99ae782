//! Writing whole files.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A power cut leaves the old content or the new.
pub fn replace(file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    new.write_all(content)?;
    new.as_file().set_permissions(Permissions::from_mode(mode))?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    sync_name(file)
}

/// Puts on the disk that `path` has been made, renamed or removed.
pub fn sync_name(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// A file with no name. Unlike a pipe, it never makes its writer wait for its reader.
pub fn in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("seat", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(content).and_then(|()| file.rewind()).map(|()| file)
}

/// What a command wrote to a file that [`in_memory`] made.
pub fn start_of(file: &mut File, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(most).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
