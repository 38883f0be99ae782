//! Tests that drive the real program on a real host, and check what the kernel says.
//!
//! They change the host, so they only run inside `tests/testhost`. `tests/run` boots a fresh host
//! of the right kind for each module here.

mod admission;
mod agents;
mod bare;
mod install;
mod installed;
mod limits;
mod night;
mod on_demand;
mod package;
mod power;
mod reboot;
mod remote;
mod soak;
mod support;
mod tasks;
mod worktree;
