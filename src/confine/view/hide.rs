//! Keeping seat's own files from a seat, wherever a mount would show them.
//!
//! The owner's settings say what later seats may reach, and name a command that runs unconfined.

use std::path::{Path, PathBuf};

use super::{Access, Entry, Facts, Kind};

fn is_in_writable(path: &Path, entries: &[Entry]) -> bool {
    let holds = |entry: &Entry| matches!(&entry.kind, Kind::Bind { source, access: Access::Write } if path.starts_with(source.as_path()));
    entries.iter().any(holds)
}

fn secrets(facts: &Facts<'_>, entries: &[Entry]) -> Vec<PathBuf> {
    let settings = facts.spec.settings_file(&facts.owner.home).as_path().to_owned();
    let (folder, profiles) = (settings.with_file_name(""), settings.with_file_name("profiles"));
    let tasks = facts.home().join(".local/share/seat/tasks");
    for made in [&folder, &tasks].into_iter().filter(|made| !facts.is_dry && !made.exists()) {
        // What is not there cannot be covered, and the seat could make it.
        if made
            .ancestors()
            .find_map(|above| above.canonicalize().ok())
            .is_some_and(|real| is_in_writable(&real, entries))
        {
            let _ = std::fs::create_dir_all(made);
        }
    }
    // Any of the owner's may be a link into a repository of dotfiles.
    let linked = std::fs::read_dir(&profiles).into_iter().flatten().flatten().map(|entry| entry.path());
    let authoritys = [facts.places.state(), facts.places.runtime(), facts.places.settings().with_file_name("")];
    let all = authoritys.into_iter().chain([folder, settings, profiles, tasks]).chain(linked);
    let mut real: Vec<_> = all.flat_map(|path| path.canonicalize()).collect();
    real.sort();
    real.dedup_by(|later, earlier| later.starts_with(earlier));
    real
}

pub fn covers(facts: &Facts<'_>, entries: &[Entry]) -> Vec<Entry> {
    let (secrets, mut covers) = (secrets(facts, entries), Vec::new());
    for entry in entries {
        let Kind::Bind { source, access: access @ (Access::Read | Access::Write) } = &entry.kind else { continue };
        for (secret, rest) in
            secrets.iter().filter_map(|secret| Some((secret, secret.strip_prefix(source.as_path()).ok()?)))
        {
            let target = |rest: &Path| entry.target.as_path().join(rest);
            // As a mount point, a folder on the way cannot be renamed and replaced.
            let between =
                rest.ancestors().skip(1).filter(|folder| *access == Access::Write && *folder != Path::new(""));
            covers.extend(between.map(|folder| {
                Entry::new(target(folder), Kind::Bind { source: source.as_path().join(folder).into(), access: *access })
            }));
            covers.push(if secret.is_dir() {
                Entry::new(target(rest), Kind::Empty)
            } else {
                Entry::file(target(rest), "")
            });
        }
    }
    covers
}
