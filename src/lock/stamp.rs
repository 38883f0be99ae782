//! What a holder writes in a lock file: one line of JSON.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use serde::{Deserialize, Serialize};

use crate::scope::Birth;

/// Every stamp is this long, so that one write replaces another whole.
const LENGTH: usize = 384;
const START: &[u8] = br#"{"seat_lock":"#;

#[derive(Serialize, Deserialize)]
pub struct Stamp {
    /// The format's version.
    seat_lock: u32,
    pub byte: i64,
    world: World,
    processes: Vec<Birth>,
}

/// Where a PID and a start time mean the same.
#[derive(PartialEq, Serialize, Deserialize)]
struct World {
    boot_id: String,
    pid_namespace: u64,
    time_namespace: Option<u64>,
}

impl World {
    /// `None` where /proc is missing, or is another PID namespace's.
    fn own() -> Option<Self> {
        let namespace = |kind| Some(std::fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino());
        procfs::process::Process::myself().ok().filter(|own| own.pid == std::process::id() as i32)?;
        let boot_id = procfs::sys::kernel::random::boot_id().ok()?;
        Some(Self { boot_id, pid_namespace: namespace("pid")?, time_namespace: namespace("time") })
    }
}

fn content(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; LENGTH + 1];
    let length = file.read_at(&mut bytes, 0)?;
    bytes.truncate(length);
    Ok(bytes)
}

impl Stamp {
    pub fn fresh() -> Option<Self> {
        let mut random = [0; 4];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty()).ok()?;
        Some(Self {
            seat_lock: 1,
            byte: (1 << 32) + i64::from(u32::from_le_bytes(random)),
            world: World::own()?,
            processes: Vec::new(),
        })
    }

    pub fn may_replace(file: &File) -> io::Result<bool> {
        let is_ours = |bytes: Vec<u8>| bytes.is_empty() || (bytes.starts_with(START) && bytes.len() <= LENGTH);
        Ok(file.metadata()?.is_file() && is_ours(content(file)?))
    }

    pub fn read(file: &File) -> Option<Self> {
        serde_json::from_slice(&content(file).ok()?).ok().filter(|stamp: &Self| stamp.seat_lock == 1)
    }

    pub fn add_this_process(&mut self, file: &File) -> io::Result<()> {
        self.processes.push(Birth::of(std::process::id() as i32).ok_or(io::ErrorKind::NotFound)?);
        let json = serde_json::to_string(self)?;
        file.write_all_at(format!("{json:0$}\n", LENGTH - 1).as_bytes(), 0)
    }

    /// The holder's command, if it still runs. It may have closed its descriptor, and lost its wrapper.
    pub fn living_command(&self) -> Option<Birth> {
        self.living().find(|process| Some(process) != self.processes.first())
    }

    pub fn living(&self) -> impl Iterator<Item = Birth> {
        let alive = self.processes.iter().copied().filter(|process| !process.is_provably_dead());
        alive.filter(|_| World::own().is_some_and(|own| own == self.world))
    }

    /// Takes the stamp from the front of a file that was empty, and has since been appended to.
    pub fn take_from_data(file: &File) -> io::Result<()> {
        let (start, mut chunk, mut moved) = (content(file)?, vec![0; 1 << 16], 0);
        if start.len() <= LENGTH || !start.starts_with(START) {
            return Ok(());
        }
        while let length @ 1.. = file.read_at(&mut chunk, moved + LENGTH as u64)? {
            file.write_all_at(&chunk[..length], moved)?;
            moved += length as u64;
        }
        file.set_len(moved)
    }

    pub fn names(&self, pid: i32) -> bool {
        self.processes.iter().any(|process| process.pid == pid)
    }

    /// Doubt is no.
    pub fn is_of_the_dead(&self) -> bool {
        self.processes.iter().all(Birth::is_provably_dead) && World::own().is_some_and(|own| own == self.world)
    }
}
