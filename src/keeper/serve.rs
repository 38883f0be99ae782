//! The keeper's loop: output to the log and the clients, and their requests to the program.

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};

use super::client::{Client, Role};
use super::log::Log;
use super::program::Program;
use super::receipt::ReceiptFile;
use super::start::Started;
use super::streams::Streams;
use crate::confine::view::Guard;
use crate::model::{Code, Error, Reason, Receipt, Size};
use crate::protocol::keeper::{Event, INPUT_WINDOW, Request, Status, VERSION};
use crate::protocol::{Frame, Stream, Wire, wait_for};

const MOST_CLIENTS: usize = 256;
const READ_SIZE: usize = 64 << 10;

/// How long clients wait for the authority to record the end, so that what they ask it next agrees.
const SETTLE_PATIENCE: Duration = Duration::from_secs(2);

/// How long a terminal gets to read the last output. A pipe gets as long as it needs.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(30);

/// More than pipes can hold. Only a process outside the seat could go on writing past it.
const MOST_FINAL_READS: usize = 1024;

#[derive(Clone, Copy)]
enum Source {
    Program,
    Listener,
    Termination,
    Stream(Stream),
    Client(usize),
}

pub struct Keeper {
    program: Program,
    streams: Streams,
    log: Log,
    guard: Option<Guard>,
    receipt_file: ReceiptFile,
    listener: UnixListener,
    termination: Option<SignalFd>,
    clients: Vec<Client>,
    announced: Status,
    buffer: Vec<u8>,
}

impl Keeper {
    pub fn new(started: Started, listener: UnixListener, link: Wire, receipt_file: ReceiptFile) -> Self {
        let Started { program, streams, log, guard, early } = started;
        let terminate = SigSet::from(Signal::SIGTERM);
        let termination = SignalFd::with_flags(&terminate, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).ok();
        let termination = termination.filter(|_| terminate.thread_block().is_ok());
        let _ = listener.set_nonblocking(true);
        let mut keeper = Self {
            announced: program.status(),
            program,
            streams,
            log,
            guard,
            receipt_file,
            listener,
            termination,
            clients: vec![Client::new(link, Role::Authority)],
            buffer: Vec::with_capacity(READ_SIZE),
        };
        for (wire, request) in early {
            let index = keeper.greet(wire);
            keeper.clients[index].tethered = matches!(request, Request::Attach(_)) && !keeper.streams.is_terminal();
            keeper.obey(index, request);
            keeper.take_requests(index);
        }
        keeper
    }

