//! The remote: finding out whether a branch exists already, there or here, and pushing one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Repository;
use super::git::{Git, complaint};
use super::shadow::Shadow;
use crate::model::{Code, Context, Error, Result};

/// What a lookup found. One that failed is an `Err`, and never reads as absent.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Found {
    Present(String),
    Absent,
}

pub(super) struct Sighting {
    pub local: Found,
    pub remote: Found,
}

impl Sighting {
    pub fn is_absent(&self) -> bool {
        (&self.local, &self.remote) == (&Found::Absent, &Found::Absent)
    }
}

impl Repository {
    /// The name and the address of the remote that branches are looked for on.
    pub(super) fn remote(&self) -> Option<(&str, &OsStr)> {
        let remotes = self.settings().filter_map(|(key, url)| {
            Some((key.strip_prefix("remote.")?.strip_suffix(".url")?, OsStr::from_bytes(url)))
        });
        remotes.min_by_key(|(name, _)| *name != "origin")
    }

    /// git for a remote, with the owner's credentials and none of the repository's settings. It works while the shadow lives.
    fn online(&self, (name, url): (&str, &OsStr), deadline: &'static str) -> Result<(Git, Shadow)> {
        let shadow = Shadow::empty(self)?;
        let git = Git::of(&shadow.file("")).with("GIT_OBJECT_DIRECTORY", self.common.join("objects"));
        // Known commits spare the remote from sending the whole history.
        let known =
            self.git.refs(&["refs/heads", "refs/remotes"])?.into_iter().map(|(name, id)| format!("{id} {name}\n"));
        let _ = std::fs::write(shadow.file("packed-refs"), known.collect::<String>());
        let git = git.in_tree(&self.main_checkout().unwrap_or_else(|| self.common.clone()));
        // Any user can read a command line, and an address may have a token in it.
        let git = shadow.with_user_settings(git, self)?.with("GIT_CONFIG_KEY_0", format!("remote.{name}.url"));
        Ok((git.with("GIT_CONFIG_VALUE_0", url).with("GIT_CONFIG_COUNT", "1").online(deadline), shadow))
    }

    fn ask_remote(&self, deadline: &'static str, options: &[&str], wanted: &str) -> Result<Vec<u8>> {
        let Some((name, url)) = self.remote() else { return Ok(Vec::new()) };
        let (git, _shadow) = self.online((name, url), deadline)?;
        git.run(&[options, &["--", name, wanted]].concat()).map_err(|error| {
            Error::new(Code::LookupFailed, format!("cannot tell what {name} has: {error}"))
                .hint("--local goes by this repository alone")
        })
    }

    /// Never by force. A remote that refuses is an error of git's, and one out of reach a failed lookup.
    pub fn push(&self, branch: &str) -> Result<()> {
        let Some(((name, url), tip)) = self.remote().zip(self.tip(branch)?) else { return Ok(()) };
        let url = self.setting(&format!("remote.{name}.pushurl")).map_or(url, OsStr::from_bytes);
        let (git, shadow) = self.online((name, url), "600")?;
        let run = |options: &[&str], wanted: &str| {
            let ran = git.command(&[options, &["--", name, wanted]].concat()).output().context("cannot run git")?;
            let code = if ran.status.code() == Some(1) { Code::Git } else { Code::LookupFailed };
            ran.status
                .success()
                .then_some(())
                .ok_or_else(|| Error::new(code, format!("cannot push {branch}: {}", complaint(&ran))))
        };
        // It is a hook that usually sends these, and no hook is run.
        if self.has_large_files()? {
            std::os::unix::fs::symlink(self.common.join("lfs"), shadow.file("lfs"))
                .context("cannot reach the LFS objects")?;
            run(&["lfs", "push"], &tip)?;
        }
        run(&["push", "--quiet"], &format!("{tip}:refs/heads/{branch}"))
    }

    pub(super) fn look_up(&self, branch: &str, local_only: bool) -> Result<Sighting> {
        let name = format!("refs/heads/{branch}");
        let remote = if local_only { Vec::new() } else { self.ask_remote("60", &["ls-remote"], &name)? };
        let remote = String::from_utf8_lossy(&remote);
        let remote = remote.lines().find_map(|line| line.split_once('\t').filter(|(_, listed)| *listed == name));
        let local = self.git.commit(&name)?;
        // git passes over a ref that it cannot read.
        if local.is_none() && self.common.join(&name).is_file() {
            return Err(Error::new(Code::LookupFailed, format!("the branch {branch} is there, but cannot be read"))
                .hint("see `git fsck`"));
        }
        Ok(Sighting {
            local: local.map_or(Found::Absent, Found::Present),
            remote: remote.map_or(Found::Absent, |(id, _)| Found::Present(id.to_owned())),
        })
    }

    /// The commit to go on from: the remote's if that has all that is here.
    pub(super) fn resume_from(&self, branch: &str, seen: &Sighting, notes: &mut Vec<String>) -> Result<Option<String>> {
        if let Found::Present(remote) = &seen.remote
            && self.git.commit(remote)?.is_none()
        {
            let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
            self.ask_remote("600", &fetch, &format!("refs/heads/{branch}"))?;
        }
        Ok(match (&seen.local, &seen.remote) {
            (Found::Present(local), Found::Present(remote)) if !self.git.is_ancestor(local, remote)? => {
                if !self.git.is_ancestor(remote, local)? {
                    notes.push(format!("{branch} has diverged from the remote's; the seat goes on from yours"));
                }
                Some(local.clone())
            }
            (_, Found::Present(commit)) | (Found::Present(commit), _) => Some(commit.clone()),
            (Found::Absent, Found::Absent) => None,
        })
    }
}
