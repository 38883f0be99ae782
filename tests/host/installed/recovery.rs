//! Seats through the death of the authority, of the bus, and of free space.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use serial_test::serial;

use super::*;
use crate::support::*;

const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// The authority is killed, and stays down until this is dropped.
struct Outage;

impl Outage {
    fn begin() -> Self {
        let pid = authority_pid();
        root_shell(&format!("kill -KILL {pid}; systemctl stop seat-authority.socket seat-authority.service"));
        Self
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        root_shell("systemctl reset-failed 'seat-authority.*'; systemctl start seat-authority.socket");
    }
}

#[test]
#[serial]
fn seats_run_end_and_time_out_exactly_while_the_authority_is_dead() {
    let alice = alice();
    let ending = alice.detached(&[], &format!("{AWAIT_GO}; exit 23"));
    let paused = alice.detached(&[], "sleep 600");
    paused.command("pause", &[]).succeeds();
    let mut attached = Terminal::open(alice.launch(&[], "echo ready; read line; exit $line"));
    attached.expect("ready");
    let timed = alice.detached(&["--timeout", "2s"], "sleep 600");

    let outage = Outage::begin();
    alice.seat(&["list"]).fails(125, "cannot reach the authority");
    assert!(!alice.home.join(".local/state/seat").exists());
    ending.touch("go");
    attached.type_in("11\r");
    assert_eq!(attached.finish(), 11);
    eventually("both keepers left", || !is_alive(ending.number("keeper_pid")) && !is_alive(timed.number("keeper_pid")));
    drop(outage);

    assert_eq!(ending.status()["exit"], json!({ "code": 23, "signal": null, "reason": "exited" }));
    assert_eq!(timed.status()["exit"]["reason"], "timeout");
    assert_eq!((&paused.status()["state"], &paused.status()["pid"]), (&json!("paused"), &paused.launched["pid"]));
    assert_ne!(alice.detached(&[], "true").number("uid"), paused.number("uid"));
    assert_eq!(paused.command("stop", &["--json"]).json()["exit"]["signal"], 15);
}

#[test]
#[serial]
fn killing_the_authority_in_the_middle_of_launches_gives_no_wrong_status_and_leaves_nothing() {
    let user = new_user("unlucky");
    user.launch(&[], "true").succeeds();
    for round in 0..12 {
        let pid = authority_pid();
        let launches: Vec<_> = (0..4).map(|_| user.launch(&[], "echo $SEAT_HANDLE >> ran; exit 7").start()).collect();
        std::thread::sleep(std::time::Duration::from_millis(round * 8));
        signal(pid, Signal::KILL);
        assert!(launches.into_iter().all(|launch| matches!(Ran::of(launch).status, 7 | 125)));
        eventually("every seat had ended", || user.seat(&["list", "--json"]).run().text() == "[]");
    }
    let ran = user.shell("cat ran");
    for seat in user.seat(&["list", "--all", "--json"]).json().as_array().unwrap().iter().skip(1) {
        assert_eq!(seat["exit"]["code"] == 7, ran.contains(seat["handle"].as_str().unwrap()), "{seat}");
    }
    let left = format!(
        "systemctl list-units --all --no-legend 'seat-{0}-*'; pgrep -U {0}; find /run/userdb /run/seat/seats -mindepth 1",
        user.uid
    );
    eventually_equal("", || root_shell(&format!("set +e; {left}")));
}

#[test]
#[serial]
fn a_waiter_and_a_new_launch_do_not_notice_a_restart_or_a_deleted_binary() {
    let alice = alice();
    let seat = alice.detached(&[], &format!("{AWAIT_GO}; exit 3"));
    let waiter = seat.command("wait", &[]).start();
    root_shell("systemctl restart seat-authority.service; cd /usr/local/lib/seat/active/bin; cp seat new; mv new seat");
    assert!(fs::read_link(format!("/proc/{}/exe", authority_pid())).unwrap().to_string_lossy().ends_with("(deleted)"));
    assert!(alice.launch(&[], "/run/seat/bin/seat --version").succeeds().starts_with("seat "));
    seat.touch("go");
    assert_eq!(Ran::of(waiter).status, 3);
}

