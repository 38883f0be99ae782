//! Builds a seat's root filesystem from a view, and moves into it.
//!
//! The view is a caller's input. Whatever it says, sources are opened with the owner's rights,
//! mount points are made with the seat's, no link is followed, nothing is set-id, and a seat with
//! a UID of its own writes to the host only through the ID map.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::layer::Mounter;
use super::view::{Access, Entry, Kind};
use super::{Identity, id_map, unavailable};
use crate::model::{Code, Confine, Context, Error, OsText, Result};
use crate::sys::{self, Attributes};

const INERT: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;

/// Where the files that a view spells out are stored, to be mounted from.
const STORE: &str = "/run/seat/files";

fn new_filesystem(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in [("source", kind)].iter().chain(options) {
        mount::fsconfig_set_string(&context, *key, *value)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

fn open_path(from: BorrowedFd<'_>, path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat2(from, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn file_type(file: BorrowedFd<'_>) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}

fn copy_tree(source: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(mount::open_tree(source, "", flags | OpenTreeFlags::AT_RECURSIVE)?)
}

fn restrict(tree: &OwnedFd, set: MountAttrFlags, id_map: Option<BorrowedFd<'_>>) -> io::Result<()> {
    sys::set_mount_attributes(tree.as_fd(), &Attributes { set, id_map, recursive: true })
}

struct Root {
    top: OwnedFd,
    id_map: Option<OwnedFd>,
    stored_files: usize,
}

impl Root {
    /// Opens `target` in the new root, making what is missing of it.
    fn reach(&self, target: &Path, folder: bool) -> io::Result<OwnedFd> {
        // A slash at the end would ask for a folder.
        let target = target.components().as_path();
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT;
        let open = || rustix::fs::openat2(&self.top, target, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve);
        if target.components().any(|part| part == Component::ParentDir) {
            return Err(Errno::INVAL.into());
        }
        match open() {
            Err(Errno::NOENT) => {
                let (parent, name) = self.reach_parent(target)?;
                if folder {
                    rustix::fs::mkdirat(&parent, name, Mode::from(0o755))?;
                } else {
                    rustix::fs::mknodat(&parent, name, FileType::RegularFile, Mode::from(0o644), 0)?;
                }
                Ok(open_path(parent.as_fd(), name.as_ref())?)
            }
            opened => Ok(opened?),
        }
    }

    fn reach_parent<'a>(&self, target: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (folder, name) = target.parent().zip(target.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.reach(folder, true)?, name))
    }

    fn attach(&self, tree: &OwnedFd, target: &Path) -> io::Result<()> {
        let point = self.reach(target, file_type(tree.as_fd())? == FileType::Directory)?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(mount::move_mount(tree, "", point, "", flags)?)
    }

    fn bind(&self, source: &OwnedFd, path: &OsText, access: Access) -> Result<OwnedFd> {
        let cannot = || format!("cannot mount {path}");
        let tree = copy_tree(source.as_fd()).with_context(cannot)?;
        let is_device = file_type(source.as_fd()).with_context(cannot)? == FileType::CharacterDevice;
        // Writing to a device is not writing to its filesystem.
        let flags = match access {
            _ if is_device => MountAttrFlags::MOUNT_ATTR_NOSUID | READ_ONLY,
            Access::Write => INERT,
            Access::Public | Access::Read => INERT | READ_ONLY,
        };
        let id_map = self.id_map.as_ref().filter(|_| access != Access::Public && !is_device).map(AsFd::as_fd);
        match restrict(&tree, flags, id_map) {
            // Unmapped, a read-only mount shows what anyone may read, which is less.
            Err(_) if id_map.is_some() && access == Access::Read => restrict(&tree, flags, None).with_context(cannot),
            Err(_) if id_map.is_some() => Err(Error::new(
                Code::ConfinementUnavailable,
                format!(
                    "cannot make {path} the seat's: its filesystem, or one mounted inside it, has no ID-mapped mounts"
                ),
            )
            .hint("use a folder on ext4, XFS or btrfs, or pass `--confine shared-uid`")),
            restricted => restricted.with_context(cannot),
        }?;
        Ok(tree)
    }

    /// The root's own filesystem ends up read-only, so a new file on it needs no mount.
    fn file(&mut self, target: &Path, content: &OsText) -> io::Result<()> {
        let create = |folder: &OwnedFd, name: &OsStr| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            File::from(rustix::fs::openat(folder, name, flags, Mode::from(0o644))?).write_all(content.as_bytes())
        };
        let (folder, name) = self.reach_parent(target)?;
        if rustix::fs::fstat(&folder)?.st_dev == rustix::fs::fstat(&self.top)?.st_dev && create(&folder, name).is_ok() {
            return Ok(());
        }
        self.stored_files += 1;
        let (store, name) = (self.reach(STORE.as_ref(), true)?, self.stored_files.to_string());
        create(&store, name.as_ref())?;
        let tree = copy_tree(open_path(store.as_fd(), name.as_ref())?.as_fd())?;
        restrict(&tree, INERT | READ_ONLY, None).and_then(|()| self.attach(&tree, target))
    }

    fn link(&self, target: &Path, to: &OsText) -> io::Result<()> {
        let (folder, name) = self.reach_parent(target)?;
        Ok(rustix::fs::symlinkat(to.as_os_str(), folder, name)?)
    }

    fn add(&mut self, entry: &Entry, source: Option<&OwnedFd>) -> Result<()> {
        let target = entry.target.as_path();
        let cannot = || format!("cannot put {} in the seat", entry.target);
        let tree = match (&entry.kind, source) {
            (Kind::Bind { source: path, access }, Some(source)) => Ok(self.bind(source, path, *access)?),
            (Kind::Bind { .. }, None) | (Kind::Layer { .. }, _) => return Ok(()),
            (Kind::Link { to }, _) => return self.link(target, to).with_context(cannot),
            (Kind::Scratch { bytes }, _) => {
                new_filesystem("tmpfs", &[("mode", "1777"), ("size", &bytes.to_string())], INERT)
            }
            (Kind::Empty, _) => new_filesystem("tmpfs", &[("mode", "555")], INERT | READ_ONLY),
            (Kind::Terminals, _) => new_filesystem(
                "devpts",
                &[("mode", "620"), ("ptmxmode", "666"), ("max", "256")],
                MountAttrFlags::MOUNT_ATTR_NOSUID,
            ),
            (Kind::File { content }, _) => return self.file(target, content).with_context(cannot),
        };
        tree.and_then(|tree| self.attach(&tree, target)).with_context(cannot)
    }

    fn enter(&self) -> io::Result<()> {
        sys::set_mount_attributes(self.top.as_fd(), &Attributes { set: READ_ONLY, id_map: None, recursive: false })?;
        rustix::process::fchdir(&self.top)?;
        rustix::process::pivot_root(".", ".")?;
        mount::unmount(".", UnmountFlags::DETACH)?;
        Ok(rustix::process::chdir("/")?)
    }
}

