//! Running a command on another host, through the user's own ssh.
//!
//! ssh only ever runs one fixed command. The arguments, the streams and the exit status travel in
//! frames inside it, so no shell parses them, and a connection that ends is never taken for an exit.

mod client;
mod connection;
mod order;
pub mod serve;

use serde::{Deserialize, Serialize};

pub use client::run;
pub use connection::Connection;
pub use order::Order;

use crate::model::{Host, OsText, Size, Variable};
use crate::scope::Birth;

/// Set for a command that runs for another host's client, to the name by which that knows this one.
const LABEL: &str = "SEAT_REMOTE";
/// Names a pipe on which such a command says which seat it has bound to.
const BOUND: &str = "SEAT_REMOTE_BOUND";
/// Whatever a login script has printed comes before this.
const GREETING: &[u8] = b"\0seat-remote 1\n";

/// Both ends may be of any release, so messages and optional fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
struct Call {
    host: Host,
    /// With the program's name.
    arguments: Vec<OsText>,
    environment: Vec<Variable>,
    /// Whether standard input, output and error are each a terminal.
    terminals: [bool; 3],
    size: Option<Size>,
    /// The server of a connection that was lost, which may not have noticed.
    replaces: Option<Birth>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Up {
    Call(Call),
    Resize(Size),
    Signal(i32),
    EndInput,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Down {
    Bound { handle: String, server: Option<Birth> },
    Exit(u8),
}

pub fn label() -> Option<String> {
    std::env::var(LABEL).ok()
}

/// Tells a client on another host which generation to come back to.
pub fn tell_bound(seat: &crate::model::Seat) {
    if let Some(pipe) = std::env::var_os(BOUND) {
        let _ = std::fs::write(pipe, format!("{}\n", seat.handle));
    }
}
