//! Putting the owner's settings, caches and shared logins in a seat's private home.

use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tools::tidy;
use super::{Access, Entry, Facts, Kind, shown, system};
use crate::model::{Bytes, Context, Copied, OsText, Result};

/// Where the owner's side of each layer is shown.
const LOWER: &str = "/run/seat/layers";
/// Where the seat's side is kept, in its home.
const UPPER: &str = ".seat-layers";
const LARGEST_FILE: u64 = 64 << 20;
const LARGEST_COPY: usize = 1 << 20;
const MOST_LINKS_FOLLOWED: usize = 100;

/// Something that init makes, as the seat, if it is not there.
#[derive(Clone, Serialize, Deserialize)]
pub enum Seed {
    File { path: OsText, content: OsText },
    Link { path: OsText, to: OsText },
}

#[derive(Default)]
pub struct Furnished {
    pub entries: Vec<Entry>,
    pub seeds: Vec<Seed>,
    pub notes: Vec<String>,
}

/// One file name for a path.
fn flattened(path: &OsText) -> OsText {
    let escaped = |&byte: &u8| if b"/%,:\\".contains(&byte) { format!("%{byte:02x}").into() } else { vec![byte] };
    std::ffi::OsStr::from_bytes(&path.as_bytes().iter().flat_map(escaped).collect::<Vec<_>>()).into()
}

/// The seat's copy of a settings file. `folders` are the one that the owner knows, and the seat's.
fn adapted(text: &str, copied: &Copied, folders: Option<(&Path, &Path)>) -> Result<String, String> {
    if copied.omit.is_empty() && copied.by_folder.is_none() {
        return Ok(text.to_owned());
    }
    let is_toml = copied.path.as_bytes().ends_with(b".toml");
    let mut all: serde_json::Map<String, Value> = match is_toml {
        true => toml::from_str(text).map_err(|error| error.message().to_owned())?,
        false => serde_json::from_str(text).map_err(|error| error.to_string())?,
    };
    all.retain(|key, _| !copied.omit.contains(key));
    if let Some(table) = copied.by_folder.as_ref().and_then(|key| all.get_mut(key)) {
        let own = folders.and_then(|(known, seats)| {
            let (folder, mut entry) =
                known.ancestors().find_map(|folder| Some((folder, table.get(folder.to_str()?)?.clone())))?;
            // A folder above passes on flags such as trust, and not its lists of tools and servers.
            entry.as_object_mut()?.retain(|_, value| folder == known || !(value.is_array() || value.is_object()));
            Some((seats.to_str()?, entry))
        });
        *table = own.into_iter().collect();
    }
    if is_toml { toml::to_string(&all).map_err(|error| error.to_string()) } else { Ok(Value::from(all).to_string()) }
}

fn copy(file: &Path, copied: &Copied, folders: Option<(&Path, &Path)>) -> Result<OsText, String> {
    let mut text = String::new();
    let opened = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    opened.and_then(|opened| opened.take(LARGEST_FILE).read_to_string(&mut text)).map_err(|error| error.to_string())?;
    let content = adapted(&text, copied, folders)?;
    let too_large = || format!("it is larger than {}", Bytes(LARGEST_COPY as u64));
    (content.len() <= LARGEST_COPY && !content.contains('\0')).then(|| content.into()).ok_or_else(too_large)
}

/// Where `path` leads, if it is there, by at most one link.
///
/// That one lies in the owner's own home. Any further one may lie in a repository of dotfiles,
/// where a seat or a `git pull` could have aimed it at anything.
pub fn follow(path: &Path, notes: &mut Vec<String>) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let link = path.ancestors().filter(|part| part.is_symlink()).last();
    let named = link.and_then(|link| {
        Some(tidy(&link.with_file_name("").join(fs::read_link(link).ok()?).join(path.strip_prefix(link).ok()?)))
    });
    if real == path || named.is_some_and(|named| named == real) || system::is_shown(&real) {
        return Some(real);
    }
    notes.push(format!(
        "{} leads through several links, so it is left out; `--mount {}` shows it",
        shown(path),
        shown(&real)
    ));
    None
}

/// Skills are often links into a folder of dotfiles, so what those lead to is shown too.
fn linked_from(folder: &Path, home: &Path, notes: &mut Vec<String>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).take(MOST_LINKS_FOLLOWED);
    links.filter_map(|link| follow(&link.path(), notes)).filter(|real| !home.starts_with(real)).collect()
}

