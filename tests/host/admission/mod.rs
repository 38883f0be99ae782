//! Admission, slots and drain. Each test fills the host or changes its settings, so they run one at a time.

mod drain;
mod queue;
mod slots;

use serde_json::Value;

use crate::support::*;

fn user(name: &str) -> User {
    install();
    User::named(name)
}

/// A host that runs one seat at a time, and the seat that it is running.
fn full_host(more_settings: &str) -> (HostSettings, Seat) {
    let settings = HostSettings::write(&format!("[admission]\nmax_seats = 1\n{more_settings}"));
    (settings, user("alice").detached(&[], "exec sleep 600"))
}

fn enqueue(user: &User, options: &[&str], script: &str) -> Seat {
    user.adopt(user.launch(&[&["--queue", "--json"], options].concat(), script).json())
}

fn queue() -> Vec<Value> {
    user("root").seatctl(&["queue", "--json"]).json().as_array().unwrap().clone()
}

#[track_caller]
fn await_queue_length(length: usize) {
    eventually_equal(&length.to_string(), || queue().len().to_string());
}
