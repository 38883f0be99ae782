//! Limits, in the VM, which has every cgroup controller.

use std::fs;

use serde_json::json;

use crate::support::*;

fn alice() -> User {
    install();
    User::named("alice")
}

fn limits_of(seat: &Seat) -> [String; 3] {
    ["memory.max", "pids.max", "cpu.max"]
        .map(|file| fs::read_to_string(seat.cgroup().join(file)).unwrap_or_default().trim().to_owned())
}

#[test]
fn limits_hold_from_the_first_instruction_and_through_reload_and_reexec() {
    let first_look = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); echo $(< memory.max) $(< pids.max); sleep 600";
    let seat = alice().detached(&["--memory", "200M", "--tasks", "50", "--cpu", "150%"], first_look);
    seat.await_log("209715200 50");
    for upheaval in ["true", "systemctl daemon-reload", "systemctl daemon-reexec"] {
        root_shell(upheaval);
        assert_eq!(limits_of(&seat), ["209715200", "50", "150000 100000"]);
        assert_eq!(
            root_shell("cd /sys/fs/cgroup/agent.slice; cat pids.max cpu.weight; grep -c max memory.max || :"),
            "16384\n20\n0"
        );
    }
}

#[test]
fn the_defaults_are_half_the_memory_and_4096_tasks() {
    let seat = alice().detached(&[], "sleep 600");
    let [memory, tasks, cpu] = limits_of(&seat);
    let half = rustix::system::sysinfo().totalram / 2;
    assert!(half.abs_diff(memory.parse().unwrap()) < 4096);
    assert_eq!(tasks, "4096");
    // systemd leaves the controller off until some seat has a CPU limit.
    assert!(matches!(&cpu[..], "" | "max 100000"), "{cpu}");
}

#[test]
fn a_fork_bomb_hurts_only_its_own_seat_and_can_be_stopped() {
    let alice = alice();
    let healthy = alice.detached(&[], "until [ -e go ]; do sleep 0.2; done; echo $(echo forked)");
    let bomb = alice.detached(&["--tasks", "40"], "set +e; bomb() { bomb | bomb & }; bomb; exec sleep 600");
    eventually("the limit was hit", || bomb.status()["usage"]["limit_hits"]["tasks"].as_u64() > Some(0));
    healthy.touch("go");
    healthy.await_log("forked");
    assert!(alice.seat(&["list"]).succeeds().contains(&bomb.handle));
    let stopped = bomb.command("stop", &["--json"]).json();
    assert!(
        stopped["usage"]["limit_hits"]["tasks"].as_u64() > Some(0)
            && stopped["usage"]["tasks_peak"].as_u64() >= Some(40)
    );
    assert_eq!(healthy.status()["usage"]["limit_hits"]["tasks"], 0);
    assert!(!bomb.cgroup().exists());
}

#[test]
fn a_child_that_outgrows_the_memory_dies_and_the_seat_lives() {
    let seat =
        alice().detached(&["--memory", "40M"], "tail /dev/zero || echo child $?; until [ -e go ]; do sleep 0.2; done");
    seat.await_log("child 137");
    let living = seat.status();
    assert_eq!((&living["state"], &living["usage"]["limit_hits"]["memory"]), (&json!("running"), &json!(1)));
    let told = format!("limit {} has had 1 processes killed", seat.handle);
    eventually("the hit was an event while the seat lived", || seat.owner.seat(&["events"]).succeeds().contains(&told));
    seat.touch("go");
    let waited = seat.command("wait", &[]).run();
    assert!(waited.status == 0 && waited.stderr.contains("killed at the memory limit: 1"), "{waited:?}");
    assert!(seat.status()["usage"]["memory_peak_bytes"].as_u64() >= Some(39 << 20));
}

