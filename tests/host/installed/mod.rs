//! An installed authority, on real systemd. Tests that disturb the host are `#[serial]`.

mod api;
mod bad_input;
mod confinement;
mod generations;
mod launch;
mod lock;
mod monitoring;
mod network;
mod notify;
mod pipes;
mod profiles;
mod recovery;
mod scripting;
mod stop;
mod terminal;
mod tmux;
mod workspace;

use crate::support::{User, install};

fn alice() -> User {
    install();
    User::named("alice")
}

fn bob() -> User {
    install();
    User::named("bob")
}

fn root() -> User {
    install();
    User::named("root")
}

fn new_user(name: &str) -> User {
    install();
    User::create(name)
}

/// Runs `job` once for each number below `count`, `at_once` at a time.
fn many(count: usize, at_once: usize, job: impl Fn(usize) + Sync) {
    let job = &job;
    std::thread::scope(|scope| {
        for first in 0..at_once {
            scope.spawn(move || (first..count).step_by(at_once).for_each(job));
        }
    });
}
