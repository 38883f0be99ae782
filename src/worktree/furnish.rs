//! What a new checkout gets besides its files: some of the owner's settings, ignored files, and a set-up.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::files;
use super::shadow::Shadow;
use super::{Checkout, Repository};
use crate::config::RepositorySettings;
use crate::model::{Code, Context, Error, OsText, Result};

const CARRIED: [&str; 8] = [
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
];

/// An address with no password or token in it.
fn without_secret(url: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(url);
    let parts = text
        .split_once("://")
        .filter(|(scheme, _)| scheme.starts_with("http"))
        .and_then(|(scheme, rest)| Some((scheme, &rest[rest.split('/').next()?.rfind('@')? + 1..])));
    parts.map_or_else(|| url.to_vec(), |(scheme, rest)| format!("{scheme}://{rest}").into())
}

impl Repository {
    /// Gives a scratch checkout what a private one gets. Returns the script to run in it first.
    pub fn furnish(
        &self,
        scratch: &super::land::Scratch,
        source: &Path,
        settings: &RepositorySettings,
    ) -> Result<String> {
        if let Some(source) = self.checkout_around(source)?.filter(|_| !settings.worktree.copy.is_empty()) {
            copy_ignored(&source, &Shadow::of(self, &source)?, &settings.worktree.copy, &scratch.top)?;
        }
        let checkout = Checkout::private(scratch.top.clone());
        let head = files::read_text(&checkout.git.join("HEAD"))?;
        self.make_borrower(&checkout.git, &head, &self.clone_settings(""))?;
        Ok(setup_script(self, &checkout, settings, None)?.unwrap_or_default())
    }

    pub(super) fn clone_settings(&self, branch: &str) -> Vec<(String, Vec<u8>)> {
        let mut settings = Vec::new();
        for (key, value) in self.settings() {
            let is_of = |section: &str, names: &[&str]| {
                key.starts_with(section) && names.iter().any(|name| key.ends_with(name))
            };
            if is_of("remote.", &[".url", ".pushurl", ".fetch"])
                || is_of(&format!("branch.{branch}."), &[".remote", ".merge"])
                || CARRIED.contains(&key)
            {
                settings.push((key.to_owned(), without_secret(value)));
            } else if let Some(name) = key.strip_prefix("submodule.").and_then(|key| key.strip_suffix(".url")) {
                // The first clone of a submodule comes from the owner's, and needs no network.
                settings.push((key.to_owned(), self.common.join("modules").join(name).as_os_str().as_bytes().to_vec()));
            }
        }
        settings
    }
}

/// Copies the listed files that git ignores in the source. No link is followed on either side.
pub(super) fn copy_ignored(source: &Checkout, shadow: &Shadow, listed: &[String], into: &Path) -> Result<()> {
    for entry in listed {
        let is_inside = Path::new(entry)
            .components()
            .all(|part| matches!(part, Component::Normal(name) if name != ".git") || part == Component::CurDir);
        if !is_inside {
            return Err(Error::new(
                Code::InvalidSettings,
                format!(".seat.toml: \"{entry}\" is not inside the checkout"),
            ));
        }
        for file in shadow.list_files(&["--others", "--ignored", "--", entry])? {
            let (from, to) = (source.path.join(&file), into.join(&file));
            let is_linked = to.ancestors().take_while(|folder| *folder != into).any(Path::is_symlink);
            if !is_linked && from.symlink_metadata().is_ok_and(|found| found.is_file()) {
                files::copy(&from, &to).with_context(|| format!("cannot copy {}", OsText::from(&from)))?;
            }
        }
    }
    Ok(())
}

pub(super) fn setup_script(
    repository: &Repository,
    checkout: &Checkout,
    settings: &RepositorySettings,
    advance: Option<&str>,
) -> Result<Option<String>> {
    let submodules = checkout.path.join(".gitmodules").exists() && repository.common.join("modules").exists();
    let once: Vec<_> = [
        submodules.then_some("git -c protocol.file.allow=always submodule --quiet update; git submodule --quiet sync"),
        repository.has_large_files()?.then_some("git lfs pull || git lfs checkout"),
        settings.worktree.setup.as_deref(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let advance = advance.map(|commit| {
        format!("git merge --quiet --ff-only {commit} || echo 'seat: the checkout is behind its branch'\n")
    });
    let once = (!once.is_empty() && !checkout.git.join("seat-set-up").exists())
        .then(|| format!("if [ ! -e .git/seat-set-up ]; then\n(\n{}\n)\n: > .git/seat-set-up\nfi\n", once.join("\n")));
    let steps: String = advance.into_iter().chain(once).collect();
    Ok((!steps.is_empty()).then(|| format!("cd \"$(git rev-parse --show-toplevel)\"\n{steps}")))
}
