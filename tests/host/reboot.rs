//! Two boots of one disk, with a power cut between them.

use serde_json::json;

use crate::support::*;

#[test]
fn first_boot_leaves_a_seat_running() {
    install();
    let alice = User::named("alice");
    assert_eq!(alice.launch(&["--name", "done"], "exit 6").run().status, 6);
    let seat =
        alice.detached(&["--name", "cut"], "cat ~/memory || echo remembered > ~/memory; echo working; sleep 600");
    seat.await_log("working");
    std::mem::forget(seat);
}

#[test]
fn second_boot_finds_it_lost_with_its_home_and_log() {
    let alice = User::named("alice");
    assert_eq!(alice.status("done")["exit"]["code"], 6);
    let lost = alice.adopt(alice.status("cut"));
    assert_eq!((&lost.launched["state"], &lost.launched["exit"]), (&json!("lost"), &json!(null)));
    lost.command("wait", &[]).fails(125, "the host restarted");
    lost.await_log("working");
    alice.adopt(lost.command("restart", &["--json"]).json()).await_log("remembered");
}
