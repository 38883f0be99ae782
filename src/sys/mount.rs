//! `mount_setattr(2)`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::mount::MountAttrFlags;

pub struct Attributes<'a> {
    pub set: MountAttrFlags,
    /// A user namespace through which file owners are seen.
    pub id_map: Option<BorrowedFd<'a>>,
    pub recursive: bool,
}

/// Applies `attributes`, and cuts the mount off from the propagation of its source.
pub fn set_mount_attributes(mount: BorrowedFd<'_>, attributes: &Attributes<'_>) -> io::Result<()> {
    let id_map = if attributes.id_map.is_some() { libc::MOUNT_ATTR_IDMAP } else { 0 };
    let request = libc::mount_attr {
        attr_set: u64::from(attributes.set.bits()) | id_map,
        attr_clr: 0,
        propagation: rustix::mount::MountPropagationFlags::PRIVATE.bits().into(),
        userns_fd: attributes.id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if attributes.recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is NUL-terminated, `request` is as long as the size given, both outlive
    // the call, and the kernel writes to neither.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const request,
            size_of_val(&request),
        )
    };
    super::checked(result).map(drop)
}
