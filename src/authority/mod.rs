//! The authority: decides who runs, as which UID and under which limits, and keeps the record.
//!
//! It is one thread. A task borrows the shared state only between two `await`s.
#![forbid(unsafe_code)]

mod access;
mod activity;
mod boot;
mod janitor;
mod launch;
mod ledger;
mod limits;
mod link;
mod recover;
mod requests;
mod residue;
mod seats;
mod server;
mod settings;
mod spawner;
mod supervise;
mod uids;

pub use boot::{Options, run};

use crate::config::{Mode, Places};
use crate::scope::Scopes;

pub const NAME: &str = "seat-authority";

/// What every task shares.
struct Authority {
    mode: Mode,
    /// The user behind sudo, for an authority that root started on demand.
    guest: Option<u32>,
    places: Places,
    settings: settings::Watched,
    scopes: Scopes,
    spawner: spawner::Spawner,
    seats: seats::Seats,
    uids: uids::Uids,
    janitor: janitor::Janitor,
    business: boot::Business,
}

/// Runs something that may block, such as a name service lookup, off the one thread.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
