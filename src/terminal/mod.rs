//! What terminals and programs say to each other. Nothing here does I/O.
#![forbid(unsafe_code)]

mod detach;

pub use detach::DetachWatch;
