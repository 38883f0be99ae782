//! The keeper's part of a launch: as the owner, from the view to the program's first instruction.

use std::io;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use rustix::fs::Mode;
use rustix::process::WaitOptions;

use super::after_end::AfterEnd;
use super::gateway::Gateway;
use super::init::{Doors, FromInit, Setup, ToInit};
use super::log::Log;
use super::program::Program;
use super::receipt::ReceiptFile;
use super::serve::Keeper;
use super::streams::Streams;
use super::worker::Prepared;
use super::{Order, Plan, Report};
use crate::confine::view::{self, Facts, Guard};
use crate::model::{Code, Context, Error, OsText, Outcome, Receipt, Result, Size, Spec};
use crate::protocol::keeper::Request;
use crate::protocol::{Wire, is_readable_by};
use crate::scope::Controls;

const CLIENT_DEADLINE: Duration = Duration::from_secs(15);

/// All that a keeper has once its program runs.
pub struct Started {
    pub program: Program,
    pub streams: Streams,
    pub size: Option<Size>,
    pub log: Log,
    pub guard: Option<Guard>,
    pub gateway: Option<Gateway>,
    pub after_end: Option<AfterEnd>,
    /// Clients that came before the program started, with what each asked. The launcher is last.
    pub early: Vec<(Wire, Request)>,
}

pub fn run(mut link: Wire, Prepared { plan, listener, init, init_pid }: Prepared) {
    let receipt = match ReceiptFile::reserve(&plan.places.receipt(&plan.id)) {
        Ok(receipt) => receipt,
        Err(error) => return drop(link.await_send(&Report::Failed(error))),
    };
    match start(&mut link, &plan, &listener, init, init_pid) {
        Ok(started) => {
            // The plan holds the environment, which a keeper has no further use for.
            drop(plan);
            Keeper::new(started, listener, link, receipt).run();
        }
        Err(error) => {
            // Its socket is closed by now, on which init leaves.
            let _ = rustix::process::waitpid(Some(init_pid), WaitOptions::empty());
            receipt.write(&Receipt::bare(Outcome::Failed(error.clone()), Timestamp::now()));
            let _ = link.await_send(&Report::Failed(error));
        }
    }
}

fn start(
    link: &mut Wire,
    plan: &Plan,
    listener: &UnixListener,
    mut init: Wire,
    init_pid: rustix::process::Pid,
) -> Result<Started> {
    let log = Log::create(&plan.places.log(&plan.id), plan.log_size)?;
    let umask = plan.spec.umask.unwrap_or(0o022) & 0o777;
    let before = rustix::process::umask(Mode::from(umask));
    let planned = view::plan(&Facts {
        id: &plan.id,
        level: plan.identity.level,
        owner: &plan.owner,
        seat: &plan.identity.seat,
        spec: &plan.spec,
        environment: &plan.environment,
        places: &plan.places,
        limits: &plan.limits,
        is_dry: false,
    })?;
    rustix::process::umask(before);
    let size = plan.spec.terminal.map(|size| size.usable().unwrap_or(Size::DEFAULT));
    let setup = Setup {
        handle: plan.id.handle(),
        view: planned.view,
        command: with_setup(&plan.spec),
        terminal: size,
        umask,
        doors: Doors::of(&plan.spec),
    };
    // If init has failed already, its next message says why.
    let _ = init.await_send(&setup);
    link.await_send(&Report::Planned { workspace: planned.workspace.map(Into::into), notes: planned.notes })
        .context("the authority went away")?;

    expect(&mut init)?;
    let mut streams =
        Streams::receive(&mut init, plan.spec.terminal.is_some()).context("cannot take the seat's streams")?;
    let gateway = Gateway::start(plan, &mut init)?;
    let controls = await_go(link)?;
    let early = if plan.await_client { await_launcher(listener)? } else { Vec::new() };
    if early.is_empty() {
        streams.end_input();
    }
    init.put(&ToInit::Run);
    expect(&mut init)?;
    let program =
        Program::new(init, init_pid, controls, plan.grace, plan.limits.timeout).context("cannot watch the program")?;
    Ok(Started { program, streams, size, log, guard: planned.guard, gateway, after_end: AfterEnd::of(plan), early })
}

fn with_setup(spec: &Spec) -> Vec<OsText> {
    const RUN: &str = r#"sh -ec "$1" < /dev/null >&2 || { echo "seat: the set-up failed" >&2; exit 125; }; shift; exec "${@:-$SHELL}""#;
    let before = spec.setup.iter().flat_map(|setup| ["/bin/sh", "-c", RUN, "seat", setup].map(OsText::from));
    before.chain(spec.command.iter().cloned()).collect()
}

/// Waits for init to finish the step that it is on.
fn expect(init: &mut Wire) -> Result<()> {
    match init.await_message(None).context("the seat's init died")? {
        FromInit::Failed(error) => Err(error),
        _ => Ok(()),
    }
}

fn await_go(link: &mut Wire) -> Result<Option<Controls>> {
    let order = link.await_message(None).context("the authority went away before the program started");
    match order.map_err(|error| error.code(Code::AuthorityUnavailable))? {
        Order::Go { has_cgroup: true } => {
            let mut take = || link.take_descriptor().context("cannot take the seat's cgroup");
            Ok(Some(Controls::new([take()?, take()?, take()?])))
        }
        Order::Go { has_cgroup: false } => Ok(None),
        Order::Abort(error) => Err(error),
        Order::Plan(_) => Err(Error::new(Code::System, "the authority sent a second plan")),
    }
}

fn await_launcher(listener: &UnixListener) -> Result<Vec<(Wire, Request)>> {
    let deadline = Some(Instant::now() + CLIENT_DEADLINE);
    let mut early = Vec::new();
    let mut accept = || {
        while !matches!(early.last(), Some((_, Request::Attach(_)))) {
            if !is_readable_by(listener, deadline)? {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let mut wire = Wire::new(listener.accept()?.0);
            early.extend(wire.await_message(deadline).ok().map(|request| (wire, request)));
        }
        io::Result::Ok(())
    };
    accept().context("the client that launched the seat never attached")?;
    Ok(early)
}
