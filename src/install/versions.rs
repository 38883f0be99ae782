//! The folders under `versions/`: making, checking and pruning them.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tree::{Item, Listed, MANIFEST, Tree, hash, is_program, parse_manifest};
use super::{Layout, checked, disk};
use crate::model::{Code, Error, Result};

/// The SHA-256 of a manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version(String);

impl Version {
    pub fn of(tree: &Tree) -> Self {
        Self(hash(tree.manifest().as_bytes()))
    }

    /// The version that a link such as `active` leads to.
    pub fn at(link: &Path) -> Option<Self> {
        Some(Self(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned()))
    }

    pub(super) fn relative_path(&self) -> PathBuf {
        Path::new("versions").join(&self.0)
    }
}

/// As much as a person reads.
impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:.12}", self.0)
    }
}

/// Whether any process runs this executable. The kernel knows that even of those that /proc hides.
fn is_running(program: &Path) -> bool {
    let set_mode = |mode| fs::set_permissions(program, Permissions::from_mode(mode));
    let opened = set_mode(0o755).and_then(|()| File::options().write(true).open(program)).map(drop);
    let _ = set_mode(0o555);
    opened.is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound)
}

impl Layout {
    pub fn folder(&self, version: &Version) -> PathBuf {
        self.base().join(version.relative_path())
    }

    /// Where a version is while it is being made or deleted.
    fn partial(&self) -> PathBuf {
        self.versions().join(".partial")
    }

    fn altered(&self, version: &Version, why: &str) -> Error {
        Error::new(Code::Untrusted, format!("{} has been altered: {why}", self.folder(version).display()))
            .hint("find out who did that; then move the folder away, and install again")
    }

    pub(super) fn manifest(&self, version: &Version) -> Result<BTreeMap<String, Listed>> {
        let bytes = checked::read(&self.folder(version).join(MANIFEST), &[self.owner()]);
        let bytes = bytes.map_err(|error| self.altered(version, &error.message))?;
        if hash(&bytes) != version.0 {
            return Err(self.altered(version, "its manifest does not have the hash in its name"));
        }
        parse_manifest(&bytes).map_err(|why| self.altered(version, &why))
    }

    /// Checks every byte of a version against its name.
    pub fn verify(&self, version: &Version) -> Result<()> {
        for (path, listed) in self.manifest(version)? {
            let file = self.folder(version).join(&path);
            let is_intact = match listed {
                Listed::Link(to) => fs::read_link(&file).is_ok_and(|found| found == Path::new(&to)),
                Listed::File { hash: wanted } => {
                    let bytes = checked::read(&file, &[self.owner()]);
                    hash(&bytes.map_err(|error| self.altered(version, &error.message))?) == wanted
                }
            };
            if !is_intact {
                return Err(self.altered(version, &format!("{path} is not as its manifest says")));
            }
        }
        Ok(())
    }

    /// Makes the version's folder, which appears whole or not at all.
    pub(super) fn stage(&self, tree: &Tree, version: &Version) -> Result<()> {
        let partial = self.partial();
        disk::remove_tree(&partial)?;
        for (path, item) in &tree.0 {
            match item {
                Item::File(bytes) => {
                    disk::write(&partial.join(path), bytes, if is_program(path) { 0o555 } else { 0o444 })?
                }
                Item::Link(to) => disk::link(&partial.join(path), to.as_ref())?,
            }
        }
        disk::write(&partial.join(MANIFEST), tree.manifest().as_bytes(), 0o444)?;
        disk::seal(&partial)?;
        disk::rename(&partial, &self.folder(version))
    }

    /// Deletes every version but the active one, the previous one, and those that something runs.
    pub(super) fn prune(&self) -> Result<()> {
        let (kept, doomed) = ([self.active(), self.previous()].map(|link| Version::at(&link)), self.partial());
        disk::remove_tree(&doomed)?;
        let names = fs::read_dir(self.versions()).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let is_a_hash = |name: &String| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        for version in names.filter_map(|name| name.into_string().ok()).filter(is_a_hash).map(Version) {
            let folder = self.folder(&version);
            // An uninstall, which waits for every seat to end, may be run by the version that it removes.
            if kept[0].is_none() || !(kept.contains(&Some(version)) || is_running(&folder.join("bin/seat"))) {
                // Half a folder must never have a version's name.
                disk::rename(&folder, &doomed).and_then(|()| disk::remove_tree(&doomed))?;
            }
        }
        Ok(())
    }
}