/// `others` is what the seat is shown besides, which is left as it is.
pub fn furnish(facts: &Facts<'_>, home: &Path, workspace: Option<&Path>, others: &[&Path]) -> Result<Furnished> {
    let (wanted, mut furnished) = (&facts.spec.furnishing, Furnished::default());
    let is_free = |path: &PathBuf| !others.iter().any(|other| path.starts_with(other) || other.starts_with(path));
    let in_home = |path: &OsText| Some(home.join(path.as_path())).filter(is_free);
    let bind = |target: &Path, source: &Path, access| Entry::new(target, Kind::Bind { source: shown(source), access });

    for target in wanted.read_only.iter().chain(&wanted.layer).filter_map(in_home) {
        let linked = linked_from(&target, home, &mut furnished.notes).into_iter().filter(is_free);
        furnished.entries.extend(linked.map(|real| Entry::bind(real, Access::Read).optional()));
    }
    for target in wanted.read_only.iter().filter_map(in_home) {
        let real = follow(&target, &mut furnished.notes);
        furnished.entries.extend(real.map(|real| bind(&target, &real, Access::Read).optional()));
    }
    for (path, target) in wanted.layer.iter().filter_map(|path| Some((path, in_home(path)?))) {
        let Some(real) = follow(&target, &mut furnished.notes).filter(|real| real.is_dir()) else { continue };
        let (lower, upper) =
            [Path::new(LOWER), &home.join(UPPER)].map(|top| top.join(flattened(path).as_path())).into();
        furnished.entries.push(bind(&lower, &real, Access::Read).optional());
        furnished.entries.push(Entry::new(target, Kind::Layer { lower: lower.into(), upper: upper.into() }).optional());
    }
    for (path, target) in wanted.shared.iter().filter_map(|path| Some((path, in_home(path)?))) {
        let folder = facts.resolved(&facts.places.shared(facts.id.owner))?.join(flattened(path).as_path());
        if !folder.exists() {
            let mut builder = fs::DirBuilder::new();
            let made = (!facts.is_dry).then(|| builder.recursive(true).mode(0o700).create(&folder)).transpose();
            made.with_context(|| format!("cannot make {}", shown(&folder)))?;
            furnished.notes.extend(wanted.first_note.clone().filter(|note| !furnished.notes.contains(note)));
        }
        furnished.entries.push(bind(&target, &folder, Access::Write));
    }

    let folders = workspace.map(|seats| (wanted.stands_for.as_ref().map_or(seats, OsText::as_path), seats));
    for (copied, file) in wanted.copy.iter().filter_map(|copied| Some((copied, in_home(&copied.path)?))) {
        let Some(real) = follow(&file, &mut furnished.notes) else { continue };
        match copy(&real, copied, folders) {
            Ok(content) => furnished.seeds.push(Seed::File { path: shown(&file), content }),
            Err(why) => furnished.notes.push(format!("the seat gets no copy of {}: {why}", shown(&file))),
        }
    }
    let link = |(path, to): (&OsText, &OsText)| Some(Seed::Link { path: in_home(path)?.into(), to: to.clone() });
    furnished.seeds.extend(wanted.links.iter().filter_map(link));
    furnished.notes.extend(wanted.root_note.clone().filter(|_| facts.id.owner == 0));
    Ok(furnished)
}

impl Seed {
    pub fn path(&self) -> &OsText {
        let (Self::File { path, .. } | Self::Link { path, .. }) = self;
        path
    }

    /// Runs inside the seat, so a link that an earlier seat left can lead only where that could write.
    pub fn plant(&self) -> Result<()> {
        let path = self.path().as_path();
        let planted = fs::DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name("")).and_then(
            |()| match self {
                Self::Link { to, .. } => std::os::unix::fs::symlink(to.as_path(), path),
                Self::File { content, .. } => {
                    let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
                    std::io::Write::write_all(&mut file, content.as_bytes())
                        .inspect_err(|_| drop(fs::remove_file(path)))
                }
            },
        );
        match planted {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            planted => planted.with_context(|| format!("cannot make {} in the seat", self.path())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_no_omitted_key_and_only_the_seats_own_folder() {
        let copied =
            |path: &str| Copied { path: path.into(), omit: vec!["key".into()], by_folder: Some("projects".into()) };
        let folders = Some((Path::new("/src/repo"), Path::new("/checkout")));
        let json =
            r#"{"key": "secret", "theme": "dark", "projects": {"/src": {"trusted": true, "tools": []}, "/other": {}}}"#;
        assert_eq!(
            adapted(json, &copied("a.json"), folders).unwrap(),
            r#"{"projects":{"/checkout":{"trusted":true}},"theme":"dark"}"#
        );
        let toml = "key = 'secret'\nmodel = 'm'\n[projects.'/other']\ntrusted = true\n";
        assert_eq!(adapted(toml, &copied("a.toml"), folders).unwrap(), "model = \"m\"\n\n[projects]\n");
    }
}
