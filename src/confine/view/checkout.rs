//! Sharing a git checkout in place, without putting its repository's other checkouts at risk.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use sha2::{Digest as _, Sha256};

use super::git::Settings;
use super::workspace::Homes;
use super::{Access, Entry, Facts, shown};
use crate::model::{Context, Result, SeatId, printable};

const MOST_SUBMODULES: usize = 200;
const MOST_HOOKS: usize = 100;
const MOST_NAMED_SETTINGS: usize = 50;

type Digest = [u8; 32];

pub struct Checkout {
    top: PathBuf,
    /// This checkout's own git folder.
    git: PathBuf,
    /// The git folder that all the repository's checkouts share.
    common: PathBuf,
}

/// Reads a small file that a seat may have replaced with anything.
fn read_small(file: &Path, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file).ok()?;
    file.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The path that a file such as `.git` or `gitdir` holds.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read_small(file, 4096)?;
    file.parent()?.join(OsStr::from_bytes(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end())).canonicalize().ok()
}

fn is_real_folder(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path && real.is_dir())
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").exists() && folder.join("objects").is_dir()
}

impl Checkout {
    /// One whose `.git` is its repository.
    pub fn plain(top: &Path) -> Self {
        Self { top: top.to_owned(), git: top.join(".git"), common: top.join(".git") }
    }

    /// A seat can rewrite `.git`, so a git folder elsewhere counts only if it points back.
    pub fn find(top: &Path, homes: &Homes, notes: &mut Vec<String>) -> Option<Self> {
        let dot_git = top.join(".git");
        if dot_git.symlink_metadata().ok()?.is_dir() {
            return Some(Self::plain(top));
        }
        let found = pointer(&dot_git, "gitdir: ").filter(|git| !git.starts_with(top)).and_then(|git| {
            let common = match git.parent() {
                Some(list) if list.ends_with("worktrees") && pointer(&git.join("gitdir"), "")? == dot_git => {
                    list.parent()?
                }
                _ if git.join(Settings::of_file(&git.join("config")).get("core.worktree")?).canonicalize().ok()?
                    == top =>
                {
                    &git
                }
                _ => return None,
            };
            let common = common.to_owned();
            (is_repository(&common) && homes.objection(&common).is_none()).then(|| Self {
                top: top.to_owned(),
                git,
                common,
            })
        });
        if found.is_none() {
            notes.push(format!(
                "the repository that {} names does not point back at it, so it is not shared; \
                 try `git worktree repair`, or --mount",
                shown(&dot_git)
            ));
        }
        found
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The git folders of submodules, whose names may have slashes in them.
    fn submodules(&self) -> Vec<PathBuf> {
        let (mut found, mut pending) = (Vec::new(), vec![self.git.join("modules")]);
        for _ in 0..MOST_SUBMODULES * 10 {
            let Some(folder) = pending.pop().filter(|_| found.len() < MOST_SUBMODULES) else { break };
            if is_repository(&folder) {
                pending.push(folder.join("modules"));
                found.push(folder);
            } else {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten();
                pending.extend(
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
                );
            }
        }
        found
    }

    /// Adds the mounts that make git work and keep it harmless.
    pub fn share(self, facts: &Facts<'_>, home: &Path, settings: &Settings, entries: &mut Vec<Entry>) -> Result<Guard> {
        // As a mount point, the git folder cannot be swapped for one with other hooks.
        entries.push(Entry::bind(&self.common, Access::Write));
        let mut read_only = Vec::new();
        if self.git != self.top.join(".git") {
            read_only.push(self.top.join(".git"));
        }
        if self.git != self.common {
            entries.push(Entry::bind(&self.git, Access::Write));
            read_only.extend([
                self.git.join("gitdir"),
                self.git.join("commondir"),
                self.common.join("index"),
                self.common.join("HEAD"),
            ]);
        }
        let submodules = self.submodules();
        // A seat cannot see other checkouts, so its git would prune their registrations.
        let (list, mut to_be) = (self.common.join("worktrees"), Vec::new());
        for folder in submodules.iter().chain([&self.common]).map(|git| git.join("hooks")).chain([list.clone()]) {
            match facts.is_dry {
                true => to_be.extend((!folder.exists()).then(|| folder.clone())),
                // If the owner cannot make the folder, neither can the seat.
                false => drop(fs::create_dir(&folder)),
            }
            read_only.push(folder);
        }
        // As mount points, a submodule's git folder and those on the way to it cannot be swapped either.
        let real = submodules.iter().filter(|git| is_real_folder(git));
        let between: BTreeSet<_> =
            real.flat_map(|git| git.ancestors().take_while(|folder| *folder != self.git)).collect();
        entries.extend(between.into_iter().map(|folder| Entry::bind(folder, Access::Write)));
        read_only.extend(settings.get("core.hookspath").map(|path| self.top.join(path)));
        let placeholder = match is_real_folder(&list) && !facts.is_dry {
            true => Placeholder::create(&list, facts.id).with_context(|| format!("cannot protect {}", shown(&list)))?,
            false => None,
        };

        let read_only =
            read_only.iter().flat_map(|path| path.canonicalize()).filter(|real| self.has(real)).chain(to_be);
        entries.extend(read_only.map(|path| Entry::bind(path, Access::Read)));
        let before =
            Snapshot { settings: settings.that_run_programs(), files: self.settings_files(&submodules, settings) };
        Ok(Guard { checkout: self, home: home.to_owned(), before, _placeholder: placeholder })
    }

    fn has(&self, path: &Path) -> bool {
        [&self.top, &self.common].iter().any(|shared| path.starts_with(shared) && path != *shared)
    }

    /// The hooks, and the files that decide which hooks and settings apply, other than this checkout's own settings.
    fn settings_files(&self, submodules: &[PathBuf], settings: &Settings) -> BTreeSet<(PathBuf, Digest)> {
        let redirections = submodules.iter().chain([&self.git, &self.common]).map(|git| git.join("commondir"));
        let of_others = submodules.iter().chain([&self.common].into_iter().filter(|common| **common != self.git));
        let own_settings =
            submodules.iter().map(|git| git.join("config")).chain(of_others.map(|git| git.join("config.worktree")));
        // No mount protects a folder of hooks that is missing, behind a link, or in a parent that can be renamed.
        let named = settings.get("core.hookspath").map(|path| self.top.join(path));
        let folders = submodules.iter().chain([&self.common]).map(|git| git.join("hooks")).chain(named);
        let hooks = folders.flat_map(fs::read_dir).flat_map(|hooks| hooks.flatten().take(MOST_HOOKS));
        let hooks = hooks.map(|hook| hook.path()).filter(|hook| hook.extension().is_none());
        let files = own_settings.chain(redirections).chain(hooks).chain([self.top.join(".git")]);
        files
            .filter_map(|file| Some((read_small(&file, 1 << 20)?, file)))
            .map(|(bytes, file)| (file, Sha256::digest(bytes).into()))
            .collect()
    }
}

/// An entry in `.git/worktrees` that git ignores. While it is there git does not remove that
/// folder, which would take the seat's read-only mount of it along.
struct Placeholder {
    list: OwnedFd,
    name: String,
}

impl Placeholder {
    fn create(list: &Path, id: &SeatId) -> io::Result<Option<Self>> {
        let open = |from, path: &Path| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        };
        let placeholder = Self { list: open(rustix::fs::CWD, list)?, name: id.user() };
        match rustix::fs::mkdirat(&placeholder.list, &placeholder.name, Mode::from(0o755)) {
            Err(rustix::io::Errno::ACCESS | rustix::io::Errno::ROFS) => return Ok(None),
            made => made?,
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        rustix::fs::openat(&placeholder.list, format!("{}/locked", placeholder.name), flags, Mode::from(0o644))?;
        Ok(Some(placeholder))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.list, format!("{}/locked", self.name), AtFlags::empty());
        let _ = rustix::fs::unlinkat(&self.list, &self.name, AtFlags::REMOVEDIR);
    }
}

