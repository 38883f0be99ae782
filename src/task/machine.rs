//! How one task moves. What does not fit its phase is passed over, since it is news of the past.

use std::time::Duration;

use jiff::Timestamp;

use super::model::{Cause, Counts, End, Hold, Need, Note, Pair, Phase, Run, Task, Verdict};
use crate::config::TaskSettings;
use crate::model::{Code, Error, Generation, Span};

const FINISHED: &str = "finished";
const MOST_RETRIES: u32 = 2;
const MOST_SETBACKS: u32 = 2;
const MOST_ERRORS: u32 = 4;
const KEPT_RUNS: usize = 20;
const KEPT_NOTES: usize = 50;
const LONGEST_BACKOFF: Duration = Duration::from_secs(900);
/// Making a seat and starting a shell take less than this.
const CPU_OF_A_START: u64 = 200_000;
/// A run that uses more than one part in this many of a core is not idle.
const BUSY_SHARE: u64 = 50;
/// An interactive agent says that it is done, and never exits. A headless one exits within this.
const DONE_FOR: Span = Span::seconds(10);

#[derive(Clone, Debug)]
pub struct Vitals {
    pub started_at: Timestamp,
    pub cpu_usec: u64,
    pub printed_at: Option<Timestamp>,
    /// It is paused, or is at work by a measure other than these.
    pub is_excused: bool,
    pub says_done: bool,
    pub question: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Sight {
    Living(Vitals),
    /// With whether the program ended by itself.
    Ended(End, bool),
}

#[derive(Clone, Debug, Default)]
pub struct Harvest {
    pub question: Option<String>,
    pub come_back: Option<Timestamp>,
    /// What it left could not be committed to its branch, for this reason.
    pub set_aside: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Happening {
    Claimed,
    Started {
        generation: Generation,
        commits: Pair,
    },
    Seen(Generation, Sight),
    Harvested(Harvest),
    Judged(Verdict),
    /// The job for its phase failed.
    Erred(Error),
    /// Another task has met a fault that this one would.
    HeldToo(Hold),
    Lifted,
    Moved,
    /// The task with this ID, which it comes after, was dropped.
    Orphaned(i64, String),
    /// What a person asks for.
    Noted(String),
    Retried,
    Ticketed {
        check: Option<String>,
    },
    Dropped,
}

/// Times, counts and hashes differ between two cases of one failure.
fn fingerprint(why: &str) -> String {
    let (status, said) = why.split_once(':').unwrap_or((why, ""));
    let words =
        said.split(|character: char| !character.is_alphanumeric()).filter(|word| word.chars().all(char::is_alphabetic));
    [status].into_iter().chain(words).flat_map(str::chars).take(2000).collect()
}

/// Whether an error is the environment's, and if so whether it would meet any task of the repository.
fn environmental(error: &Error) -> Option<bool> {
    match error.code {
        Code::BranchTaken | Code::NameTaken | Code::LockTimeout | Code::Dirty | Code::Lost | Code::Withdrawn => {
            Some(false)
        }
        Code::KeeperUnreachable | Code::PortTaken => Some(false),
        Code::Preflight | Code::LookupFailed | Code::DiskFull | Code::AuthorityUnavailable | Code::ManagerFailed => {
            Some(true)
        }
        code => (code.exit_status() == 75).then_some(true),
    }
}

pub fn is_environmental(error: &Error) -> bool {
    environmental(error).is_some()
}

impl Task {
    fn has_finished(&self) -> bool {
        self.work.is_none() || self.runs.last().is_some_and(|run| run.outcome.as_deref() == Some(FINISHED))
    }

    fn note(&mut self, from: &str, text: String, at: Timestamp) {
        self.notes.push(Note { at, from: from.to_owned(), text });
        self.notes.drain(..self.notes.len().saturating_sub(KEPT_NOTES));
    }

    fn need(&mut self, cause: Cause, why: String, resume: Phase, judged: Option<Pair>) {
        (self.phase, self.hold) = (Phase::NeedsYou(Need { cause, why, resume: resume.into(), judged }), None);
    }

    fn fail(&mut self, why: String, cause: Option<Cause>, now: Timestamp) {
        self.note("watch", format!("An earlier run failed: {why}"), now);
        let is_repeat = self.counts.failures.contains(&fingerprint(&why));
        self.counts.failures.push(fingerprint(&why));
        if is_repeat || self.counts.retries >= MOST_RETRIES {
            let usual = if is_repeat { Cause::SameFailure } else { Cause::OutOfRetries };
            return self.need(cause.unwrap_or(usual), why, Phase::Waiting, None);
        }
        self.phase =
            Phase::Failed { base: self.runs.last().map(|run| run.commits.base.clone()).unwrap_or_default(), why };
    }

