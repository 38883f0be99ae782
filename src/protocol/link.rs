//! A [`Wire`] on tokio's event loop.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use tokio::io::Interest;

use super::Wire;
use crate::sys::Watched;

pub struct Link {
    wire: Wire,
    socket: Watched,
}

impl Link {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Self::over(Wire::new(socket))
    }

    pub fn over(wire: Wire) -> io::Result<Self> {
        let socket = Watched::new(wire.as_fd().try_clone_to_owned()?, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { socket, wire })
    }

    /// Sends everything that was put.
    pub async fn sent(&mut self) -> io::Result<()> {
        let mut flush = || match self.wire.flush() {
            Ok(()) if self.wire.backlog() > 0 => Err(io::ErrorKind::WouldBlock.into()),
            flushed => flushed,
        };
        if flush().is_ok() { Ok(()) } else { self.socket.async_io(Interest::WRITABLE, |_| flush()).await }
    }

    /// The next message, sending what was put meanwhile. Dropping the future loses nothing.
    pub async fn receive<M: DeserializeOwned>(&mut self) -> io::Result<M> {
        loop {
            if let Some(message) = self.take_message()? {
                return Ok(message);
            }
            // A peer that has stopped reading may still have said why.
            let _ = self.sent().await;
            self.shrink();
            self.socket.async_io(Interest::READABLE, |_| self.wire.fill()).await?;
        }
    }
}

impl Deref for Link {
    type Target = Wire;

    fn deref(&self) -> &Wire {
        &self.wire
    }
}

impl DerefMut for Link {
    fn deref_mut(&mut self) -> &mut Wire {
        &mut self.wire
    }
}
