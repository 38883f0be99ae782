//! `send`, `screen`, `wait`, `logs`, `exec`, and activity.

use rustix::process::Signal;
use serde_json::json;
use serial_test::parallel;

use super::{alice, bob, many};
use crate::support::*;

/// Like an agent, it takes whatever comes within 120 ms of text for more of that text.
const AGENT: &str = r#"exec python3 -c '
import os, select, time, tty
tty.setraw(0)
os.write(1, b"\x1b[?2004hready\r\n")
while True:
    time.sleep(0.2)
    got = os.read(0, 65536)
    while select.select([0], [], [], 0.12)[0]:
        got += os.read(0, 65536)
    os.write(1, repr(got).encode() + b"\r\n")
'"#;

#[test]
#[parallel]
fn text_goes_as_a_paste_and_enter_comes_apart_from_it() {
    let seat = alice().detached(&[], AGENT);
    seat.await_text("ready");
    seat.command("send", &["fix it\nnow\x1b[201~", "--enter"]).succeeds();
    seat.await_text(r"b'\\r'");
    assert_eq!(seat.command("screen", &[]).succeeds(), "ready\nb'\\x1b[200~fix it\\nnow^[201~\\x1b[201~'\nb'\\r'");
}

#[test]
#[parallel]
fn a_shell_can_be_driven_with_text_keys_and_standard_input() {
    let seat = alice().detached(&[], "PS1='$ ' exec bash --norc");
    seat.await_text(r"^\$");
    assert_eq!(seat.command("send", &["--enter"]).run_with(b"echo $((6 * 7)); sleep 600\n").status, 0);
    seat.await_text("^42$");
    seat.command("send", &["--key", "ctrl-c"]).succeeds();
    seat.await_text(r"\^C\n\$");
    seat.command("send", &["exit 5", "--key", "left", "--key", "1", "--enter"]).succeeds();
    assert_eq!(seat.command("wait", &[]).run().status, 15);
    seat.command("send", &["more"]).fails(125, "has ended");
}

#[test]
#[parallel]
fn a_large_send_arrives_whole_and_one_that_a_terminal_would_cut_is_refused() {
    let user = alice();
    let text = noise(4 << 20);
    std::fs::write(user.folder.join("text"), &text).unwrap();
    let seat = user.detached(&[], "echo lines; read; stty raw -echo; echo raw; head -c 4M | cmp - text");
    seat.await_text("lines");
    seat.command("send", &[&"x".repeat(5000)]).fails(2, "4095 bytes");
    seat.command("send", &[&"x".repeat(3000)]).succeeds();
    seat.command("send", &[&"x".repeat(3000)]).fails(2, "4095 bytes");
    seat.command("send", &["--key", "hyper-x"]).fails(2, "a key is one character");
    user.seat(&["send", seat.text("name"), "x"]).fails(2, "which generation");
    seat.command("send", &["--enter"]).succeeds();
    seat.await_text("raw");
    assert_eq!(seat.command("send", &[]).run_with(&text).status, 0);
    seat.command("wait", &[]).succeeds();
}

#[test]
#[parallel]
fn the_screen_is_plain_styled_or_json_and_outlives_the_seat() {
    let seat = alice().detached(&[], r"printf 'gone\r\e[K\e[31mred\e[m 界\n\e]2;title\a$ '; read");
    seat.await_text("red");
    for _ in ["living", "ended"] {
        assert_eq!(seat.command("screen", &[]).succeeds(), "red 界\n$");
        assert_eq!(seat.command("screen", &["--ansi"]).succeeds(), "\x1b[;31mred\x1b[m 界\n$");
        let picture = seat.command("screen", &["--json"]).json();
        assert_eq!(
            json!([picture["columns"], picture["rows"], picture["cursor"], picture["title"], picture["lines"][0]]),
            json!([80, 24, { "row": 1, "column": 2 }, "title", "red 界"])
        );
        seat.command("stop", &[]).succeeds();
    }
}

