//! Install, rollback and uninstall.
//!
//! The journal is on the disk before anything that the host runs is changed, and is removed once
//! the new state has been tried. Whoever finds one undoes its install, or finishes its uninstall.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::switch::Installed;
use super::{Layout, Tree, Version, checked, disk, is_packaged};
use crate::lock::{Lock, Notice};
use crate::model::{Code, Context, Error, Result, Span};
use crate::scope::Bus;

const LOCK_WAIT: Span = Span::seconds(300);

#[derive(Serialize, Deserialize)]
struct Journal {
    before: Installed,
    after: Installed,
}

/// A process that waits for this one to die, and then recovers. It is in a group of its own, so
/// Ctrl-C or a lost login does not take it along.
struct Guardian(Child);

impl Guardian {
    fn post(layout: &Layout) -> Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("seatctl").arg("recover").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null());
        if layout.is_users() {
            command.arg("--user")
        } else {
            command.env_clear()
        };
        command.spawn().map(Self).context("cannot start a process to guard the install")
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Installer<'a> {
    layout: &'a Layout,
    /// `None` in a dry run, which changes nothing.
    lock: Option<Lock>,
    tell: &'a dyn Fn(&str),
}

fn check_host(layout: &Layout) -> Result<()> {
    match (Bus::find(), layout.is_users()) {
        (Some(Bus::User(_)), true) => Ok(()),
        (_, false) if sd_notify::booted().unwrap_or(false) => Ok(()),
        (_, false) => Err(Error::new(Code::ManagerFailed, "systemd is not running here")
            .hint("seat needs no installing: its first command starts an authority")),
        (_, true) => Err(Error::new(Code::ManagerFailed, "your user's systemd, or its bus, is not running")
            .hint("log in directly, not through su, or have root run `loginctl enable-linger` for you")),
    }?;
    if is_packaged() && !layout.is_users() {
        return Err(Error::new(Code::InstallConflict, "seat is installed here from a package")
            .hint("upgrade or remove the package seat-authority with apt, dnf or rpm"));
    }
    layout.check_folders()
}

