//! Starting, asking about and stopping a program.

use std::process::Command;
use std::time::Duration;

use crate::report::{compare, milliseconds, time};
use crate::support::{Run, Terminal, User, root_shell};

/// Back to back, runs would share the kernel's wait for a cgroup move, which hides it.
const IDLE: Duration = Duration::from_millis(150);

fn until_first_output(command: Command) -> f64 {
    let mut terminal = None;
    let time = milliseconds(|| drop(terminal.insert(Terminal::sized(command, 200, 50)).expect("first-output")));
    assert_eq!(terminal.unwrap().finish(), 0);
    time
}

pub fn first_output() {
    let (plain, checkout) = (User::named("alice"), User::named("bob"));
    checkout.shell("git config --global user.name Bob; git init -q");
    let seat = |user: &User| until_first_output(user.seat(&["launch", "--", "/bin/echo", "first-output"]));
    let systemd_run = || {
        let mut command = Command::new("systemd-run");
        command.args(["--quiet", "--pty", "--property=DynamicUser=yes", "/bin/echo", "first-output"]);
        until_first_output(command)
    };
    compare(
        "Launch to first output on an idle host (ms)",
        200,
        IDLE,
        &mut [
            ("seat launch", &mut || seat(&plain)),
            ("seat launch, in a git checkout", &mut || seat(&checkout)),
            ("systemd-run --pty -p DynamicUser=yes", &mut || systemd_run()),
        ],
    );
}

pub fn commands() {
    let alice = User::named("alice");
    let systemctl = |arguments: &[&str]| {
        let mut command = Command::new("systemctl");
        command.args(arguments);
        time(command)
    };
    let start_service = || {
        root_shell(
            "systemd-run --quiet --unit=peer -p DynamicUser=yes -p Type=exec -p StartLimitIntervalSec=0 sleep 600",
        )
    };

    let seat = alice.detached(&[], "exec sleep 600");
    start_service();
    let mut status = || time(seat.command("status", &[]));
    compare(
        "Status (ms)",
        60,
        IDLE / 5,
        &mut [("seat status", &mut status), ("systemctl status", &mut || systemctl(&["status", "-n0", "peer"]))],
    );
    let mut restart = || time(alice.seat(&["restart", "--generation=current", seat.text("name")]));
    compare(
        "Restart (ms)",
        30,
        IDLE,
        &mut [("seat restart", &mut restart), ("systemctl restart", &mut || systemctl(&["restart", "peer"]))],
    );
    alice.seat(&["stop", "--generation=current", seat.text("name")]).succeeds();
    systemctl(&["stop", "peer"]);
    let flock = || {
        let mut command = alice.command("/usr/bin/flock");
        command.args(["file", "/bin/true"]);
        command
    };
    let mut lock = || time(alice.seat(&["lock", "stamped", "/bin/true"]));
    compare(
        "A free lock (ms)",
        60,
        IDLE / 10,
        &mut [("seat lock", &mut lock), ("flock, which writes no stamp", &mut || time(flock()))],
    );
    let mut stop_seat = || {
        let seat = alice.detached(&[], "exec sleep 600");
        std::thread::sleep(IDLE);
        time(seat.command("stop", &[]))
    };
    let mut stop_service = || {
        start_service();
        std::thread::sleep(IDLE);
        systemctl(&["stop", "peer"])
    };
    compare(
        "Stop (ms)",
        30,
        Duration::ZERO,
        &mut [("seat stop", &mut stop_seat), ("systemctl stop", &mut stop_service)],
    );
}
