//! The service manager's part in an install.

use std::path::PathBuf;

use super::fault;
use crate::model::{Code, Context, Error, Result};
use crate::tool;

pub const SERVICE: &str = "seat-authority.service";
pub const SOCKET: &str = "seat-authority.socket";

#[derive(Clone, Copy)]
pub struct Systemctl {
    pub user: bool,
}

impl Systemctl {
    pub(super) fn runtime(self) -> PathBuf {
        if self.user { format!("/run/user/{}", rustix::process::geteuid().as_raw()).into() } else { "/run".into() }
    }

    /// Returns what it printed. It is given none of this process's environment.
    pub fn run(self, arguments: &[&str]) -> Result<String> {
        let mut command = tool::command("systemctl");
        command.env("XDG_RUNTIME_DIR", self.runtime());
        command.arg("--no-ask-password").args(self.user.then_some("--user")).args(arguments);
        let ran = command.output().context("cannot run systemctl")?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if ran.status.success() {
            return Ok(text(&ran.stdout));
        }
        let said = text(&ran.stderr);
        let said = said.lines().next().unwrap_or_default();
        Err(Error::new(Code::ManagerFailed, format!("`systemctl {}` failed: {said}", arguments.join(" ")))
            .hint(format!("see `journalctl{} -eu {SERVICE}`", if self.user { " --user" } else { "" })))
    }

    pub(super) fn change(self, arguments: &[&str]) -> Result<()> {
        self.run(arguments).and_then(|_| fault::after(&arguments.join(" ")))
    }

    pub fn show(self, unit: &str, property: &str) -> Result<String> {
        self.run(&["show", "--value", "--property", property, unit])
    }

    /// The executable of the authority that is running as the service.
    pub(super) fn running_program(self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.show(SERVICE, "MainPID").ok()?)).ok()
    }

    /// Starts the authority anew. Its socket stays open meanwhile, so callers wait and do not fail.
    pub fn restart(self) -> Result<()> {
        // A build that could not start has used up the units' tries. This fails if they are not loaded.
        let _ = self.run(&["reset-failed", SOCKET, SERVICE]);
        self.change(&["restart", SERVICE])
    }

    /// An authority that was started on demand makes an `agent.slice`, which hides the installed
    /// unit. Returns whether that is out of the way.
    pub fn drop_transient_slice(self) -> Result<bool> {
        if self.show("agent.slice", "Transient")? != "yes" {
            return Ok(true);
        }
        let is_empty = self.show("agent.slice", "RequiredBy")?.is_empty();
        if is_empty {
            self.change(&["stop", "agent.slice"]).and_then(|()| self.change(&["daemon-reload"]))?;
        }
        Ok(is_empty)
    }
}
