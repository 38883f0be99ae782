use std::path::Path;

use serde_json::Value;
use serial_test::{parallel, serial};

use super::*;
use crate::support::*;

#[track_caller]
fn error_code(mut command: std::process::Command) -> (i32, String) {
    let ran = command.arg("--json").run();
    let error = &serde_json::from_slice::<Value>(&ran.stdout).unwrap()["error"];
    assert!(error["message"].is_string() && error.get("hint").is_some());
    (ran.status, error["code"].as_str().unwrap().to_owned())
}

#[test]
#[parallel]
fn an_old_generation_does_nothing_to_a_newer_seat() {
    let alice = alice();
    let old = alice.detached(&["--name", "twice"], "exit 4");
    old.command("wait", &[]).run();
    let new = alice.detached(&["--name", "twice"], "sleep 600");
    for verb in ["stop", "pause", "resume", "restart", "rm", "attach"] {
        assert_eq!(error_code(old.command(verb, &[])), (125, "stale-generation".into()), "{verb}");
        assert_eq!(
            error_code(alice.seat(&[verb, "twice", "--generation", "neverwas"])).1,
            "stale-generation",
            "{verb}"
        );
    }
    alice.launch(&["--name", "twice", "--generation", old.text("generation")], "true").fails(125, "is now generation");
    assert_eq!(
        (&alice.status("twice")["state"], &alice.status("twice")["pid"]),
        (&"running".into(), &new.launched["pid"])
    );
    assert_eq!(old.command("wait", &[]).run().status, 4);
}

#[test]
#[parallel]
fn a_script_must_say_which_generation_it_means() {
    let alice = alice();
    let seat = alice.detached(&["--name", "bare"], "sleep 600");
    assert_eq!(error_code(alice.seat(&["stop", "bare"])), (2, "generation-required".into()));
    assert_eq!(seat.status()["state"], "running");
    alice.seat(&["stop", "bare", "--generation", "current"]).succeeds();
    assert_eq!(seat.status()["state"], "exited");
}

#[test]
#[parallel]
fn of_many_that_want_one_name_or_replace_one_generation_one_wins() {
    let alice = alice();
    let race = |options: &[&str]| {
        let racers: Vec<_> = (0..8)
            .map(|_| alice.launch(&[&["-d", "--json", "--name", "raced"], options].concat(), "sleep 600").start())
            .collect();
        let mut winners: Vec<_> = racers.into_iter().map(Ran::of).filter(|ran| ran.status == 0).collect();
        assert_eq!(winners.len(), 1);
        alice.adopt(serde_json::from_slice(&winners.remove(0).stdout).unwrap())
    };
    let first = race(&[]);
    let second = race(&["--generation", first.text("generation")]);
    assert_eq!([&first.status()["state"], &second.status()["state"]], ["exited", "running"]);
}

#[test]
#[parallel]
fn the_same_key_gives_the_same_seat_unless_the_launch_failed() {
    let alice = alice();
    alice.seat(&["launch", "-d", "--key", "job 1", "no-such-program"]).fails(127, "no-such-program");
    let launch = || alice.launch(&["-d", "--key", "job 1"], "echo ran >> runs; exit 8");
    let racers: Vec<_> = (0..8).map(|_| launch().start()).collect();
    let handles: Vec<_> = racers.into_iter().map(|racer| Ran::of(racer).text()).collect();
    assert!(handles[0].contains('@') && handles.iter().all(|handle| *handle == handles[0]), "{handles:?}");
    assert_eq!(alice.launch(&["--key", "job 1"], "true").run().status, 8);
    assert_eq!(alice.shell("cat runs"), "ran");
    assert_ne!(bob().launch(&["-d", "--key", "job 1"], "true").succeeds(), handles[0]);
}

#[test]
#[parallel]
fn restart_keeps_the_home_and_takes_values_from_the_caller_and_rm_deletes_it_all() {
    let alice = alice();
    let script = "echo \"run $(cat ~/count 2> /dev/null) ${TOKEN-unset}.\"; mkdir -p ~/a/b; chmod 0 ~/a; echo again > ~/count; echo saved; sleep 600";
    let first = alice.detached(&["--name", "again", "--env", "TOKEN=one"], &format!("chmod -f 700 ~/a || :; {script}"));
    first.await_log("saved");
    let second = alice.adopt(first.command("restart", &["--json"]).env("TOKEN", "two").json());
    second.await_log("run again two.");
    let restarted = second.command("restart", &["--json"]).run();
    assert!(restarted.stderr.contains("TOKEN is not set"));
    let third = alice.adopt(serde_json::from_slice(&restarted.stdout).unwrap());
    third.await_log("saved");

    third.command("rm", &[]).fails(125, "seat stop");
    third.command("rm", &["--force"]).succeeds();
    assert!([first.text("home"), first.text("log"), third.text("log")].iter().all(|path| !Path::new(path).exists()));
    assert_eq!(error_code(first.command("status", &[])).1, "no-such-seat");
    assert_eq!(root_shell("ls /var/lib/seat/trash"), "");
}

#[test]
#[serial]
fn an_owner_who_stops_the_tools_that_delete_homes_holds_up_no_launch() {
    let user = new_user("stopper");
    let seats: Vec<_> = (0..40).map(|_| user.detached(&[], "echo work > ~/file")).collect();
    seats.iter().for_each(|seat| drop(seat.command("wait", &[]).succeeds()));
    root_shell(
        "mv /usr/bin/chmod /usr/bin/chmod.real; install <(echo '#!/bin/sh'; echo 'kill -STOP $$') /usr/bin/chmod",
    );
    let removals: Vec<_> = seats.iter().map(|seat| seat.command("rm", &[]).start()).collect();
    let all_stopped = root_shell(
        "for n in $(seq 200); do [ $(pgrep -cr T -u stopper) = 40 ] && break; sleep .1; done; pgrep -cr T -u stopper",
    );
    let launched = alice().command("timeout").args(["30", "seat", "launch", "echo", "started"]).run();
    root_shell("mv /usr/bin/chmod.real /usr/bin/chmod; pkill -CONT -u stopper");
    assert_eq!((&all_stopped[..], &launched.text()[..]), ("40", "started"));
    removals.into_iter().map(Ran::of).for_each(|ran| assert_eq!(ran.status, 0, "{ran:?}"));
    assert_eq!(root_shell("ls /var/lib/seat/trash"), "");
}

#[test]
#[serial]
fn history_expires_but_a_home_that_was_worked_in_does_not() {
    let user = new_user("historian");
    let cached = user.detached(&[], "echo cache > ~/file");
    let worked = user.detached(&["-C", "/"], "echo work > file");
    let unused = user.detached(&["-C", "/"], "mkdir empty");
    for seat in [&cached, &worked, &unused] {
        seat.command("wait", &[]).succeeds();
    }
    let _settings = HostSettings::write("[history]\nkeep = \"1us\"\n");
    root_shell("systemctl restart seat-authority.service");
    eventually("two seats expired", || user.seat(&["list", "--all", "--json"]).json().as_array().unwrap().len() == 1);
    assert!(
        [cached.text("home"), cached.text("log"), unused.text("home")].iter().all(|path| !Path::new(path).exists())
    );
    assert_eq!(user.shell(&format!("cat {}/file", worked.text("home"))), "work");
}
