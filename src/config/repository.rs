//! `.seat.toml`, at the top of a checkout. A seat can write it, so nothing in it widens confinement.

use std::path::Path;

use serde::Deserialize;

use super::settings::{Settings, parse_toml};
use crate::model::{Code, Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepositorySettings {
    pub worktree: Worktree,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// Ignored files to copy into a new checkout, as git pathspecs.
    pub copy: Vec<String>,
    /// A shell command to run once in a new checkout, inside its seat.
    pub setup: Option<String>,
}

impl RepositorySettings {
    pub fn load(checkout: &Path) -> Result<Self> {
        let file = checkout.join(".seat.toml");
        let invalid = |problem: String| Error::new(Code::InvalidSettings, format!("{}: {problem}", file.display()));
        if file.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(invalid("it must be a plain file".to_owned()));
        }
        parse_toml(&Settings::read(&file)?).map_err(invalid)
    }
}
