//! Frames on a Unix socket: a kind byte, a little-endian `u32` length, and the payload.
//!
//! A payload is a JSON message or raw bytes. Nothing here blocks unless its name says `await`.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const HEADER: usize = 5;
const MESSAGE: u8 = 0;
const LARGEST_FRAME: usize = 8 << 20;
const READ_SIZE: usize = 64 << 10;
const MOST_DESCRIPTORS: usize = 8;

/// Which of a program's streams some bytes belong to. A terminal's output is all `Out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stream {
    In = 1,
    Out = 2,
    Err = 3,
}

impl Stream {
    fn from_byte(byte: u8) -> Option<Self> {
        [Self::In, Self::Out, Self::Err].into_iter().find(|stream| *stream as u8 == byte)
    }
}

pub enum Frame<'a, M> {
    Message(M),
    Data(Stream, &'a [u8]),
    /// Something that only a newer release understands.
    Unknown,
}

/// Waits until one of `sources` is ready or `deadline` passes. Returns whether one is ready.
pub fn wait_for(sources: &mut [PollFd<'_>], deadline: Option<Instant>) -> io::Result<bool> {
    let poll = || {
        let left = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        rustix::event::poll(sources, left.as_ref())
    };
    Ok(rustix::io::retry_on_intr(poll)? > 0)
}

/// Like [`wait_for`], for one source. A pidfd is readable once its process has ended.
pub fn is_readable_by(source: impl AsFd, deadline: Option<Instant>) -> io::Result<bool> {
    wait_for(&mut [PollFd::new(&source, PollFlags::IN)], deadline)
}

pub struct Wire {
    socket: UnixStream,
    inbox: Vec<u8>,
    consumed: usize,
    outbox: VecDeque<u8>,
    /// `None` where the peer is not trusted to send any.
    received: Option<VecDeque<OwnedFd>>,
    to_send: Vec<OwnedFd>,
}

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, inbox: Vec::new(), consumed: 0, outbox: VecDeque::new(), received: None, to_send: Vec::new() }
    }

    pub fn accepting_descriptors(socket: UnixStream) -> Self {
        Self { received: Some(VecDeque::new()), ..Self::new(socket) }
    }

    pub fn put(&mut self, message: &impl Serialize) {
        self.put_frame(MESSAGE, &serde_json::to_vec(message).expect("messages are plain data"));
    }

    /// The descriptors arrive no later than the message.
    pub fn put_with(&mut self, message: &impl Serialize, descriptors: impl IntoIterator<Item = OwnedFd>) {
        self.to_send.extend(descriptors);
        self.put(message);
    }

    pub fn put_data(&mut self, stream: Stream, bytes: &[u8]) {
        bytes.chunks(READ_SIZE).for_each(|chunk| self.put_frame(stream as u8, chunk));
    }

    fn put_frame(&mut self, kind: u8, payload: &[u8]) {
        self.outbox.push_back(kind);
        self.outbox.extend(&(payload.len() as u32).to_le_bytes());
        self.outbox.extend(payload);
    }

    /// Bytes that were put and are not yet sent.
    pub fn backlog(&self) -> usize {
        self.outbox.len()
    }

    /// Gives back the memory that a burst made the buffers take.
    pub fn shrink(&mut self) {
        self.outbox.shrink_to_fit();
        self.inbox.drain(..std::mem::take(&mut self.consumed));
        self.inbox.shrink_to_fit();
    }

    /// What to poll this wire for.
    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.socket, if self.outbox.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })
    }

    /// Sends as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.outbox.is_empty() {
            let descriptors: Vec<_> = self.to_send.iter().map(AsFd::as_fd).collect();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
                return Err(io::Error::other("too many descriptors wait to be sent"));
            }
            let (front, back) = self.outbox.as_slices();
            let parts = [IoSlice::new(front), IoSlice::new(back)];
            match rustix::net::sendmsg(&self.socket, &parts, &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) => drop(self.outbox.drain(..sent)),
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            }
            self.to_send.clear();
        }
        Ok(())
    }

    /// Reads what has arrived. Fails with `WouldBlock` if nothing has, and with `UnexpectedEof`
    /// once the peer has hung up.
    pub fn fill(&mut self) -> io::Result<()> {
        self.inbox.drain(..std::mem::take(&mut self.consumed));
        let length = if let Some(received) = &mut self.received {
            let mut bytes = [0; 4096];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
            let length =
                rustix::net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?.bytes;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                    received.extend(descriptors);
                }
            }
            received.truncate(MOST_DESCRIPTORS);
            self.inbox.extend_from_slice(&bytes[..length]);
            length
        } else {
            self.inbox.reserve(READ_SIZE);
            rustix::net::recv(&self.socket, rustix::buffer::spare_capacity(&mut self.inbox), RecvFlags::DONTWAIT)?.0
        };
        if length == 0 { Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other side hung up")) } else { Ok(()) }
    }

    /// Like [`Self::fill`], but nothing having arrived is no error.
    pub fn fill_ready(&mut self) -> io::Result<()> {
        self.fill().or_else(|error| if error.kind() == io::ErrorKind::WouldBlock { Ok(()) } else { Err(error) })
    }

    /// The next whole frame that has been read, if there is one.
    pub fn take<M: DeserializeOwned>(&mut self) -> io::Result<Option<Frame<'_, M>>> {
        let Some((&[kind, a, b, c, d], rest)) = self.inbox[self.consumed..].split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > LARGEST_FRAME {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a frame is too long"));
        }
        let Some(payload) = rest.get(..length) else { return Ok(None) };
        self.consumed += HEADER + length;
        Ok(Some(match (kind, Stream::from_byte(kind)) {
            (MESSAGE, _) => serde_json::from_slice(payload).map_or(Frame::Unknown, Frame::Message),
            (_, Some(stream)) => Frame::Data(stream, payload),
            (_, None) => Frame::Unknown,
        }))
    }

    /// The next message that has been read, passing over anything else.
    pub fn take_message<M: DeserializeOwned>(&mut self) -> io::Result<Option<M>> {
        loop {
            match self.take()? {
                Some(Frame::Message(message)) => return Ok(Some(message)),
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }

    pub fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.received.as_mut().and_then(VecDeque::pop_front).ok_or_else(|| io::Error::other("a descriptor is missing"))
    }

    /// Sends everything that was put.
    pub fn await_sent(&mut self) -> io::Result<()> {
        self.flush()?;
        while !self.outbox.is_empty() {
            wait_for(&mut [PollFd::new(&self.socket, PollFlags::OUT)], None)?;
            self.flush()?;
        }
        Ok(())
    }

    pub fn await_send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.put(message);
        self.await_sent()
    }

    /// Waits until more can be read or sent, and does that.
    pub fn await_more(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        // A peer that has stopped reading may still have said why.
        if self.flush().is_err() {
            self.outbox.clear();
        }
        if !wait_for(&mut [self.interest()], deadline)? {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.fill_ready()
    }

    /// Waits for the next message, sending what was put meanwhile.
    pub fn await_message<M: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<M> {
        loop {
            match self.take_message()? {
                Some(message) => return Ok(message),
                None => self.await_more(deadline)?,
            }
        }
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_are_the_same_however_the_bytes_are_split(data: Vec<Vec<u8>>, step in 1..200usize) {
            let (mut near, far) = UnixStream::pair().unwrap();
            let mut framed = Wire::new(near.try_clone().unwrap());
            data.iter().for_each(|bytes| framed.put_data(Stream::Err, bytes));
            let mut wire = Wire::new(far);
            let mut received = Vec::new();
            for piece in framed.outbox.make_contiguous().chunks(step) {
                near.write_all(piece).unwrap();
                wire.fill().unwrap();
                while let Some(Frame::<()>::Data(Stream::Err, bytes)) = wire.take().unwrap() {
                    received.extend_from_slice(bytes);
                }
            }
            prop_assert_eq!(received, data.concat());
        }
    }

    #[test]
    fn an_enormous_frame_is_refused_from_its_header() {
        let (mut near, far) = UnixStream::pair().unwrap();
        near.write_all(&[0, 255, 255, 255, 255]).unwrap();
        let error = Wire::new(far).await_message::<()>(None).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