fn open_sources(entries: &[Entry]) -> Result<Vec<Option<OwnedFd>>> {
    let open = |entry: &Entry| match &entry.kind {
        Kind::Bind { source, .. } => match open_path(CWD, source.as_path()) {
            Err(_) if entry.optional => Ok(None),
            opened => opened
                .map(Some)
                .with_context(|| format!("cannot open {source}"))
                .map_err(|error| error.code(Code::BadPath)),
        },
        _ => Ok(None),
    };
    entries.iter().map(open).collect()
}

/// The parts of a root that need no view.
pub struct Groundwork {
    proc: OwnedFd,
    id_map: Option<OwnedFd>,
}

pub fn lay_groundwork(identity: &Identity) -> Result<Groundwork> {
    // UID 0 needs no capability to write to /proc/sys.
    let proc_flags = if identity.seat.uid == 0 { INERT | READ_ONLY } else { INERT } | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let proc = new_filesystem("proc", &[], proc_flags)
        .context("cannot mount a /proc of the seat's own")
        .map_err(unavailable)?;
    let id_map = (identity.level == Confine::Dedicated)
        .then(|| id_map::owner_to_seat(proc.as_fd(), &identity.owner, &identity.seat))
        .transpose()
        .with_context(|| format!("cannot map the owner's files to UID {}", identity.seat.uid))
        .map_err(|error| {
            error.code(Code::ConfinementUnavailable).hint(
                "this needs user namespaces, and [uids] in the settings to be IDs that this host has; \
                 `--confine shared-uid` does without",
            )
        })?;

    Ok(Groundwork { proc, id_map })
}

pub fn build_and_enter(identity: &Identity, Groundwork { proc, id_map }: Groundwork, entries: &[Entry]) -> Result<()> {
    // Not before now, so that what was automounted while the view was planned has arrived.
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("cannot make the seat's mounts private")
        .map_err(unavailable)?;
    let has_layers = entries.iter().any(|entry| matches!(entry.kind, Kind::Layer { .. }));
    let mounter = (has_layers && identity.privileged).then(|| Mounter::helper(proc.as_fd(), &identity.seat));
    let mut mounter = mounter.unwrap_or(Ok(Mounter::Own)).context("cannot start a process to mount layers")?;

    let sources = if identity.privileged {
        let sources = identity.owner.borrow(|| open_sources(entries))?;
        identity.seat.use_for_files()?;
        sources
    } else {
        open_sources(entries)?
    };

    // Stacked on `/`, the new root can be mounted on while absolute paths still mean the old one.
    let top =
        new_filesystem("tmpfs", &[("mode", "755"), ("size", "32m")], INERT).context("cannot make the seat's root")?;
    mount::move_mount(&top, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .context("cannot mount the seat's root")?;
    let mut root = Root { top, id_map, stored_files: 0 };
    root.attach(&proc, "/proc".as_ref()).context("cannot mount /proc")?;
    for (entry, source) in entries.iter().zip(&sources) {
        match root.add(entry, source.as_ref()) {
            Err(error) if !entry.optional => return Err(error),
            _ => {}
        }
    }
    root.enter().context("cannot enter the seat's root").map_err(unavailable)?;

    for entry in entries {
        // Where a layer cannot be had, the seat starts with that folder empty.
        if let Kind::Layer { lower, upper } = &entry.kind {
            let _ = mounter.mount(lower, upper).and_then(|tree| root.attach(&tree, entry.target.as_path()));
        }
    }
    Ok(())
}
