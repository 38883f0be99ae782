//! The installed files, and whether the authority that runs is theirs.

use std::path::PathBuf;

use super::{Doctor, Level};
use crate::cli::ctl::install::tell;
use crate::cli::ctl::status::health;
use crate::cli::discover;
use crate::cli::session::Session;
use crate::install::{Installer, Layout, PACKAGED_PROGRAM, is_packaged};
use crate::model::{Code, Health, word};
use crate::tool;

/// The files that the package's manager finds changed, if a manager knows the package.
fn changed_in_package() -> Option<Vec<String>> {
    let run = |manager: &str, option: &str| tool::command(manager).args([option, "seat-authority"]).output().ok();
    let knows = |(manager, query): &(&str, &str)| run(manager, query).is_some_and(|ran| ran.status.success());
    let (manager, _) = [("dpkg", "--status"), ("rpm", "--query")].into_iter().find(knows)?;
    let said = String::from_utf8_lossy(&run(manager, "--verify")?.stdout).into_owned();
    // Small images leave documentation out.
    let paths = said.lines().filter_map(|line| line.split_whitespace().last());
    let matters = |path: &&str| path.starts_with('/') && !path.starts_with("/usr/share/");
    Some(paths.filter(matters).map(str::to_owned).collect())
}

impl Doctor {
    fn is_packaged(&self) -> bool {
        !self.layout.is_users() && is_packaged()
    }

    pub(super) fn installation(&mut self) {
        if self.layout.journal().exists() {
            let recover = |layout: &Layout| Installer::begin(layout, false, &tell).map(drop);
            self.mendable(("install", Level::Problem), "an install is running or was cut short", "undo it", recover);
        }
        match (self.layout.installed().active, self.is_packaged()) {
            (Some(_), true) => {
                let message = "seat is installed both from a package and under /usr/local, which hides the package";
                self.found("install", Level::Problem, message, "remove the package, and run `seatctl uninstall`");
            }
            (None, true) => match changed_in_package() {
                Some(changed) if changed.is_empty() => self.ok("install", "the package's files are intact"),
                Some(changed) => self.found(
                    "install",
                    Level::Problem,
                    format!("changed: {}", changed.join(", ")),
                    "reinstall the package",
                ),
                None => self.found(
                    "install",
                    Level::Unchecked,
                    "neither dpkg nor rpm knows the units in /usr",
                    "check them with whatever put them there",
                ),
            },
            (None, false) if self.layout.is_users() && discover::has_units(&Layout::system()) => {
                let message =
                    "seat is installed for the host, but your own authority still runs, and its seats keep your UID";
                self.found("install", Level::Warning, message, "stop your seats; it leaves 10 s after the last");
            }
            (None, false) => self.ok("install", "none; an authority starts on demand"),
            (Some(version), false) => {
                match self
                    .layout
                    .check_folders()
                    .and_then(|()| self.layout.verify(&version))
                    .and_then(|()| self.layout.broken_links(&version))
                {
                    Ok(broken) if broken.is_empty() => {
                        self.ok("install", format!("every file of {version} has its hash"))
                    }
                    Ok(broken) => {
                        let relink =
                            |layout: &Layout| Installer::begin(layout, false, &tell)?.return_to(&version).map(drop);
                        let message = format!("{} is gone or has been replaced", broken[0].display());
                        self.mendable(("install", Level::Problem), message, "make the missing links again", relink);
                    }
                    Err(error) => self.failed("install", error),
                }
            }
        }
    }

    fn installed_program(&self) -> Option<PathBuf> {
        if self.is_packaged() { PACKAGED_PROGRAM.into() } else { self.layout.active().join("bin/seat") }
            .canonicalize()
            .ok()
    }

    pub(super) fn authority(&mut self, session: &mut Session) -> Option<Health> {
        let restart = |layout: &Layout| layout.systemctl().restart();
        match (health(session), self.installed_program()) {
            (Ok(health), Some(installed)) if health.program.as_path() != installed => {
                let message = format!("it runs {}, and {} is installed", health.program, installed.display());
                self.mendable(("authority", Level::Problem), message, "restart it, which ends no seat", restart);
            }
            (Ok(health), _) => {
                self.ok("authority", format!("{} answers, in {} mode", health.version, word(health.mode)));
                if health.draining {
                    self.found("admission", Level::Warning, "the host is draining", "`seatctl undrain` opens it");
                }
                return Some(health);
            }
            (Err(error), _) if error.code == Code::AuthorityUnavailable && discover::has_units(&self.layout) => {
                self.mendable(("authority", Level::Problem), error, "start it", restart)
            }
            (Err(error), _) => self.failed("authority", error),
        }
        session.client.hang_up();
        health(session).ok()
    }
}