struct Snapshot {
    settings: BTreeSet<(String, Vec<u8>)>,
    files: BTreeSet<(PathBuf, Digest)>,
}

/// Watches over a shared checkout for as long as its seat lives.
pub struct Guard {
    checkout: Checkout,
    home: PathBuf,
    before: Snapshot,
    _placeholder: Option<Placeholder>,
}

impl Guard {
    /// The settings that can run a program and are new or different since the launch.
    pub fn finish(self) -> Vec<String> {
        let Self { checkout, before, .. } = &self;
        let settings = Settings::read(Some(&checkout.top), &self.home, &[]);
        let now = settings.that_run_programs();
        let mut changed: BTreeSet<_> = now.difference(&before.settings).map(|(key, _)| key.clone()).collect();
        for (file, _) in checkout.settings_files(&checkout.submodules(), &settings).difference(&before.files) {
            let name = shown(file.strip_prefix(&checkout.top).unwrap_or(file));
            if file.file_stem() == Some("config".as_ref()) {
                changed.extend(
                    Settings::of_file(file).that_run_programs().into_iter().map(|(key, _)| format!("{key} in {name}")),
                );
            } else {
                changed.insert(name.to_string());
            }
        }
        let more = changed.len().saturating_sub(MOST_NAMED_SETTINGS);
        let named = changed.iter().take(MOST_NAMED_SETTINGS).map(|key| format!("{:.100}", printable(key)));
        named.chain((more > 0).then(|| format!("and {more} more"))).collect()
    }
}
