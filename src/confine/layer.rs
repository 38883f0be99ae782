//! Private, writable layers over the owner's folders.
//!
//! overlayfs reaches into its layers with the rights of whoever mounted it, and needs to override
//! file modes. As root that would open folders that the owner cannot. So the mounter is the seat's
//! own user, in a user namespace where it can override the modes of its own files and no others.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};
use rustix::process::{Pid, WaitOptions};

use super::{Credentials, id_map};
use crate::model::OsText;
use crate::protocol::Wire;
use crate::sys::{self, Forked};

/// Both paths are as the seat sees them.
fn mount_layer(lower: &OsText, upper: &OsText) -> io::Result<OwnedFd> {
    let folders = [lower.as_path().to_owned(), upper.as_path().join("changes"), upper.as_path().join("work")];
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let mut held = Vec::new();
    for (key, folder) in ["lowerdir", "upperdir", "workdir"].into_iter().zip(&folders) {
        (key != "lowerdir").then(|| fs::create_dir_all(folder)).transpose()?;
        // By descriptor, since a comma or a colon in a path would be read as an option's end.
        let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        mount::fsconfig_set_string(&context, key, format!("/proc/self/fd/{}", folder.as_raw_fd()))?;
        held.push(folder);
    }
    mount::fsconfig_set_flag(&context, "userxattr")?;
    mount::fsconfig_create(&context)?;
    let inert = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, inert)?)
}

fn serve(mut init: Wire, seat: &Credentials) -> io::Result<()> {
    let mut layer: (OsText, OsText) = init.await_message(None)?;
    // By now init has moved both processes into the seat's root.
    seat.switch().map_err(io::Error::other)?;
    nix::sched::unshare(CloneFlags::CLONE_NEWNS)?;
    loop {
        let mounted = mount_layer(&layer.0, &layer.1).ok();
        init.put_with(&(), mounted);
        layer = init.await_message(None)?;
    }
}

pub enum Mounter {
    /// An unprivileged init is in such a namespace already.
    Own,
    Helper(Option<Wire>, Pid),
}

impl Mounter {
    /// Call while still root in full. `proc` is this PID namespace's `/proc`.
    pub fn helper(proc: BorrowedFd<'_>, seat: &Credentials) -> io::Result<Self> {
        let (near, far) = UnixStream::pair()?;
        let Forked::Parent(helper) = sys::fork(CloneFlags::CLONE_NEWUSER)? else {
            drop(near);
            let _ = serve(Wire::new(far), &Credentials { groups: Vec::new(), ..seat.clone() });
            sys::exit_now(0);
        };
        let mounter = Self::Helper(Some(Wire::accepting_descriptors(near)), helper);
        id_map::write_map(proc, helper, "uid_map", &format!("{0} {0} 1", seat.uid))?;
        id_map::write_map(proc, helper, "gid_map", &format!("{0} {0} 1", seat.gid)).map(|()| mounter)
    }

    pub fn mount(&mut self, lower: &OsText, upper: &OsText) -> io::Result<OwnedFd> {
        let Self::Helper(Some(helper), _) = self else { return mount_layer(lower, upper) };
        helper.put(&(lower, upper));
        helper.await_message::<()>(None).and_then(|()| helper.take_descriptor())
    }
}

impl Drop for Mounter {
    fn drop(&mut self) {
        if let Self::Helper(wire, helper) = self {
            *wire = None;
            let _ = rustix::process::waitpid(Some(*helper), WaitOptions::empty());
        }
    }
}