    fn set_back(&mut self, cause: Cause, why: String, now: Timestamp) {
        self.note("watch", format!("An earlier run was cut short: {why}"), now);
        self.counts.setbacks += 1;
        if self.counts.setbacks > MOST_SETBACKS {
            self.need(
                cause,
                format!("cut short {} times, last because {why}", self.counts.setbacks),
                Phase::Waiting,
                None,
            );
        }
    }

    fn breaker(&self, vitals: &Vitals, alive: Option<Timestamp>, rules: &TaskSettings, now: Timestamp) -> Option<End> {
        let budget = self.work.as_ref().and_then(|work| work.cpu_budget).or(rules.cpu_budget);
        let quiet = Span::between(alive.unwrap_or(vitals.started_at), now);
        Some(match (&vitals.question, budget) {
            (Some(question), _) => End::Asked(question.clone()),
            (_, Some(budget)) if u128::from(vitals.cpu_usec) > budget.0.as_micros() => {
                End::Tripped(format!("it used more than its CPU budget of {budget}"))
            }
            _ if vitals.says_done && Span::between(vitals.printed_at.unwrap_or(now), now) >= DONE_FOR => End::Finished,
            _ if alive.is_none() && quiet > rules.start_deadline => {
                End::Failed(format!("it showed no sign of life within {}", rules.start_deadline))
            }
            _ if alive.is_some() && quiet > rules.idle => {
                End::Tripped(format!("it was silent and idle for {}", rules.idle))
            }
            _ => return None,
        })
    }

    fn see(&mut self, sight: Sight, rules: &TaskSettings, now: Timestamp) {
        let Phase::Running { mut alive, stopping } = self.phase.clone() else { return };
        self.phase = match sight {
            Sight::Ended(end, by_itself) => Phase::Harvesting(stopping.filter(|_| !by_itself).unwrap_or(end)),
            Sight::Living(vitals) => {
                let least = alive.map_or(CPU_OF_A_START, |(at, used)| {
                    used + Span::between(at, now).0.as_micros() as u64 / BUSY_SHARE
                });
                let computed = (vitals.is_excused || vitals.cpu_usec > least).then_some(now);
                if let Some(at) = computed.max(vitals.printed_at).filter(|&at| alive.is_none_or(|(last, _)| at > last))
                {
                    alive = Some((at, vitals.cpu_usec));
                }
                Phase::Running {
                    alive,
                    stopping: stopping.or_else(|| self.breaker(&vitals, alive.map(|(at, _)| at), rules, now)),
                }
            }
        };
    }

    fn conclude(&mut self, end: End, harvest: Harvest, rules: &TaskSettings, now: Timestamp) {
        let end = match (harvest.question, end, harvest.set_aside.clone()) {
            (Some(question), ..) => End::Asked(question),
            (_, End::Finished, Some(why)) => End::Failed(why),
            (_, end, _) => end,
        };
        let outcome = match &end {
            End::Finished => FINISHED,
            End::Later => "it exited with 75, to be tried later",
            End::Asked(_) => "it asked a question",
            End::Failed(why) | End::Tripped(why) | End::Stranded(why) | End::NotAdmitted(why) | End::NeverRan(why) => {
                why
            }
        };
        let aside = harvest.set_aside.filter(|why| why != outcome).map(|why| format!("; {why}")).unwrap_or_default();
        let outcome = format!("{outcome:.500}{aside}");
        self.runs.last_mut().into_iter().for_each(|run| run.outcome = Some(outcome.clone()));
        let holds = std::mem::take(&mut self.counts.holds);
        self.phase = Phase::Waiting;
        match end {
            End::Finished => self.phase = if rules.land { Phase::Landing { since: now } } else { Phase::Done },
            End::Failed(why) => self.fail(why, None, now),
            End::Tripped(why) => self.set_back(Cause::Tripped, why, now),
            End::Stranded(why) => self.set_back(Cause::Stranded, why, now),
            End::NeverRan(why) => self.need(Cause::CannotStart, why, Phase::Waiting, None),
            End::Asked(question) => {
                self.note("run", question.clone(), now);
                self.need(Cause::Asked, question, Phase::Waiting, None);
            }
            End::Later | End::NotAdmitted(_) => {
                // Each try is a whole run, so tries that keep failing grow further apart.
                let backoff =
                    Span(rules.sweep.0.saturating_mul(1 << holds.min(16)).min(LONGEST_BACKOFF.max(rules.sweep.0)));
                let (is_shared, stated) =
                    (end != End::Later, harvest.come_back.filter(|&at| at > now && end == End::Later));
                let until = stated.unwrap_or(if is_shared { rules.sweep } else { backoff }.after(now));
                self.hold = Some(Hold { why: outcome, until, is_shared, is_stated: stated.is_some() });
                self.counts.holds = holds + 1;
            }
        }
    }

