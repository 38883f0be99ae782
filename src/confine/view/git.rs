//! The owner's git settings. `git config` only reads them; it runs nothing that they name.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::model::{OsText, Variable};
use crate::protocol::is_readable_by;
use crate::tool::{self, TRUSTED_PATH};

/// The seat's stand-in for /etc/gitconfig, which any setting of the seat's own overrides.
pub const SYSTEM_FILE: &str = "/run/seat/gitconfig";

/// A seat can make a settings file endless, or a FIFO.
const DEADLINE: Duration = Duration::from_secs(3);
const MOST_BYTES: usize = 4 << 20;

const CARRIED_OVER: [(&str, &str); 3] = [("user", "name"), ("user", "email"), ("init", "defaultbranch")];

/// Sections in which any setting may name a program, or a file that does.
const RUNNING_SECTIONS: &[&str] = &[
    "alias",
    "browser",
    "credential",
    "difftool",
    "filter",
    "gpg",
    "guitool",
    "hook",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "sendemail",
];

/// Settings that may, in any section.
const RUNNING_NAMES: &[&str] = &[
    "alternaterefscommand",
    "args",
    "askpass",
    "browser",
    "clean",
    "cmd",
    "command",
    "difffilter",
    "driver",
    "editor",
    "external",
    "fsmonitor",
    "gitproxy",
    "hookspath",
    "packobjectshook",
    "pager",
    "receivepack",
    "recentobjectshook",
    "smudge",
    "sshcommand",
    "standalonetransferagent",
    "templatedir",
    "textconv",
    "tunnel",
    "uploadpack",
    "vcs",
];

fn can_run_a_program(key: &str, value: &[u8]) -> bool {
    let (section, name) = (key.split('.').next().unwrap_or(key), key.rsplit('.').next().unwrap_or(key));
    RUNNING_SECTIONS.contains(&section)
        || RUNNING_NAMES.contains(&name)
        || (section, name) == ("lfs", "path")
        || value.starts_with(b"!")
        || value.starts_with(b"ext::")
}

/// One setting, as a settings file spells it.
pub fn git_setting(key: &str, value: &[u8]) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|&byte| match byte {
            b'"' | b'\\' => vec![b'\\', byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![byte],
        });
        [b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<_>>()
    };
    let (section, name) = key.rsplit_once('.').unwrap_or((key, key));
    let section = section
        .split_once('.')
        .map_or(section.into(), |(section, part)| [section.as_bytes(), b" ", &quoted(part.as_bytes())].concat());
    [b"[", &section[..], b"]\n\t", name.as_bytes(), b" = ", &quoted(value), b"\n"].concat()
}

/// Settings in the order that git reads them. `None` inside means that git could not say.
pub struct Settings(Option<Vec<(String, Vec<u8>)>>);

fn list(mut git: Command) -> Option<Vec<(String, Vec<u8>)>> {
    git.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = git.spawn().ok()?;
    let mut pipe = child.stdout.take()?;
    let (deadline, mut output, mut chunk) = (Instant::now() + DEADLINE, Vec::new(), [0; 4096]);
    let finished = loop {
        if output.len() > MOST_BYTES || !is_readable_by(&pipe, Some(deadline)).unwrap_or(false) {
            let _ = child.kill();
            break false;
        }
        match pipe.read(&mut chunk) {
            Ok(length @ 1..) => output.extend_from_slice(&chunk[..length]),
            _ => break true,
        }
    };
    let succeeded = child.wait().is_ok_and(|status| status.success());
    (finished && succeeded).then(|| parse_git_settings(&output))
}

/// What `git config --list --null` prints. A key with no value is true.
pub fn parse_git_settings(listed: &[u8]) -> Vec<(String, Vec<u8>)> {
    let setting = |pair: &[u8]| {
        let mut parts = pair.splitn(2, |&byte| byte == b'\n');
        (
            String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned(),
            parts.next().unwrap_or(b"true").to_vec(),
        )
    };
    listed.split(|&byte| byte == 0).filter(|pair| !pair.is_empty()).map(setting).collect()
}

/// With its whole path, the standard library starts it without copying this process.
fn git_config() -> Option<Command> {
    let program =
        TRUSTED_PATH.split(':').map(|folder| Path::new(folder).join("git")).find(|program| program.exists())?;
    let mut git = tool::command(program);
    git.args(["config", "--list", "--null"]);
    Some(git)
}

impl Settings {
    /// What git would use in `checkout`, or outside any.
    pub fn read(checkout: Option<&Path>, home: &Path, environment: &[Variable]) -> Self {
        let elsewhere = Variable::find(environment, "XDG_CONFIG_HOME").map(OsText::as_path);
        let files = [home.join(".gitconfig"), elsewhere.unwrap_or(&home.join(".config")).join("git/config")];
        if checkout.is_none() && !files.iter().any(|file| file.exists()) {
            return Self(Some(Vec::new()));
        }
        Self(git_config().and_then(|mut git| {
            git.env("HOME", home).envs(elsewhere.map(|folder| ("XDG_CONFIG_HOME", folder)));
            git.current_dir(checkout.unwrap_or("/".as_ref()));
            list(git)
        }))
    }

    /// The settings in one file.
    pub fn of_file(file: &Path) -> Self {
        Self(git_config().and_then(|mut git| {
            git.arg("--file").arg(file);
            list(git)
        }))
    }

    pub fn get(&self, key: &str) -> Option<&OsStr> {
        self.0.iter().flatten().rev().find(|(name, _)| name == key).map(|(_, value)| OsStr::from_bytes(value))
    }

    pub fn that_run_programs(&self) -> BTreeSet<(String, Vec<u8>)> {
        match &self.0 {
            Some(pairs) => pairs.iter().filter(|(key, value)| can_run_a_program(key, value)).cloned().collect(),
            None => [("(the settings cannot be read)".to_owned(), Vec::new())].into(),
        }
    }

    /// The content of [`SYSTEM_FILE`].
    pub fn for_seat(&self) -> OsText {
        // Maintenance is the owner's: a seat cannot see every checkout, and may end in the middle of it.
        let mut text =
            b"[include]\n\tpath = /etc/gitconfig\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n".to_vec();
        for (section, name) in CARRIED_OVER {
            let key = format!("{section}.{name}");
            text.extend(self.get(&key).into_iter().flat_map(|value| git_setting(&key, value.as_bytes())));
        }
        OsStr::from_bytes(&text).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_run_programs_are_told_from_daily_ones() {
        for key in
            ["core.fsmonitor", "core.hookspath", "filter.x.clean", "diff.a.b.textconv", "includeif.gitdir:x.path"]
        {
            assert!(can_run_a_program(key, b"x"), "{key}");
        }
        assert!(can_run_a_program("submodule.x.update", b"!rm"));
        assert!(can_run_a_program("remote.origin.url", b"ext::sh"));
        for key in ["branch.main.remote", "remote.origin.url", "user.name", "submodule.x.active"] {
            assert!(!can_run_a_program(key, b"x"), "{key}");
        }
    }

    #[test]
    fn a_name_stays_text_in_the_seats_settings() {
        let settings = Settings(Some(vec![("user.name".to_owned(), b"A \"B\"\n[core] \\".to_vec())]));
        assert!(settings.for_seat().as_bytes().ends_with(b"[user]\n\tname = \"A \\\"B\\\"\\n[core] \\\\\"\n"));
    }
}
