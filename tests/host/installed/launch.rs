use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use serial_test::{parallel, serial};

use super::*;
use crate::support::*;

#[test]
#[parallel]
fn a_server_runs_under_its_own_uid_in_a_transient_scope_of_agent_slice() {
    let alice = alice();
    alice.shell("echo hello > page");
    let seat = alice
        .adopt(alice.seat(&["launch", "-d", "--json", "--name", "api", "--", "python3", "-m", "http.server"]).json());
    let (pid, uid, unit) = (seat.number("pid"), seat.number("uid"), seat.text("unit"));

    assert_eq!(processes(&["python3", "-m", "http.server"]), [pid]);
    let status = status_of(pid);
    assert!((70_000..=74_095).contains(&uid));
    assert_eq!([status.ruid, status.euid, status.suid, status.rgid, status.egid, status.sgid], [uid; 6]);
    assert_eq!(cgroup_of(pid), format!("/agent.slice/{unit}"));
    assert_eq!(
        ["Transient", "Slice", "ActiveState"].map(|name| property(unit, name)),
        ["yes", "agent.slice", "active"]
    );
    assert_eq!(root_shell(&format!("id -un {uid}")), format!("seat-{}", seat.text("generation")));

    let keeper = seat.number("keeper_pid");
    assert_eq!((status_of(keeper).euid, status_of(keeper).capprm), (alice.uid, 0));
    assert!(!cgroup_of(keeper).contains("agent.slice") && cgroup_of(keeper) != cgroup_of(authority_pid()));

    let fetch = "import urllib.request as web; print(web.urlopen('http://127.0.0.1:8000/page').read().decode())";
    eventually("the server answered", || alice.command("python3").args(["-c", fetch]).run().text() == "hello");
}

#[test]
#[serial]
fn two_hundred_launches_at_once_all_start_inside_their_scopes_and_leave_no_unit() {
    let user = new_user("crowd");
    many(200, 200, |_| {
        let groups = user
            .launch(&[], "grep ^0:: /proc/self/cgroup & grep ^0:: /proc/self/cgroup; wait; echo $SEAT_HANDLE")
            .succeeds();
        let lines: Vec<_> = groups.lines().collect();
        let scope = format!("0::/agent.slice/seat-{}-{}.scope", user.uid, lines[2].replace('@', "-"));
        assert_eq!(lines[..2], [&scope, &scope]);
    });
    many(200, 200, |_| drop(user.seat(&["launch", "true"]).succeeds()));
    let units = format!(
        "systemctl list-units --all --no-legend 'seat-{}-*'; ls /run/userdb /run/seat/seats | grep -v : || true",
        user.uid
    );
    eventually("every unit, user record and socket was gone", || root_shell(&units).trim().is_empty());
}

#[test]
#[serial]
fn every_byte_comes_and_then_the_status_even_if_a_child_holds_the_terminal() {
    let alice = alice();
    for prelude in ["", "sleep 600 &"] {
        many(200, 4, |_| {
            let mut terminal =
                Terminal::open(alice.launch(&[], &format!("{prelude} printf '%020000d' 0 | tr 0 '#'; exit 7")));
            assert_eq!(terminal.finish(), 7);
            assert_eq!(terminal.output.iter().filter(|&&byte| byte == b'#').count(), 20_000);
        });
    }
}

#[test]
#[parallel]
fn arguments_variables_and_folders_need_not_be_utf8() {
    let alice = alice();
    alice.shell("mkdir $'caf\\xe9 \\n'");
    let odd = |bytes: &'static [u8]| OsStr::from_bytes(bytes);
    let mut launch = alice.seat(&["launch", "-C"]);
    launch.arg(odd(b"caf\xe9 \n")).arg("--env").arg(odd(b"V=\xfe=\n")).args([
        "--",
        "bash",
        "-c",
        r#"printf '%s|' "$@" "$V" "${PWD##*/}""#,
        "-",
    ]);
    launch.args([odd(b"\xff\x01"), odd(b""), odd(b"$HOME %i \"'\\"), odd(b"--json")]);
    assert_eq!(launch.run().stdout, b"\xff\x01||$HOME %i \"'\\|--json|\xfe=\n|caf\xe9 \n|");
}

