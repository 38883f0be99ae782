//! seat supervises many coding agents on one Linux host. `docs/architecture.md` is the map.
//!
//! The library exists for the executable's sake and has no stable interface.

mod admission;
mod authority;
mod cli;
mod config;
mod confine;
mod durable;
#[cfg(test)]
mod fuzz;
mod gateway;
mod install;
mod keeper;
mod lock;
mod model;
mod protocol;
mod scope;
mod sys;
mod task;
mod terminal;
mod tool;
mod worktree;

pub use cli::main;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0x5ea7),
        failure_persistence: None,
        ..Default::default()
    }
}