#[test]
#[parallel]
fn waiting_for_text_finds_what_scrolled_by_since_the_last_send_and_nothing_older() {
    let seat = alice().detached(&[], "echo port 8080; seq 50000; read; echo again; seq 50000; read");
    assert_eq!(seat.command("wait", &["--text", r"port \d+"]).succeeds(), "port 8080");
    seat.await_text("^50000$");
    seat.command("wait", &["--text", "^50000$", "--timeout", "0"]).succeeds();
    seat.command("send", &["--key", "enter"]).succeeds();
    seat.await_text("again");
    seat.command("wait", &["--text", "^50000$", "--new"]).succeeds();
    seat.command("wait", &["--text", "port", "--timeout", "0.3"]).fails(124, "has not printed /port/ yet");
    seat.command("send", &["x"]).succeeds();
    seat.command("wait", &["--text", "^4999", "--new", "--timeout", "0.3"]).fails(124, "has not printed");
    seat.command("wait", &["--text", "("]).fails(2, "unclosed group");
    let waiting = seat.command("wait", &["--text", "never"]).start();
    seat.command("send", &["--key", "enter"]).succeeds();
    assert_eq!(Ran::of(waiting).status, 125);
    seat.await_text("50000");
    seat.command("wait", &["--text", "port"]).fails(125, "ended");
}

#[test]
#[parallel]
fn logs_are_plain_or_raw_and_can_be_cut_by_lines_or_time() {
    let seat =
        alice().detached(&[], r"seq 100000; printf '\e[1mbold\e[m 1%%\r\e[Kdone\n'; read -s; printf 'new\n\e[6n\a$ '");
    seat.await_text("done");
    std::thread::sleep(std::time::Duration::from_millis(5));
    let between = jiff::Timestamp::now().to_string();
    let following = seat.command("logs", &["--follow", "--tail", "200000"]).start();
    seat.command("send", &["--enter"]).succeeds();
    let followed = Ran::of(following).text();
    assert_eq!(followed, seat.command("logs", &[]).succeeds());
    assert!(followed.starts_with("1\n2\n") && followed.contains("\n100000\ndone\nnew\n$"));
    assert!(seat.command("logs", &["--tail", "4"]).succeeds().starts_with("100000\ndone\nnew\n$"));
    assert_eq!(seat.command("logs", &["--tail", "0"]).succeeds(), "");
    assert!(seat.command("logs", &["--raw", "--since", &between]).succeeds().starts_with("new\r\n\x1b[6n\x07$"));
    assert_eq!(seat.command("logs", &["--since", "1h"]).succeeds(), followed);
    seat.command("logs", &["--since", "soon"]).fails(2, "expected a duration");
}

#[test]
#[parallel]
fn exec_runs_inside_the_same_confinement_with_its_own_streams_and_status() {
    let user = alice();
    const LOOK: &str =
        "id -u; cat /proc/self/cgroup /tmp/mark; readlink /proc/self/ns/{mnt,pid}; pwd; echo $SECRET; ulimit -u
                        grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status";
    let seat = user
        .detached(&["--env", "SECRET=s"], &format!("echo mark > /tmp/mark; ({LOOK}) > seen; echo ready; sleep 600"));
    seat.await_text("ready");
    let exec = |script: &str| seat.command("exec", &["--", "bash", "-c", script]);
    assert_eq!(exec(LOOK).succeeds(), user.shell("cat seen"));

    let ran = exec("cat; echo oops >&2; exit 7").run_with(&noise(3 << 20));
    assert!((ran.status, &ran.stderr[..]) == (7, "oops\n") && ran.stdout == noise(3 << 20));
    many(40, 20, |number| assert_eq!(exec(&format!("sleep 600 & echo {number}")).succeeds(), number.to_string()));
    seat.command("exec", &["--", "no-such-program"]).fails(127, "no-such-program");
    bob().seat(&["exec", &seat.handle, "true"]).fails(125, "no seat");

    let mut terminal = Terminal::sized(exec("stty size; read; stty size; kill $$"), 100, 30);
    terminal.expect("30 100");
    terminal.resize(90, 20);
    terminal.read(std::time::Duration::from_millis(300));
    terminal.type_in("\r");
    terminal.expect("20 90");
    assert_eq!(terminal.finish(), 143);
    assert_eq!(seat.command("logs", &[]).succeeds(), "ready");
}

