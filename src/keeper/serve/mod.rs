//! The keeper's loop: output to the log and the clients, and news of the program to whoever watches.

mod finish;
mod jobs;
mod requests;

use std::collections::BTreeMap;
use std::os::unix::net::UnixListener;
use std::time::Instant;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};

use super::after_end::AfterEnd;
use super::client::{Client, Role};
use super::display::Display;
use super::gateway::Gateway;
use super::log::Log;
use super::program::Program;
use super::receipt::ReceiptFile;
use super::signs::Signs;
use super::start::Started;
use super::streams::Streams;
use crate::confine::view::Guard;
use crate::model::{Code, Error, Reason};
use crate::protocol::keeper::{Event, Request, Status, VERSION};
use crate::protocol::{Stream, Wire, wait_for};

const MOST_CLIENTS: usize = 256;
const READ_SIZE: usize = 64 << 10;

/// More than pipes can hold. Only a process that outlives the writer could go on past it.
const MOST_FINAL_READS: usize = 1024;

#[derive(Clone, Copy)]
enum Source {
    Program,
    Listener,
    Termination,
    Gateway,
    /// The program's, or a job's.
    Stream(Option<u32>, Stream),
    Client(usize),
}

pub struct Keeper {
    program: Program,
    streams: Streams,
    display: Option<Display>,
    signs: Signs,
    /// The commands of `seat exec`, by client, with their streams while those are open.
    jobs: BTreeMap<u32, Option<Streams>>,
    log: Log,
    guard: Option<Guard>,
    gateway: Option<Gateway>,
    after_end: Option<AfterEnd>,
    receipt_file: ReceiptFile,
    listener: UnixListener,
    termination: Option<SignalFd>,
    clients: Vec<Client>,
    buffer: Vec<u8>,
}

