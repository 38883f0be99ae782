//! Unix sockets at paths of any length.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{PidfdFlags, Signal};

/// An address holds 107 bytes, so the folder is named by a descriptor instead.
fn at_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
}

pub fn listen(path: &Path) -> io::Result<UnixListener> {
    at_short_path(path, |path| UnixListener::bind(path))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    at_short_path(path, |path| UnixStream::connect(path))
}

/// Fails with `WouldBlock` where [`connect`] would wait for a listener that accepts nobody.
pub fn connect_now(path: &Path) -> io::Result<UnixStream> {
    at_short_path(path, |path| {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(socket.into())
    })
}

/// Whether a failed connection proves that nobody listens.
pub fn nobody_listens(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

/// Asks whoever listens at `path` to end, and waits until they have.
pub fn end_listener(path: &Path) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(30);
    let listener = match connect_now(path) {
        Err(error) if nobody_listens(&error) => return Ok(()),
        connected => rustix::net::sockopt::socket_peercred(connected?)?.pid,
    };
    // A socket that a service manager holds has that manager for its peer.
    if !std::fs::read(format!("/proc/{}/cmdline", listener.as_raw_pid()))?.starts_with(b"seat-authority\0") {
        return Ok(());
    }
    let process = rustix::process::pidfd_open(listener, PidfdFlags::empty())?;
    rustix::process::pidfd_send_signal(&process, Signal::TERM)?;
    let has_ended = super::is_readable_by(process, Some(Instant::now() + PATIENCE))?;
    if has_ended { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
}
