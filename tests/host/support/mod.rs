//! What the host tests and the benchmarks share.

mod host;
mod terminal;
mod tmux;
mod user;

use std::time::{Duration, Instant};

pub use host::*;
pub use terminal::Terminal;
pub use tmux::Tmux;
pub use user::{Ran, Run, Seat, User};

/// Only a test that is failing ever waits this long. The VM is slow.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Waits for something that announces itself to nobody, such as a file vanishing from /proc.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Like [`eventually`], and shows what was there instead.
#[track_caller]
pub fn eventually_equal(wanted: &str, mut look: impl FnMut() -> String) {
    let deadline = Instant::now() + DEADLINE;
    while let found = look()
        && found != wanted
    {
        assert!(Instant::now() < deadline, "wanted:\n{wanted}\nfound:\n{found}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The same bytes on every run, with every value among them.
pub fn noise(length: usize) -> Vec<u8> {
    let states =
        std::iter::successors(Some(1u32), |state| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)));
    states.map(|state| (state >> 24) as u8).take(length).collect()
}
