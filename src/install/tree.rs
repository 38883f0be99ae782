//! The files of one build, in memory, and the manifest that names them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::checked;
use super::files::{Derived, FILES, Source};
use crate::model::{Context, Result};

pub const MANIFEST: &str = "MANIFEST";
/// `sha256sum --check` takes a line that starts so for a comment.
const LINK_MARK: &str = "# link ";
/// What the units say until they are adapted.
pub const DEFAULT_PREFIX: &str = "/usr/local";

pub enum Item {
    File(Vec<u8>),
    Link(String),
}

/// An item, as a manifest describes it.
#[derive(Debug, PartialEq)]
pub enum Listed {
    File { hash: String },
    Link(String),
}

pub struct Tree(pub(super) BTreeMap<String, Item>);

pub fn hash(bytes: &[u8]) -> String {
    crate::model::hex(&Sha256::digest(bytes))
}

pub fn is_program(path: &str) -> bool {
    path.starts_with("bin/")
}

/// Whether a manifest may name `path`. Each gets a link under the prefix.
fn is_installable(path: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte))
    };
    ["bin/", "libexec/", "lib/systemd/", "share/"].iter().any(|top| path.starts_with(top))
        && path.split('/').all(is_plain)
}

pub fn parse_manifest(bytes: &[u8]) -> Result<BTreeMap<String, Listed>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "its manifest is not text")?;
    let entry = |line: &str| {
        let (path, listed) = match line.strip_prefix(LINK_MARK) {
            Some(link) => link.split_once(' ').map(|(path, to)| (path, Listed::Link(to.to_owned())))?,
            None => line.split_once("  ").map(|(hash, path)| (path, Listed::File { hash: hash.to_owned() }))?,
        };
        is_installable(path).then(|| (path.to_owned(), listed))
    };
    let numbered = |(line, number)| entry(line).ok_or_else(|| format!("line {number} of its manifest is not valid"));
    let listed: BTreeMap<_, _> = text.lines().zip(1..).map(numbered).collect::<Result<_, _>>()?;
    // Below a link, a path could lead anywhere.
    if let Some(path) = listed.keys().find(|path| {
        Path::new(path).ancestors().skip(1).filter_map(Path::to_str).any(|folder| listed.contains_key(folder))
    }) {
        return Err(format!("its manifest has {path} inside a file or a link"));
    }
    match listed.get("bin/seat") {
        Some(Listed::File { .. }) => Ok(listed),
        _ => Err("its manifest has no bin/seat".to_owned()),
    }
}

impl Tree {
    pub fn of_this_build(derive: impl Fn(Derived) -> Vec<u8>) -> Result<Self> {
        let item = |&(path, source): &(&str, Source)| {
            let item = match source {
                Source::Program => Item::File(checked::own_program()?),
                Source::Link(to) => Item::Link(to.to_owned()),
                Source::Text(text) => Item::File(text.into()),
                Source::Derived(derived) => Item::File(derive(derived)),
            };
            Ok((path.to_owned(), item))
        };
        FILES.iter().map(item).collect::<Result<_>>().map(Self)
    }

    pub(super) fn replace_in_units(&mut self, old: &str, new: &str) {
        for (path, item) in &mut self.0 {
            if let (Item::File(bytes), true) = (item, path.starts_with("lib/systemd/")) {
                *bytes = String::from_utf8_lossy(bytes).replace(old, new).into();
            }
        }
    }

    pub fn with_prefix(mut self, prefix: &str) -> Self {
        self.replace_in_units(DEFAULT_PREFIX, prefix);
        self
    }

    pub fn manifest(&self) -> String {
        let line = |(path, item): (&String, &Item)| match item {
            Item::File(bytes) => format!("{}  {path}\n", hash(bytes)),
            Item::Link(to) => format!("{LINK_MARK}{path} {to}\n"),
        };
        self.0.iter().map(line).collect()
    }

    /// Writes the files under `top`, for a package to be made from.
    pub fn write_out(&self, top: &Path) -> Result<()> {
        for (path, item) in &self.0 {
            let (file, mode) = (top.join(path), if is_program(path) { 0o755 } else { 0o644 });
            let written = fs::create_dir_all(file.with_file_name("")).and_then(|()| match item {
                Item::File(bytes) => {
                    let mut new = fs::File::options().write(true).create_new(true).mode(mode).open(&file)?;
                    std::io::Write::write_all(&mut new, bytes)
                }
                Item::Link(to) => symlink(to, &file),
            });
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_manifest_reads_back_with_every_file_of_the_list() {
        let tree = Tree::of_this_build(|_| b"derived".to_vec()).unwrap();
        let listed = parse_manifest(tree.manifest().as_bytes()).unwrap();
        assert_eq!(listed.len(), FILES.len());
        assert_eq!(listed["bin/seatctl"], Listed::Link("seat".into()));
        assert_eq!(listed["share/man/man1/seat.1"], Listed::File { hash: hash(b"derived") });
    }

    #[test]
    fn a_manifest_cannot_name_a_path_outside_its_folder() {
        for line in ["0  ../etc/passwd", "0  /etc/passwd", "0  bin/../../x", "# link share/a /etc\n0  share/a/passwd"] {
            assert!(parse_manifest(format!("0  bin/seat\n{line}\n").as_bytes()).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_manifest_that_is_taken_stays_under_the_prefix(
            bytes in crate::fuzz::damaged(&["0  bin/seat\n# link bin/seatctl seat\n0  share/man/seat.1\n"]),
        ) {
            for path in parse_manifest(&bytes).iter().flat_map(BTreeMap::keys) {
                prop_assert!(Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_))));
            }
        }
    }
}
