//! Which of the caller's variables a seat gets.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::session::Session;
use crate::config::{Profile, Settings};
use crate::model::{Code, Error, OsText, Result, Variable};

/// Variables that say how to behave and where tools are, and that hold no secret.
const ALLOWED: &[&str] = &[
    "CLICOLOR",
    "COLORFGBG",
    "COLORTERM",
    "EDITOR",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME",
    "GOROOT",
    "JAVA_HOME",
    "LANG",
    "LANGUAGE",
    "LC_ADDRESS",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "NO_COLOR",
    "PAGER",
    "PATH",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TZ",
    "VIRTUAL_ENV",
    "VISUAL",
];

#[derive(clap::Args)]
pub struct Options {
    /// Pass a variable, with this value or else the one that it has here
    #[arg(short, long = "env", value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
}

pub fn is_allowed(name: &OsText) -> bool {
    ALLOWED.iter().any(|allowed| name.as_os_str() == *allowed)
}

pub fn inherited(name: &OsStr) -> Option<Variable> {
    env::var_os(name).map(|value| Variable::new(name, value))
}

fn parse(text: &OsStr) -> Option<Variable> {
    match text.as_bytes().iter().position(|&byte| byte == b'=') {
        Some(at) => Some(Variable::new(
            OsStr::from_bytes(&text.as_bytes()[..at]),
            OsStr::from_bytes(&text.as_bytes()[at + 1..]),
        )),
        None => inherited(text),
    }
}

/// Blanks the values out of this process's command line, which any user can read with `ps`.
pub fn hide_values(given: &[OsString]) -> Option<()> {
    let valued = given.iter().map(|text| text.as_bytes());
    let valued: Vec<_> = valued.filter_map(|text| Some((text, memchr::memchr(b'=', text)? + 1))).collect();
    valued.first()?;
    let (mut line, stat) =
        (std::fs::read("/proc/self/cmdline").ok()?, procfs::process::Process::myself().ok()?.stat().ok()?);
    for (text, name_length) in valued {
        for start in memchr::memmem::find_iter(&line.clone(), text) {
            line[start + name_length..start + text.len()].fill(b'*');
        }
    }
    File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&line, stat.arg_start?).ok()
}

impl Options {
    /// The allowed variables, then the profile's, those in the owner's settings, and those given. Later ones win.
    pub fn collect(&self, session: &Session, settings: &Settings, profile: &Profile) -> Result<Vec<Variable>> {
        // sudo has replaced the shell with root's.
        let allowed = ALLOWED.iter().filter(|name| !(session.for_another && **name == "SHELL"));
        let mut environment: Vec<_> = allowed.filter_map(|name| inherited(name.as_ref())).collect();
        let fits = |name: &OsStr, pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(name == &pattern[..], |start| name.as_bytes().starts_with(start.as_bytes()))
        };
        let passed = env::vars_os().filter(|(name, _)| profile.pass.iter().any(|pattern| fits(name, pattern)));
        environment.extend(passed.map(|(name, value)| Variable::new(name, value)));
        for (name, value) in &profile.set {
            let in_home = value.strip_prefix("~/").and_then(|rest| Some(session.home()?.join(rest)));
            environment.push(Variable::new(name, in_home.unwrap_or_else(|| value.into())));
        }
        environment.extend(settings.launch.env.iter().filter_map(|text| parse(text.as_ref())));
        environment.extend(self.given()?);
        Ok(environment)
    }

    pub fn given(&self) -> Result<Vec<Variable>> {
        hide_values(&self.env);
        let unset = |text| {
            Error::new(Code::Usage, format!("--env {0}: {0} is not set", OsText::from(text)))
                .hint("export it, or write NAME=VALUE")
        };
        self.env.iter().map(|text| parse(text).ok_or_else(|| unset(text))).collect()
    }
}
