//! What is kept of a removed checkout: refs under `refs/seat/salvage/`, and a folder in the trash.
//!
//! The whole checkout is moved to the trash in one rename. Only then is a file deleted from it, and
//! only if git gives back the same bytes. So at every moment each file is in one place or the other.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use jiff::Timestamp;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::checkout::{Kind, Record};
use super::files::{self, Next};
use super::git::{as_file, fields, path, quoted};
use super::repository::file_name;
use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::model::{Code, Context, Error, OsText, Result};

/// A larger file would burden the repository for good, and stays in the trash.
const LARGEST_BLOB: i64 = 32 << 20;

/// Folders that are dropped where git ignores them. Cargo's is told by the tag in it.
const CACHES: [&str; 5] = ["node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Stage {
    /// Nothing has been deleted. An interrupted job is undone.
    Moving,
    /// From here on an interrupted job is finished.
    Thinning,
    Done,
    Restoring,
    Purging,
}

/// Releases only ever add optional fields to it.
#[derive(Serialize, Deserialize)]
pub struct Salvage {
    pub id: String,
    pub path: OsText,
    pub branch: Option<String>,
    pub at: Timestamp,
    pub trash: OsText,
    pub(super) stage: Stage,
    pub(super) kind: Kind,
    pub(super) git: OsText,
    pub(super) head: Option<String>,
    pub(super) record: Option<Record>,
    /// The files that are in git, by path, with their modes.
    pub(super) modes: BTreeMap<OsText, u32>,
    caches: Vec<OsText>,
}

fn is_cache(top: &Path, folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    let is_known = CACHES.iter().any(|cache| name == *cache)
        || (name == "target" && top.join(folder).join("CACHEDIR.TAG").is_file());
    let mut holds_repository = false;
    let mut look = |inside: &Path, _: &_| {
        holds_repository |= inside.ends_with(".git");
        Ok(Next::Go)
    };
    is_known && files::walk(&top.join(folder), &mut look).is_ok() && !holds_repository
}

impl Shadow {
    /// Writes a tree with the raw bytes of the files that are tracked or not ignored.
    fn write_files(&self, top: &Path, modes: &mut BTreeMap<OsText, u32>) -> Result<String> {
        // LFS files are kept out of a repository on purpose.
        let list =
            |which| self.list_files(&[which, "--", ":(exclude,attr:filter=lfs)"]).map(HashSet::<PathBuf>::from_iter);
        let (tracked, untracked) = (list("--cached")?, list("--others")?);
        let (mut entries, mut sources) = (Vec::new(), String::new());
        files::walk(top, |inside, found| {
            let mode = match files::kind(found) {
                FileType::Directory if inside.ends_with(".git") => return Ok(Next::SkipInside),
                // Whoever can read the repository can read its objects.
                _ if !(tracked.contains(inside) || (untracked.contains(inside) && found.st_mode & 0o044 != 0)) => {
                    return Ok(Next::Go);
                }
                FileType::RegularFile if found.st_size <= LARGEST_BLOB => {
                    modes.insert(inside.into(), found.st_mode & 0o7777);
                    sources += &quoted(&top.join(inside));
                    if found.st_mode & 0o100 == 0 { "100644" } else { "100755" }
                }
                FileType::Symlink => {
                    let target = self.file(&format!("link-{}", entries.len()));
                    fs::write(&target, fs::read_link(top.join(inside))?.as_os_str().as_bytes())?;
                    sources += &quoted(&target);
                    "120000"
                }
                _ => return Ok(Next::Go),
            };
            sources.push('\n');
            entries.push((mode, inside.to_owned()));
            Ok(Next::Go)
        })?;
        let ids = self.git.feed(&["hash-object", "-w", "--no-filters", "--stdin-paths"], sources)?;
        let entry = |((mode, file), id): (&(&str, PathBuf), &str)| {
            [format!("{mode} {id}\t").as_bytes(), file.as_os_str().as_bytes(), b"\0"].concat()
        };
        let fresh = self.git.clone().with("GIT_INDEX_FILE", self.file("files-index"));
        fresh.feed(
            &["update-index", "-z", "--add", "--index-info"],
            entries.iter().zip(ids.lines()).flat_map(entry).collect::<Vec<_>>(),
        )?;
        fresh.line(&["write-tree"])
    }
}

fn logged_commits(checkout: &Checkout, log: &str) -> Result<Vec<String>> {
    Ok(checkout.reflog(log)?.into_iter().map(|(id, _)| id).collect())
}

impl Salvage {
    pub fn refs(&self) -> String {
        format!("refs/seat/salvage/{}", self.id)
    }

    pub(super) fn checkout(&self) -> Checkout {
        Checkout { path: self.path.as_path().to_owned(), kind: self.kind, git: self.git.as_path().to_owned() }
    }
}

