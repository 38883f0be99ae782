//! What an authority keeps: its locks, its ledger, and whatever the ledger has lost track of.

use std::fs::File;

use super::{Doctor, Level};
use crate::authority::check_ledger;
use crate::cli::discover;
use crate::install::Layout;
use crate::lock::Lock;
use crate::model::{Context, Health, Result};
use crate::protocol::socket;

/// The authority does the rebuilding as it starts, since only it may write to the ledger.
fn rebuild_ledger(layout: &Layout) -> Result<()> {
    let marker = layout.places.rebuild_marker();
    let marked = std::fs::create_dir_all(layout.places.runtime()).and_then(|()| File::create(&marker));
    marked.with_context(|| format!("cannot write {}", marker.display()))?;
    if discover::has_units(layout) {
        layout.systemctl().restart()?;
    } else {
        socket::end_listener(&layout.places.socket()).context("cannot end the authority")?;
        discover::connect(crate::cli::session::behind_sudo())?;
    }
    check_ledger(&layout.places.ledger()).map(drop)
}

impl Doctor {
    fn needs_root(&mut self, check: &'static str) {
        self.found(check, Level::Unchecked, "only root can look", "run this with sudo");
    }

    pub(super) fn locks(&mut self) {
        if !self.is_operator {
            return self.needs_root("locks");
        }
        let before = self.findings.len();
        for path in [self.layout.places.lock(), self.layout.lock()] {
            let Some(lock) = Lock::open(&path, None).ok().filter(Lock::is_held) else { continue };
            let message = format!("{} is held by {}", path.display(), lock.users().describe_holders());
            if lock.is_a_ghosts() {
                let rotate = |_: &Layout| lock.rotate_if(Lock::is_a_ghosts).map(drop).context("cannot rotate it");
                self.mendable(("locks", Level::Problem), format!("{message}, for a dead process"), "rotate it", rotate);
            } else if lock.objection().is_none() {
                let advice = format!("end that process, or `seatctl drain --lock {}`", path.display());
                self.found("locks", Level::Problem, format!("{message}, which is not seat"), advice);
            }
        }
        if self.findings.len() == before {
            self.ok("locks", "no stray holds one");
        }
    }

    pub(super) fn ledger(&mut self) {
        if !self.is_operator {
            return self.needs_root("ledger");
        }
        match check_ledger(&self.layout.places.ledger()) {
            Ok(records) => self.ok("ledger", format!("intact, with {records} records")),
            Err(error) if error.code == crate::model::Code::LedgerDamaged => {
                let remedy = "park the file, and rebuild it from what can be read and from the living seats' records";
                self.mendable(("ledger", Level::Problem), error, remedy, rebuild_ledger);
            }
            Err(error) => self.failed("ledger", error),
        }
    }

    pub(super) fn residue(&mut self, health: &Health) {
        let (known, unknown): (Vec<_>, Vec<_>) = health.residue.iter().partition(|left| left.can_be_adopted);
        if !known.is_empty() {
            let message = format!("the ledger has lost {} living seats, such as {}", known.len(), known[0].handle);
            self.mendable(("residue", Level::Problem), message, "rebuild the ledger with them", rebuild_ledger);
        }
        for left in &unknown {
            let name = left.handle.split('@').next().unwrap_or_default();
            let owner = if rustix::process::geteuid().is_root() {
                format!(" --owner {}", left.owner_uid)
            } else {
                String::new()
            };
            let advice = format!("if nothing in it is wanted, `seat stop {name}{owner}` clears it");
            self.found(
                "residue",
                Level::Warning,
                format!("{} has a scope or a socket, and no record", left.handle),
                advice,
            );
        }
        if health.residue.is_empty() {
            self.ok("residue", "every scope and socket has a record");
        }
    }
}
