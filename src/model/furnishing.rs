//! What a seat's private home has of its owner's.

use std::collections::BTreeMap;
use std::path::Component;

use serde::{Deserialize, Serialize};

use super::OsText;

/// A settings file, in JSON or TOML, of which the seat gets a copy if it has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Copied {
    pub path: OsText,
    /// Keys that are left out.
    #[serde(default)]
    pub omit: Vec<String>,
    /// A table whose keys are folders. Only what it says of the seat's own is kept.
    pub by_folder: Option<String>,
}

/// Each path is relative to the home.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Furnishing {
    pub copy: Vec<Copied>,
    pub read_only: Vec<OsText>,
    /// Folders that the seat can write, with the changes kept in its private home.
    pub layer: Vec<OsText>,
    /// Folders that are neither the owner's nor one seat's, but common to all the owner's seats.
    pub shared: Vec<OsText>,
    pub links: BTreeMap<OsText, OsText>,
    /// Said when a shared folder is first made.
    pub first_note: Option<String>,
    /// Said where root is the owner.
    pub root_note: Option<String>,
    /// The folder that the workspace is a checkout of, whose entry in a `by_folder` table it takes.
    pub stands_for: Option<OsText>,
}

impl Furnishing {
    const MOST_PATHS: usize = 256;

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn extend(&mut self, other: Self) {
        self.copy.extend(other.copy);
        self.read_only.extend(other.read_only);
        self.layer.extend(other.layer);
        self.shared.extend(other.shared);
        self.links.extend(other.links);
        self.first_note = other.first_note.or(self.first_note.take());
        self.root_note = other.root_note.or(self.root_note.take());
    }

    pub fn validate(&self) -> Result<(), String> {
        let copies = self.copy.iter().map(|copied| &copied.path);
        let paths: Vec<_> =
            copies.chain(&self.read_only).chain(&self.layer).chain(&self.shared).chain(self.links.keys()).collect();
        let is_inside = |path: &OsText| {
            !path.as_bytes().is_empty() && path.as_path().components().all(|part| matches!(part, Component::Normal(_)))
        };
        match paths.iter().find(|path| !is_inside(path) || path.as_bytes().starts_with(b"~/")) {
            Some(path) => Err(format!("\"{path}\" must be relative to the home, as \".config/tool\" is")),
            None if paths.len() > Self::MOST_PATHS => Err(format!("a profile has at most {} paths", Self::MOST_PATHS)),
            None => Ok(()),
        }
    }
}
