//! The signs of life that a keeper sees for itself. An idle seat needs no timer for them.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// How long after its last output a program still counts as printing.
const QUIET: Duration = Duration::from_secs(2);

/// How long a program gets to report anew after `seat send`, before its last report counts again.
const REACTION: Duration = Duration::from_secs(1);

pub struct Signs {
    printing_until: Option<Instant>,
    reacting_until: Option<Instant>,
    pub sent_at: Option<Timestamp>,
}

impl Signs {
    pub fn new() -> Self {
        Self { printing_until: Some(Instant::now() + QUIET), reacting_until: None, sent_at: None }
    }

    pub fn printed(&mut self) {
        self.printing_until = Some(Instant::now() + QUIET);
    }

    pub fn reported(&mut self, input_waits: bool) {
        self.reacting_until.take_if(|_| !input_waits);
    }

    pub fn sent(&mut self) {
        (self.sent_at, self.reacting_until) = (Some(Timestamp::now()), Some(Instant::now() + REACTION));
    }

    /// Lets time pass. Returns whether the program has just gone quiet.
    pub fn age(&mut self, input_waits: bool) -> bool {
        let now = Instant::now();
        self.reacting_until = self.reacting_until.map(|until| if input_waits { now + REACTION } else { until });
        self.reacting_until.take_if(|until| *until <= now);
        self.printing_until.take_if(|until| *until <= now).is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.printing_until.into_iter().chain(self.reacting_until).min()
    }

    pub fn is_printing(&self) -> bool {
        self.printing_until.is_some()
    }

    pub fn is_reacting(&self) -> bool {
        self.reacting_until.is_some()
    }
}
