//! A seat's terminal, shared among its clients: who is shown what, who answers, and what size it is.

use std::time::{Duration, Instant};

use super::client::{Client, Mirror};
use super::streams::Streams;
use crate::model::{Code, Error, Result, Size};
use crate::protocol::Stream;
use crate::protocol::keeper::Event;
use crate::terminal::{Asked, Emulator, Key, QuestionKind, paste};

/// Agents take a key for part of a paste when it comes within about 120 ms of one.
const PASTE_PAUSE: Duration = Duration::from_millis(150);

/// The terminal driver cuts a longer line short.
const LONGEST_COLLECTED_LINE: usize = 4095;

/// A program that asks and never reads gets no more answers than this.
const MOST_UNREAD_ANSWERS: usize = 64 << 10;

pub struct Display {
    pub emulator: Emulator,
    asked: Asked,
    unread_answers: usize,
    /// What must lie between the last thing sent and a key.
    pause: Duration,
    /// How much has been sent of a line that the terminal is collecting.
    open_line: usize,
}

impl Display {
    pub fn new(size: Size) -> Self {
        Self {
            emulator: Emulator::new(size),
            asked: Asked::default(),
            unread_answers: 0,
            pause: Duration::ZERO,
            open_line: 0,
        }
    }

    /// Passes on what the program printed. Returns whether it reported its state.
    pub fn show(&mut self, bytes: &[u8], clients: &mut [Client], streams: &mut Streams) -> bool {
        let printed = self.emulator.feed(bytes);
        // Of the terminals that can answer, the one that was last attached or typed in does.
        let answerer = clients.iter().filter(|client| client.can_answer()).max_by_key(|client| client.active_at);
        let answerer = answerer.and_then(Client::attachment).map(|attachment| attachment.client);
        let unasked = printed.for_terminal(false);
        for client in clients.iter_mut().filter(|client| client.sees_program()) {
            if client.can_answer() && client.attachment().map(|attachment| attachment.client) == answerer {
                client.offer(Stream::Out, &printed.for_terminal(true));
            } else {
                client.offer(Stream::Out, &unasked);
            }
        }
        drop(unasked);
        for question in printed.questions {
            match (question.kind, answerer) {
                (QuestionKind::Ours, _) | (_, None) => self.answer(&question.answer, streams),
                (QuestionKind::Sure(kind), Some(client)) => {
                    self.asked.note(client, kind, question.answer, Instant::now())
                }
                (QuestionKind::Optional, Some(_)) => {}
            }
        }
        printed.has_report
    }

    fn answer(&mut self, answer: &str, streams: &mut Streams) {
        if streams.waiting_input() == 0 {
            self.unread_answers = 0;
        }
        if self.unread_answers < MOST_UNREAD_ANSWERS {
            self.unread_answers += answer.len();
            streams.queue_input(answer.as_bytes());
        }
    }

    /// A terminal's answer may be waiting behind a paste, which one of ours must not break into.
    pub fn deadline(&self, streams: &Streams) -> Option<Instant> {
        self.asked.deadline().filter(|_| streams.waiting_input() == 0)
    }

    pub fn answer_overdue(&mut self, streams: &mut Streams) {
        if self.deadline(streams).is_some() {
            let answers = self.asked.overdue(Instant::now());
            self.answer(&answers, streams);
        }
    }

    pub fn answer_for(&mut self, departed: u32, streams: &mut Streams) {
        let answers = self.asked.abandoned_by(departed);
        self.answer(&answers, streams);
    }

    /// Returns false if too much input is waiting.
    pub fn type_in(&mut self, client: u32, typed: &[u8], streams: &mut Streams) -> bool {
        let passed = self.asked.sift(client, typed);
        // A person's Ctrl-C does not wait behind what a script sent.
        if passed.first().is_some_and(|&first| first != b'\x1b') {
            streams.input().open_gates();
        }
        self.open_line = 0;
        streams.queue_input(&passed)
    }

