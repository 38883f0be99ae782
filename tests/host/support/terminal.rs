//! A command on a pseudo-terminal, with the test at the other end.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use rustix::pty::OpenptFlags;
use rustix::termios::{self, Winsize};

use super::DEADLINE;

pub struct Terminal {
    pub master: File,
    slave: OwnedFd,
    pub child: Child,
    settings_before: String,
    /// Everything that the command has printed.
    pub output: Vec<u8>,
    expected_up_to: usize,
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

impl Terminal {
    pub fn open(command: Command) -> Self {
        Self::sized(command, 80, 24)
    }

    pub fn sized(mut command: Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags).unwrap();
        rustix::pty::unlockpt(&master).unwrap();
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        termios::tcsetwinsize(&slave, size(columns, rows)).unwrap();
        let settings_before = format!("{:?}", termios::tcgetattr(&slave).unwrap());
        let end = || slave.try_clone().unwrap();
        let child = command.env("TERM", "xterm-256color").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { master: master.into(), slave, child, settings_before, output: Vec::new(), expected_up_to: 0 }
    }

    /// Returns whether anything came within `patience`.
    pub fn read(&mut self, patience: Duration) -> bool {
        let ready =
            rustix::event::poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&patience.try_into().unwrap()))
                .unwrap()
                > 0;
        if ready {
            let mut chunk = [0; 4096];
            let length = self.master.read(&mut chunk).unwrap();
            self.output.extend_from_slice(&chunk[..length]);
        }
        ready
    }

    /// Reads until `text` comes. Returns what came since the last call, up to its end.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let start = self.expected_up_to;
        self.skip_to(text);
        String::from_utf8_lossy(&self.output[start..self.expected_up_to]).into()
    }

    #[track_caller]
    pub fn skip_to(&mut self, text: &str) {
        let (deadline, start) =
            (Instant::now() + DEADLINE * if cfg!(debug_assertions) { 1 } else { 5 }, self.expected_up_to);
        let mut searched = start;
        loop {
            if let Some(at) = memchr::memmem::find(&self.output[searched..], text.as_bytes()) {
                return self.expected_up_to = searched + at + text.len();
            }
            searched = self.output.len().saturating_sub(text.len()).max(start);
            let tail = self.output.len().saturating_sub(2000);
            let came = self.read(deadline.saturating_duration_since(Instant::now()));
            assert!(
                came && Instant::now() < deadline,
                "{text:?} never came; last came {:?}",
                String::from_utf8_lossy(&self.output[tail..])
            );
        }
    }

    #[allow(dead_code, reason = "only the benchmarks call it")]
    pub fn forget(&mut self) {
        self.output.clear();
        self.expected_up_to = 0;
    }

    pub fn has_shown(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.output).contains(text)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn type_in(&mut self, text: impl AsRef<[u8]>) {
        self.master.write_all(text.as_ref()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        termios::tcsetwinsize(&self.master, size(columns, rows)).unwrap();
        self.signal(Signal::WINCH);
    }

    pub fn signal(&self, signal: Signal) {
        super::signal(self.child.id(), signal);
    }

    /// Waits for the command to exit, and checks that it left the terminal's settings as they were.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        let deadline = Instant::now() + DEADLINE;
        while self.child.try_wait().unwrap().is_none() {
            assert!(Instant::now() < deadline, "the command never exited");
            self.read(Duration::from_millis(5));
        }
        while self.read(Duration::ZERO) {}
        assert_eq!(format!("{:?}", termios::tcgetattr(&self.slave).unwrap()), self.settings_before);
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| -status.signal().unwrap())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
