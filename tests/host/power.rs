//! Two boots of one virtual machine, whose power is cut in the middle of an upgrade.

use std::process::Command;

use crate::install::faults::stopped_after;
use crate::install::{active, assert_files_are_of, assert_runs, build, findings, install_build};
use crate::support::*;

#[test]
fn first_boot_loses_power_just_after_the_switch() {
    let old = install_build("one");
    let seat = User::named("alice")
        .detached(&["--name", "cut"], "cat ~/memory || echo remembered > ~/memory; sync; echo working; sleep 600");
    seat.await_log("working");
    let mut installer = build("two");
    installer.arg("install");
    std::mem::forget((seat, stopped_after("/active", installer)));
    assert_ne!(active(), Some(old));
}

#[test]
fn second_boot_runs_one_whole_version_and_the_next_run_undoes_the_rest() {
    let (new, alice) = (active(), User::named("alice"));
    assert_files_are_of(new.as_deref());
    assert_eq!(alice.status("cut")["state"], "lost");

    let mut doctor = Command::new("/usr/local/bin/seatctl");
    doctor.args(["doctor", "--repair"]);
    assert!(findings(doctor, "install").starts_with("repaired"));
    assert_ne!(active(), new);
    assert_runs(Some(&active().unwrap()));
    alice.adopt(alice.seat(&["restart", "--lost", "--json"]).json()[0].take()).await_log("remembered");

    for (option, start) in
        [("doctor", "problem: TasksMax is set to 16384"), ("doctor --repair", "repaired"), ("doctor", "ok")]
    {
        // The doctor's own trial seat makes systemd apply the setting again.
        (start != "ok").then(|| root_shell("echo 77 > /sys/fs/cgroup/agent.slice/pids.max"));
        let mut doctor = Command::new("/usr/local/bin/seatctl");
        doctor.args(option.split(' '));
        assert!(findings(doctor, "slice").starts_with(start), "{option}");
    }
}