#[test]
#[parallel]
fn a_command_line_as_long_as_the_kernel_allows_passes_whole() {
    let word = "x".repeat(100_000);
    let counted = alice().launch(&[], r#"printf %s "$0" "$@" | wc -c"#).args([&word; 15]).succeeds();
    assert_eq!(counted, "1500000");
}

#[test]
#[parallel]
fn a_code_is_told_from_a_signal() {
    let alice = alice();
    for (script, status, exit) in [
        ("exit 137", 137, json!({ "code": 137, "signal": null, "reason": "exited" })),
        ("kill -KILL $$", 137, json!({ "code": null, "signal": 9, "reason": "signaled" })),
        ("kill -40 $$", 168, json!({ "code": null, "signal": 40, "reason": "signaled" })),
        ("exit 255", 255, json!({ "code": 255, "signal": null, "reason": "exited" })),
    ] {
        assert_eq!(alice.launch(&[], script).run().status, status);
        let seat = alice.detached(&[], script);
        assert_eq!(seat.command("wait", &[]).run().status, status);
        assert_eq!(seat.command("attach", &[]).run().status, status);
        let ended = seat.status();
        assert_eq!((&ended["state"], &ended["exit"]), (&json!("exited"), &exit));
        assert!(
            ended["usage"]["cpu_usec"].as_u64() > Some(0)
                && ended["ended_at"].is_string()
                && ended["started_at"].is_string()
        );
    }
}

#[test]
#[parallel]
fn with_no_command_a_person_gets_a_shell_and_can_detach_and_come_back_by_name() {
    let alice = alice();
    let mut first = Terminal::sized(alice.seat(&["launch", "--name", "shell"]), 100, 30);
    first.expect("Ctrl-^ detaches");
    first.expect("$ ");
    first.type_in("kept=$((6 * 7)); stty size; tty\r");
    first.expect("30 100\r\n/dev/pts/0");
    first.type_in("\x1e");
    assert_eq!(first.finish(), 0);

    let mut second = Terminal::sized(alice.seat(&["attach", "shell"]), 90, 20);
    second.expect(&format!("shell is {}", alice.status("shell")["handle"].as_str().unwrap()));
    second.expect("detaches");
    second.type_in("stty size; echo $kept > /dev/stderr; exit 3\r");
    second.expect("20 90\r\n42");
    assert_eq!(second.finish(), 3);
}

#[test]
#[parallel]
fn logs_follow_a_seat_to_its_end_and_outlast_it() {
    let seat = alice().detached(&[], "echo one; until [ -e go ]; do sleep 0.02; done; echo two");
    let mut follower = Terminal::open(seat.command("logs", &["-f"]));
    follower.expect("one");
    seat.touch("go");
    follower.expect("two");
    assert_eq!(follower.finish(), 0);
    assert_eq!(seat.command("logs", &[]).succeeds().split_whitespace().collect::<Vec<_>>(), ["one", "two"]);
}

#[test]
#[parallel]
fn a_log_keeps_its_newest_output_and_never_passes_its_cap() {
    let seat = alice().detached(&[], "head -c 40000000 /dev/zero | tr '\\0' x; echo; echo last");
    seat.command("wait", &[]).succeeds();
    let files = fs::read_dir(seat.text("log")).unwrap().flatten().filter(|file| file.file_name() != "receipt.json");
    let size: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
    assert!((12 << 20..=16 << 20).contains(&size), "{size}");
    let logs = seat.command("logs", &[]).run();
    assert!(logs.text().ends_with("last") && logs.stderr.contains("older output is gone"));
}

#[test]
#[parallel]
fn the_authority_is_activated_watched_and_logs_to_the_journal() {
    let seat = alice().detached(&[], "exit 3");
    assert_eq!(property("seat-authority.service", "TriggeredBy"), "seat-authority.socket");
    assert_ne!(property("seat-authority.service", "WatchdogTimestampMonotonic"), "0");
    assert_eq!(["TasksMax", "CPUWeight", "IOWeight"].map(|name| property("agent.slice", name)), ["16384", "20", "20"]);
    let journal = format!("journalctl --output cat SEAT_HANDLE={}", seat.handle);
    eventually("the journal had the end", || root_shell(&journal).contains("exited: status 3"));
}
