//! What terminals and programs say to each other. Nothing here does I/O.
#![forbid(unsafe_code)]

mod asked;
mod detach;
mod emulator;
mod keys;
mod lazy;
mod modes;
mod plain;
mod query;
mod report;
mod scan;
mod screen;
#[cfg(test)]
mod tests;
mod trail;

pub use asked::Asked;
pub use detach::DetachWatch;
pub use emulator::Emulator;
pub use keys::{Key, paste};
pub use plain::Plain;
pub use query::Kind as QuestionKind;
pub use trail::Trail;
