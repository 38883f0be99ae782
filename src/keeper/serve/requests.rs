//! What clients ask of a keeper.

use std::time::Instant;

use super::Keeper;
use crate::keeper::client::Role;
use crate::keeper::display::Display;
use crate::keeper::streams::{MOST_INPUT, Streams};
use crate::model::{Code, Error, Reason, Result, Size};
use crate::protocol::keeper::{Attachment, Event, Request};
use crate::protocol::{Frame, Stream};
use crate::terminal::Key;

fn on_terminal(display: &mut Option<Display>) -> Result<&mut Display> {
    display.as_mut().ok_or_else(|| Error::new(Code::NoTerminal, "the seat has pipes and no terminal"))
}

impl Keeper {
    pub(super) fn listen_to(&mut self, index: usize) {
        let client = &mut self.clients[index];
        client.gone |= client.wire.fill_ready().is_err();
        self.take_requests(index);
    }

    pub(super) fn take_requests(&mut self, index: usize) {
        loop {
            match self.clients[index].wire.take() {
                Ok(Some(Frame::Message(request))) => self.obey(index, request),
                Ok(Some(Frame::Data(Stream::In, bytes))) => {
                    let bytes = bytes.to_vec();
                    if let Err(error) = self.take_input(index, &bytes) {
                        self.clients[index].tell(&Event::Refused(error));
                    }
                }
                Ok(Some(_)) => self.clients[index].tell(&Event::Refused(
                    Error::new(Code::InvalidRequest, "this seat's keeper does not take that request")
                        .hint("if it is older than this command, `seat restart` gives the seat a new one"),
                )),
                Ok(None) => return,
                Err(_) => return self.clients[index].gone = true,
            }
        }
    }

    fn take_input(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        let client = &mut self.clients[index];
        let Role::Typist(typist) = client.role else {
            // What is too long stays too long, so that no part of it is sent.
            let room = (MOST_INPUT + 1).saturating_sub(client.draft.len());
            client.draft.extend_from_slice(&bytes[..bytes.len().min(room)]);
            return Ok(());
        };
        client.unacknowledged_input += bytes.len();
        let fits = match (client.job, &mut self.display) {
            (None, Some(display)) => {
                let is_theirs = |attachment: Attachment| attachment.client == typist;
                // Answers and reports of focus start with an escape, and are not a sign of the person.
                for attached in self.clients.iter_mut().filter(|client| client.attachment().is_some_and(is_theirs)) {
                    if !bytes.starts_with(b"\x1b") || bytes.ends_with(b"u") {
                        attached.active_at = Instant::now();
                    }
                }
                display.type_in(typist, bytes, &mut self.streams)
            }
            (job, _) => self.streams_of(job).is_none_or(|streams| streams.queue_input(bytes)),
        };
        if fits { Ok(()) } else { Err(Streams::too_much_input()) }
    }

    pub(super) fn obey(&mut self, index: usize, request: Request) {
        if let Err(error) = self.carry_out(index, request) {
            self.clients[index].tell(&Event::Refused(error));
        }
    }

    fn carry_out(&mut self, index: usize, request: Request) -> Result<()> {
        let client = &mut self.clients[index];
        let job = client.job;
        match request {
            Request::Attach(attachment) => self.attach(index, attachment, false),
            Request::Exec(job) => self.start_job(index, job)?,
            Request::Type { client: typist, job } => {
                (client.role, client.job) = (Role::Typist(typist), job.then_some(typist))
            }
            Request::Send(keys) => self.send(index, &keys)?,
            Request::Look => client.tell(&Event::Screen(on_terminal(&mut self.display)?.emulator.picture().into())),
            Request::Follow => client.role = Role::Follower,
            Request::Watch => client.role = Role::Watcher,
            Request::Supervise => client.role = Role::Authority,
            Request::Settled => {}
            Request::Resize(size) => self.resize(index, size),
            Request::EndInput => self.streams_of(job).into_iter().for_each(Streams::end_input),
            Request::CloseOutput(stream) => self.streams_of(job).into_iter().for_each(|ends| ends.close_output(stream)),
            Request::Signal(number) => self.program.signal(job, number),
            Request::Stop { grace } => self.program.stop(Some(Reason::Stopped), grace),
            Request::Agent(path) => self
                .gateway
                .iter_mut()
                .for_each(|gateway| gateway.wire.put(&crate::gateway::Order::Agent(path.clone()))),
            Request::Pause => self.program.pause(true),
            Request::Resume => self.program.pause(false),
        }
        Ok(())
    }

    /// The launcher sees everything from the start, on its terminal as that is.
    pub(super) fn attach(&mut self, index: usize, attachment: Attachment, is_launcher: bool) {
        self.clients[index].role = Role::Attached(attachment);
        let Some(display) = &mut self.display else { return self.clients[index].tethered = is_launcher };
        display.fit(&mut self.clients, Some(index), &self.streams);
        if !is_launcher && self.clients[index].is_painted() {
            display.paint(&mut self.clients[index], 0);
        }
    }

    fn resize(&mut self, index: usize, size: Size) {
        let client = &mut self.clients[index];
        let Role::Attached(attachment) = &mut client.role else { return };
        attachment.size = Some(size);
        match (client.job, &mut self.display) {
            (None, Some(display)) => {
                display.fit(&mut self.clients, Some(index), &self.streams);
                // A terminal that has the seat's size has rearranged its own text in the same way.
                let client = &self.clients[index];
                if (size.usable() != Some(display.emulator.size()) || client.mirror.is_some()) && client.is_painted() {
                    let seen = display.emulator.scrolled();
                    display.repaint(&mut self.clients[index], seen);
                }
            }
            (job, _) => self.streams_of(job).zip(size.usable()).into_iter().for_each(|(ends, size)| ends.resize(size)),
        }
    }

    fn send(&mut self, index: usize, keys: &[Key]) -> Result<()> {
        let client = &mut self.clients[index];
        let text = std::mem::take(&mut client.draft);
        on_terminal(&mut self.display)?.send(&text, keys, &mut self.streams)?;
        self.signs.sent();
        client.tell(&Event::Done);
        Ok(())
    }
}