    pub fn run(mut self) {
        let receipt = loop {
            self.send_all();
            if let Some(receipt) = self.program.receipt() {
                break receipt;
            }
            for source in self.wait() {
                match source {
                    Source::Program => self.program.on_ready(),
                    Source::Listener => self.accept(),
                    Source::Termination => self.on_termination(),
                    Source::Stream(Stream::In) => {}
                    Source::Stream(stream) => drop(self.relay(stream)),
                    Source::Client(index) => self.listen_to(index),
                }
            }
            if self.program.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                self.program.on_deadline();
            }
        };
        self.finish(receipt);
    }

    fn wait(&self) -> Vec<Source> {
        let held = self.clients.iter().any(Client::holds_program_back);
        let streams = self.streams.open().filter(|(stream, _)| !held || *stream == Stream::In).map(|(stream, end)| {
            (
                Source::Stream(stream),
                PollFd::from_borrowed_fd(end, if stream == Stream::In { PollFlags::OUT } else { PollFlags::IN }),
            )
        });
        let clients =
            self.clients.iter().enumerate().map(|(index, client)| (Source::Client(index), client.wire.interest()));
        let termination =
            self.termination.iter().map(|signals| (Source::Termination, PollFd::new(signals, PollFlags::IN)));
        let fixed = [
            (Source::Program, self.program.interest()),
            (Source::Listener, PollFd::new(&self.listener, PollFlags::IN)),
        ];
        let (sources, mut polled): (Vec<_>, Vec<_>) = streams.chain(fixed).chain(termination).chain(clients).unzip();

        let deadline = self.clients.iter().map(Client::deadline).chain([self.program.deadline()]).flatten().min();
        let _ = wait_for(&mut polled, deadline);
        sources
            .into_iter()
            .zip(polled)
            .filter(|(_, polled)| !polled.revents().is_empty())
            .map(|(source, _)| source)
            .collect()
    }

    fn on_termination(&mut self) {
        let _ = self.termination.as_ref().map(SignalFd::read_signal);
        self.program.stop(Some(Reason::Stopped), None);
    }

    /// Passes on what the program has printed. Returns whether there was anything.
    fn relay(&mut self, stream: Stream) -> bool {
        self.streams.read(stream, &mut self.buffer);
        if self.buffer.is_empty() {
            return false;
        }
        self.log.append(stream, &self.buffer);
        for client in &mut self.clients {
            client.offer(stream, &self.buffer);
        }
        true
    }

    fn accept(&mut self) {
        let Ok((socket, _)) = self.listener.accept() else { return };
        let mut wire = Wire::new(socket);
        if self.clients.len() < MOST_CLIENTS {
            self.greet(wire);
        } else {
            wire.put(&Event::Refused(Error::new(Code::TooMany, format!("a seat has at most {MOST_CLIENTS} clients"))));
            let _ = wire.flush();
        }
    }

    fn greet(&mut self, mut wire: Wire) -> usize {
        wire.put(&Event::Hello { version: VERSION, status: self.program.status() });
        self.clients.push(Client::new(wire, Role::Watcher));
        self.clients.len() - 1
    }

    fn listen_to(&mut self, index: usize) {
        let client = &mut self.clients[index];
        client.gone |= client.wire.fill_ready().is_err();
        self.take_requests(index);
    }

    fn take_requests(&mut self, index: usize) {
        loop {
            let client = &mut self.clients[index];
            let may_type = client.attachment().is_none_or(|attachment| !attachment.read_only);
            match client.wire.take() {
                Ok(Some(Frame::Message(request))) => self.obey(index, request),
                Ok(Some(Frame::Data(Stream::In, bytes))) if may_type => {
                    client.unacknowledged_input += bytes.len();
                    if !self.streams.queue_input(bytes) {
                        client.tell(&Event::Refused(Error::new(
                            Code::TooMany,
                            "the program has too much input waiting unread",
                        )));
                    }
                }
                Ok(Some(_)) => client.tell(&Event::Refused(
                    Error::new(Code::InvalidRequest, "this seat's keeper does not take that request")
                        .hint("if it is older than this command, `seat restart` gives the seat a new one"),
                )),
                Ok(None) => return,
                Err(_) => return client.gone = true,
            }
        }
    }

    fn obey(&mut self, index: usize, request: Request) {
        let client = &mut self.clients[index];
        match request {
            Request::Attach(attachment) => {
                client.role = Role::Attached(attachment);
                self.resize(index, attachment.size);
            }
            Request::Follow => client.role = Role::Follower,
            Request::Supervise => {
                client.role = Role::Authority;
                client.tell(&Event::Status(self.program.status()));
            }
            Request::Settled => {}
            Request::Resize(size) => self.resize(index, Some(size)),
            Request::EndInput => self.streams.end_input(),
            Request::CloseOutput(stream) => self.streams.close_output(stream),
            Request::Signal(number) => self.program.signal(number),
            Request::Stop { grace } => self.program.stop(Some(Reason::Stopped), grace),
            Request::Pause => self.program.pause(true),
            Request::Resume => self.program.pause(false),
        }
    }

    fn resize(&mut self, index: usize, size: Option<Size>) {
        if let Some(size) = size.and_then(Size::usable)
            && self.clients[index].attachment().is_some_and(|attachment| !attachment.read_only)
        {
            self.streams.resize(size);
        }
    }

    fn send_all(&mut self) {
        self.streams.write_input();
        let has_room = self.streams.takes_input() && self.streams.waiting_input() < INPUT_WINDOW / 2;
        let status = self.program.status();
        let changed = std::mem::replace(&mut self.announced, status) != self.announced;
        for client in &mut self.clients {
            if has_room {
                client.acknowledge_input();
            }
            if changed && matches!(client.role, Role::Authority) {
                client.tell(&Event::Status(self.announced.clone()));
            }
            client.flush();
        }
        let orphaned = self.clients.iter().any(|client| client.gone && client.tethered);
        self.clients.retain(|client| !client.gone);
        if orphaned {
            self.streams.end_input();
            self.program.stop(Some(Reason::ClientGone), None);
            self.send_all();
        }
    }

    fn finish(mut self, mut receipt: Receipt) {
        for stream in [Stream::Out, Stream::Err] {
            let _ = (0..MOST_FINAL_READS).find(|_| !self.relay(stream));
        }
        self.send_all();
        receipt.log_dropped_bytes = self.log.dropped();
        receipt.git_settings_changed = self.guard.take().map(Guard::finish).unwrap_or_default();
        self.receipt_file.write(&receipt);
        drop(self.listener);

        let ended = Event::Ended(receipt);
        let deadline = Some(Instant::now() + SETTLE_PATIENCE);
        for mut authority in self.clients.extract_if(.., |client| matches!(client.role, Role::Authority)) {
            authority.wire.put(&ended);
            while !matches!(authority.wire.await_message(deadline), Ok(Request::Settled) | Err(_)) {}
        }
        self.clients.iter_mut().for_each(|client| client.wire.put(&ended));
        say_farewell(self.clients);
        self.receipt_file.sync();
    }
}

/// Sends each client what is left for it.
fn say_farewell(mut clients: Vec<Client>) {
    let patience = Instant::now() + FAREWELL_PATIENCE;
    loop {
        let is_waited_for = |client: &Client| client.is_lossless() || Instant::now() < patience;
        clients.retain_mut(|client| client.wire.flush().is_ok() && client.wire.backlog() > 0 && is_waited_for(client));
        if clients.is_empty() {
            return;
        }
        let mut polled: Vec<_> = clients.iter().map(|client| PollFd::new(&client.wire, PollFlags::OUT)).collect();
        let _ = wait_for(&mut polled, clients.iter().any(|client| !client.is_lossless()).then_some(patience));
    }
}
