//! The one way that git is run.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::model::{Code, Context, Error, Result};
use crate::tool;

/// For the owner's own git folder, whose settings a seat that shared it in place may have written.
const INERT: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsync=committed,reference",
];

/// What a remote needs of the owner's environment.
const CREDENTIALS: [&str; 11] = [
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "DBUS_SESSION_BUS_ADDRESS",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    deadline: Option<&'static str>,
}

/// The parts of output that git ended each with a NUL.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A path as git reads one from a line.
pub fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}

/// What a command that failed has said, as one line.
pub fn complaint(ran: &Output) -> String {
    format!("{:.400}", String::from_utf8_lossy(&ran.stderr).trim().replace('\n', "; "))
}

impl Git {
    /// In whatever repository `folder` is in, with no user settings and no way to a remote.
    pub fn within(folder: &Path) -> Self {
        let git = Self { folder: folder.to_owned(), variables: Vec::new(), deadline: None };
        git.with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1").with("GIT_ALLOW_PROTOCOL", "none")
    }

    pub fn of(git_folder: &Path) -> Self {
        Self::within(git_folder).with("GIT_DIR", git_folder)
    }

    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn in_tree(self, tree: &Path) -> Self {
        Self { folder: tree.to_owned(), ..self }.with("GIT_WORK_TREE", tree)
    }

    /// Reads the owner's own settings too, which no seat can write.
    pub fn with_user_settings(mut self) -> Self {
        self.variables.retain(|(name, _)| !name.starts_with("GIT_CONFIG"));
        self
    }

    /// Only for a shadow, whose settings are ours.
    pub fn online(self, deadline: &'static str) -> Self {
        let mut git = self.with("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
        git.variables.extend(CREDENTIALS.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        // The owner's PATH may have a credential helper. It comes last, and without what a seat here could write.
        let owners = std::env::var_os("PATH").unwrap_or_default();
        let is_outside = |folder: &PathBuf| {
            folder.is_absolute() && folder.canonicalize().is_ok_and(|real| !real.starts_with(&git.folder))
        };
        let path = std::env::join_paths(
            std::env::split_paths(tool::TRUSTED_PATH).chain(std::env::split_paths(&owners).filter(is_outside)),
        );
        Self {
            deadline: Some(deadline),
            ..git.with("PATH", path.unwrap_or(tool::TRUSTED_PATH.into())).with("GIT_TERMINAL_PROMPT", "0")
        }
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = tool::command(if self.deadline.is_some() { "timeout" } else { "git" });
        command.args(self.deadline.iter().flat_map(|deadline| ["--foreground", "--verbose", deadline, "git"]));
        command.args(INERT.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(&self.folder);
        command.envs(["HOME", "XDG_CONFIG_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
        command.envs(self.variables.iter().cloned());
        command
    }

    fn finish(
        arguments: &[impl AsRef<OsStr>],
        ran: std::io::Result<Output>,
        no: Option<i32>,
    ) -> Result<Option<Vec<u8>>> {
        let ran = ran.context("cannot run git")?;
        if ran.status.success() || (no.is_some() && ran.status.code() == no) {
            return Ok(ran.status.success().then_some(ran.stdout));
        }
        Err(Error::new(Code::Git, format!("git {} failed: {}", arguments[0].as_ref().display(), complaint(&ran))))
    }

    pub fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        Ok(Self::finish(arguments, self.command(arguments).output(), None)?.unwrap_or_default())
    }

    pub fn line(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim().to_owned())
    }

    /// `None` if git says no with status 1. Any other failure is one.
    pub fn ask(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Option<Vec<u8>>> {
        Self::finish(arguments, self.command(arguments).output(), Some(1))
    }

    pub fn pipe(&self, arguments: &[&str], input: impl Into<Stdio>) -> Result<String> {
        let output = Self::finish(arguments, self.command(arguments).stdin(input).output(), None)?;
        Ok(String::from_utf8_lossy(&output.unwrap_or_default()).trim().to_owned())
    }

    pub fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Result<String> {
        self.pipe(arguments, as_file(input.as_ref())?)
    }

    pub fn commit(&self, revision: &str) -> Result<Option<String>> {
        let found =
            self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?;
        Ok(found.map(|id| String::from_utf8_lossy(&id).trim().to_owned()))
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer || self.ask(&["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    /// Each ref under the prefixes, and its object.
    pub fn refs(&self, prefixes: &[&str]) -> Result<Vec<(String, String)>> {
        let listed = self.line(&[&["for-each-ref", "--format=%(refname) %(objectname)"], prefixes].concat())?;
        Ok(listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, id)| (name.to_owned(), id.to_owned()))
            .collect())
    }

    /// Makes the changes, written as `git update-ref --stdin` reads them, all or none.
    pub fn update_refs(&self, changes: impl IntoIterator<Item = String>) -> Result<()> {
        self.feed(
            &["update-ref", "--no-deref", "--stdin"],
            changes.into_iter().map(|change| change + "\n").collect::<String>(),
        )
        .map(drop)
    }

    /// Writes a commit that signs nothing and asks for nobody's name.
    pub fn make_commit(&self, tree: &str, parents: &[String], message: &str) -> Result<String> {
        let who = format!("seat <seat@localhost> {} +0000", jiff::Timestamp::now().as_second());
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        self.feed(
            &["hash-object", "-w", "-t", "commit", "--stdin"],
            format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{message}\n"),
        )
    }

    /// One commit that keeps all these from the garbage collector, if any of them leads to a commit.
    pub fn pin(&self, objects: impl IntoIterator<Item = String>) -> Result<Option<String>> {
        let asked: String =
            objects.into_iter().collect::<BTreeSet<_>>().iter().map(|id| format!("{id}^{{commit}}\n")).collect();
        let found = self.feed(&["cat-file", "--batch-check=%(objectname)"], asked)?;
        let mut commits: Vec<_> = found.lines().filter(|line| !line.contains(' ')).map(str::to_owned).collect();
        commits.sort();
        commits.dedup();
        if commits.len() < 2 {
            return Ok(commits.pop());
        }
        self.make_commit(&self.feed(&["mktree"], "")?, &commits, "seat: keeps from git gc what a checkout refers to")
            .map(Some)
    }
}

/// Input in a file cannot deadlock against output in a pipe.
pub fn as_file(input: &[u8]) -> Result<std::fs::File> {
    crate::durable::in_memory(input).context("cannot write git's input")
}
