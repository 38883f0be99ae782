//! Unattended work: what a task is, how it moves, what a sweep should do next, and where it is kept.
//!
//! [`machine`] and [`plan`] do no I/O. The watch, in `cli/task`, carries out what they decide.

#![forbid(unsafe_code)]

mod machine;
mod model;
mod plan;
mod store;
#[cfg(test)]
mod tests;

pub use machine::{Happening, Harvest, Sight, Vitals, is_environmental};
pub use model::{Cause, End, Pair, Phase, Run, Task, Verdict, Work};
pub use plan::{Board, Job, Step};
pub use store::Store;
