//! The keeper's ends of a program's terminal or pipes.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::termios::Winsize;

use crate::model::Size;
use crate::protocol::{Stream, Wire};

/// Input that clients may leave waiting for a program that is not reading.
const MOST_INPUT: usize = 16 << 20;

/// A terminal gives at most 4 KiB a read. One this long suggests that more is waiting.
const FLOOD: usize = 1024;

pub struct Streams {
    terminal: bool,
    input: Option<OwnedFd>,
    output: Option<OwnedFd>,
    errors: Option<OwnedFd>,
    waiting: VecDeque<u8>,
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
            waiting: VecDeque::new(),
            input_ended: false,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    fn slot(&mut self, stream: Stream) -> &mut Option<OwnedFd> {
        match stream {
            Stream::In => &mut self.input,
            Stream::Out => &mut self.output,
            Stream::Err => &mut self.errors,
        }
    }

    /// The streams that have something to wait for: output always, input while some is waiting.
    pub fn open(&self) -> impl Iterator<Item = (Stream, BorrowedFd<'_>)> {
        let input = self.input.as_ref().filter(|_| !self.waiting.is_empty());
        [(Stream::In, input), (Stream::Out, self.output.as_ref()), (Stream::Err, self.errors.as_ref())]
            .into_iter()
            .filter_map(|(stream, end)| Some((stream, end?.as_fd())))
    }

    /// Replaces `buffer` with what has been printed, up to its capacity.
    pub fn read(&mut self, stream: Stream, buffer: &mut Vec<u8>) {
        buffer.clear();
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

    /// Returns false, and takes nothing, if too much is waiting already.
    pub fn queue_input(&mut self, bytes: &[u8]) -> bool {
        let fits = self.waiting.len() + bytes.len() <= MOST_INPUT;
        if fits && self.input.is_some() {
            self.waiting.extend(bytes);
        }
        fits
    }

    pub fn waiting_input(&self) -> usize {
        self.waiting.len()
    }

    pub fn takes_input(&self) -> bool {
        self.input.is_some()
    }

    /// Closes the input pipe once what is waiting has gone. A terminal's input has no end.
    pub fn end_input(&mut self) {
        self.input_ended = !self.terminal;
        self.write_input();
    }

    pub fn write_input(&mut self) {
        while let Some(end) = self.input.as_ref().filter(|_| !self.waiting.is_empty()) {
            match rustix::io::write(end, self.waiting.as_slices().0) {
                Ok(length) => drop(self.waiting.drain(..length)),
                Err(Errno::AGAIN) => return,
                Err(_) => (self.input, self.waiting) = (None, VecDeque::new()),
            }
        }
        self.waiting.shrink_to(4096);
        if self.input_ended {
            self.input = None;
        }
    }

    pub fn resize(&self, size: Size) {
        if let Some(terminal) = self.output.as_ref().filter(|_| self.terminal) {
            let _ = set_size(terminal, size);
        }
    }
}
