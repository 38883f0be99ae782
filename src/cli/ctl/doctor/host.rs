//! What the host must provide.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::{Doctor, Level};
use crate::authority::foreign_ids;
use crate::cli::session::Session;
use crate::config::UidRange;
use crate::install::Systemctl;
use crate::model::{Bytes, Error, Health, Limit, word};

const OLDEST_KERNEL: (u8, u8) = (5, 15);
const OLDEST_SYSTEMD: u32 = 249;

/// Each setting, the value that forbids user namespaces, whether it binds root too, and the cure.
const NAMESPACE_SWITCHES: [(&str, &str, bool, &str); 3] = [
    ("user.max_user_namespaces", "0", true, "have root raise it with sysctl"),
    ("kernel.unprivileged_userns_clone", "0", false, "have root set it to 1 with sysctl, or install seat for the host"),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        false,
        "have root give seat an AppArmor profile with the rule `userns,`, or install seat for the host",
    ),
];

impl Doctor {
    pub(super) fn kernel(&mut self) {
        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        match release.parse::<procfs::KernelVersion>() {
            Ok(version) if (version.major, version.minor) >= OLDEST_KERNEL => self.ok("kernel", release),
            _ => self.found("kernel", Level::Problem, format!("{release} is too old"), "boot Linux 5.15 or later"),
        }
    }

    pub(super) fn systemd(&mut self) {
        if !sd_notify::booted().unwrap_or(false) {
            return self.ok("systemd", "not running, so seats are held without it");
        }
        let number = |version: &str| version.split(|c: char| !c.is_ascii_digit()).find_map(|part| part.parse().ok());
        match (Systemctl { user: false }).run(&["show", "--value", "--property", "Version"]) {
            Ok(version) if number(&version) >= Some(OLDEST_SYSTEMD) => self.ok("systemd", version),
            Ok(version) => {
                self.found("systemd", Level::Problem, format!("{version} is too old"), "upgrade to 249 or later")
            }
            Err(error) => self.failed("systemd", error.hint("see `systemctl status dbus.service`")),
        }
    }

    pub(super) fn controllers(&mut self, health: &Health) {
        let missing =
            [Limit::Memory, Limit::Tasks, Limit::Cpu].into_iter().filter(|limit| !health.enforces.contains(limit));
        let missing: Vec<_> = missing.map(word).collect();
        if missing.is_empty() {
            return self.ok("controllers", "memory, tasks and cpu can be limited");
        }
        let advice = "boot with systemd.unified_cgroup_hierarchy=1; in a container, or for a user's own authority, \
                      have memory, pids and cpu delegated";
        self.found("controllers", Level::Warning, format!("cgroup v2 has none for {}", missing.join(", ")), advice);
    }

    pub(super) fn user_namespaces(&mut self) {
        let value =
            |name: &str| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).unwrap_or_default();
        let set = NAMESPACE_SWITCHES.into_iter().find(|(name, forbids, ..)| value(name).trim() == *forbids);
        let Some((name, value, binds_root, cure)) = set else { return self.ok("user-namespaces", "not restricted") };
        if binds_root || self.layout.is_users() {
            self.found(
                "user-namespaces",
                Level::Problem,
                format!("{name} is {value}, so seats cannot be confined"),
                cure,
            );
        } else {
            let message = format!("{name} is {value}: seats work, but a sandbox inside one, such as Codex's, may not");
            self.found(
                "user-namespaces",
                Level::Warning,
                message,
                "allow them to bubblewrap, or turn that sandbox off",
            );
        }
    }

    pub(super) fn uid_range(&mut self) {
        if self.layout.is_users() {
            return self.ok("uids", "not needed: your seats keep your UID");
        }
        let UidRange { first, last } = self.settings.uids;
        let advice = "give [uids] in /etc/seat/config.toml a range that nothing else uses";
        let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
        let has_range = |line: &str| match line.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>()[..] {
            [start, _, count] => start <= first.into() && u64::from(last) < start + count,
            _ => false,
        };
        if !map.lines().any(has_range) {
            return self.found("uids", Level::Problem, format!("this container lacks UIDs {first} to {last}"), advice);
        }
        let all = u64::from(last - first) + 1;
        match foreign_ids(self.settings.uids) {
            0 => self.ok("uids", format!("{first} to {last} are free")),
            taken => {
                let level = if taken >= all { Level::Problem } else { Level::Warning };
                self.found("uids", level, format!("the host uses {taken} of the {all} from {first} to {last}"), advice);
            }
        }
    }

    pub(super) fn disk(&mut self) {
        let state = self.layout.places.state();
        let Some(disk) = state.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok()) else { return };
        let (free, all) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
        let least = self.settings.admission.least_free_disk(all);
        let message = format!("{} free for {}", Bytes(free), state.display());
        let advice =
            "free some; `seat rm` deletes an ended seat's home and log, and `seat worktree reap` old checkouts";
        match free {
            _ if disk.f_files > 0 && disk.f_favail == 0 => {
                self.found("disk", Level::Problem, "no inode is free", advice)
            }
            _ if free < least => self.found("disk", Level::Problem, format!("{message}, so launches wait"), advice),
            _ if free < 2 * least => self.found("disk", Level::Warning, message, advice),
            _ => self.ok("disk", message),
        }
    }

    /// Whether ID-mapping works here is only known by trying, so this runs a seat in the current folder.
    pub(super) fn workspace(&mut self, session: &mut Session, health: &Health) {
        let mut launch = Command::new("/proc/self/exe");
        launch.arg0("seat").args([
            "launch",
            "--host=local",
            "--json",
            "--detach",
            "--wait=2s",
            "--",
            "/bin/sh",
            "-c",
            ":",
        ]);
        let said = launch.stdin(Stdio::null()).output().map(|ran| ran.stdout).unwrap_or_default();
        let mut said: serde_json::Value = serde_json::from_slice(&said).unwrap_or_default();
        if let Ok(error) = serde_json::from_value::<Error>(said["error"].take()) {
            return match error.code.exit_status() {
                75 => self.found("workspace", Level::Unchecked, error, "run this again when a seat can be admitted"),
                _ => self.failed("workspace", error),
            };
        }
        let Ok(seat) = serde_json::from_value::<crate::model::Seat>(said) else {
            return self.found(
                "workspace",
                Level::Problem,
                "`seat launch` gave no answer",
                "try `seat launch -- true`",
            );
        };
        let _ = crate::cli::rm::remove(session, crate::protocol::api::Exact::of(&seat), true);
        let how = if health.mode == crate::model::Mode::User { "" } else { ", through an ID-mapped mount" };
        match seat.workspace {
            Some(folder) => self.ok("workspace", format!("a seat ran in {folder}{how}")),
            None => {
                let advice = "run this in a folder where you work, to try its filesystem";
                self.found("workspace", Level::Unchecked, "a seat ran, but this folder is never shared", advice);
            }
        }
    }
}