    fn judge(&mut self, verdict: Verdict, now: Timestamp) {
        match verdict {
            Verdict::Landed(commit) => self.phase = Phase::Landed(commit),
            Verdict::SentBack { cause, why, judged } if cause == Cause::BaseRed || self.work.is_none() => {
                self.need(cause, why, self.phase.clone(), Some(judged));
            }
            Verdict::SentBack { cause, why, judged } => {
                self.fail(why, Some(cause), now);
                if let Phase::NeedsYou(need) = &mut self.phase {
                    need.judged = Some(judged);
                }
            }
        }
    }

    fn err(&mut self, error: Error, rules: &TaskSettings, now: Timestamp) {
        let kind = environmental(&error);
        let is_starting = self.phase == Phase::Starting;
        // With no answer from the authority, the seat may be there, so the claim stays.
        if is_starting && error.code != Code::AuthorityUnavailable {
            self.phase = Phase::Waiting;
        }
        self.counts.errors += u32::from(kind.is_none());
        let why = error.hint.iter().fold(error.message, |why, hint| format!("{why} ({hint})"));
        match kind {
            None if is_starting => self.need(Cause::CannotStart, why, Phase::Waiting, None),
            None if self.counts.errors > MOST_ERRORS => self.need(Cause::Stuck, why, self.phase.clone(), None),
            _ => {
                let is_shared = kind == Some(true) && self.phase == Phase::Waiting;
                self.hold = Some(Hold { why, until: rules.sweep.after(now), is_shared, is_stated: false });
            }
        }
    }

    /// Returns whether it fitted the task's phase.
    pub fn apply(&mut self, happening: Happening, rules: &TaskSettings, now: Timestamp) -> bool {
        if matches!(happening, Happening::Started { .. } | Happening::Harvested(_) | Happening::Judged(_))
            && self.is_open()
        {
            (self.hold, self.counts.errors) = (None, 0);
        }
        match (happening, self.phase.clone()) {
            (_, Phase::Dropped { .. }) => return false,
            (Happening::Claimed, Phase::Waiting) => self.phase = Phase::Starting,
            (Happening::Started { generation, commits }, Phase::Starting) => {
                self.runs.push(Run { number: self.next_run(), generation, commits, outcome: None });
                self.runs.drain(..self.runs.len().saturating_sub(KEPT_RUNS));
                self.phase = Phase::Running { alive: None, stopping: None };
            }
            (Happening::Seen(seen, sight), Phase::Running { .. })
                if self.runs.last().is_some_and(|run| run.generation == seen) =>
            {
                self.hold = None;
                self.see(sight, rules, now)
            }
            (Happening::Harvested(harvest), Phase::Harvesting(end)) => self.conclude(end, harvest, rules, now),
            (Happening::Judged(verdict), Phase::Landing { .. }) => self.judge(verdict, now),
            (Happening::Erred(error), Phase::Starting | Phase::Harvesting(_) | Phase::Landing { .. }) => {
                self.err(error, rules, now)
            }
            (Happening::HeldToo(hold), Phase::Waiting) => self.hold = Some(hold),
            (Happening::Lifted, _) if self.hold.is_some() => self.hold = None,
            (Happening::Moved, Phase::Failed { .. }) => {
                (self.phase, self.counts.retries) = (Phase::Waiting, self.counts.retries + 1)
            }
            (Happening::Moved, Phase::NeedsYou(Need { judged: Some(_), .. })) => {
                self.phase = Phase::Landing { since: now }
            }
            (Happening::Orphaned(id, why), Phase::Waiting) => {
                self.after.retain(|&earlier| earlier != id);
                self.need(Cause::Dependency, why, Phase::Waiting, None)
            }
            (Happening::Noted(text), phase) => {
                self.note("owner", text, now);
                if matches!(phase, Phase::NeedsYou(Need { cause: Cause::Asked, .. })) {
                    self.phase = Phase::Waiting;
                }
            }
            (Happening::Retried, phase) => {
                match phase {
                    Phase::NeedsYou(need) => self.phase = *need.resume,
                    Phase::Failed { .. } | Phase::Done | Phase::Landed(_) if self.work.is_some() => {
                        self.phase = Phase::Waiting
                    }
                    _ if self.hold.is_some() => {}
                    _ => return false,
                }
                (self.hold, self.counts) = (None, Counts::default());
            }
            (Happening::Ticketed { check }, phase)
                if !self.is_claimed() && phase != Phase::Waiting && self.has_finished() =>
            {
                (self.check, self.hold) = (check, None);
                self.phase = if let Phase::Landing { .. } = phase { phase } else { Phase::Landing { since: now } };
            }
            (Happening::Dropped, _) => {
                (self.phase, self.hold) = (Phase::Dropped { at: now, was_open: self.is_open() }, None)
            }
            _ => return false,
        }
        true
    }
}
