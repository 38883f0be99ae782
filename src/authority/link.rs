//! A [`Wire`] on the authority's event loop.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use tokio::io::Interest;

use crate::protocol::Wire;
use crate::sys::Watched;

pub struct Link {
    wire: Wire,
    socket: Watched,
}

impl Link {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            socket: Watched::new(socket.try_clone()?, Interest::READABLE | Interest::WRITABLE)?,
            wire: Wire::new(socket),
        })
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