impl Keeper {
    pub fn new(started: Started, listener: UnixListener, link: Wire, receipt_file: ReceiptFile) -> Self {
        let Started { program, streams, size, log, guard, gateway, after_end, early } = started;
        let terminate = SigSet::from(Signal::SIGTERM);
        let termination = SignalFd::with_flags(&terminate, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).ok();
        let termination = termination.filter(|_| terminate.thread_block().is_ok());
        let _ = listener.set_nonblocking(true);
        let mut keeper = Self {
            program,
            streams,
            display: size.map(Display::new),
            signs: Signs::new(),
            jobs: BTreeMap::new(),
            log,
            guard,
            gateway,
            after_end,
            receipt_file,
            listener,
            termination,
            clients: vec![Client::new(link, Role::Authority)],
            buffer: Vec::new(),
        };
        let status = keeper.status();
        keeper.clients[0].wire.put(&super::Report::Started(status.clone()));
        keeper.clients[0].told = Some(status);
        for (wire, request) in early {
            let index = keeper.greet(wire);
            match request {
                Request::Attach(attachment) => keeper.attach(index, attachment, true),
                request => keeper.obey(index, request),
            }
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
                    Source::Program => self.program.on_ready().into_iter().for_each(|news| self.on_job_news(news)),
                    Source::Listener => self.accept(),
                    Source::Termination => self.on_termination(),
                    Source::Gateway => drop(self.gateway.take_if(|gateway| gateway.listen().is_err())),
                    Source::Stream(_, Stream::In) => {}
                    Source::Stream(None, stream) => drop(self.relay(stream)),
                    Source::Stream(Some(job), stream) => drop(self.relay_job(job, stream)),
                    Source::Client(index) => self.listen_to(index),
                }
            }
            self.pass_time();
        };
        self.finish(receipt);
    }

    fn status(&self) -> Status {
        let emulator = self.display.as_ref().map(|display| &display.emulator);
        Status {
            state: self.program.state(),
            pid: self.program.pid,
            started_at: self.program.started_at,
            printing: self.signs.is_printing(),
            report: emulator.and_then(|emulator| emulator.report().cloned()),
            title: emulator.and_then(|emulator| emulator.modes().title().map(str::to_owned)),
            sent_at: self.signs.sent_at,
            reacting: self.signs.is_reacting(),
        }
    }

    fn all_streams(&self) -> impl Iterator<Item = (Option<u32>, &Streams)> {
        let jobs = self.jobs.iter().filter_map(|(&job, streams)| Some((Some(job), streams.as_ref()?)));
        [(None, &self.streams)].into_iter().chain(jobs)
    }

    fn streams_of(&mut self, job: Option<u32>) -> Option<&mut Streams> {
        match job {
            Some(job) => self.jobs.get_mut(&job)?.as_mut(),
            None => Some(&mut self.streams),
        }
    }

    fn wait(&self) -> Vec<Source> {
        let streams = self.all_streams().flat_map(|(job, streams)| {
            let held = self.clients.iter().any(|client| client.job == job && client.holds_output_back());
            streams.interests(held).map(move |(stream, interest)| (Source::Stream(job, stream), interest))
        });
        let clients =
            self.clients.iter().enumerate().map(|(index, client)| (Source::Client(index), client.wire.interest()));
        let termination =
            self.termination.iter().map(|signals| (Source::Termination, PollFd::new(signals, PollFlags::IN)));
        let gateway = self.gateway.iter().map(|gateway| (Source::Gateway, gateway.wire.interest()));
        let fixed = [
            (Source::Program, self.program.interest()),
            (Source::Listener, PollFd::new(&self.listener, PollFlags::IN)),
        ];
        let (sources, mut polled): (Vec<_>, Vec<_>) =
            streams.chain(fixed).chain(termination).chain(gateway).chain(clients).unzip();

        let answers = self.display.as_ref().and_then(|display| display.deadline(&self.streams));
        let own = [self.program.deadline(), self.signs.deadline(), self.streams.deadline(), answers];
        let _ = wait_for(&mut polled, self.clients.iter().map(Client::deadline).chain(own).flatten().min());
        let ready = sources.into_iter().zip(polled).filter(|(_, polled)| !polled.revents().is_empty());
        ready.map(|(source, _)| source).collect()
    }

    fn pass_time(&mut self) {
        if self.program.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            self.program.on_deadline();
        }
        if let Some(display) = &mut self.display {
            display.answer_overdue(&mut self.streams);
        }
        if self.signs.age(self.streams.deadline().is_some()) {
            self.buffer = Vec::new();
            self.clients.iter_mut().for_each(|client| client.wire.shrink());
            self.display.iter_mut().for_each(|display| display.emulator.rest());
            crate::sys::release_free_memory();
        }
    }

    fn on_termination(&mut self) {
        let _ = self.termination.as_ref().map(SignalFd::read_signal);
        self.program.stop(Some(Reason::Stopped), None);
    }

    /// Passes on what the program has printed. Returns whether there was anything.
    fn relay(&mut self, stream: Stream) -> bool {
        self.streams.read(stream, &mut self.buffer, READ_SIZE);
        if self.buffer.is_empty() {
            return false;
        }
        self.signs.printed();
        match &mut self.display {
            Some(display) => {
                if display.show(&self.buffer, &mut self.clients, &mut self.streams) {
                    self.signs.reported(self.streams.deadline().is_some());
                }
            }
            None => {
                let viewers = self.clients.iter_mut().filter(|client| client.sees_program());
                viewers.for_each(|client| client.offer(stream, &self.buffer));
            }
        }
        // An echo goes out before the disk is touched.
        self.clients.iter_mut().filter(|client| client.sees_program()).for_each(|client| drop(client.wire.flush()));
        self.log.append(stream, &self.buffer);
        self.clients.iter_mut().for_each(Client::log_grew);
        true
    }

    fn accept(&mut self) {
        let Ok((socket, _)) = self.listener.accept() else { return };
        let mut wire = Wire::new(socket);
        if self.clients.len() < MOST_CLIENTS {
            let index = self.greet(wire);
            self.listen_to(index);
        } else {
            wire.put(&Event::Refused(Error::new(Code::TooMany, format!("a seat has at most {MOST_CLIENTS} clients"))));
            let _ = wire.flush();
        }
    }

    fn greet(&mut self, mut wire: Wire) -> usize {
        wire.put(&Event::Hello { version: VERSION, status: self.status() });
        self.clients.push(Client::new(wire, Role::Bystander));
        self.clients.len() - 1
    }

    fn send_all(&mut self) {
        self.streams.write_input();
        self.jobs.values_mut().flatten().for_each(Streams::write_input);
        let authority = self.clients.iter_mut().find(|client| client.role == Role::Authority && !client.gone);
        if let Some((gateway, authority)) = self.gateway.as_mut().zip(authority) {
            gateway.untold.drain(..).for_each(|denial| authority.tell(&Event::Denied(denial)));
        }
        let status = self.status();

        for index in 0..self.clients.len() {
            let has_room = self.streams_of(self.clients[index].job).is_some_and(|streams| streams.wants_input());
            let client = &mut self.clients[index];
            if has_room {
                client.acknowledge_input();
            }
            client.announce(&status);
            if let Some(display) =
                self.display.as_mut().filter(|_| client.next_frame().is_some_and(|due| due <= Instant::now()))
            {
                display.draw_frame(client);
            }
            let scrolled = || self.display.as_mut().map_or(0, |display| display.emulator.scrolled());
            if let Some((seen, display)) = client.flush(scrolled).zip(self.display.as_mut()) {
                display.repaint(client, seen);
            }
        }
        let departed: Vec<_> = self.clients.extract_if(.., |client| client.gone).collect();
        if !departed.is_empty() {
            departed.iter().for_each(|client| self.on_departure(client));
            self.send_all();
        }
    }

    fn on_departure(&mut self, client: &Client) {
        let Some(attachment) = client.attachment() else { return };
        if let Some(job) = client.job {
            self.hang_up_on_job(job);
        } else if client.tethered {
            self.streams.end_input();
            self.program.stop(Some(Reason::ClientGone), None);
        } else if let Some(display) = &mut self.display {
            display.answer_for(attachment.client, &mut self.streams);
            display.fit(&mut self.clients, None, &self.streams);
        }
    }
}
