//! What one owner's ended seats add up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Code, Exit, Reason, Seat, Span, word};

/// Starting takes less than this, so a seat that took longer had to wait.
const A_WAIT: Span = Span::seconds(1);

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub owner: String,
    pub runs: u64,
    pub failures: BTreeMap<String, u64>,
    pub waits: u64,
    pub wait_msec: u64,
    pub longest_wait_msec: u64,
    /// How many seats hit each limit.
    pub limit_hits: BTreeMap<String, u64>,
    pub run_msec: u64,
    pub cpu_msec: u64,
    pub memory_peak_bytes: Option<u64>,
}

impl Tally {
    pub fn add(&mut self, seat: &Seat) {
        let ended_at = seat.ended_at.unwrap_or(seat.created_at);
        let (started_at, usage) = (seat.started_at.unwrap_or(ended_at), &seat.usage);
        let failure = match (seat.exit, &seat.error) {
            (Some(Exit { reason: Reason::Stopped, .. } | Exit { reason: Reason::Exited, code: Some(0), .. }), _) => {
                None
            }
            (Some(Exit { reason: Reason::Exited, .. }), _) => Some("nonzero-status".to_owned()),
            (Some(exit), _) => Some(word(exit.reason)),
            (None, error) => error.as_ref().filter(|error| error.code != Code::Withdrawn).map(|error| word(error.code)),
        };
        failure.into_iter().for_each(|failure| *self.failures.entry(failure).or_default() += 1);
        for (limit, hits) in
            [("memory", usage.limit_hits.memory), ("tasks", usage.limit_hits.tasks), ("cpu", usage.limit_hits.cpu)]
        {
            (hits > Some(0)).then(|| *self.limit_hits.entry(limit.to_owned()).or_default() += 1);
        }
        if let Some(wait) = Some(Span::between(seat.created_at, started_at)).filter(|&wait| wait > A_WAIT) {
            let millis = wait.0.as_millis() as u64;
            (self.waits, self.wait_msec, self.longest_wait_msec) =
                (self.waits + 1, self.wait_msec + millis, self.longest_wait_msec.max(millis));
        }
        self.runs += 1;
        // These figures are a keeper's word, and so an owner's.
        self.run_msec = self.run_msec.saturating_add(Span::between(started_at, ended_at).0.as_millis() as u64);
        self.cpu_msec = self.cpu_msec.saturating_add(usage.cpu_usec.unwrap_or(0) / 1000);
        self.memory_peak_bytes = self.memory_peak_bytes.max(usage.memory_peak_bytes);
    }
}
