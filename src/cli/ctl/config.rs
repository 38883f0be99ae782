//! `seatctl config`.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cli::session::{Session, behind_sudo};
use crate::cli::{discover, output};
use crate::config::{Places, Settings, edit, host_memory, owner_settings_file};
use crate::lock::Lock;
use crate::model::{Code, Context, Error, LimitRequest, Memory, Result, Span};

/// These live in the unit and nowhere else, so that no reload can undo them.
const SLICE_KEYS: [(&str, &str); 4] =
    [("tasks", "TasksMax"), ("memory", "MemoryMax"), ("cpu_weight", "CPUWeight"), ("io_weight", "IOWeight")];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the value in force
    Get {
        /// Such as admission.max_seats
        key: String,
    },
    /// Check a value and store it, keeping the file's comments
    Set {
        /// Such as admission.max_seats
        key: String,
        /// Such as 40, 512M or 10m
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
}

fn invalid(key: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidSettings, format!("{key}: {problem}"))
}

fn slice_limit(key: &str, name: &str, value: Option<&str>) -> Result<Value> {
    let known = || invalid(key, format_args!("[slice] has {}", SLICE_KEYS.map(|(name, _)| name).join(", ")));
    let (_, property) = SLICE_KEYS.into_iter().find(|known| known.0 == name).ok_or_else(known)?;
    let layout = discover::layout()?;
    if !discover::has_units(&layout) {
        return Err(invalid(key, "the slice's limits are kept in the unit agent.slice, which is not installed"));
    }
    let show = |property: &str| layout.systemctl().show("agent.slice", property);
    if let Some(mut value) = value.map(str::to_owned) {
        // A slip here would kill or starve every seat at once.
        if name == "memory" && value != "infinity" {
            let memory: Memory = value.parse().map_err(|problem| invalid(key, problem))?;
            LimitRequest { memory: Some(memory), ..LimitRequest::default() }
                .validate()
                .map_err(|problem| invalid(key, problem))?;
            value = memory.bytes(host_memory()).to_string();
        }
        let used = property.strip_suffix("Max").map(|what| show(&format!("{what}Current"))).transpose()?;
        let number = |text: &str| text.parse::<u64>().ok().filter(|&number| number != u64::MAX);
        if let Some((used, _)) = used.as_deref().and_then(number).zip(number(&value)).filter(|(used, most)| most < used)
        {
            return Err(invalid(key, format_args!("the seats use {used} now")).hint("stop some first"));
        }
        let set = layout.systemctl().run(&["set-property", "agent.slice", &format!("{property}={value}")]);
        set.map_err(|error| invalid(key, error))?;
    }
    let shown = show(property)?;
    Ok(shown.parse::<u64>().map_or(shown.into(), Value::from))
}

/// The file that the key is read from.
fn file_for(session: &Session, key: &str) -> Result<PathBuf> {
    let is_owners = Settings::is_owners(key.split('.').next().unwrap_or_default());
    if is_owners && (session.for_another || (behind_sudo().is_some() && session.client.owner().is_none())) {
        return Err(Error::new(
            Code::Usage,
            format!("{key} is each owner's own, and root does not use another's file"),
        )
        .hint("run this as that user, without sudo; `--owner root` means root's own"));
    }
    if !is_owners && discover::layout().is_ok_and(|layout| !layout.is_users()) {
        return Ok(Places::system().settings());
    }
    owner_settings_file().ok_or_else(|| Error::new(Code::BadPath, "you have no home folder"))
}

fn set(file: &Path, key: &str, value: &str) -> Result<()> {
    let cannot = || format!("cannot change {}", file.display());
    let folder = file.parent().unwrap_or(file);
    let made = fs::DirBuilder::new().recursive(true).mode(0o755).create(folder);
    let writable = made.and_then(|()| Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?));
    writable.with_context(cannot).map_err(|error| error.hint("the host's settings need sudo"))?;
    let _lock = Lock::acquire(&folder.join(".config.lock"), 0o600, Span::seconds(10), |_| {})?;
    let text = edit::set(&Settings::read(file)?, key, value)
        .map_err(|problem| invalid(key, problem).hint("nothing was changed"))?;
    let mode = file.metadata().map_or(0o644, |old| old.permissions().mode());
    crate::durable::replace(&file.canonicalize().unwrap_or_else(|_| file.to_owned()), text.as_bytes(), mode)
        .with_context(cannot)
}

pub fn run(session: &mut Session, command: &Command) -> Result<()> {
    let (key, new) = match command {
        Command::Get { key } => (key, None),
        Command::Set { key, value } => (key, Some(value.as_str())),
    };
    let value = match key.strip_prefix("slice.") {
        Some(name) => slice_limit(key, name, new)?,
        None => {
            let file = file_for(session, key)?;
            new.map_or(Ok(()), |value| set(&file, key, value))?;
            edit::get(&Settings::read(&file)?, key).map_err(|problem| invalid(key, problem))?
        }
    };
    match value {
        _ if session.json => output::json(&value),
        Value::String(text) => output::line(crate::model::printable(&text)),
        Value::Null => output::line("unset"),
        other => output::json(&other),
    }
}
