//! What the parts say to each other, and the client's side of it.
#![forbid(unsafe_code)]

pub mod api;
mod client;
pub mod keeper;
mod link;
pub mod log;
pub mod socket;
pub mod varlink;
mod wire;

pub use client::Client;
pub use link::Link;
pub use wire::{Frame, Stream, Wire, is_readable_by, wait_for};
