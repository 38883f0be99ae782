//! A seat's first process. It confines itself, starts the program, and reaps until nothing is left.

mod doors;
mod family;
mod spawn;

use std::io;
use std::os::fd::OwnedFd;

use nix::sys::signal::{SigSet, Signal as NixSignal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

pub use self::doors::Doors;
pub use self::spawn::Ends;
use self::spawn::Spawner;
use crate::confine::view::View;
use crate::confine::{self, Identity};
use crate::model::{Context, Error, OsText, Result, Size, Variable};
use crate::protocol::keeper::Job;
use crate::protocol::{Wire, wait_for};
use crate::sys;

/// The keeper's second message. The first is the [`Identity`], sent before it dropped privilege.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub handle: String,
    pub view: View,
    pub command: Vec<OsText>,
    pub terminal: Option<Size>,
    pub umask: u32,
    pub doors: Doors,
}

#[derive(Serialize, Deserialize)]
pub enum ToInit {
    Run,
    /// The keeper has the program's PID, so the program may be reaped.
    Watching,
    Exec(Job),
    /// For the program, or for a job.
    Signal {
        job: Option<u32>,
        number: i32,
    },
    /// Stands in for the freezer where there is no cgroup.
    Suspend(bool),
    Terminate,
    Kill,
}

#[derive(Serialize, Deserialize)]
pub enum FromInit {
    /// With the keeper's ends of the terminal or the pipes, and then the gateway's of the doors.
    Ready,
    /// With a pidfd of the program.
    Started,
    Failed(Error),
    /// The program's raw wait status.
    Exited(i32),
    /// With the keeper's ends of the job's terminal or pipes.
    JobStarted {
        job: u32,
        terminal: bool,
    },
    JobFailed {
        job: u32,
        error: Error,
    },
    JobExited {
        job: u32,
        status: i32,
    },
    /// Init is the only process left. It leaves when the keeper hangs up.
    Empty {
        cpu_usec: Option<u64>,
    },
}

pub fn run(mut keeper: Wire) {
    match start(&mut keeper) {
        Ok(mut init) => {
            // It only returns when the keeper is done with the seat, or dead.
            let _ = init.supervise(&mut keeper);
            family::exterminate();
        }
        Err(error) => drop(keeper.await_send(&FromInit::Failed(error))),
    }
}

/// The program, or a job, until it is reaped.
struct Child {
    job: Option<u32>,
    pid: Pid,
    /// Keeps the terminal from hanging up when the child closes it.
    _terminal: Option<OwnedFd>,
}

struct Init {
    spawner: Spawner,
    children: Vec<Child>,
    children_changed: SignalFd,
    /// Where the gateway asks for sockets.
    gateway: Option<Wire>,
    killing: bool,
}

fn start(keeper: &mut Wire) -> Result<Init> {
    const GONE: &str = "the keeper went away";
    SigSet::all().thread_block().context("cannot block signals")?;
    let children_changed =
        SignalFd::with_flags(&NixSignal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            .context("cannot watch children")?;
    rustix::process::setsid().context("cannot start a session")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).context("cannot adopt orphans")?;
    // The authority's log is no business of the seat's.
    rustix::stdio::dup2_stderr(rustix::stdio::stdin()).context("cannot close the log")?;
    let oom_score = spawn::OomScore::open();

    let identity: Identity = keeper.await_message(None).context(GONE)?;
    let groundwork = confine::begin(&identity)?;
    let Setup { handle, view, command, terminal, umask, doors } = keeper.await_message(None).context(GONE)?;
    sys::set_title(&format!("seat-init {handle}"));
    rustix::process::umask(0o022.into());
    confine::enter(&identity, groundwork, &view)?;
    let spawner = Spawner::new(&view.directory, view.environment, umask, oom_score)?;

    let Ends { outer, inner } = Ends::open(terminal).context("cannot make the seat's terminal or pipes")?;
    let (doors, gateway) = doors.open().context("cannot make sockets for the seat's gateway")?;
    keeper.put_with(&FromInit::Ready, outer.into_iter().chain(doors));
    let _run: ToInit = keeper.await_message(None).context(GONE)?;
    let mut init = Init { spawner, children: Vec::new(), children_changed, gateway, killing: false };
    let program = init.spawn(None, &command, &[], inner, terminal.is_some())?;
    let process = rustix::process::pidfd_open(program, PidfdFlags::empty()).context("cannot watch the program")?;
    keeper.put_with(&FromInit::Started, [process]);
    if keeper.await_message::<ToInit>(None).is_err() {
        family::exterminate();
    }
    keeper.shrink();
    drop((identity, view.entries, view.seeds));
    sys::release_free_memory();
    Ok(init)
}

