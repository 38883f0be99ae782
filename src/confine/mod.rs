//! What a seat can see and do.
//!
//! [`view`] decides what is shown, with no privilege. The rest runs in the seat's init and takes
//! that view as a caller's input.
#![forbid(unsafe_code)]

mod id_map;
mod identity;
mod layer;
mod root;
mod syscalls;
pub mod view;

use nix::sched::CloneFlags;

pub use identity::{Account, Credentials, Identity};
use view::View;

use crate::model::{Code, Confine, Context, Error, Result};

/// The namespaces that a seat's init must be born into.
pub fn birth_namespaces(level: Confine) -> CloneFlags {
    match level {
        Confine::None => CloneFlags::empty(),
        _ if rustix::process::geteuid().is_root() => CloneFlags::CLONE_NEWPID,
        _ => CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWUSER,
    }
}

/// Adds the usual cures to a refusal to make namespaces or mounts.
pub fn unavailable(error: Error) -> Error {
    Error::new(Code::ConfinementUnavailable, error.message).hint(
        "confinement needs root with CAP_SYS_ADMIN (in Docker: --privileged), or unprivileged user namespaces \
         (see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns); \
         `--confine none` does without",
    )
}

/// What a seat's init can do while the keeper plans the view. `None` where there is nothing to confine.
pub fn begin(identity: &Identity) -> Result<Option<root::Groundwork>> {
    if identity.level == Confine::None {
        return Ok(None);
    }
    if !identity.privileged {
        id_map::map_own_ids(&identity.seat).context("cannot use a user namespace").map_err(unavailable)?;
    }
    nix::sched::unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC)
        .context("cannot make mount and IPC namespaces")
        .map_err(unavailable)?;
    root::lay_groundwork(identity).map(Some)
}

/// Confines the calling process, which is a seat's init, for good.
pub fn enter(identity: &Identity, groundwork: Option<root::Groundwork>, view: &View) -> Result<()> {
    if let Some(groundwork) = groundwork {
        if view.is_isolated {
            let made = nix::sched::unshare(CloneFlags::CLONE_NEWNET).map_err(Into::into);
            made.and_then(|()| crate::sys::raise_loopback())
                .context("cannot make a network namespace")
                .map_err(unavailable)?;
        }
        root::build_and_enter(identity, groundwork, &view.entries)?;
    }
    identity.assume()?;
    if identity.level != Confine::None {
        syscalls::restrict(identity.owner.uid == 0, view.is_isolated)?;
    }
    view.seeds.iter().try_for_each(view::Seed::plant)
}
