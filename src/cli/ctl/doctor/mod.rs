//! `seatctl doctor`.

mod host;
mod installation;
mod slice;
mod state;

use std::fmt::Display;

use serde::Serialize;

use crate::cli::session::Session;
use crate::cli::{discover, output};
use crate::config::Settings;
use crate::install::Layout;
use crate::model::{Result, printable, word};

#[derive(clap::Args)]
pub struct Args {
    /// Also mend what can be mended without ending a seat or losing anything
    #[arg(long)]
    repair: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Level {
    Ok,
    Unchecked,
    Repaired,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
    /// What to do.
    advice: Option<String>,
}

struct Doctor {
    /// Of the authority that the caller's commands go to, whether or not it is installed.
    layout: Layout,
    settings: Settings,
    /// Whether the caller is the user that the authority runs as.
    is_operator: bool,
    repair: bool,
    findings: Vec<Finding>,
}

impl Doctor {
    fn ok(&mut self, check: &'static str, message: impl Display) {
        self.findings.push(Finding { check, level: Level::Ok, message: message.to_string(), advice: None });
    }

    fn found(&mut self, check: &'static str, level: Level, message: impl Display, advice: impl Display) {
        self.findings.push(Finding { check, level, message: message.to_string(), advice: Some(advice.to_string()) });
    }

    fn failed(&mut self, check: &'static str, error: crate::model::Error) {
        let advice = error.hint.unwrap_or_else(|| "see `journalctl -eu seat-authority.service`".to_owned());
        self.found(check, Level::Problem, error.message, advice);
    }

    /// A finding that `mend` repairs. `remedy` says what that does.
    fn mendable(
        &mut self,
        (check, level): (&'static str, Level),
        message: impl Display,
        remedy: &str,
        mend: impl FnOnce(&Layout) -> Result<()>,
    ) {
        let sudo = if self.is_operator { "" } else { "sudo " };
        match (self.repair && self.is_operator).then(|| mend(&self.layout)) {
            None => self.found(check, level, message, format!("`{sudo}seatctl doctor --repair` will {remedy}")),
            Some(Ok(())) => {
                let message = format!("{message}; the repair was to {remedy}");
                self.findings.push(Finding { check, level: Level::Repaired, message, advice: None });
            }
            Some(Err(error)) => {
                let message = format!("{message}; trying to {remedy} failed: {error}");
                self.failed(check, crate::model::Error { message, ..error });
            }
        }
    }
}

/// Exits with 1 if there is a problem.
pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let layout = discover::layout()?;
    let loaded = Settings::load(&layout.places.settings());
    let is_operator = layout.owner() == rustix::process::geteuid().as_raw();
    let settings = loaded.clone().unwrap_or_default();
    let mut doctor = Doctor { layout, settings, is_operator, repair: args.repair, findings: Vec::new() };

    doctor.kernel();
    doctor.systemd();
    doctor.user_namespaces();
    match loaded {
        Ok(_) => doctor.ok("settings", format!("{} has no mistake", doctor.layout.places.settings().display())),
        Err(error) => doctor.failed("settings", error),
    }
    for notice in discover::misplaced_settings(session) {
        doctor.found("settings", Level::Warning, notice, "move it");
    }
    doctor.uid_range();
    doctor.disk();
    // These can keep the authority from starting, so they are mended before it is asked anything.
    doctor.locks();
    doctor.ledger();
    doctor.installation();
    if let Some(health) = doctor.authority(session) {
        doctor.controllers(&health);
        doctor.slice(&health);
        doctor.residue(&health);
        doctor.workspace(session, &health);
    }

    if session.json {
        output::json(&doctor.findings)?;
    } else {
        for Finding { check, level, message, advice } in &doctor.findings {
            let advice =
                advice.as_ref().map(|advice| format!("\n{:27}-> {}", "", printable(advice))).unwrap_or_default();
            output::line(format_args!("{:10}{check:17}{}{advice}", word(level), printable(message)))?;
        }
    }
    Ok(doctor.findings.iter().any(|finding| finding.level == Level::Problem).into())
}
