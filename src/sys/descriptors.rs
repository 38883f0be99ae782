//! Descriptors that come from outside the process.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixListener;

use super::checked;

/// The sockets that systemd passed, in the order of their unit. Call once, before opening any file.
pub fn activated_sockets() -> io::Result<Vec<UnixListener>> {
    // SAFETY: systemd hands these descriptors to this process alone, and nothing has claimed them yet.
    Ok(sd_notify::listen_fds()?.map(|number| unsafe { UnixListener::from_raw_fd(number) }).collect())
}

/// Closes everything above standard error. Call before opening any file.
///
/// A daemon that kept its starter's descriptors would hold that starter's locks and pipes for good.
pub fn close_inherited() -> io::Result<()> {
    // SAFETY: no value in this process owns a descriptor yet, so none is left dangling.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// The supplementary groups that the peer had when it connected.
pub fn peer_groups(socket: BorrowedFd<'_>) -> io::Result<Vec<u32>> {
    let mut groups = vec![0u32; 64];
    loop {
        let mut length = size_of_val(groups.as_slice()) as libc::socklen_t;
        // SAFETY: the kernel writes at most `length` bytes, which is the size of `groups`.
        let result = checked(unsafe {
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERGROUPS,
                groups.as_mut_ptr().cast(),
                &raw mut length,
            )
        });
        groups.resize(length as usize / size_of::<u32>(), 0);
        match result {
            Err(error) if error.raw_os_error() == Some(libc::ERANGE) => {}
            result => return result.map(|_| groups),
        }
    }
}
