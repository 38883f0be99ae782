//! `.seat.toml`, at the top of a checkout. A seat can write it, so nothing in it widens confinement.

use std::path::Path;

use serde::Deserialize;

use super::settings::{Settings, parse_toml};
use crate::model::{Code, Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepositorySettings {
    pub worktree: Worktree,
    pub land: Land,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Land {
    /// A shell command that must pass, inside a seat, on whatever is to become the base.
    pub check: Option<String>,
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
        if file.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::new(Code::InvalidSettings, format!("{}: it must be a plain file", file.display())));
        }
        Self::parse(&Settings::read(&file)?, &file.to_string_lossy())
    }

    pub fn parse(text: &str, source: &str) -> Result<Self> {
        parse_toml(text).map_err(|problem| Error::new(Code::InvalidSettings, format!("{source}: {problem}")))
    }
}