#[test]
#[serial]
fn failing_launches_leak_no_descriptor_and_launches_survive_restarts_of_the_bus_and_of_systemd() {
    let alice = alice();
    let seat = alice.detached(&[], "sleep 600");
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", authority_pid())).unwrap().count();
    let before = descriptors();
    many(300, 4, |number| {
        let mistake: &[&str] = if number % 2 == 0 { &["no-such-program"] } else { &["-C", "missing", "true"] };
        assert!(alice.seat(&["launch"]).args(mistake).run().status >= 125);
    });
    // SQLite keeps the descriptor of its second connection.
    eventually("the count was flat", || descriptors() <= before + 1);

    for upheaval in [
        "systemctl restart dbus.service",
        "systemctl daemon-reexec; sleep 0.05; systemctl daemon-reexec; sleep 0.03; systemctl daemon-reexec",
        "systemctl daemon-reload",
        "pkill -KILL -x seat-spawner",
    ] {
        std::thread::scope(|scope| {
            if upheaval.starts_with("systemctl") {
                scope.spawn(|| many(20, 2, |_| drop(alice.launch(&[], "true").succeeds())));
            }
            root_shell(upheaval);
        });
        alice.launch(&[], "true").succeeds();
    }
    assert!(is_alive(seat.number("pid")));
}

#[test]
#[serial]
fn stop_clears_what_has_no_record_and_cannot_hit_a_recorded_seat() {
    let alice = alice();
    let forgotten = alice.detached(&["--name", "ghost"], "sleep 600");
    let outage = Outage::begin();
    root_shell("rm /var/lib/seat/ledger.sqlite*");
    std::os::unix::net::UnixListener::bind(format!("/run/seat/seats/{}-ghost-stray.sock", alice.uid)).unwrap();
    drop(outage);

    let recorded = alice.detached(&["--name", "ghost"], "sleep 600");
    assert_ne!(recorded.number("uid"), forgotten.number("uid"));
    bob().seat(&["stop", "ghost"]).fails(125, "there is no seat");
    assert!(is_alive(forgotten.number("pid")));
    assert!(alice.seat(&["stop", "ghost"]).succeeds().contains(&forgotten.handle));
    assert!(!is_alive(forgotten.number("pid")) && !forgotten.cgroup().exists());
    assert_eq!(
        root_shell(&format!("ls /run/seat/seats; getent passwd {} || :", forgotten.number("uid"))).lines().count(),
        1
    );
    alice.seat(&["stop", "ghost"]).fails(2, "which generation");
    assert_eq!(recorded.status()["state"], "running");
}

#[test]
#[serial]
fn with_the_state_filesystem_full_stop_works_and_launches_are_refused_by_name() {
    let alice = alice();
    let remount = |script: &str| drop(root_shell(&format!("systemctl stop seat-authority.service; {script}")));
    remount("mount -t tmpfs -o size=200m,mode=711 tmpfs /var/lib/seat");
    // Older kernels have no ID-mapped mounts of tmpfs.
    let launch = |script| alice.detached(&["--confine", "shared-uid"], script);
    let talker =
        launch("trap 'exit 4' TERM; until [ -e go ]; do sleep 0.02; done; seq 100000; touch said; sleep 600 & wait");
    root_shell("cat /dev/zero > /var/lib/seat/filler 2> /dev/null || :");

    talker.touch("go");
    eventually("the program went on", || alice.folder.join("said").exists());
    alice.launch(&["--confine", "shared-uid"], "true").fails(125, "free some space");
    let stopped = talker.command("stop", &["--json"]).json();
    assert!(stopped["exit"]["code"] == 4 && stopped["log_dropped_bytes"].as_u64() > Some(0), "{stopped}");

    root_shell(&format!("kill -KILL {}; rm /var/lib/seat/filler", authority_pid()));
    eventually("the authority was back", || talker.command("status", &[]).run().status == 0);
    assert_eq!(talker.status()["exit"]["code"], 4);
    launch("true").command("wait", &[]).succeeds();
    drop(talker);
    remount("umount --lazy /var/lib/seat");
}