impl Init {
    fn spawn(
        &mut self,
        job: Option<u32>,
        command: &[OsText],
        added: &[Variable],
        ends: [OwnedFd; 3],
        terminal: bool,
    ) -> Result<Pid> {
        let held = terminal.then(|| ends[0].try_clone().ok()).flatten();
        let pid = Pid::from_child(&self.spawner.spawn(command, added, ends, terminal)?);
        self.children.push(Child { job, pid, _terminal: held });
        Ok(pid)
    }

    fn start_job(&mut self, job: &Job) -> Result<Vec<OwnedFd>> {
        let Ends { outer, inner } = Ends::open(job.terminal).context("cannot make the command's terminal or pipes")?;
        self.spawn(Some(job.client), &job.command, &job.environment, inner, job.terminal.is_some())?;
        Ok(outer)
    }

    fn supervise(&mut self, keeper: &mut Wire) -> io::Result<()> {
        loop {
            while let Some(order) = keeper.take_message()? {
                self.obey(order, keeper)?;
            }
            if self.children_changed.read_signal()?.is_some() {
                self.reap(keeper);
            }
            keeper.flush()?;
            let mut polled = vec![keeper.interest(), PollFd::new(&self.children_changed, PollFlags::IN)];
            polled.extend(self.gateway.as_ref().map(Wire::interest));
            wait_for(&mut polled, None)?;
            self.gateway.take_if(|gateway| doors::make_sockets(gateway).is_err());
            keeper.fill_ready()?;
        }
    }

    fn obey(&mut self, order: ToInit, keeper: &mut Wire) -> io::Result<()> {
        match order {
            ToInit::Exec(job) => {
                match self.start_job(&job) {
                    Ok(ends) => keeper
                        .put_with(&FromInit::JobStarted { job: job.client, terminal: job.terminal.is_some() }, ends),
                    Err(error) => keeper.put(&FromInit::JobFailed { job: job.client, error }),
                }
                keeper.await_sent()?;
            }
            ToInit::Signal { job, number } => {
                let child = self.children.iter().find(|child| child.job == job);
                if let Some((child, signal)) = child.zip(Signal::from_named_raw(number)) {
                    family::signal_job(child.pid, signal);
                }
            }
            ToInit::Suspend(suspended) => family::signal_all(if suspended { Signal::STOP } else { Signal::CONT }),
            ToInit::Terminate => {
                // An interactive shell ignores TERM, and leaves when its terminal hangs up.
                for shell in self.children.iter().filter(|child| family::controls_jobs(child.pid)) {
                    family::signal_job(shell.pid, Signal::HUP);
                }
                family::signal_all(Signal::TERM);
                family::signal_all(Signal::CONT);
            }
            ToInit::Kill => {
                self.killing = true;
                family::signal_all(Signal::KILL);
            }
            ToInit::Run | ToInit::Watching => {}
        }
        Ok(())
    }

    fn reap(&mut self, keeper: &mut Wire) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let status = status.as_raw();
                    for child in self.children.extract_if(.., |child| child.pid == pid) {
                        keeper.put(
                            &child.job.map_or(FromInit::Exited(status), |job| FromInit::JobExited { job, status }),
                        );
                    }
                }
                Ok(None) if self.killing => return family::signal_all(Signal::KILL),
                Ok(None) => return,
                Err(_) => return keeper.put(&FromInit::Empty { cpu_usec: family::cpu_usec() }),
            }
        }
    }
}
