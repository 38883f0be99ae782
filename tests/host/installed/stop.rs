use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;
use serial_test::{parallel, serial};

use super::*;
use crate::support::*;

const STUBBORN_CHILD: &str = "setsid bash -c 'trap \"\" TERM HUP; touch ready; exec sleep 600' & until [ -e ready ]; do sleep 0.02; done; echo ready";

#[track_caller]
fn assert_nothing_is_left(seat: &Seat) {
    let uid = seat.number("uid");
    assert!(!seat.cgroup().exists() && !Path::new(seat.text("socket")).exists());
    assert_eq!(root_shell(&format!("pgrep -U {uid} || getent passwd {uid} || echo none")), "none");
    eventually("the unit was unloaded", || property(seat.text("unit"), "LoadState") == "not-found");
    eventually("the keeper left", || !is_alive(seat.number("keeper_pid")));
    assert!(!fs::read_to_string("/proc/1/mountinfo").unwrap().contains("/seat/"));
}

#[test]
#[parallel]
fn a_child_that_ignores_term_is_killed_when_the_program_exits() {
    let seat = alice().detached(&[], &format!("{STUBBORN_CHILD}; exit 5"));
    assert_eq!(seat.command("wait", &[]).run().status, 5);
    assert_nothing_is_left(&seat);
}

#[test]
#[parallel]
fn stop_kills_such_a_child_after_the_grace_and_keeps_the_programs_own_status() {
    let seat = alice().detached(&[], &format!("trap 'exit 6' TERM; {STUBBORN_CHILD}; sleep 600 & wait"));
    seat.await_log("ready");
    let stopped = seat.command("stop", &["--grace", "1s", "--json"]).json();
    assert_eq!(stopped["exit"], json!({ "code": 6, "signal": null, "reason": "stopped" }));
    assert_nothing_is_left(&seat);
    assert_eq!(seat.command("stop", &["--json"]).json(), stopped);
}

#[test]
#[parallel]
fn a_program_that_ignores_term_is_killed_and_an_interactive_shell_is_hung_up() {
    let alice = alice();
    let deaf = alice.detached(&[], "trap '' TERM; echo ready; sleep 600");
    deaf.await_log("ready");
    assert_eq!(deaf.command("stop", &["--grace", "100ms", "--json"]).json()["exit"]["signal"], 9);

    let shell = alice.adopt(alice.seat(&["launch", "-d", "--json"]).json());
    shell.await_log("$");
    assert_eq!(shell.command("stop", &["--grace", "1h", "--json"]).json()["exit"]["signal"], 1);
}

#[test]
#[parallel]
fn even_an_unconfined_seat_leaves_no_process() {
    let seat = alice().detached(&["--confine", "none"], &format!("{STUBBORN_CHILD}; sleep 600"));
    seat.await_log("ready");
    assert_eq!(seat.command("stop", &["--grace", "500ms", "--json"]).json()["exit"]["signal"], 15);
    assert!(!seat.cgroup().exists());
}

#[test]
#[parallel]
fn a_timeout_ends_the_seat_with_124() {
    let alice = alice();
    assert_eq!(alice.launch(&["--name", "slow", "--timeout", "200ms"], "sleep 600").run().status, 124);
    assert_eq!(alice.status("slow")["exit"], json!({ "code": null, "signal": 15, "reason": "timeout" }));
    let seat = alice.detached(&[], "sleep 600");
    seat.command("wait", &["--timeout", "50ms"]).fails(124, "has not ended");
    assert_eq!(seat.status()["state"], "running");
}

#[test]
#[parallel]
fn pause_freezes_the_cgroup_and_a_paused_seat_can_be_stopped() {
    let seat = alice().detached(&[], "sleep 600");
    let is_frozen = || fs::read_to_string(seat.cgroup().join("cgroup.events")).unwrap().contains("frozen 1");
    assert_eq!(seat.command("pause", &["--json"]).json()["state"], "paused");
    eventually("it froze", is_frozen);
    assert_eq!(seat.command("resume", &["--json"]).json()["state"], "running");
    assert!(!is_frozen());
    seat.command("pause", &[]).succeeds();
    assert_eq!(seat.command("stop", &["--json"]).json()["exit"]["signal"], 15);
    seat.command("pause", &[]).fails(125, "is exited");
}

#[test]
#[parallel]
fn stop_works_when_the_keeper_or_init_has_been_suspended() {
    let alice = alice();
    let seat = alice.detached(&[], "sleep 600");
    signal(seat.number("keeper_pid"), Signal::STOP);
    assert_eq!(seat.command("stop", &["--json"]).json()["exit"]["signal"], 15);

    let seat = alice.detached(&[], "sleep 600");
    signal(status_of(seat.number("pid")).ppid as u32, Signal::STOP);
    assert_eq!(seat.command("stop", &["--grace", "0", "--json"]).json()["exit"]["signal"], 9);
    assert_nothing_is_left(&seat);
}

#[test]
#[parallel]
fn a_seat_whose_end_was_not_seen_is_lost_and_leaves_nothing() {
    let alice = alice();
    for kill_keeper in [true, false] {
        let seat = alice.detached(&[], &format!("{STUBBORN_CHILD}; sleep 600"));
        seat.await_log("ready");
        let waiter = seat.command("wait", &[]).start();
        signal(
            if kill_keeper { seat.number("keeper_pid") } else { status_of(seat.number("pid")).ppid as u32 },
            Signal::KILL,
        );
        let waited = Ran::of(waiter);
        assert!(waited.status == 125 && waited.stderr.contains("not known"), "{waited:?}");
        assert_eq!((&seat.status()["state"], &seat.status()["exit"]), (&json!("lost"), &json!(null)));
        assert_nothing_is_left(&seat);
    }
}

#[test]
#[serial]
fn a_uid_is_not_given_out_while_a_seat_or_the_host_has_it() {
    let alice = alice();
    root_shell("useradd --uid 80001 known; groupadd --gid 80002 known-group");
    let _settings = HostSettings::write("[uids]\nfirst = 80000\nlast = 80003\n");
    let (first, second) = (alice.detached(&[], "sleep 600"), alice.detached(&[], "sleep 600"));
    assert_eq!([first.number("uid"), second.number("uid")], [80_000, 80_003]);
    alice.launch(&[], "true").fails(75, "every UID from 80000 to 80003 is in use");
    drop(first);
    assert_eq!(alice.launch(&[], "id -u").succeeds(), "80000");
}
