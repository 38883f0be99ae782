//! A descriptor on tokio's event loop.

use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Watched(AsyncFd<OwnedFd>);

impl Watched {
    pub fn new(descriptor: impl Into<OwnedFd>, interest: Interest) -> io::Result<Self> {
        // SAFETY: an `OwnedFd` stays open and the same, and only shared references to it are given out.
        Ok(Self(unsafe { AsyncFd::register_with_interest(descriptor.into(), interest) }?))
    }
}

impl Deref for Watched {
    type Target = AsyncFd<OwnedFd>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
