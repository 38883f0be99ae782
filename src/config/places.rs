//! The folders of an authority.

use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Error, Generation, Name, OsText, Result, SeatId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Places {
    runtime: OsText,
    state: OsText,
    settings: OsText,
}

/// `$variable` if it is absolute, as the XDG specification has it, or else `in_home`.
fn xdg_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let candidates = [env::var_os(variable).map(PathBuf::from), env::home_dir().map(|home| home.join(in_home))];
    candidates.into_iter().flatten().find(|path| path.is_absolute())
}

pub fn owner_settings_file() -> Option<PathBuf> {
    Some(xdg_folder("XDG_CONFIG_HOME", ".config")?.join("seat/config.toml"))
}

pub fn worktrees_folder() -> Option<PathBuf> {
    Some(xdg_folder("XDG_DATA_HOME", ".local/share")?.join("seat/worktrees"))
}

pub fn tasks_folder() -> Option<PathBuf> {
    Some(worktrees_folder()?.with_file_name("tasks"))
}

impl Places {
    pub fn system() -> Self {
        Self { runtime: "/run/seat".into(), state: "/var/lib/seat".into(), settings: "/etc/seat/config.toml".into() }
    }

    pub fn user() -> Result<Self> {
        let homeless = || Error::new(Code::BadPath, "you have no home folder").hint("set HOME to an absolute path");
        let state = xdg_folder("XDG_STATE_HOME", ".local/state").ok_or_else(homeless)?.join("seat");
        // A login, a cron job and `su` disagree about the runtime folder, and logging out deletes
        // it. Beside the state, all of them find the same authority.
        Ok(Self {
            runtime: state.join("run").into(),
            state: state.into(),
            settings: owner_settings_file().ok_or_else(homeless)?.into(),
        })
    }

    pub fn settings(&self) -> PathBuf {
        self.settings.as_path().to_owned()
    }

    pub fn runtime(&self) -> PathBuf {
        self.runtime.as_path().to_owned()
    }

    pub fn socket(&self) -> PathBuf {
        self.runtime().join("authority.sock")
    }

    /// Held by the authority for as long as it lives.
    pub fn lock(&self) -> PathBuf {
        self.runtime().join("queue.lock")
    }

    /// The only socket that seats are shown. It has a folder to itself, so that they see a new one too.
    pub fn inner_socket(&self) -> PathBuf {
        self.runtime().join("inner/slots.sock")
    }

    /// Holds the environments of launches that wait with no client.
    pub fn queued(&self) -> PathBuf {
        self.runtime().join("queued")
    }

    /// Holds a copy of each living seat's record.
    pub fn record_copies(&self) -> PathBuf {
        self.runtime().join("records")
    }

    pub fn record_copy(&self, generation: &Generation) -> PathBuf {
        self.record_copies().join(generation.as_str())
    }

    /// An authority that finds this as it starts rebuilds its ledger.
    pub fn rebuild_marker(&self) -> PathBuf {
        self.runtime().join("rebuild-ledger")
    }

    pub fn slot_holders(&self) -> PathBuf {
        self.runtime().join("slots.json")
    }

    /// Admission is closed while this exists.
    pub fn drain_marker(&self) -> PathBuf {
        self.state().join("draining")
    }

    pub fn keeper_sockets(&self) -> PathBuf {
        self.runtime().join("seats")
    }

    pub fn keeper_socket(&self, id: &SeatId) -> PathBuf {
        self.keeper_sockets().join(id.socket())
    }

    pub fn state(&self) -> PathBuf {
        self.state.as_path().to_owned()
    }

    pub fn ledger(&self) -> PathBuf {
        self.state().join("ledger.sqlite")
    }

    /// Where an authority with no journal logs.
    pub fn authority_log(&self) -> PathBuf {
        self.state().join("authority.log")
    }

    /// The copy of `seat` that seats have on their PATH.
    pub fn program(&self) -> PathBuf {
        self.state().join("bin/seat")
    }

    pub fn homes(&self) -> PathBuf {
        self.state().join("homes")
    }

    pub fn home(&self, owner: u32, name: &Name) -> PathBuf {
        self.homes().join(format!("{owner}-{name}"))
    }

    /// Holds the folders that are common to an owner's seats.
    pub fn shared(&self, owner: u32) -> PathBuf {
        self.homes().join(format!("{owner}.shared"))
    }

    pub fn logs(&self) -> PathBuf {
        self.state().join("logs")
    }

    pub fn log(&self, id: &SeatId) -> PathBuf {
        self.logs().join(id.generation.as_str())
    }

    pub fn receipt(&self, id: &SeatId) -> PathBuf {
        self.log(id).join("receipt.json")
    }

    /// Where folders wait to be deleted.
    pub fn trash(&self) -> PathBuf {
        self.state().join("trash")
    }
}
