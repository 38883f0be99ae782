//! A keeper's last acts, once its seat is empty.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::{Keeper, MOST_FINAL_READS};
use crate::confine::view::Guard;
use crate::keeper::client::{Client, Role};
use crate::keeper::gateway::Gateway;
use crate::model::{Code, Error, Picture, Receipt};
use crate::protocol::keeper::{Event, Request};
use crate::protocol::{Stream, wait_for};

/// How long clients wait for the authority to record the end, so that what they ask it next agrees.
const SETTLE_PATIENCE: Duration = Duration::from_secs(2);

/// How long a terminal gets to read the last output. A pipe gets as long as it needs.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(30);

impl Keeper {
    pub(super) fn finish(mut self, mut receipt: Receipt) {
        // The seat's ports are free, and its network is gone, before anyone hears of its end.
        let _ = self.gateway.as_mut().map(Gateway::listen);
        self.send_all();
        self.gateway = None;
        for stream in [Stream::Out, Stream::Err] {
            let _ = (0..MOST_FINAL_READS).find(|_| !self.relay(stream));
        }
        if let Some(display) = &mut self.display {
            for client in self.clients.iter_mut().filter(|client| client.sees_program()) {
                if let Some(seen) = client.stop_skipping() {
                    display.repaint(client, seen);
                }
                display.draw_frame(client);
                client.offer(Stream::Out, display.emulator.unfinished());
            }
            self.log.keep_last_screen(&Picture { sent_at: self.signs.sent_at, ..display.emulator.picture() });
        }
        let status = self.status();
        self.clients
            .iter_mut()
            .filter(|client| client.role == Role::Watcher)
            .for_each(|client| client.announce(&status));
        receipt.log_dropped_bytes = self.log.dropped();
        receipt.git_settings_changed = self.guard.take().map(Guard::finish).unwrap_or_default();
        self.receipt_file.write(&receipt);
        if let Some(after_end) = self.after_end.take() {
            // The status is on disk first, in case the keeper is killed meanwhile.
            self.send_all();
            receipt.after_end = after_end.run();
            self.receipt_file.write(&receipt);
        }
        drop(self.listener);

        let ended = Event::Ended(receipt.into());
        let deadline = Some(Instant::now() + SETTLE_PATIENCE);
        for mut authority in self.clients.extract_if(.., |client| client.role == Role::Authority) {
            authority.wire.put(&ended);
            while !matches!(authority.wire.await_message(deadline), Ok(Request::Settled) | Err(_)) {}
        }
        let unseen = Event::Refused(Error::new(Code::Lost, "the seat ended, and the command's status is not known"));
        self.clients.iter_mut().for_each(|client| client.wire.put(if client.job.is_some() { &unseen } else { &ended }));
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
