//! What the authority and a keeper say to each other until the program runs.
//!
//! Both ends are always the same build, so these messages may change freely.

use serde::{Deserialize, Serialize};

use crate::config::Places;
use crate::confine::{Account, Identity};
use crate::model::{Bytes, Confine, Error, Limits, OsText, SeatId, Span, Spec, Variable};
use crate::protocol::keeper::Status;

/// Where systemd's name service finds users that are not in /etc/passwd.
pub const USERDB: &str = "/run/userdb";

/// Asks the spawner for a process, whose end of its link to the authority comes with this.
#[derive(Serialize, Deserialize)]
pub enum Spawn {
    Worker(Confine),
    Notifier,
    Sweeper,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub id: SeatId,
    pub places: Places,
    pub owner: Account,
    pub identity: Identity,
    pub spec: Spec,
    pub environment: Vec<Variable>,
    pub limits: Limits,
    pub grace: Span,
    pub log_size: Bytes,
    /// Hold the program until the client that launched it has attached.
    pub await_client: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Plan(Box<Plan>),
    /// Init is in its scope. If it has a cgroup, the descriptors that control it come with this.
    Go {
        has_cgroup: bool,
    },
    Abort(Error),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Always first, and sent while the worker is still the authority's own user.
    Forked {
        keeper: u32,
        init: u32,
    },
    /// The keeper's socket is listening.
    Planned {
        workspace: Option<OsText>,
        notes: Vec<String>,
    },
    /// From here on the link speaks the keeper's protocol.
    Started(Status),
    Failed(Error),
}
