//! The only unsafe code: calls that neither the standard library, nix nor rustix makes safe.
#![allow(unsafe_code)]

mod descriptors;
mod mount;
mod network;
mod process;
mod watched;

pub use descriptors::{activated_sockets, close_inherited, peer_groups};
pub use mount::{Attributes, set_mount_attributes};
pub use network::raise_loopback;
pub use process::{Forked, exit_now, fork, reap_automatically, release_free_memory, set_title, spawn_as_leader};
pub use watched::Watched;

/// Turns the -1 of a C call into its `errno`.
fn checked(result: impl Into<i64>) -> std::io::Result<i64> {
    match result.into() {
        -1 => Err(std::io::Error::last_os_error()),
        value => Ok(value),
    }
}
