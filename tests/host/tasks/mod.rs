//! Tasks and landing, with real seats and real git.

mod land;
mod runs;

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::*;

/// A user whose commands start in a repository, and whose sweeps are quick.
pub struct Owner(pub User);

impl Owner {
    pub fn new(settings: &str) -> Self {
        let user = crate::worktree::owner();
        user.shell(&format!("mkdir -p ~/.config/seat; cat > ~/.config/seat/config.toml << 'END'\n[tasks]\nsweep = '200ms'\n{settings}\nEND"));
        Self(user)
    }

    pub fn task(&self, arguments: &[&str]) -> Command {
        self.0.seat(&[&["task"], arguments].concat())
    }

    pub fn adding(&self, name: &str, options: &[&str], script: &str) -> Command {
        self.task(&[&["add", "--name", name], options, &["--", "bash", "-euc", script]].concat())
    }

    #[track_caller]
    pub fn add(&self, name: &str, options: &[&str], script: &str) {
        self.adding(name, options, script).succeeds();
    }

    #[track_caller]
    pub fn show(&self, name: &str) -> Value {
        self.task(&["show", "--json", name]).json()
    }

    #[track_caller]
    pub fn until_idle(&self) {
        self.0.command("timeout").args(["100", "seat", "task", "watch", "--until-idle"]).succeeds();
    }

    pub fn watch(&self) -> Watch {
        Watch(self.task(&["watch"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Its state, its cause if it has one, and how many runs it has had.
    pub fn standing(&self, name: &str) -> String {
        let task = self.show(name);
        let cause = task["cause"].as_str().map(|cause| format!(" {cause}")).unwrap_or_default();
        format!("{}{cause} {}", task["state"].as_str().unwrap(), task["runs"].as_array().unwrap().len())
    }

    #[track_caller]
    pub fn assert_stands(&self, name: &str, standing: &str, reason: &str) {
        let task = self.show(name);
        assert!(self.standing(name) == standing && task["reason"].as_str().unwrap().contains(reason), "{task}");
    }

    #[track_caller]
    pub fn await_standing(&self, name: &str, standing: &str) {
        eventually_equal(standing, || self.standing(name));
    }

    pub fn move_base(&self) {
        self.0.shell("git commit --quiet --allow-empty --message on");
    }
}

/// Killed when this is dropped.
pub struct Watch(Child);

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
