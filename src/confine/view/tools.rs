//! The owner's own programs on PATH: enough of each to run, and none of the tokens beside it.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Access, Entry, Kind};
use crate::model::{OsText, Variable};

/// What is shown beside a `bin` folder. Settings and credentials live under other names.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// What else is shown beside a `bin` folder whose parent holds the marker.
const KITS: &[(&str, &[&str])] = &[
    ("shims", &["shims", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"]),
    ("pkg/tool", &["pkg", "src", "go.env", "VERSION"]),
    ("jmods", &["conf", "jmods", "release"]),
    ("tools/image", &["tools"]),
    ("conda-meta", &["share", "ssl"]),
    ("include/node", &["share"]),
];

const MOST_ENTRIES: usize = 400;

pub struct Tools {
    pub entries: Vec<Entry>,
    /// PATH, with the links in it resolved, since they may lead through hidden folders.
    pub path: OsText,
}

struct Search<'a> {
    home: &'a Path,
    /// Whether the seat sees a path anyway.
    covered: &'a dyn Fn(&Path) -> bool,
    visited: BTreeSet<PathBuf>,
    entries: Vec<Entry>,
    found_rustup: bool,
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn is_bin(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| matches!(name.as_bytes(), b"bin" | b"sbin" | b"shims"))
}

/// `path` with its dots resolved but not its links.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

impl Search<'_> {
    fn is_visible(&self, path: &Path) -> bool {
        (self.covered)(path) || self.entries.iter().any(|entry| path.starts_with(entry.target.as_path()))
    }

    fn show(&mut self, source: &Path, target: &Path) {
        if !self.is_visible(target) && self.entries.len() < MOST_ENTRIES {
            self.entries
                .push(Entry::new(target, Kind::Bind { source: source.into(), access: Access::Read }).optional());
        }
    }

    /// Links are left out: another seat may have aimed one at anything.
    fn show_all(&mut self, parent: &Path, names: &[&str]) {
        for path in names.iter().map(|name| parent.join(name)) {
            if path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
                self.show(&path, &path);
            }
        }
    }

    /// Shows a folder of programs, which has no links in its path.
    fn folder(&mut self, folder: &Path) {
        if (self.covered)(folder) || self.visited.len() >= MOST_ENTRIES || !self.visited.insert(folder.to_owned()) {
            return;
        }
        let whole = is_bin(folder);
        if whole {
            self.show(folder, folder);
        }
        if let Some(prefix) = folder.parent().filter(|prefix| whole && !self.home.starts_with(prefix)) {
            self.show_all(prefix, BESIDE_BIN);
            for (_, names) in KITS.iter().filter(|(marker, _)| prefix.join(marker).exists()) {
                self.show_all(prefix, names);
            }
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
            let mode = found.permissions().mode();
            let is_program = found.is_file() && mode & 0o111 != 0;
            self.found_rustup |= entry.file_name() == "rustup";
            if found.is_symlink() {
                self.follow(&path, !whole);
            } else if is_program && !whole {
                self.show(&path, &path);
            } else if whole && !is_program && (entry.file_name().as_bytes().starts_with(b".") || mode & 0o004 == 0) {
                let cover = if found.is_dir() { Entry::new(&path, Kind::Empty) } else { Entry::file(&path, "") };
                self.entries.push(cover);
            }
        }
    }

    /// Makes a link to a program work. With `copy_link`, the link itself is not shown yet.
    fn follow(&mut self, link: &Path, copy_link: bool) {
        let (Ok(to), Some(folder)) = (fs::read_link(link), link.parent()) else { return };
        let named = tidy(&folder.join(to));
        if !copy_link && named.parent() == Some(folder) {
            return;
        }
        let Some(program) = link.canonicalize().ok().filter(|program| is_executable(program)) else { return };
        for folder in [&named, &program].into_iter().flat_map(|path| path.parent()?.canonicalize().ok()) {
            if is_bin(&folder) && !self.is_visible(&folder) {
                self.folder(&folder);
            }
        }
        self.show(&program, &program);
        for path in [Some(named.as_path()), copy_link.then_some(link)].into_iter().flatten() {
            self.show(&program, path);
        }
    }
}

pub fn find(path: &OsText, home: &Path, environment: &[Variable], covered: &dyn Fn(&Path) -> bool) -> Tools {
    let mut search = Search { home, covered, visited: BTreeSet::new(), entries: Vec::new(), found_rustup: false };
    let mut folders: Vec<_> = env::split_paths(path.as_os_str()).collect();
    for folder in folders.iter_mut().filter(|folder| folder.is_absolute() && !covered(folder)) {
        if let Ok(real) = folder.canonicalize() {
            search.folder(&real);
            *folder = real;
        }
    }
    if search.found_rustup || Path::new("/usr/bin/rustup").exists() {
        let named =
            Variable::find(environment, "RUSTUP_HOME").map_or(home.join(".rustup"), |path| path.as_path().to_owned());
        if let Some(real) = named.canonicalize().ok().filter(|real| real.join("toolchains").is_dir()) {
            search.show(&real, &named);
        }
    }
    search.entries.truncate(MOST_ENTRIES * 2);
    Tools { entries: search.entries, path: env::join_paths(folders).map_or_else(|_| path.clone(), OsText::from) }
}
