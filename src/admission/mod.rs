//! Who may start, and in which order. Nothing here does I/O.
#![forbid(unsafe_code)]

mod queue;
mod room;

pub use queue::{Queue, Ticket};
pub use room::{Host, Pressed, never_fits, obstacle};
