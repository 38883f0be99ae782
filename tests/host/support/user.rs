//! Running commands as one of the host's users, in a folder of that user's.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{Terminal, cgroup_folder, eventually};

pub struct Ran {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl std::fmt::Debug for Ran {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "status {}, output {:?}, errors {:?}", self.status, self.text(), self.stderr)
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let status = output.status.code().unwrap_or_else(|| -output.status.signal().unwrap());
        Self { status, stdout: output.stdout, stderr: String::from_utf8_lossy(&output.stderr).into() }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim_end().to_owned()
    }
}

pub trait Run {
    /// Starts the command with a pipe for each stream.
    fn start(&mut self) -> Child;

    fn run_with(&mut self, input: &[u8]) -> Ran {
        let mut child = self.start();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            Ran::of(child)
        })
    }

    fn run(&mut self) -> Ran {
        self.run_with(b"")
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let ran = self.run();
        assert_eq!(ran.status, 0, "{}\n{}", ran.text(), ran.stderr);
        ran.text()
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    /// Checks the status, and that the one error names `cause`.
    #[track_caller]
    fn fails(&mut self, status: i32, cause: &str) {
        let ran = self.run();
        assert_eq!((ran.status, ran.text().as_str()), (status, ""), "{}", ran.stderr);
        assert!(ran.stderr.contains(cause) && ran.stderr.matches("error:").count() == 1, "{}", ran.stderr);
    }
}

impl Run for Command {
    fn start(&mut self) -> Child {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

#[derive(Clone)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: PathBuf,
    /// A new empty folder in the home, which commands start in.
    pub folder: PathBuf,
}

impl User {
    pub fn named(name: &str) -> Self {
        let user = nix::unistd::User::from_name(name).unwrap().unwrap();
        let (uid, gid) = (user.uid.as_raw(), user.gid.as_raw());
        let folder = tempfile::Builder::new().prefix("work-").tempdir_in(&user.dir).unwrap().keep();
        std::os::unix::fs::chown(&folder, Some(uid), Some(gid)).unwrap();
        Self { uid, gid, home: user.dir, folder }
    }

    /// A user that no other test has, for a test that changes a home or counts seats.
    pub fn create(name: &str) -> Self {
        super::root_shell(&format!(
            "flock /run/useradd.lock useradd --create-home --shell /bin/bash {name}; chmod 700 ~{name}"
        ));
        Self::named(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.uid(self.uid).gid(self.gid).current_dir(&self.folder).env_clear();
        command.env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin").env("LANG", "C.UTF-8");
        command
    }

    pub fn seat(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("/usr/local/bin/seat");
        command.args(arguments);
        command
    }

    pub fn seatctl(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("/usr/local/bin/seatctl");
        command.args(arguments);
        command
    }

    /// Runs a script outside any seat.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.command("bash").args(["-euc", script]).succeeds()
    }

    /// `seat launch OPTIONS -- bash -euc SCRIPT`.
    pub fn launch(&self, options: &[&str], script: &str) -> Command {
        self.seat(&[&["launch"], options, &["--", "bash", "-euc", script]].concat())
    }

    #[track_caller]
    pub fn detached(&self, options: &[&str], script: &str) -> Seat {
        self.adopt(self.launch(&[&["-d", "--json"], options].concat(), script).json())
    }

    pub fn adopt(&self, launched: Value) -> Seat {
        Seat { owner: self.clone(), handle: launched["handle"].as_str().unwrap().to_owned(), launched }
    }

    #[track_caller]
    pub fn status(&self, seat: &str) -> Value {
        self.seat(&["status", "--json", seat]).json()
    }
}

/// A seat that is stopped when this is dropped.
pub struct Seat {
    pub owner: User,
    pub handle: String,
    /// What `launch --json` printed.
    pub launched: Value,
}

impl Seat {
    pub fn number(&self, field: &str) -> u32 {
        self.launched[field].as_u64().unwrap() as u32
    }

    pub fn text(&self, field: &str) -> &str {
        self.launched[field].as_str().unwrap()
    }

    pub fn cgroup(&self) -> PathBuf {
        cgroup_folder(self.text("cgroup"))
    }

    /// `seat VERB HANDLE ARGUMENTS`.
    pub fn command(&self, verb: &str, arguments: &[&str]) -> Command {
        self.owner.seat(&[&[verb, &self.handle], arguments].concat())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.owner.status(&self.handle)
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("the log showed {text:?}"), || self.command("logs", &[]).run().text().contains(text));
    }

    pub fn attach(&self, options: &[&str]) -> Terminal {
        Terminal::open(self.command("attach", options))
    }

    /// Waits until `pattern` shows, by the product's own means.
    #[track_caller]
    pub fn await_text(&self, pattern: &str) {
        self.command("wait", &["--text", pattern, "--timeout", "60"]).succeeds();
    }

    /// Lets a script that waits at `until [ -e NAME ]` go on.
    pub fn touch(&self, name: &str) {
        std::fs::write(self.owner.folder.join(name), "").unwrap();
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _ = self.command("stop", &["--grace", "0"]).output();
    }
}
