//! Which folder a launch implies that its seat may write to.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::shown;
use crate::config::Places;
use crate::confine::Account;

/// Nothing in these is a workspace, unless it is in a home or in one of [`WORK_FOLDERS`].
const SYSTEM_TREES: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/efi",
    "/etc",
    "/gnu",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/proc",
    "/run",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache",
    "/var/lib",
    "/var/log",
    "/var/mail",
    "/var/spool",
];

/// These are never a workspace themselves, but what is in them can be.
const WORK_FOLDERS: &[&str] = &[
    "/dev/shm",
    "/media",
    "/mnt",
    "/opt",
    "/run/media",
    "/srv",
    "/tmp",
    "/usr/local/src",
    "/usr/src",
    "/var",
    "/var/tmp",
];

/// The folders that are too much to hand to a seat unasked.
pub struct Homes {
    homes: Vec<PathBuf>,
    own_folders: Vec<PathBuf>,
}

impl Homes {
    pub fn of_host(owners: [&Path; 2], places: &Places) -> Self {
        let passwd = fs::read(Path::new("/etc/passwd")).unwrap_or_default();
        let passwd = String::from_utf8_lossy(&passwd);
        let listed = passwd.lines().filter_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [_, _, uid, _, _, home, _] if matches!(uid.parse::<u32>(), Ok(0 | 1000..)) => Some(Path::new(home)),
            _ => None,
        });
        let mut homes: Vec<_> =
            listed.chain(owners).filter(|home| super::system::can_be_a_home(home)).map(Path::to_owned).collect();
        homes.extend(owners[1].canonicalize().ok().filter(|home| super::system::can_be_a_home(home)));
        let own_folders = [places.state(), places.settings().with_file_name("")];
        Self { homes, own_folders: own_folders.iter().flat_map(|folder| folder.canonicalize()).collect() }
    }

    /// Why `folder` cannot be shared unasked, if it cannot.
    pub fn objection(&self, folder: &Path) -> Option<&'static str> {
        let nearest =
            |list: &[&'static str]| list.iter().filter(|top| folder.starts_with(top)).map(|top| top.len()).max();
        if folder == Path::new("/") {
            Some("the root folder")
        } else if self.homes.iter().any(|home| home == folder) || folder.parent() == Some("/home".as_ref()) {
            Some("a home folder")
        } else if self.homes.iter().any(|home| home.starts_with(folder)) || folder == Path::new("/home") {
            Some("a parent of a home folder")
        } else if self.own_folders.iter().any(|own| folder.starts_with(own)) {
            Some("one of seat's own folders")
        } else if self.homes.iter().any(|home| folder.starts_with(home)) {
            None
        } else if WORK_FOLDERS.iter().any(|work| Path::new(work) == folder)
            || nearest(SYSTEM_TREES) > nearest(WORK_FOLDERS)
        {
            Some("a system folder")
        } else {
            None
        }
    }
}

/// The workspace for a launch in `directory`: its whole checkout, or else itself.
pub fn find(directory: &Path, homes: &Homes, owner: u32) -> Result<PathBuf, &'static str> {
    if let Some(objection) = homes.objection(directory) {
        return Err(objection);
    }
    let mut candidates = directory.ancestors().take_while(|folder| homes.objection(folder).is_none());
    let checkout = candidates.find_map(|folder| Some((folder, folder.join(".git").symlink_metadata().ok()?)));
    // As in git, a `.git` that someone else put in a shared parent does not count.
    Ok(checkout.filter(|(_, git)| git.uid() == owner).map_or(directory, |(top, _)| top).to_owned())
}

pub fn unwritable_note(workspace: &Path, owner: &Account) -> Option<String> {
    let folder = workspace.metadata().ok()?;
    let bit = match &owner.credentials {
        own if folder.uid() == own.uid => 0o200,
        own if folder.gid() == own.gid => 0o020,
        _ => 0o002,
    };
    (folder.mode() & bit == 0).then(|| {
        format!(
            "the seat cannot write to {}: it has only the user and primary group of {}",
            shown(workspace),
            owner.name
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_their_parents_and_system_folders_are_never_implied() {
        let homes = Homes {
            homes: ["/root", "/data/people/ada", "/var/lib/ci"].map(PathBuf::from).into(),
            own_folders: vec!["/root/.config/seat".into()],
        };
        for folder in [
            "/",
            "/root",
            "/home",
            "/home/other",
            "/data",
            "/data/people/ada",
            "/etc/ssh",
            "/usr/local/bin",
            "/tmp",
            "/var",
            "/var/lib/seat/homes",
            "/usr/src",
            "/run/user/1000",
            "/root/.config/seat",
        ] {
            assert!(homes.objection(folder.as_ref()).is_some(), "{folder}");
        }
        for folder in [
            "/root/app",
            "/home/other/app",
            "/data/app",
            "/tmp/app",
            "/usr/src/app",
            "/var/lib/ci/app",
            "/var/www",
            "/app",
        ] {
            assert_eq!(homes.objection(folder.as_ref()), None, "{folder}");
        }
    }
}
