//! Where an installation's parts are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::service::{SERVICE, SOCKET, Systemctl};
use super::tree::{DEFAULT_PREFIX, Tree};
use crate::config::Places;
use crate::model::{Code, Error, OsText, Result};

pub const PACKAGED_PROGRAM: &str = "/usr/bin/seat";

pub fn is_packaged() -> bool {
    Path::new("/usr/lib/systemd/system").join(SERVICE).exists()
}

#[derive(Clone)]
pub struct Layout {
    prefix: PathBuf,
    /// `None` for the host's installation.
    home: Option<PathBuf>,
    pub places: Places,
}

impl Layout {
    pub fn system() -> Self {
        Self { prefix: DEFAULT_PREFIX.into(), home: None, places: Places::system() }
    }

    pub fn user() -> Result<Self> {
        let places = Places::user()?;
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let home = home.ok_or_else(|| Error::new(Code::BadPath, "you have no home folder"))?;
        Ok(Self { prefix: home.join(".local"), home: Some(home), places })
    }

    pub fn is_users(&self) -> bool {
        self.home.is_some()
    }

    pub fn systemctl(&self) -> Systemctl {
        Systemctl { user: self.is_users() }
    }

    pub fn owner(&self) -> u32 {
        if self.is_users() { rustix::process::geteuid().as_raw() } else { 0 }
    }

    pub fn base(&self) -> PathBuf {
        self.prefix.join("lib/seat")
    }

    pub fn versions(&self) -> PathBuf {
        self.base().join("versions")
    }

    pub fn active(&self) -> PathBuf {
        self.base().join("active")
    }

    /// What a rollback goes to.
    pub fn previous(&self) -> PathBuf {
        self.base().join("previous")
    }

    /// There only while a transaction is under way, or after one was cut short.
    pub fn journal(&self) -> PathBuf {
        self.base().join("journal")
    }

    pub fn lock(&self) -> PathBuf {
        self.systemctl().runtime().join("seat-install.lock")
    }

    pub fn commands(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    /// Where the host is to find the file that a version has at `path`, if it is to.
    pub(super) fn outside(&self, path: &str) -> Option<PathBuf> {
        // Debian's fish does not look under /usr/local.
        if let Some(file) = path.strip_prefix("share/fish/vendor_completions.d/").filter(|_| !self.is_users()) {
            return Some(Path::new("/etc/fish/completions").join(file));
        }
        match path.strip_prefix("lib/systemd/").filter(|_| self.is_users()) {
            Some(unit) => unit.starts_with("user/").then(|| self.prefix.join("share/systemd").join(unit)),
            None => Some(self.prefix.join(path)),
        }
    }

    pub(super) fn unit(&self, name: &str) -> PathBuf {
        self.prefix.join(if self.is_users() { "share/systemd/user" } else { "lib/systemd/system" }).join(name)
    }

    /// Whether the units are there. Their links lead nowhere until a first install takes effect.
    pub fn is_in_effect(&self) -> bool {
        self.unit(SOCKET).exists()
    }

    pub(super) fn own_units(&self) -> PathBuf {
        self.home.as_ref().map_or("/etc/systemd/system".into(), |home| home.join(".config/systemd/user"))
    }

    /// The links that start the authority at boot, and where each leads. `systemctl enable` would
    /// aim them past `active`, at one version.
    pub(super) fn enabling_links(&self) -> [(PathBuf, PathBuf); 2] {
        let target = if self.is_users() { "default" } else { "multi-user" };
        [("sockets", SOCKET), (target, SERVICE)]
            .map(|(target, unit)| (self.own_units().join(format!("{target}.target.wants/{unit}")), self.unit(unit)))
    }

    /// What `--purge` deletes. Checkouts and salvage are not among it.
    pub fn data(&self) -> [PathBuf; 4] {
        let slice_settings = self.own_units().with_extension("control").join("agent.slice.d");
        let settings = self.places.settings().parent().map(Path::to_owned).unwrap_or_default();
        [self.places.runtime(), self.places.state(), settings, slice_settings]
    }

    /// Makes the units name this layout's folders.
    pub fn adapt(&self, mut tree: Tree) -> Result<Tree> {
        let Some(home) = &self.home else { return Ok(tree) };
        let (state, settings) = (self.places.state(), self.places.settings());
        for (usual, actual) in [(".local/state", state.parent()), (".config", settings.ancestors().nth(2))] {
            let Some(actual) = actual.filter(|actual| *actual != home.join(usual)) else { continue };
            let is_plain = |path: &&str| !path.contains(|c: char| c.is_control() || "\"\\%".contains(c));
            let odd = || Error::new(Code::BadPath, format!("a unit cannot name {}", OsText::from(actual)));
            tree.replace_in_units(&format!("%h/{usual}"), actual.to_str().filter(is_plain).ok_or_else(odd)?);
        }
        Ok(tree.with_prefix("%h/.local"))
    }

    /// Root must run nothing that another user could swap.
    pub fn check_folders(&self) -> Result<()> {
        let is_open = |folder: &&Path| {
            folder.metadata().is_ok_and(|found| {
                ![0, self.owner()].contains(&found.uid())
                    || found.mode() & if found.gid() == 0 { 0o002 } else { 0o022 } != 0
            })
        };
        let folders = [self.versions(), self.unit(""), self.prefix.join("libexec")];
        match folders.iter().flat_map(|folder| folder.ancestors()).find(is_open).filter(|_| !self.is_users()) {
            Some(open) => {
                Err(Error::new(Code::Untrusted, format!("{} is not root's alone to write to", open.display()))
                    .hint("whoever can change it could run anything as root; mend its owner and mode"))
            }
            None => Ok(()),
        }
    }
}
