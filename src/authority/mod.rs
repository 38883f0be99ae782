//! The authority: decides who runs, as which UID and under which limits, and keeps the record.
//!
//! It is one thread. A task borrows the shared state only between two `await`s.
#![forbid(unsafe_code)]

mod access;
mod activity;
mod boot;
mod drain;
mod gate;
mod holders;
mod host;
mod janitor;
mod launch;
mod ledger;
mod limits;
mod listing;
mod news;
mod pending;
mod rebuild;
mod recover;
mod requests;
mod residue;
mod schema;
mod seats;
mod server;
mod settings;
mod slots;
mod spawner;
mod start;
mod supervise;
mod uids;

pub use boot::{Options, run};
pub use ledger::check as check_ledger;
pub use uids::foreign_ids;

use crate::config::Places;
use crate::model::Mode;
use crate::scope::Scopes;

pub const NAME: &str = "seat-authority";

/// What every task shares.
struct Authority {
    mode: Mode,
    started_at: jiff::Timestamp,
    /// The user behind sudo, for an authority that root started on demand.
    guest: Option<u32>,
    places: Places,
    settings: settings::Watched,
    scopes: Scopes,
    spawner: spawner::Spawner,
    seats: seats::Seats,
    gate: gate::Gate,
    slots: slots::Slots,
    /// Told of each new event.
    recorded: tokio::sync::Notify,
    /// Held while the ledger's history is read.
    history: tokio::sync::Mutex<()>,
    searches: holders::Turns,
    uids: uids::Uids,
    janitor: janitor::Janitor,
    business: boot::Business,
}

/// Runs something that may block, such as a name service lookup, off the one thread.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
