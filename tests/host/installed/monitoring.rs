//! `seat top`, `seat events`, `seatctl report` and `seatctl metrics`.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::{Value, json};
use serial_test::{parallel, serial};

use crate::support::*;

fn owner(name: &str) -> User {
    install();
    User::create(name)
}

#[test]
#[parallel]
fn top_puts_who_needs_a_person_first_and_attaches_pauses_and_stops() {
    let user = owner("watcher");
    let calm = user.detached(&["--name", "calm"], "echo calm-screen; cat");
    let asking = user
        .detached(&["--name", "asking"], "printf 'asking-screen\\n\\e]7501;state=blocked:msg=TWF5IEk/\\e\\\\'; cat");
    asking.command("wait", &["--activity", "blocked"]).succeeds();
    let tmux = Tmux::running(&user, "NO_COLOR=1 seat top; echo left $?; sleep 600");
    tmux.await_text("asking-screen");
    let lines: Vec<_> = tmux.text().lines().map(str::to_owned).collect();
    assert!(
        lines[0].contains("seats ")
            && lines[2].starts_with("asking ! blocked")
            && lines[2].contains("May I?")
            && lines[3].starts_with("calm"),
        "{lines:#?}"
    );
    let styled = tmux.run(&["capture-pane", "-p", "-e"]);
    assert!(!styled.contains("[38;") && !styled.contains("[31m"));

    let press = |keys: &[&str]| tmux.run(&[&["send-keys"], keys].concat());
    press(&["j"]);
    tmux.await_text("calm-screen");
    calm.command("send", &["live-preview", "--enter"]).succeeds();
    tmux.await_text("live-preview");
    press(&["Enter"]);
    eventually("the seat had the terminal", || tmux.text().starts_with("calm-screen"));
    press(&["typed", "Enter", "C-^"]);
    tmux.await_text("STATE");
    calm.await_log("typed");

    press(&["p"]);
    eventually("it was shown as paused", || tmux.text().contains("calm     paused"));
    press(&["s", "n", "p"]);
    eventually("it was resumed", || calm.status()["state"] == "running");
    tmux.run(&["resize-window", "-x", "130", "-y", "10"]);
    eventually("the columns followed", || tmux.text().contains("BRANCH  "));
    press(&["s"]);
    tmux.await_text(&format!("stop {}? y/n", calm.handle));
    press(&["y"]);
    eventually("it was stopped", || calm.status()["exit"]["reason"] == "stopped");
    tmux.run(&["resize-window", "-x", "2", "-y", "2"]);
    tmux.run(&["resize-window", "-x", "80", "-y", "24"]);
    press(&["q"]);
    tmux.await_text("left 0");
}

#[test]
#[serial]
fn a_follower_misses_nothing_through_a_restart_or_is_told_what_it_missed() {
    let (user, other) = (owner("follower"), User::named("bob"));
    let mut follower = user.seat(&["events", "--follow", "--json", "--since", "0"]).start();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    eventually("it had connected", || wake_ups(follower.id()) > 0);
    let seat = user.detached(&[], "read line; exit 4");
    let started = next();
    assert_eq!((&started["kind"], &started["handle"]), (&json!("started"), &json!(seat.handle)));

    other.launch(&[], "true").succeeds();
    root_shell("systemctl kill --signal KILL seat-authority.service");
    seat.command("send", &["--key", "enter"]).succeeds();
    let ended = next();
    assert_eq!((&ended["kind"], &ended["exit"]["code"]), (&json!("exited"), &json!(4)));
    let after = |cursor: &Value| user.seat(&["events", "--json", "--after", &cursor.to_string()]).json();
    assert_eq!(after(&started["cursor"]), json!([ended]));
    drop(lines);
    assert_eq!(Ran::of(follower).status, 0);

    root_shell(&format!(
        "sqlite3 -cmd '.timeout 5000' /var/lib/seat/ledger.sqlite 'DELETE FROM events WHERE id < {}'",
        ended["cursor"]
    ));
    let told = after(&started["cursor"]);
    assert_eq!((&told[0]["kind"], &told[1]), (&json!("missed"), &ended));
}

#[test]
#[parallel]
fn a_report_adds_up_an_owners_runs_and_failures() {
    let user = owner("counted");
    for (options, script) in
        [(&[][..], "true"), (&[], "exit 1"), (&[], "kill -9 $$"), (&["--timeout", "50ms"], "sleep 600")]
    {
        user.launch(options, script).run();
    }
    user.seat(&["launch", "no-such-program"]).run();
    let report = user.seatctl(&["report", "--json", "--since", "7d"]).json();
    let failures = json!({ "command-not-found": 1, "nonzero-status": 1, "signaled": 1, "timeout": 1 });
    assert_eq!(
        (report.as_array().unwrap().len(), &report[0]["runs"], &report[0]["failures"]),
        (1, &json!(5), &failures)
    );
    assert!(root_shell("seatctl report").lines().any(|line| line.starts_with("counted") && line.contains("timeout 1")));
    assert_eq!(user.seatctl(&["report", "--json", "--since", "0"]).succeeds(), "[]");
}

#[test]
#[serial]
fn promtool_accepts_the_metrics_and_the_alerts_and_a_waiter_shows_in_them() {
    let user = owner("measured");
    let _settings = HostSettings::write("[admission]\nmax_seats_per_owner = 1");
    let _seats = [user.detached(&[], "sleep 600"), user.detached(&["--queue"], "true")];
    let metrics = root_shell("seatctl metrics") + "\n";
    assert!(metrics.contains("seat_waiters{queue=\"seats\"} 1\n") && metrics.ends_with("# EOF\n"), "{metrics}");
    let rules = include_str!("../../../examples/alerts.yml");
    for (arguments, input) in [(&["metrics"][..], &metrics[..]), (&["rules", "/dev/stdin"], rules)] {
        let ran = Command::new("promtool").arg("check").args(arguments).run_with(input.as_bytes());
        assert_eq!(ran.status, 0, "{ran:?}");
    }
    assert!(
        ["seat_oldest_waiter_age_seconds", "seat_draining", "seat_recent_events{kind=\"lock-rotated\"}"]
            .iter()
            .all(|name| metrics.contains(name) && rules.contains(name))
    );
}

#[test]
#[parallel]
fn the_example_orchestrator_runs_jobs_through_a_stock_client() {
    let said = owner("conductor").command("/mnt/build/orchestrator").args(["sleep 0.3", "exit 3"]).succeeds();
    let mut lines: Vec<_> = said.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["exit 3: \"exited\" 3", "sleep 0.3: \"exited\" 0"]);
}
