//! The keeper's ends of a program's terminal or pipes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::termios::Winsize;

use super::input::{InputQueue, collects_lines};
use crate::model::{Code, Error, Size};
use crate::protocol::keeper::INPUT_WINDOW;
use crate::protocol::{Stream, Wire};

/// Input that clients may leave waiting for a program that is not reading.
pub const MOST_INPUT: usize = 16 << 20;

/// A terminal gives at most 4 KiB a read. One this long suggests that more is waiting.
const FLOOD: usize = 1024;

pub struct Streams {
    terminal: bool,
    input: Option<OwnedFd>,
    output: Option<OwnedFd>,
    errors: Option<OwnedFd>,
    waiting: InputQueue,
    input_ended: bool,
}

pub fn set_size(terminal: impl AsFd, size: Size) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(rustix::termios::tcsetwinsize(terminal, size)?)
}

impl Streams {
    /// Takes the descriptors that init sent.
    pub fn receive(init: &mut Wire, terminal: bool) -> io::Result<Self> {
        let mut take = || {
            let end = init.take_descriptor()?;
            rustix::io::ioctl_fionbio(&end, true)?;
            io::Result::Ok(end)
        };
        let input = take()?;
        let (output, errors) = if terminal { (input.try_clone()?, None) } else { (take()?, Some(take()?)) };
        Ok(Self {
            terminal,
            input: Some(input),
            output: Some(output),
            errors,
            waiting: InputQueue::new(),
            input_ended: false,
        })
    }

    fn slot(&mut self, stream: Stream) -> &mut Option<OwnedFd> {
        match stream {
            Stream::In => &mut self.input,
            Stream::Out => &mut self.output,
            Stream::Err => &mut self.errors,
        }
    }

    /// What to wait for: output unless it is `held`, and room for input while some can be written.
    pub fn interests(&self, held: bool) -> impl Iterator<Item = (Stream, PollFd<'_>)> {
        let writes = self.waiting.len() > 0 && self.waiting.held_until().is_none();
        let ends = [
            (Stream::In, &self.input, PollFlags::OUT, writes),
            (Stream::Out, &self.output, PollFlags::IN, !held),
            (Stream::Err, &self.errors, PollFlags::IN, !held),
        ];
        ends.into_iter().filter_map(|(stream, end, flags, wanted)| {
            Some((stream, PollFd::new(end.as_ref().filter(|_| wanted)?, flags)))
        })
    }

    /// When input that is being held back may go on.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.held_until()
    }

    /// Replaces `buffer` with what has been printed, up to about `most` bytes.
    pub fn read(&mut self, stream: Stream, buffer: &mut Vec<u8>, most: usize) {
        buffer.clear();
        buffer.reserve(most);
        while let Some(end) = self.slot(stream) {
            match rustix::io::read(end, rustix::buffer::spare_capacity(buffer)) {
                Ok(FLOOD..) if buffer.len() < buffer.capacity() => {}
                Ok(1..) | Err(Errno::AGAIN) => return,
                Ok(0) | Err(_) => *self.slot(stream) = None,
            }
        }
    }

    /// Closes a pipe that nobody reads. A terminal stays open for others.
    pub fn close_output(&mut self, stream: Stream) {
        if !self.terminal {
            *self.slot(stream) = None;
        }
    }

    pub fn has_room_for(&self, length: usize) -> bool {
        self.waiting.len() + length <= MOST_INPUT
    }

    pub fn too_much_input() -> Error {
        Error::new(Code::TooMany, "the program has too much input waiting unread")
    }

    /// Returns false, and takes nothing, if too much is waiting already.
    pub fn queue_input(&mut self, bytes: &[u8]) -> bool {
        let fits = self.has_room_for(bytes.len());
        if fits && self.input.is_some() {
            self.waiting.push(bytes);
        }
        fits
    }

    pub fn input(&mut self) -> &mut InputQueue {
        &mut self.waiting
    }

    pub fn collects_lines(&self) -> bool {
        self.input.as_ref().is_some_and(|master| collects_lines(master.as_fd()))
    }

    pub fn waiting_input(&self) -> usize {
        self.waiting.len()
    }

    pub fn wants_input(&self) -> bool {
        self.input.is_some() && self.waiting.len() < INPUT_WINDOW / 2
    }

    /// Closes the input pipe once what is waiting has gone. A terminal's input has no end.
    pub fn end_input(&mut self) {
        self.input_ended = !self.terminal;
        self.write_input();
    }

    pub fn write_input(&mut self) {
        let Some(end) = &self.input else { return };
        if self.waiting.write_to(end.as_fd()).is_err() || (self.input_ended && self.waiting.len() == 0) {
            (self.input, self.waiting) = (None, InputQueue::new());
        }
    }

    pub fn resize(&self, size: Size) {
        if let Some(terminal) = self.output.as_ref().filter(|_| self.terminal) {
            let _ = set_size(terminal, size);
        }
    }
}