#[test]
fn a_program_that_outgrows_the_memory_or_fills_it_with_files_has_that_as_its_reason() {
    let fill = "for folder in /tmp /var/tmp /dev/shm; do cat /dev/zero > $folder/file || :; done; exec tail /dev/zero";
    for script in ["exec tail /dev/zero", fill] {
        let seat = alice().detached(&["--memory", "40M"], script);
        assert_eq!(seat.command("wait", &[]).run().status, 137);
        assert_eq!(seat.status()["exit"], json!({ "code": null, "signal": 9, "reason": "out-of-memory" }));
    }
}

#[test]
fn a_busy_seat_is_throttled() {
    let seat = alice().detached(&["--cpu", "10"], "while :; do :; done");
    eventually("it was throttled", || seat.status()["usage"]["limit_hits"]["cpu"].as_u64() > Some(3));
    assert_eq!(seat.command("stop", &["--json"]).json()["state"], "exited");
}

#[test]
fn a_user_with_nothing_installed_gets_limits_from_their_own_manager() {
    alice();
    let bob = User::named("bob");
    root_shell(&format!("systemctl start user@{}.service", bob.uid));
    // Hiding the units makes this host one with nothing installed.
    let script = "mount -t tmpfs none /usr/local/lib/systemd/system; mount -t tmpfs none /run/seat
                  exec runuser -u bob -- seat launch -d --json --memory 100M --tasks 30 sleep 600";
    let launched =
        User::named("root").command("unshare").args(["--mount", "bash", "-ec", script]).current_dir(&bob.folder).json();
    let seat = bob.adopt(launched);
    assert!(seat.text("cgroup").starts_with("/user.slice/"));
    assert_eq!(root_shell(&format!("cd {}; cat memory.max pids.max", seat.cgroup().display())), "104857600\n30");
}

#[test]
fn a_launch_waits_for_headroom_in_the_slice_whose_limits_outlast_a_reload() {
    let (alice, root) = (alice(), User::named("root"));
    let _settings = HostSettings::write("[admission]\nseat_growth = 0");
    root.seatctl(&["config", "set", "slice.tasks", "60"]).succeeds();
    root.seatctl(&["config", "set", "slice.memory", "4096"]).fails(125, "a bare number counts bytes");
    root_shell("systemctl daemon-reload");
    let crowd = alice.detached(&["--tasks", "55"], "for _ in $(seq 48); do sleep 600 & done; echo ready; wait");
    crowd.await_text("ready");
    alice.launch(&["--tasks", "61"], "true").fails(125, "all of agent.slice has 60");
    alice.launch(&["--wait", "0"], "true").fails(75, "of its 60 tasks");
    let waiting = alice.adopt(alice.launch(&["--queue", "--json"], "exit 3").json());
    drop(crowd);
    assert_eq!(waiting.command("wait", &[]).run().status, 3);
    assert_eq!(root.seatctl(&["config", "set", "slice.tasks", "16384"]).succeeds(), "16384");
}

#[test]
fn a_healthy_seat_goes_on_beside_a_fork_bomb_a_memory_hog_and_a_cpu_hog() {
    let alice = alice();
    let healthy = alice.detached(&[], "while read line; do /bin/echo heard $line; [ $line != end ] || exit 7; done");
    let hogs = [
        alice.detached(&["--tasks", "30"], "set +e; bomb() { bomb | bomb & sleep 600; }; bomb 2> /dev/null"),
        alice.detached(&["--memory", "60M"], "while :; do tail /dev/zero || :; done"),
        alice.detached(&["--cpu", "50"], "for n in 1 2 3; do while :; do :; done & done; wait"),
    ];
    for (hog, limit) in hogs.iter().zip(["tasks", "memory", "cpu"]) {
        eventually(limit, || hog.status()["usage"]["limit_hits"][limit].as_u64() > Some(0));
    }
    for line in ["one", "end"] {
        healthy.command("send", &[line, "--enter"]).succeeds();
        healthy.await_text(&format!("heard {line}"));
    }
    assert_eq!(healthy.command("wait", &[]).run().status, 7);
    assert_eq!(healthy.status()["usage"]["limit_hits"]["memory"], 0);
    hogs.iter().for_each(|hog| assert_eq!(hog.command("stop", &["--json", "--grace", "1"]).json()["state"], "exited"));
}
