//! The privileged part of a launch, from top to bottom. It ends by becoming the owner for good.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::fs::Mode;
use rustix::process::Pid;

use super::{Order, Plan, Report, USERDB, init, start};
use crate::confine::{self, view};
use crate::model::{Code, Confine, Context, Error, Result};
use crate::protocol::{Wire, socket};
use crate::sys::{self, Forked};

/// What the worker hands to the keeper that it becomes.
pub struct Prepared {
    pub plan: Box<Plan>,
    pub listener: UnixListener,
    pub init: Wire,
    pub init_pid: Pid,
}

pub fn run(mut link: Wire, level: Confine) {
    // Init comes first: the authority needs its PID to ask for a scope, which is the slow part.
    let prepared = match fork_init(level) {
        Ok((Forked::Child, control)) => {
            drop(link);
            return init::run(control);
        }
        Ok((Forked::Parent(init_pid), init)) => prepare(&mut link, init, init_pid),
        Err(error) => Err(error),
    };
    match prepared {
        Ok(prepared) => start::run(link, prepared),
        Err(error) => drop(link.await_send(&Report::Failed(error))),
    }
}

/// Returns in both processes, each with its end of the socket between them.
fn fork_init(level: Confine) -> Result<(Forked, Wire)> {
    sys::reap_automatically(false).context("cannot wait for children")?;
    let (for_keeper, for_init) = UnixStream::pair().context("cannot make a socket")?;
    let forked = sys::fork(confine::birth_namespaces(level)).map_err(|cause| match cause.kind() {
        io::ErrorKind::WouldBlock => {
            Error::new(Code::TooMany, "cannot start a seat: the host has no room for another process")
        }
        _ => confine::unavailable(Error::new(Code::System, format!("cannot make namespaces for a seat: {cause}"))),
    })?;
    Ok(match forked {
        Forked::Child => (forked, Wire::new(for_init)),
        Forked::Parent(_) => (forked, Wire::accepting_descriptors(for_keeper)),
    })
}

fn prepare(link: &mut Wire, mut init: Wire, init_pid: Pid) -> Result<Prepared> {
    link.put(&Report::Forked { keeper: std::process::id(), init: init_pid.as_raw_pid() as u32 });
    let plan = match link.await_message(None).context("the authority went away")? {
        Order::Plan(plan) => plan,
        Order::Abort(error) => return Err(error),
        Order::Go { .. } => return Err(Error::new(Code::System, "the authority sent no plan")),
    };
    sys::set_title(&format!("seat-keeper {}", plan.id.handle()));
    init.await_send(&plan.identity).context("the seat's init died")?;

    rustix::process::umask(Mode::from(0o077));
    let owner = &plan.owner.credentials;
    // Only the authority can write to the parents of these, so no name here can be a link.
    let give =
        |path: &Path| if plan.identity.privileged { lchown(path, Some(owner.uid), Some(owner.gid)) } else { Ok(()) };
    let make_folder = |path: &Path| {
        match DirBuilder::new().mode(0o700).create(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => give(path),
        }
        .with_context(|| format!("cannot make {}", path.display()))
    };
    make_folder(&plan.places.log(&plan.id))?;
    if plan.identity.level != Confine::None {
        make_folder(&plan.places.home(plan.id.owner, &plan.id.name))?;
    }
    if !plan.spec.furnishing.shared.is_empty() {
        make_folder(&plan.places.shared(plan.id.owner))?;
    }
    let address = plan.places.keeper_socket(&plan.id);
    let listener = socket::listen(&address)
        .and_then(|listener| give(&address).map(|()| listener))
        .with_context(|| format!("cannot listen on {}", address.display()))?;
    let mut made = vec![address];
    if plan.identity.level == Confine::Dedicated {
        for (file, record) in view::user_records(&plan.id, plan.identity.seat.uid) {
            let file = Path::new(USERDB).join(file);
            fs::write(&file, record)
                .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o644)))
                .with_context(|| format!("cannot write {}", file.display()))?;
            made.push(file);
        }
    }
    // If the authority has died, the next one may have cleared up after this seat already.
    link.fill_ready().context("the authority went away").inspect_err(|_| {
        made.iter().for_each(|file| drop(fs::remove_file(file)));
    })?;

    owner.drop_to(plan.identity.privileged)?;
    Ok(Prepared { plan, listener, init, init_pid })
}