impl<'a> Installer<'a> {
    /// Waits for any other installer, and clears up after one that was cut short.
    pub fn begin(layout: &'a Layout, dry_run: bool, tell: &'a dyn Fn(&str)) -> Result<Self> {
        check_host(layout)?;
        if dry_run {
            if layout.journal().exists() {
                tell("would first clear up after an install that was cut short, or wait for one that is running");
            }
            return Ok(Self { layout, lock: None, tell });
        }
        rustix::process::umask(0o022.into());
        let waiting = |notice: Notice<'_>| {
            if let Notice::Waiting(holder) = notice {
                tell(&format!("waiting for another installer, {holder}"));
            }
        };
        let installer = Self { layout, lock: Some(Lock::acquire(&layout.lock(), 0o600, LOCK_WAIT, waiting)?), tell };
        installer.recover().map(|()| installer)
    }

    fn recover(&self) -> Result<()> {
        let file = self.layout.journal();
        if !file.exists() {
            return Ok(());
        }
        let journal: Journal = serde_json::from_slice(&checked::read(&file, &[self.layout.owner()])?)
            .with_context(|| format!("cannot read {}", file.display()))?;
        if journal.after.active.is_some() {
            self.settle(&journal.before, &journal.after)?;
            (self.tell)("undid an install that was cut short");
        } else {
            self.settle(&journal.after, &journal.before)?;
            (self.tell)("finished an uninstall that was cut short");
        }
        self.tidy();
        Ok(())
    }

    fn settle(&self, wanted: &Installed, other: &Installed) -> Result<()> {
        match self.layout.switch(wanted, other) {
            // The files are as they were. An authority that was failing before must not keep its cure out.
            Err(error) if error.code == Code::ManagerFailed && self.layout.installed() == *wanted => {
                (self.tell)(&format!("{error}; see `seatctl doctor`"))
            }
            switched => switched?,
        }
        disk::remove(&self.layout.journal())
    }

    /// What cannot be pruned now is pruned by a later run.
    fn tidy(&self) {
        self.layout.prune().unwrap_or_else(|error| (self.tell)(&error.message));
        let _ = std::fs::remove_dir(self.layout.versions()).and_then(|()| std::fs::remove_dir(self.layout.base()));
    }

    fn write(&self, journal: &Journal) -> Result<()> {
        disk::write(&self.layout.journal(), &serde_json::to_vec(journal).expect("it is plain data"), 0o644)
    }

    fn transact(&self, journal: &Journal, version: &Version) -> Result<()> {
        let _guardian = Guardian::post(self.layout)?;
        let done = self
            .write(journal)
            .and_then(|()| self.layout.switch(&journal.after, &journal.before))
            .and_then(|()| self.layout.try_out(version))
            .and_then(|()| disk::remove(&self.layout.journal()));
        let Err(cause) = done else { return Ok(()) };
        let outcome = match (self.settle(&journal.before, &journal.after), &journal.before.active) {
            (Ok(()), Some(old)) => format!("rolled back to {old}"),
            (Ok(()), None) => "rolled back, so nothing is installed".to_owned(),
            (Err(error), _) => format!("the next run will finish rolling back, which failed too: {error}"),
        };
        Err(Error { message: format!("{version} was not installed: {cause}; {outcome}"), ..cause })
    }

    fn activate(&self, version: &Version, prepare: impl FnOnce() -> Result<()>) -> Result<Installed> {
        let before = self.layout.installed();
        let is_active = before.active.as_ref() == Some(version);
        let previous = if is_active { &before.previous } else { &before.active }.clone();
        let after = Installed { active: Some(version.clone()), previous };
        if self.lock.is_none() {
            return Ok(after);
        }
        let done = prepare().and_then(|()| match is_active {
            true => self.layout.switch(&after, &after).and_then(|()| self.layout.try_out(version)),
            false => self.transact(&Journal { before, after: after.clone() }, version),
        });
        if !self.layout.journal().exists() {
            self.tidy();
        }
        done.map(|()| after)
    }

    pub fn install(&self, tree: &Tree) -> Result<Installed> {
        let (layout, version) = (self.layout, Version::of(tree));
        let is_staged = layout.folder(&version).symlink_metadata().is_ok();
        if is_staged {
            layout.verify(&version)?;
        }
        let mut links = layout.links(tree.0.keys());
        layout.check_way(&links)?;
        if self.lock.is_none() {
            links.retain(|link, _| link.symlink_metadata().is_err());
            (!is_staged).then(|| (self.tell)(&format!("would make {}", layout.folder(&version).display())));
            links.keys().for_each(|link| (self.tell)(&format!("would link {}", link.display())));
        }
        self.activate(&version, || if is_staged { Ok(()) } else { layout.stage(tree, &version) })
    }

    /// Activates a version that is there already.
    pub fn return_to(&self, version: &Version) -> Result<Installed> {
        self.layout.verify(version)?;
        self.layout.check_way(&self.layout.links(self.layout.manifest(version)?.keys()))?;
        self.activate(version, || Ok(()))
    }

    pub fn uninstall(&self, purge: bool) -> Result<()> {
        let journal = Journal { before: self.layout.installed(), after: Installed::default() };
        let data = self.layout.data().into_iter().filter(|folder| purge && folder.exists());
        if self.lock.is_none() {
            data.for_each(|folder| (self.tell)(&format!("would delete {}", folder.display())));
            return Ok(());
        }
        if journal.before.active.is_some() {
            let _guardian = Guardian::post(self.layout)?;
            self.write(&journal).and_then(|()| self.settle(&journal.after, &journal.before))?;
            disk::remove(&self.layout.places.drain_marker())?;
        }
        self.tidy();
        if purge {
            crate::protocol::socket::end_listener(&self.layout.places.socket()).context("cannot end the authority")?;
        }
        data.into_iter().try_for_each(|folder| disk::remove_tree(&folder))
    }
}