    pub fn send(&mut self, text: &[u8], keys: &[Key], streams: &mut Streams) -> Result<()> {
        let mut lines: Vec<_> = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::len).collect();
        lines[0] += self.open_line;
        let collects_lines = streams.collects_lines();
        if collects_lines && lines.iter().any(|&length| length > LONGEST_COLLECTED_LINE) {
            let limit =
                format!("the program reads whole lines, which a terminal cuts at {LONGEST_COLLECTED_LINE} bytes");
            return Err(Error::new(Code::Usage, limit).hint("nothing was sent; send shorter lines, or a file's name"));
        }
        let modes = self.emulator.modes();
        let text = (!text.is_empty()).then(|| (paste(text, modes), false));
        let pieces: Vec<_> = text.into_iter().chain(keys.iter().map(|key| (key.encode(modes).into(), true))).collect();
        if !streams.has_room_for(pieces.iter().map(|(bytes, _)| bytes.len()).sum()) {
            return Err(Streams::too_much_input());
        }
        self.open_line = lines.pop().filter(|_| collects_lines && keys.is_empty()).unwrap_or(0);
        for (bytes, is_key) in pieces {
            // Nor may what follows a lone Escape be taken for the rest of a sequence.
            let follows_text = self.pause == PASTE_PAUSE;
            if is_key && bytes == b"\x03" {
                streams.input().open_gates();
            } else if is_key || !follows_text {
                streams.input().push_gate(self.pause);
            }
            streams.queue_input(&bytes);
            self.pause = match &bytes[..] {
                _ if !is_key => PASTE_PAUSE,
                b"\x1b" => 2 * PASTE_PAUSE,
                _ => Duration::ZERO,
            };
        }
        Ok(())
    }

    /// The client's size, if that is not the seat's.
    fn other_size(&self, client: &Client) -> Option<Size> {
        client.attachment()?.size?.usable().filter(|&size| size != self.emulator.size())
    }

    pub fn paint(&mut self, client: &mut Client, seen: u64) {
        let other_size = self.other_size(client);
        client.wire.put_data(Stream::Out, &self.emulator.paint(seen, other_size.unwrap_or(self.emulator.size())));
        client.mirror = other_size.map(|_| Mirror {
            seen: self.emulator.scrolled(),
            modes: self.emulator.modes().beyond_frames(),
            drawn_at: Instant::now(),
            is_stale: true,
        });
    }

    /// Brings a terminal of another size up to date.
    pub fn draw_frame(&mut self, client: &mut Client) {
        let Some(seen) = client.mirror.as_ref().map(|mirror| mirror.seen) else { return };
        if client.mirror.as_ref().is_some_and(|mirror| mirror.modes != self.emulator.modes().beyond_frames()) {
            self.repaint(client, seen);
        }
        let Some((size, mirror)) = self.other_size(client).zip(client.mirror.as_mut()) else { return };
        client.wire.put_data(Stream::Out, &self.emulator.frame(mirror.seen, size));
        (mirror.drawn_at, mirror.is_stale) = (Instant::now(), false);
        if !self.emulator.modes().is_alternate() {
            mirror.seen = self.emulator.scrolled();
        }
    }

    /// Replaces what a terminal shows. It has the first `seen` rows of history.
    pub fn repaint(&mut self, client: &mut Client, seen: u64) {
        client.tell(&Event::Repaint);
        self.paint(client, seen);
    }

    /// Takes the largest size that fits every terminal that may type. The `settled`
    /// client is the caller's to paint.
    pub fn fit(&mut self, clients: &mut [Client], settled: Option<usize>, streams: &Streams) {
        let attachments = clients.iter().filter(|client| client.sees_program()).filter_map(Client::attachment);
        let sizes =
            attachments.filter(|attachment| !attachment.read_only).filter_map(|attachment| attachment.size?.usable());
        let smallest =
            sizes.reduce(|one, other| Size { columns: one.columns.min(other.columns), rows: one.rows.min(other.rows) });
        let resized = smallest.filter(|&size| size != self.emulator.size());
        if let Some(size) = resized {
            self.emulator.resize(size);
            streams.resize(size);
        }
        for (index, client) in clients.iter_mut().enumerate().filter(|(_, client)| client.is_painted()) {
            if resized.is_some() && Some(index) != settled {
                let seen = self.emulator.scrolled();
                self.repaint(client, seen);
            }
        }
    }
}
