//! The keeper's hold on a running program: stopping it, pausing it, and learning how it ended.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags, WaitOptions};

use super::init::{FromInit, ToInit};
use super::streams::Streams;
use crate::model::{Context, Error, Exit, Outcome, Reason, Receipt, Span, State, Usage};
use crate::protocol::{Wire, is_readable_by};
use crate::scope::Controls;

/// How long init gets to kill the seat itself, which is the way that yields a wait status.
const KILL_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running {
        timeout: Option<Instant>,
    },
    Terminating {
        until: Instant,
    },
    Killing {
        until: Instant,
    },
    /// There is nothing left to do but wait for init to be gone.
    Leaving,
    Gone,
}

pub enum JobNews {
    Started(Box<Streams>),
    Failed(Error),
    Exited(i32),
}

pub struct Program {
    /// Closing this tells init to leave.
    init: Option<Wire>,
    init_pid: Pid,
    init_process: OwnedFd,
    process: OwnedFd,
    pub pid: u32,
    controls: Option<Controls>,
    grace: Duration,
    pub started_at: Timestamp,
    phase: Phase,
    paused: bool,
    reason: Option<Reason>,
    wait_status: Option<i32>,
    usage: Option<Usage>,
}

/// The PID, as this process's namespace has it, of the process behind a pidfd.
fn pid_of(process: &OwnedFd) -> io::Result<u32> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", process.as_raw_fd()))?;
    Ok(info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok()).ok_or(io::ErrorKind::NotFound)?)
}

fn has_exited(process: &OwnedFd) -> bool {
    is_readable_by(process, Some(Instant::now())).unwrap_or(true)
}

fn after(span: Duration) -> Instant {
    Instant::now() + span.min(Duration::from_secs(u32::MAX.into()))
}

impl Program {
    /// Takes over from init's word that the program has started.
    pub fn new(
        mut init: Wire,
        init_pid: Pid,
        controls: Option<Controls>,
        grace: Span,
        timeout: Option<Span>,
    ) -> io::Result<Self> {
        let process = init.take_descriptor()?;
        let pid = pid_of(&process)?;
        init.await_send(&ToInit::Watching)?;
        Ok(Self {
            init: Some(init),
            init_pid,
            init_process: rustix::process::pidfd_open(init_pid, PidfdFlags::empty())?,
            process,
            pid,
            controls,
            grace: grace.0,
            started_at: Timestamp::now(),
            phase: Phase::Running { timeout: timeout.map(|span| after(span.0)) },
            paused: false,
            reason: None,
            wait_status: None,
            usage: None,
        })
    }

    pub fn state(&self) -> State {
        match self.phase {
            Phase::Running { .. } if self.paused => State::Paused,
            Phase::Running { .. } => State::Running,
            _ => State::Stopping,
        }
    }