#[test]
#[parallel]
fn an_exec_ends_with_its_client_or_its_seat_and_is_refused_while_paused() {
    let seat = alice().detached(&[], "sleep 600");
    let start = |seconds| {
        let child = seat.command("exec", &["sleep", seconds]).start();
        eventually("it ran", || processes(&["sleep", seconds]).len() == 1);
        child
    };
    let killed = start("7001");
    signal(killed.id(), Signal::KILL);
    assert_eq!(Ran::of(killed).status, -9);
    eventually("it was gone", || processes(&["sleep", "7001"]).is_empty());

    let stopped = start("7002");
    seat.command("pause", &[]).succeeds();
    seat.command("exec", &["true"]).fails(125, "paused");
    seat.command("stop", &[]).succeeds();
    assert_eq!(Ran::of(stopped).status, 143);
}

#[test]
#[parallel]
fn activity_is_what_the_program_reports_attached_or_not() {
    let seat =
        alice().detached(&[], r#"while read state; do sleep 0.2; printf '\e]7501;state=%s:msg=aGk=\e\\' $state; done"#);
    let mut terminal = None;
    for state in ["blocked", "working", "idle", "done", "blocked"] {
        seat.command("send", &[state, "--enter"]).succeeds();
        // The state from before the send is in the list too, and must not be taken.
        assert_eq!(seat.command("wait", &["--activity", "blocked,working,idle,done"]).succeeds(), state);
        eventually_equal(state, || seat.status()["activity"].as_str().unwrap().to_owned());
        terminal.get_or_insert_with(|| seat.attach(&[]));
    }
    assert_eq!(seat.status()["message"], "hi");
    let list = seat.owner.seat(&["list"]).succeeds();
    assert!(list.lines().any(|line| line.contains(&seat.handle) && line.contains("blocked")), "{list}");
    seat.command("wait", &["--activity", "idle", "--timeout", "0.2"]).fails(124, "has not become idle");
}

#[test]
#[parallel]
fn without_reports_activity_comes_from_output_and_cpu() {
    let seat = alice().detached(&[], "read -s; until [ -e stop ]; do :; done; read -s");
    assert_eq!(seat.launched["activity"], "working");
    seat.command("wait", &["--activity", "idle"]).succeeds();
    seat.command("send", &["--enter"]).succeeds();
    seat.command("wait", &["--activity", "working"]).succeeds();
    seat.touch("stop");
    seat.command("wait", &["--activity", "idle"]).succeeds();
    seat.command("send", &["--enter"]).succeeds();
    assert_eq!(seat.command("wait", &["--activity", "done"]).succeeds(), "done");
    seat.command("wait", &["--activity", "blocked"]).fails(125, "ended, and had not become blocked");
}

#[test]
#[parallel]
fn text_that_a_seat_chose_never_reaches_a_terminal_as_control_codes() {
    let script = "printf '\\e]2;a\\xc2\\x9b2Jb\\a\\e]7501;state=idle:msg=%s\\a\\xc2\\x9b\\x9b\\a\\eP+q\\e\\\\end' \
                  $(printf '\\e]52;c;x\\a\\n' | base64); sleep 600 # \x1b[2J";
    let seat = alice().detached(&[], script);
    seat.command("wait", &["--activity", "idle"]).succeeds();
    seat.await_text("end");
    eventually("the message was known", || seat.status()["message"] == "\x1b]52;c;x\x07\n");
    let mut commands = vec![seat.owner.seat(&["list"]), seat.owner.seat(&["list", "--json"])];
    commands.extend(["status", "logs", "screen"].map(|verb| seat.command(verb, &[])));
    for mut command in commands {
        let shown = String::from_utf8(command.run().stdout).unwrap();
        assert!(!shown.is_empty() && !shown.contains(|shown: char| shown.is_control() && shown != '\n'), "{shown:?}");
    }
}

#[test]
#[parallel]
fn ctrl_c_does_not_wait_behind_text_that_a_hung_program_has_not_read() {
    let seat = alice().detached(&[], "stty -icanon; echo ready; exec sleep 600");
    seat.await_text("ready");
    seat.command("send", &["hello", "--enter"]).succeeds();
    seat.command("send", &["--key", "ctrl-c"]).succeeds();
    assert_eq!(seat.command("wait", &["--timeout", "20"]).run().status, 130);
}

#[test]
#[parallel]
fn following_a_log_ends_when_its_reader_leaves() {
    let seat = alice().detached(&[], "echo ready; sleep 600");
    assert_eq!(seat.owner.shell(&format!("seat logs -f {} | grep -m1 ready", seat.handle)), "ready");
}