impl Repository {
    pub(super) fn manifest(&self, id: &str) -> PathBuf {
        self.store.join("salvage").join(format!("{id}.json"))
    }

    /// Where a linked checkout's registration is kept, with its index and its submodules' stores.
    pub(super) fn trashed_git(&self, salvage: &Salvage) -> PathBuf {
        self.common.join("seat-trash").join(&salvage.id)
    }

    pub(super) fn set_stage(&self, salvage: &mut Salvage, stage: Stage) -> Result<()> {
        salvage.stage = stage;
        files::store(&self.manifest(&salvage.id), salvage)
    }

    pub fn salvages(&self) -> Result<Vec<Salvage>> {
        let manifests = files::entries(&self.store.join("salvage"))?
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "json"));
        let mut all: Vec<Salvage> =
            manifests.filter_map(|file| files::load(&file).transpose()).collect::<Result<_>>()?;
        all.sort_by_key(|salvage| salvage.at);
        Ok(all)
    }

    pub fn salvage_bytes(&self, salvage: &Salvage) -> u64 {
        files::size(salvage.trash.as_path()) + files::size(&self.trashed_git(salvage))
    }

    fn trash_for(&self, checkout: &Path) -> Result<PathBuf> {
        let mount = |folder: &Path| {
            let found = rustix::fs::statx(
                rustix::fs::CWD,
                folder,
                rustix::fs::AtFlags::empty(),
                rustix::fs::StatxFlags::MNT_ID,
            )
            .ok()?;
            Some((found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor))
        };
        let own = rustix::process::geteuid().as_raw();
        let trash = if mount(&self.store) == mount(checkout) {
            self.store.join("trash")
        } else {
            checkout.with_file_name(format!(".seat-trash-{own}"))
        };
        files::make_private(&trash)?;
        let is_private = trash
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == own && found.mode() & 0o077 == 0);
        let checked = if is_private {
            fs::write(trash.join(".gitignore"), "*\n")
        } else {
            Err(io::ErrorKind::PermissionDenied.into())
        };
        checked.with_context(|| format!("cannot use {} as a private trash", OsText::from(&trash))).map(|()| trash)
    }

    /// Puts in the repository all that git should hold of a checkout. The checkout is not changed.
    pub(super) fn salvage(&self, checkout: &Checkout) -> Result<Salvage> {
        let (shadow, at, top) = (Shadow::of(self, checkout)?, Timestamp::now(), &checkout.path);
        let name = file_name(&top.file_name().unwrap_or_default().to_string_lossy(), top.as_os_str().as_bytes());
        let id = format!("{}-{name}", at.strftime("%Y%m%dT%H%M%S-%3f"));
        let (head, mut modes) = (shadow.git.commit("HEAD")?, BTreeMap::new());
        let commit = |tree: String, what: &str| {
            shadow.git.make_commit(&tree, head.as_slice(), &format!("The {what} of a checkout that was removed"))
        };

        if !shadow.list_files(&["--unmerged"])?.is_empty() {
            return Err(Error::new(Code::WrongState, "it has conflicts that are not resolved"));
        }
        let mut kept = vec![("index".to_owned(), commit(shadow.git.line(&["write-tree"])?, "index")?)];
        kept.push(("files".to_owned(), commit(shadow.write_files(top, &mut modes)?, "files")?));
        // `git add -N` puts the empty blob in the index, and in no tree.
        kept.push(("empty".to_owned(), shadow.git.feed(&["hash-object", "-w", "--stdin"], "")?));
        let resolved = shadow.git.run(&["ls-files", "-z", "--resolve-undo"])?;
        let sides = fields(&resolved)
            .filter(|line| !line.starts_with(b"160000"))
            .filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
        kept.extend(
            sides.enumerate().map(|(number, id)| (format!("resolved-{number}"), String::from_utf8_lossy(id).into())),
        );
        kept.extend(head.clone().map(|head| ("head".to_owned(), head)));
        kept.extend(shadow.git.pin(logged_commits(checkout, "HEAD")?)?.map(|pin| ("reflog".to_owned(), pin)));
        let owners: HashSet<_> = self.git.refs(&[])?.into_iter().collect();
        kept.extend(shadow.git.refs(&[])?.into_iter().filter(|found| !owners.contains(found)));
        if checkout.is_private() {
            kept.extend(
                logged_commits(checkout, "refs/stash")?
                    .into_iter()
                    .rev()
                    .enumerate()
                    .map(|(number, id)| (format!("stash-{number}"), id)),
            );
            kept.extend(self.git.commit(&checkout.pin())?.map(|pin| ("borrowed".to_owned(), pin)));
            self.import_large_files(checkout)?;
        }
        let record = checkout.record()?;
        let known = record.as_ref().map_or(Ok(head.clone()), |record| self.git.commit(&record.base))?;
        shadow.hand_over(kept.iter().map(|(_, id)| id), known.as_deref())?;

        let ignored = shadow
            .list_files(&["--others", "--ignored", "--directory"])?
            .into_iter()
            .map(|folder| folder.components().collect::<PathBuf>());
        let is_ignored_whole = |folder: &Path| {
            shadow
                .git
                .ask(&["check-ignore".as_ref(), "--quiet".as_ref(), Path::new(".").join(folder).as_os_str()])
                .is_ok_and(|said| said.is_some())
        };
        let caches =
            ignored.filter(|folder| is_cache(top, folder) && is_ignored_whole(folder)).map(OsText::from).collect();
        let (trash, git) = (self.trash_for(top)?.join(&id).into(), (&checkout.git).into());
        let mut salvage = Salvage {
            id,
            path: top.into(),
            branch: checkout.branch()?,
            at,
            trash,
            stage: Stage::Moving,
            kind: checkout.kind,
            git,
            head,
            record,
            modes,
            caches,
        };
        files::make_private(&self.store.join("salvage"))?;
        self.set_stage(&mut salvage, Stage::Moving)?;
        self.git.update_refs(kept.iter().map(|(name, id)| format!("create {}/{name} {id}", salvage.refs())))?;
        Ok(salvage)
    }

    /// Reads each plain file back from the salvage refs, and gives its place in the trash and its bytes.
    pub(super) fn read_back(
        &self,
        salvage: &Salvage,
        mut visit: impl FnMut(&Path, u32, Vec<u8>) -> io::Result<()>,
    ) -> Result<()> {
        let listed = self.git.run(&["ls-tree", "-r", "-z", &format!("{}/files", salvage.refs())])?;
        let entry = |line: &[u8]| {
            let (about, file) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let file = path(&file[1..]);
            Some((
                String::from_utf8_lossy(about).rsplit(' ').next()?.to_owned(),
                *salvage.modes.get(&OsText::from(&file))?,
                file,
            ))
        };
        let entries: Vec<_> = fields(&listed).filter_map(entry).collect();
        let asked = as_file(entries.iter().map(|(id, ..)| format!("{id}\n")).collect::<String>().as_bytes())?;
        let mut git = self
            .git
            .command(&["cat-file", "--batch=%(objectsize)"])
            .stdin(asked)
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let mut blobs = BufReader::new(git.stdout.take().expect("it was piped"));
        let read = entries.iter().try_for_each(|(_, mode, file)| {
            let mut header = String::new();
            blobs.read_line(&mut header)?;
            let mut bytes = vec![
                0;
                header
                    .trim()
                    .parse::<usize>()
                    .map_err(|_| io::Error::other(format!("git has lost {}", OsText::from(file))))?
                    + 1
            ];
            blobs.read_exact(&mut bytes)?;
            bytes.pop();
            visit(&salvage.trash.as_path().join(file), *mode, bytes)
        });
        drop(blobs);
        git.wait().and(read).context("cannot read the salvage back")
    }

    /// Deletes from the trash the caches, and each file that git gives back byte for byte.
    pub(super) fn thin(&self, salvage: &mut Salvage) -> Result<()> {
        // Before 2.36, git syncs neither its objects nor its refs.
        fs::File::open(&self.common)
            .and_then(|folder| Ok(rustix::fs::syncfs(folder)?))
            .context("cannot put the salvage on the disk")?;
        self.set_stage(salvage, Stage::Thinning)?;
        self.read_back(salvage, |file, mode, bytes| {
            let is_same =
                file.symlink_metadata().is_ok_and(|found| found.nlink() == 1 && found.mode() & 0o7777 == mode)
                    && files::read(file).is_ok_and(|found| found == Some(bytes));
            if is_same {
                let _ = fs::remove_file(file);
            }
            Ok(())
        })?;
        for cache in &salvage.caches {
            let _ = files::delete(&salvage.trash.as_path().join(cache.as_path()));
        }
        let checkout = salvage.checkout();
        if checkout.is_private() && !checkout.path.exists() {
            self.git.update_refs([format!("delete {}", checkout.pin())])?;
            let _ = fs::remove_file(checkout.record_file());
        }
        self.set_stage(salvage, Stage::Done)
    }

    pub(super) fn forget(&self, salvage: &Salvage) -> Result<()> {
        self.git
            .update_refs(self.git.refs(&[&salvage.refs()])?.into_iter().map(|(name, _)| format!("delete {name}")))?;
        fs::remove_file(self.manifest(&salvage.id)).context("cannot delete a salvage's record")
    }
}
