//! Reading a file that is to be trusted: one open, one `fstat`, one read.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::unistd::{Gid, Group, Uid, User};

use crate::model::{Bytes, Code, Context, Error, OsText, Result};

pub const LARGEST_FILE: Bytes = Bytes(256 << 20);

/// Many hosts give each user a group of their own, and a umask that lets it write.
fn has_private_group(found: &Metadata) -> bool {
    let user = User::from_uid(Uid::from_raw(found.uid())).ok().flatten();
    let group = Group::from_gid(Gid::from_raw(found.gid())).ok().flatten();
    user.zip(group).is_some_and(|(user, group)| user.name == group.name && group.mem.is_empty())
}

fn objection(found: &Metadata, owners: &[u32]) -> Option<String> {
    Some(if !found.is_file() {
        "it is not a plain file".to_owned()
    } else if !owners.contains(&found.uid()) {
        format!("it belongs to UID {}", found.uid())
    } else if found.mode() & 0o002 != 0 || (found.mode() & 0o020 != 0 && !has_private_group(found)) {
        "others can write to it".to_owned()
    } else if found.mode() & 0o6000 != 0 {
        "it is set-id".to_owned()
    } else if found.nlink() != 1 {
        format!("it has {} hard links", found.nlink())
    } else if found.len() > LARGEST_FILE.0 {
        format!("it is larger than {LARGEST_FILE}")
    } else {
        return None;
    })
}

/// The bytes of a plain file that only `owners` can have written.
pub fn read(path: &Path, owners: &[u32]) -> Result<Vec<u8>> {
    let refused = |why: &str| Error::new(Code::Untrusted, format!("{} is refused: {why}", OsText::from(path)));
    let cannot = || format!("cannot read {}", OsText::from(path));
    let file = match File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Err(refused("it is a symbolic link")),
        opened => opened.with_context(cannot)?,
    };
    let found = file.metadata().with_context(cannot)?;
    if let Some(why) = objection(&found, owners) {
        return Err(refused(&why));
    }
    let mut bytes = Vec::with_capacity(found.len() as usize);
    file.take(found.len() + 1).read_to_end(&mut bytes).with_context(cannot)?;
    if bytes.len() as u64 == found.len() { Ok(bytes) } else { Err(refused("it changed as it was read")) }
}

/// The running executable. It is the very inode that is running, which the kernel lets nobody
/// write to, so its path, owner and links say nothing more.
pub fn own_program() -> Result<Vec<u8>> {
    std::fs::read("/proc/self/exe").context("cannot read this program")
}