    pub fn interest(&self) -> PollFd<'_> {
        self.init.as_ref().map_or_else(|| PollFd::new(&self.init_process, PollFlags::IN), Wire::interest)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running { timeout } => timeout,
            Phase::Terminating { until } | Phase::Killing { until } => Some(until),
            Phase::Leaving | Phase::Gone => None,
        }
    }

    /// An init that has stopped reading is told no more; killing the cgroup still works.
    pub fn tell_init(&mut self, order: &ToInit) -> bool {
        let Some(init) = self.init.as_mut().filter(|init| init.backlog() < 4096) else { return false };
        init.put(order);
        init.flush().is_ok()
    }

    pub fn signal(&mut self, job: Option<u32>, number: i32) {
        self.tell_init(&ToInit::Signal { job, number });
    }

    pub fn pause(&mut self, paused: bool) {
        if paused == self.paused || !matches!(self.phase, Phase::Running { .. }) {
            return;
        }
        match &self.controls {
            Some(controls) if controls.freeze(paused).is_err() => return,
            Some(_) => {}
            None => drop(self.tell_init(&ToInit::Suspend(paused))),
        }
        self.paused = paused;
    }

    /// Asks every process to end, and kills what is left after the grace. Asking again can only
    /// shorten that.
    pub fn stop(&mut self, reason: Option<Reason>, grace: Option<Span>) {
        let until = after(grace.map_or(self.grace, |grace| grace.0));
        match self.phase {
            Phase::Running { .. } => {
                self.pause(false);
                self.reason = reason;
                self.tell_init(&ToInit::Terminate);
                self.phase = Phase::Terminating { until };
            }
            Phase::Terminating { until: earlier } => self.phase = Phase::Terminating { until: until.min(earlier) },
            _ => {}
        }
    }

    pub fn on_deadline(&mut self) {
        match self.phase {
            Phase::Running { .. } => self.stop(Some(Reason::Timeout), None),
            Phase::Terminating { .. } => {
                self.tell_init(&ToInit::Kill);
                self.phase = Phase::Killing { until: after(KILL_PATIENCE) };
            }
            Phase::Killing { .. } => {
                let was_alive = !has_exited(&self.process);
                self.release_init();
                if self.controls.as_ref().is_some_and(|controls| controls.kill().is_ok()) && was_alive {
                    self.wait_status = Some(libc::SIGKILL);
                }
            }
            Phase::Leaving | Phase::Gone => {}
        }
    }

    /// Reads the counters, which vanish with the scope's last process, and lets that process go.
    fn release_init(&mut self) {
        if let Some(controls) = &self.controls {
            self.usage = Some(Usage { memory_bytes: None, tasks: None, ..controls.usage() });
        }
        self.init = None;
        self.phase = Phase::Leaving;
    }

    pub fn on_ready(&mut self) -> Vec<(u32, JobNews)> {
        let mut news = Vec::new();
        let Some(init) = &mut self.init else {
            let _ = rustix::process::waitpid(Some(self.init_pid), WaitOptions::empty());
            // Without a PID namespace, processes can outlive an init that was killed.
            if let Some(controls) = self.controls.as_ref().filter(|_| self.wait_status.is_none()) {
                let _ = controls.kill();
            }
            self.phase = Phase::Gone;
            return news;
        };
        let _ = init.flush();
        let mut over = init.fill_ready().is_err();
        while let Ok(Some(report)) = init.take_message() {
            match report {
                FromInit::Exited(status) => self.wait_status = Some(status),
                FromInit::Empty { cpu_usec } => {
                    self.usage = Some(Usage { cpu_usec, ..Usage::default() });
                    over = true;
                }
                FromInit::JobStarted { job, terminal } => {
                    let streams = Streams::receive(init, terminal).context("cannot take the command's streams");
                    news.push((job, streams.map_or_else(JobNews::Failed, |streams| JobNews::Started(streams.into()))));
                }
                FromInit::JobFailed { job, error } => news.push((job, JobNews::Failed(error))),
                FromInit::JobExited { job, status } => news.push((job, JobNews::Exited(status))),
                _ => {}
            }
        }
        if over {
            self.release_init();
        } else if self.wait_status.is_some() {
            self.stop(None, None);
        }
        news
    }

    /// The receipt, once every process of the seat is gone.
    pub fn receipt(&self) -> Option<Receipt> {
        if self.phase != Phase::Gone {
            return None;
        }
        let usage = self.usage.clone().unwrap_or_default();
        let outcome = match self.wait_status {
            Some(status) => {
                let starved = status == libc::SIGKILL && usage.limit_hits.memory > Some(0);
                Outcome::Exited(Exit::from_wait_status(status, self.reason.or(starved.then_some(Reason::OutOfMemory))))
            }
            None => Outcome::lost("its init was killed"),
        };
        Some(Receipt { started_at: Some(self.started_at), usage, ..Receipt::bare(outcome, Timestamp::now()) })
    }
}
