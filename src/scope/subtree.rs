//! Cgroups for a host without systemd, beneath the group that the authority was started in.

use std::io;
use std::path::Path;

use super::cgroup::{self, Cgroup};
use super::{SLICE, SLICE_MEMORY, SLICE_TASKS, SLICE_WEIGHT, host_memory};

pub struct Subtree {
    slice: Cgroup,
    keepers: Cgroup,
}

/// Hands down each controller that the group has. What it lacks goes unenforced, and is named so.
fn delegate(group: &Cgroup) {
    for controller in ["+memory", "+pids", "+cpu", "+io"] {
        let _ = group.write("cgroup.subtree_control", controller);
    }
}

impl Subtree {
    pub fn create(mount: &Path) -> io::Result<Self> {
        let own = Cgroup::new(mount, &cgroup::of_process(std::process::id())?);
        let subtree = Self { slice: own.child(SLICE), keepers: own.child("seat-keepers") };
        // Another user's authority may have made them, so being there is not enough.
        rustix::fs::access(mount.join(own.name().trim_start_matches('/')), rustix::fs::Access::WRITE_OK)?;
        subtree.slice.create()?;
        subtree.keepers.create()?;
        // Only the root group, which has no type, may both hold processes and hand down controllers.
        if own.read("cgroup.type").is_err() {
            delegate(&own);
        }
        delegate(&subtree.slice);
        for (file, value) in [
            ("pids.max", SLICE_TASKS.into()),
            ("memory.max", SLICE_MEMORY.of(host_memory())),
            ("cpu.weight", SLICE_WEIGHT),
            ("io.weight", SLICE_WEIGHT),
        ] {
            match subtree.slice.write(file, &value.to_string()) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(subtree)
    }

    pub fn slice(&self) -> &Cgroup {
        &self.slice
    }

    pub fn keepers(&self) -> &Cgroup {
        &self.keepers
    }

    /// The kernel refuses to remove a group that is in use, which is as it should be.
    pub fn remove(&self) {
        let _ = self.slice.remove();
        let _ = self.keepers.remove();
    }
}
