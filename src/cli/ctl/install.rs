//! `seatctl install`, `rollback` and `uninstall`.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::session::{Session, behind_sudo};
use crate::cli::{manual, output};
use crate::install::{self, Installer, Layout, Tree};
use crate::model::{Code, Context, Error, Result};
use crate::protocol::api::{Nothing, Request};
use crate::protocol::{Client, socket};

#[derive(clap::Args)]
pub struct Place {
    /// Your own installation under ~/.local, which needs no root
    #[arg(long)]
    user: bool,
    /// Only say what would be done
    #[arg(short = 'n', long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// Install this release archive, and not the build that is running
    #[arg(long, value_name = "ARCHIVE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// Also delete the settings, the ledger, and seats' homes and logs; checkouts and salvage stay
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    place: Place,
}

pub fn tell(news: &str) {
    output::say(news);
}

impl Place {
    fn layout(&self) -> Result<Layout> {
        match (self.user, rustix::process::geteuid().is_root()) {
            (true, true) => Err(Error::new(Code::Usage, "--user is not for root").hint("run it without sudo")),
            (true, false) => Layout::user(),
            (false, false) if !self.dry_run => {
                Err(Error::new(Code::PermissionDenied, "only root may change the host's installation")
                    .hint("run it with sudo, or pass --user for an installation of your own"))
            }
            (false, _) => Ok(Layout::system()),
        }
    }

    fn report(&self, session: &Session, state: &impl serde::Serialize, verbs: [&str; 2], rest: &str) -> Result<()> {
        if session.json {
            return output::json(state);
        }
        output::line(format_args!("{} {rest}", verbs[usize::from(self.dry_run)]))
    }
}

pub fn install(session: &Session, InstallArgs { from, place }: &InstallArgs) -> Result<()> {
    let layout = place.layout()?;
    let owners: Vec<_> = [0, rustix::process::geteuid().as_raw()].into_iter().chain(behind_sudo()).collect();
    let tree = layout.adapt(match from {
        Some(archive) => install::unpack(archive, &owners)?,
        None => Tree::of_this_build(manual::derive)?,
    })?;
    let installer = Installer::begin(&layout, place.dry_run, &tell)?;
    let (before, after) = (layout.installed(), installer.install(&tree)?);
    let version = after.active.as_ref().expect("an install activates a version");
    if place.user && !place.dry_run && before.active.is_none() {
        crate::cli::discover::warn_of_logout(&layout.places);
        if !std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|path| path == layout.commands()) {
            output::say(format_args!("add {} to your PATH", layout.commands().display()));
        }
    }
    match before.active {
        Some(old) if old == *version => {
            place.report(session, &after, ["kept", "would keep"], &format!("{old}, which is installed already"))
        }
        Some(old) => {
            place.report(session, &after, ["installed", "would install"], &format!("{version} in place of {old}"))
        }
        None => place.report(session, &after, ["installed", "would install"], &version.to_string()),
    }
}

pub fn rollback(session: &Session, place: &Place) -> Result<()> {
    let layout = place.layout()?;
    let installer = Installer::begin(&layout, place.dry_run, &tell)?;
    let none = || Error::new(Code::WrongState, "there is no earlier version to go back to");
    let previous = layout.installed().previous.ok_or_else(none)?;
    let after = installer.return_to(&previous)?;
    place.report(session, &after, ["rolled", "would roll"], &format!("back to {previous}"))
}

pub fn uninstall(session: &Session, UninstallArgs { purge, place }: &UninstallArgs) -> Result<()> {
    let layout = place.layout()?;
    let installer = Installer::begin(&layout, place.dry_run, &tell)?;
    let Some(version) =
        layout.installed().active.map(|version| version.to_string()).or(purge.then(|| "what was left".into()))
    else {
        return place.report(session, &json!({ "active": null }), ["nothing"; 2], "is installed");
    };
    // Asking the keepers works with an authority that cannot start.
    let sockets = std::fs::read_dir(layout.places.keeper_sockets()).into_iter().flatten().flatten();
    let is_living =
        |path: &PathBuf| socket::connect_now(path).err().is_none_or(|error| !socket::nobody_listens(&error));
    let living = sockets.map(|entry| entry.path()).filter(is_living).count();
    if living > 0 {
        return Err(Error::new(Code::WrongState, format!("seats are still running: {living}"))
            .hint("`seatctl drain` waits for them, and then stops what is left"));
    }
    installer.uninstall(*purge)?;
    place.report(session, &json!({ "active": null }), ["removed", "would remove"], &version)
}

/// Waits for the installer that started this to die, and then clears up after it.
pub fn recover(place: &Place) -> Result<()> {
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    Installer::begin(&place.layout()?, false, &tell).map(drop)
}

/// What an installer of any release runs to try this one.
pub fn trial(address: PathBuf) -> Result<()> {
    let dial = move || socket::connect(&address).context("cannot reach the authority");
    Client::new(None, Box::new(dial)).seat(&Request::Trial(Nothing {})).map(drop)
}

/// Writes this build's files under `top`, and prints their manifest.
pub fn stage(top: &Path, prefix: &str) -> Result<()> {
    let tree = Tree::of_this_build(manual::derive)?.with_prefix(prefix);
    tree.write_out(top).and_then(|()| output::text(&tree.manifest()))
}
