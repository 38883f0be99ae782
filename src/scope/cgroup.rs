//! One group of the cgroup v2 tree.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;

use crate::model::{Code, Context, Error, Gauge, Limit, LimitHits, Limits, Result, Usage};
use crate::sys::Watched;

const CPU_PERIOD_USEC: u64 = 100_000;

pub fn mount_point() -> Option<PathBuf> {
    let is_v2 =
        |path: &&str| rustix::fs::statfs(*path).is_ok_and(|fs| fs.f_type as u64 == libc::CGROUP2_SUPER_MAGIC as u64);
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].into_iter().find(is_v2).map(PathBuf::from)
}

/// The name of the v2 group that a process is in.
pub fn of_process(pid: u32) -> io::Result<String> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
    Ok(groups.lines().find_map(|line| line.strip_prefix("0::")).ok_or(io::ErrorKind::NotFound)?.to_owned())
}

#[derive(Clone, Debug)]
pub struct Cgroup {
    name: String,
    path: PathBuf,
}

impl Cgroup {
    pub fn new(mount: &Path, name: &str) -> Self {
        Self { name: name.trim_end_matches('/').to_owned(), path: mount.join(name.trim_start_matches('/')) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn child(&self, name: &str) -> Self {
        Self { name: format!("{}/{name}", self.name), path: self.path.join(name) }
    }

    pub fn children(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn read(&self, file: &str) -> io::Result<String> {
        fs::read_to_string(self.path.join(file))
    }

    pub(super) fn write(&self, file: &str, value: &str) -> io::Result<()> {
        self.open_for_writing(file)?.write_all_at(value.as_bytes(), 0)
    }

    fn open_for_writing(&self, file: &str) -> io::Result<File> {
        File::options().write(true).open(self.path.join(file))
    }

    pub(super) fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.path)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        match fs::remove_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub(super) fn admit(&self, pid: u32) -> io::Result<()> {
        self.write("cgroup.procs", &pid.to_string())
    }

    /// The limits for which this group has a controller.
    pub(super) fn enforceable(&self) -> Vec<Limit> {
        let controllers = self.read("cgroup.controllers").unwrap_or_default();
        let limit = |controller| match controller {
            "memory" => Some(Limit::Memory),
            "pids" => Some(Limit::Tasks),
            "cpu" => Some(Limit::Cpu),
            _ => None,
        };
        controllers.split_whitespace().filter_map(limit).collect()
    }

    /// Each limit's file, and the most that its first number may be.
    fn limit_files(limits: &Limits) -> impl Iterator<Item = (&'static str, u64)> {
        let quota = limits.cpu_percent.map(|percent| u64::from(percent) * CPU_PERIOD_USEC / 100);
        [("memory.max", limits.memory_bytes), ("pids.max", limits.tasks.map(u64::from)), ("cpu.max", quota)]
            .into_iter()
            .filter_map(|(file, value)| Some((file, value?)))
    }

    pub(super) fn write_limits(&self, limits: &Limits) -> io::Result<()> {
        if limits.memory_bytes.is_some() && self.path.join("memory.swap.max").exists() {
            self.write("memory.swap.max", "0")?;
        }
        Self::limit_files(limits).try_for_each(|(file, value)| self.write(file, &value.to_string()))
    }

    /// Checks with the kernel that `pid` is in this group and that `limits` are in force.
    pub(super) fn confirm(&self, pid: u32, limits: &Limits) -> Result<()> {
        let actual = of_process(pid).context("the seat's init died before it was in its scope")?;
        if actual != self.name {
            return Err(Error::new(Code::ManagerFailed, format!("the seat was put in {actual}, not in {}", self.name)));
        }
        for (file, most) in Self::limit_files(limits) {
            let value = self.read(file).ok().and_then(|text| text.split_whitespace().next()?.parse::<u64>().ok());
            if value.is_none_or(|value| value > most) {
                return Err(Error::new(Code::LimitUnenforceable, format!("{file} of {} was not set", self.name))
                    .hint("look for DisableControllers= or a drop-in on agent.slice"));
            }
        }
        Ok(())
    }

    fn open(&self) -> io::Result<OwnedFd> {
        Ok(rustix::fs::open(&self.path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
    }

    /// The descriptors that [`Controls::new`] takes.
    pub fn open_controls(&self) -> io::Result<[OwnedFd; 3]> {
        Ok([self.open()?, self.open_for_writing("cgroup.kill")?.into(), self.open_for_writing("cgroup.freeze")?.into()])
    }

    pub fn usage(&self) -> Usage {
        self.open().map(|folder| usage(folder.as_fd())).unwrap_or_default()
    }

    /// `None` where there is no controller, or no limit.
    fn gauge(&self, used: &str, most: &str) -> Option<Gauge> {
        let number = |file| self.read(file).ok()?.trim().parse().ok();
        number(most).and_then(|most| Some(Gauge { used: number(used)?, most }))
    }

    pub fn tasks(&self) -> Option<Gauge> {
        self.gauge("pids.current", "pids.max")
    }

    /// Without what the kernel would drop to make room.
    pub fn memory(&self) -> Option<Gauge> {
        let (all, kinds) = (self.gauge("memory.current", "memory.max")?, self.read("memory.stat").ok());
        let cached =
            ["active_file", "inactive_file", "slab_reclaimable"].into_iter().filter_map(|kind| field(&kinds, kind));
        Some(Gauge { used: all.used.saturating_sub(cached.sum()), ..all })
    }

    pub fn cpu_meter(&self) -> Option<CpuMeter> {
        File::open(self.path.join("cpu.stat")).ok().map(CpuMeter)
    }

    /// `None` where there is no controller to hit a limit of.
    pub fn watch_limits(&self) -> Option<LimitWatch> {
        let open = |file| Watched::new(File::open(self.path.join(file)).ok()?, Interest::PRIORITY).ok();
        Some(LimitWatch(["memory.events", "pids.events"].map(open))).filter(|watch| watch.0.iter().any(Option::is_some))
    }

    pub(super) async fn kill_and_wait(&self) -> io::Result<()> {
        let emptied = async {
            let events = Watched::new(File::open(self.path.join("cgroup.events"))?, Interest::PRIORITY)?;
            let mut text = [0; 64];
            while rustix::io::pread(events.get_ref(), &mut text, 0).map(|_| text.starts_with(b"populated 1"))? {
                self.write("cgroup.kill", "1")?;
                // A group that systemd removes at once never delivers its last event.
                let changed = tokio::time::timeout(Duration::from_millis(100), events.ready(Interest::PRIORITY));
                if let Ok(ready) = changed.await {
                    ready?.clear_ready();
                }
            }
            Ok(())
        };
        emptied.await.or_else(|error: io::Error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV) => Ok(()),
            _ => Err(error),
        })
    }
}

/// Kept open, since opening costs several times what reading does.
pub struct CpuMeter(File);

impl CpuMeter {
    pub fn read(&self) -> Option<Duration> {
        let mut text = [0; 64];
        let length = self.0.read_at(&mut text, 0).ok()?;
        let first = str::from_utf8(&text[..length]).ok()?.lines().next()?;
        first.strip_prefix("usage_usec ")?.parse().ok().map(Duration::from_micros)
    }
}

pub struct LimitWatch([Option<Watched>; 2]);

impl LimitWatch {
    pub async fn changed(&self) -> io::Result<()> {
        let one = async |events: &Option<Watched>| {
            let Some(events) = events else { return std::future::pending().await };
            events.ready(Interest::PRIORITY).await?.clear_ready();
            // Only a read lets the kernel tell of the next change.
            Ok(rustix::io::pread(events.get_ref(), &mut [0; 256], 0).map(drop)?)
        };
        tokio::select! { changed = one(&self.0[0]) => changed, changed = one(&self.0[1]) => changed }
    }
}

/// A figure from a file of lines such as `usage_usec 1234`.
fn field(text: &Option<String>, key: &str) -> Option<u64> {
    text.as_ref()?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

fn usage(folder: BorrowedFd<'_>) -> Usage {
    let read = |file: &str| {
        let mut text = String::new();
        let file = rustix::fs::openat(folder, file, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        File::from(file).read_to_string(&mut text).ok().map(|_| text)
    };
    let number = |file| read(file)?.trim().parse().ok();
    let cpu = read("cpu.stat");
    Usage {
        cpu_usec: field(&cpu, "usage_usec"),
        memory_bytes: number("memory.current"),
        memory_peak_bytes: number("memory.peak"),
        tasks: number("pids.current"),
        tasks_peak: number("pids.peak"),
        limit_hits: LimitHits {
            memory: field(&read("memory.events"), "oom_kill"),
            tasks: field(&read("pids.events"), "max"),
            cpu: field(&cpu, "nr_throttled"),
        },
    }
}

/// A keeper's hold on its seat's cgroup, which works with no privilege and no authority.
pub struct Controls {
    folder: OwnedFd,
    kill: File,
    freeze: File,
}

impl Controls {
    pub fn new([folder, kill, freeze]: [OwnedFd; 3]) -> Self {
        Self { folder, kill: kill.into(), freeze: freeze.into() }
    }

    pub fn kill(&self) -> io::Result<()> {
        self.kill.write_all_at(b"1", 0)
    }

    pub fn freeze(&self, frozen: bool) -> io::Result<()> {
        self.freeze.write_all_at(if frozen { b"1" } else { b"0" }, 0)
    }

    pub fn usage(&self) -> Usage {
        usage(self.folder.as_fd())
    }
}
