//! An owner's command runs for what they asked to be told of.

use rustix::process::Signal;
use serial_test::parallel;

use crate::support::*;

#[test]
#[parallel]
fn the_command_runs_as_the_owner_with_the_event_for_blocked_done_failed_and_a_limit() {
    install();
    let user = User::create("told");
    let record = r#"python3 -c 'import json, os, sys; e = json.load(sys.stdin); print(os.getuid(), e["notice"], e["seat"]["name"], e["message"].partition(": ")[2])' >> ~/told"#;
    user.seatctl(&["config", "set", "notify.command", record]).succeeds();
    let mut expected = Vec::new();
    let mut expect = |news: &str| {
        expected.push(format!("{} {news}", user.uid).trim_end().to_owned());
        eventually_equal(&expected.join("\n"), || user.shell("touch ~/told; sed 's/ $//' ~/told"));
    };
    let report = |state: &str| format!("printf '\\e]7501;state={state}\\e\\\\'; read;");
    let script = report("blocked:msg=JCh0b3VjaCB+L3Jhbik=") + &report("working") + &report("done");
    let seat = user.detached(&["--name", "chat"], &script);
    expect("blocked chat $(touch ~/ran)");
    seat.command("send", &["--key", "enter"]).succeeds();
    seat.command("wait", &["--activity", "working"]).succeeds();
    seat.command("send", &["--key", "enter"]).succeeds();
    expect("done chat");
    seat.command("stop", &[]).succeeds();

    user.launch(&["--name", "good"], "true").run();
    expect("done good status 0, exited");
    user.launch(&["--name", "bad"], "exit 3").run();
    expect("failed bad status 3, exited");
    user.launch(&["--name", "slow", "--timeout", "50ms"], "sleep 600").run();
    expect("limit slow status 124, timeout");
    signal(user.detached(&["--name", "gone"], "sleep 600").number("keeper_pid"), Signal::KILL);
    expect("failed gone the seat's exit status is not known: its keeper died");

    user.seatctl(&["config", "set", "notify.command", "echo broken $SEAT_NOTICE; exit 9"]).succeeds();
    user.launch(&[], "true").run();
    eventually("the failure was an event", || {
        user.seat(&["events"]).succeeds().contains("exit status: 9: broken done")
    });
    assert!(!user.home.join("ran").exists());
}
