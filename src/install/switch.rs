//! Bringing the host from any state that a transaction can leave to one version, or to none.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::service::{SERVICE, SOCKET};
use super::{Layout, Version, checked, disk};
use crate::model::{Code, Context, Error, Result};
use crate::protocol::socket;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub active: Option<Version>,
    pub previous: Option<Version>,
}

fn set_link(link: &Path, version: Option<&Version>) -> Result<()> {
    version.map_or_else(|| disk::remove(link), |version| disk::link(link, &version.relative_path()))
}

impl Layout {
    pub fn installed(&self) -> Installed {
        Installed { active: Version::at(&self.active()), previous: Version::at(&self.previous()) }
    }

    /// The links through which the host finds these files of a version, and where each leads.
    pub(super) fn links<'a>(&self, paths: impl Iterator<Item = &'a String>) -> BTreeMap<PathBuf, PathBuf> {
        paths.filter_map(|path| Some((self.outside(path)?, self.active().join(path)))).collect()
    }

    /// `systemctl enable` follows links to their end, and so ties a unit to one version. Root cannot
    /// undo that in users' homes, so the units that they may enable are copies.
    fn is_copy(&self, link: &Path) -> bool {
        let is_seats = link.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"seat-"));
        !self.is_users() && is_seats && link.parent().is_some_and(|folder| folder.ends_with("systemd/user"))
    }

    fn is_ours(&self, link: &Path, to: &Path) -> bool {
        fs::read_link(link).map_or_else(|_| self.is_copy(link) && link.is_file(), |found| found == to)
    }

    /// Undoes what `systemctl enable` did to tie one of `links` to a version, and leaves it enabled.
    fn untie(&self, links: &BTreeMap<PathBuf, PathBuf>) -> Result<()> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let versions = self.versions().canonicalize().unwrap_or_else(|_| self.versions());
        let is_tied = |link: &PathBuf| fs::read_link(link).is_ok_and(|to| to.starts_with(&versions));
        for path in entries(&self.own_units()) {
            for wanted in entries(&path).filter(is_tied) {
                let unit = self.unit("").join(wanted.file_name().unwrap_or_default());
                if links.contains_key(&unit) { disk::link(&wanted, &unit) } else { disk::remove(&wanted) }?;
            }
            is_tied(&path).then(|| disk::remove(&path)).transpose()?;
        }
        Ok(())
    }

    fn links_of(&self, version: &Version) -> Result<BTreeMap<PathBuf, PathBuf>> {
        Ok(self.links(self.manifest(version)?.keys()))
    }

    /// The links of the active version that are gone, or lead elsewhere.
    pub fn broken_links(&self, version: &Version) -> Result<Vec<PathBuf>> {
        let is_broken = |(link, to): &(PathBuf, PathBuf)| !self.is_ours(link, to);
        Ok(self.links_of(version)?.into_iter().filter(is_broken).map(|(link, _)| link).collect())
    }

    /// Nothing that someone else put there is replaced.
    pub(super) fn check_way(&self, links: &BTreeMap<PathBuf, PathBuf>) -> Result<()> {
        let is_foreign = |(link, to): &(&PathBuf, &PathBuf)| {
            link.symlink_metadata().is_ok()
                && !(self.is_ours(link, to) && (link.is_symlink() || self.active().is_symlink()))
        };
        let active = Some(self.active()).filter(|active| active.exists() && !active.is_symlink());
        match active.or(links.iter().find(is_foreign).map(|(link, _)| link.clone())) {
            Some(path) => Err(Error::new(Code::InstallConflict, format!("{} is in the way", path.display()))
                .hint("this installer did not put it there; move it away, and try again")),
            None => Ok(()),
        }
    }

    /// Makes the host as `wanted`, clearing away what is left of `other`. Each step looks at what
    /// is there, so this can be cut short anywhere and run again.
    pub(super) fn switch(&self, wanted: &Installed, other: &Installed) -> Result<()> {
        let links = wanted.active.as_ref().map(|version| self.links_of(version)).transpose()?.unwrap_or_default();
        let mut stale = other.active.as_ref().and_then(|version| self.links_of(version).ok()).unwrap_or_default();
        stale.retain(|link, to| !links.contains_key(link) && self.is_ours(link, to));
        self.untie(&links)?;
        let (copies, links): (Vec<_>, Vec<_>) = links.into_iter().partition(|(link, _)| self.is_copy(link));

        // New links lead nowhere until `active` is switched. An upgrade leaves the units enabled or not.
        let is_first = wanted.active.is_some() && other.active.is_none();
        for (link, to) in links.into_iter().chain(self.enabling_links().into_iter().filter(|_| is_first)) {
            disk::link(&link, &to)?;
        }
        set_link(&self.active(), wanted.active.as_ref())?;
        set_link(&self.previous(), wanted.previous.as_ref())?;

        for (copy, source) in copies {
            let unit = checked::read(&source, &[self.owner()])?;
            (fs::read(&copy).ok().as_ref() != Some(&unit)).then(|| disk::write(&copy, &unit, 0o644)).transpose()?;
        }

        let systemctl = self.systemctl();
        if wanted.active.is_none() {
            stale.extend(self.enabling_links());
            // Unlike a name, a pattern that matches nothing is no error.
            systemctl.change(&["stop", "seat-authority.s[eo]*"])?;
            let _ = systemctl.run(&["reset-failed", "seat-authority.s[eo]*"]);
        }
        stale.keys().try_for_each(|link| disk::remove(link))?;
        systemctl.change(&["daemon-reload"])?;
        wanted.active.as_ref().map_or(Ok(()), |version| self.start(version))
    }

    fn program(&self, version: &Version) -> Option<PathBuf> {
        self.folder(version).join("bin/seat").canonicalize().ok()
    }

    fn start(&self, version: &Version) -> Result<()> {
        let systemctl = self.systemctl();
        if systemctl.show(SOCKET, "ActiveState")? != "active" {
            // One that was started on demand hands its seats over.
            socket::end_listener(&self.places.socket()).context("cannot end the authority that is running")?;
            systemctl.drop_transient_slice()?;
        }
        if systemctl.running_program() == self.program(version) { Ok(()) } else { systemctl.restart() }
    }

    /// Checks that this version is what runs, and that its command and its authority can run a seat.
    pub(super) fn try_out(&self, version: &Version) -> Result<()> {
        let running = self.systemctl().running_program();
        if running != self.program(version) {
            let running = running.map_or("nothing".into(), |program| program.display().to_string());
            return Err(Error::new(Code::InstallConflict, format!("{SERVICE} runs {running}"))
                .hint(format!("look for an override with `systemctl cat {SERVICE}`")));
        }
        let mut trial = crate::tool::command(self.folder(version).join("bin/seatctl"));
        trial.arg("trial").arg(self.places.socket());
        let ran = trial.output().context("cannot run its seatctl")?;
        let said = String::from_utf8_lossy(&ran.stderr);
        let said = said.lines().next().map_or(ran.status.to_string(), |line| line.replacen("error: ", "", 1));
        let failed =
            || Error::new(Code::System, format!("it cannot run a seat: {said:.500}")).hint("see `seatctl doctor`");
        ran.status.success().then_some(()).ok_or_else(failed)
    }
}
