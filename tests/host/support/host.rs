//! The test host as root sees it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use rustix::process::{Pid, Signal};

use super::Run;

pub const SOCKET: &str = "/run/seat/authority.sock";

/// Runs a script as root, and returns what it printed.
#[track_caller]
pub fn root_shell(script: &str) -> String {
    assert!(Path::new("/job/run").exists(), "this changes the host, so it only runs in tests/testhost");
    Command::new("bash").args(["-euc", script]).succeeds()
}

/// Puts `seat` on everyone's PATH, and nothing else.
pub fn provide_program() {
    static DONE: Once = Once::new();
    DONE.call_once(|| drop(root_shell("test -e /usr/local/bin/seat || install /mnt/build/seat /usr/local/bin/seat")));
}

pub fn install() {
    static DONE: Once = Once::new();
    DONE.call_once(|| drop(root_shell("test -e /usr/local/bin/seat || /mnt/build/seatctl install")));
}

/// Starts OpenSSH's server on the loopback, and returns its port.
pub fn start_sshd() -> u16 {
    const PORT: u16 = 2222;
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        root_shell(&format!("mkdir -p /run/sshd; /usr/sbin/sshd -o ListenAddress=127.0.0.1:{PORT} -o MaxStartups=200"));
        super::eventually("sshd listened", || std::net::TcpStream::connect(("127.0.0.1", PORT)).is_ok());
    });
    PORT
}

pub fn property(unit: &str, name: &str) -> String {
    Command::new("systemctl").args(["show", "--value", "--property", name, unit]).succeeds()
}

pub fn authority_pid() -> u32 {
    property("seat-authority.service", "MainPID").parse().unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A zombie is not.
pub fn is_alive(pid: u32) -> bool {
    procfs::process::Process::new(pid as i32).and_then(|process| process.stat()).is_ok_and(|stat| stat.state != 'Z')
}

pub fn status_of(pid: u32) -> procfs::process::Status {
    procfs::process::Process::new(pid as i32).unwrap().status().unwrap()
}

/// How often a process has been woken.
pub fn wake_ups(pid: u32) -> u64 {
    status_of(pid).voluntary_ctxt_switches.unwrap()
}

/// A process's memory, with its share of what it shares, in KiB.
pub fn memory_of(pid: u32) -> u64 {
    let rollup = procfs::process::Process::new(pid as i32).unwrap().smaps_rollup().unwrap();
    rollup.memory_map_rollup.0[0].extension.map["Pss"] >> 10
}

pub fn cgroup_of(pid: u32) -> String {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap().to_owned()
}

pub fn cgroup_folder(cgroup: &str) -> PathBuf {
    format!("/sys/fs/cgroup{cgroup}").into()
}

/// The living processes whose command line is exactly `words`.
pub fn processes(words: &[&str]) -> Vec<u32> {
    let all = procfs::process::all_processes().unwrap().flatten();
    all.filter(|process| process.cmdline().is_ok_and(|line| line == words)).map(|process| process.pid as u32).collect()
}

/// A settings file that is there until this is dropped.
pub struct HostSettings;

impl HostSettings {
    pub fn write(text: &str) -> Self {
        fs::create_dir_all("/etc/seat").unwrap();
        fs::write("/etc/seat/config.new", text).unwrap();
        fs::rename("/etc/seat/config.new", "/etc/seat/config.toml").unwrap();
        Self
    }
}

impl Drop for HostSettings {
    fn drop(&mut self) {
        let _ = fs::remove_file("/etc/seat/config.toml");
    }
}

pub fn cpu_ticks(pid: u32) -> u64 {
    let stat = procfs::process::Process::new(pid as i32).unwrap().stat().unwrap();
    stat.utime + stat.stime
}
