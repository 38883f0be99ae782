//! A night's work: thirty unruly agents, with the watch and the authority killed all along.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use crate::support::*;
use crate::tasks::Owner;

/// Every run first commits, and says which commit that was.
const OPENING: &str = "echo $SEAT_RUN >> $SEAT_TASK; git add .; git commit -qm $SEAT_TASK; echo made $(git rev-parse HEAD); first() { [ $SEAT_RUN = 1 ]; }";

/// The kind, how many there are of it, what it does next, and how it must end.
const AGENTS: [(&str, usize, &str, &str); 10] = [
    ("good", 7, "sleep 0.3", "landed"),
    ("forgetful", 4, "echo loose > $SEAT_TASK-loose", "landed"),
    ("crashing", 3, "! first || kill -SEGV $$", "landed"),
    ("hanging", 3, "! first || sleep 600", "landed"),
    ("limited", 3, "! first || exec seat task later 1s", "landed"),
    ("clashing", 2, "if first; then echo $SEAT_TASK > b; else git merge -q -X ours $SEAT_BASE; fi", "landed"),
    ("asking", 2, "seat task ask 'May I?'; sleep 600", "needs-you asked"),
    ("doomed", 2, "echo it is no use; exit 3", "needs-you same-failure"),
    ("frozen", 2, "sleep 600", "needs-you tripped"),
    ("breaking", 2, "touch bad", "needs-you branch-red"),
];

#[test]
fn thirty_tasks_end_landed_or_needing_a_person_with_no_commit_lost_and_no_two_runs_at_once() {
    let owner = Owner::new("jobs = 6\nland = true\nidle = '2s'");
    owner.0.shell("echo \"land.check = 'test ! -e bad'\" > .seat.toml; git add .; git commit -qm check");
    let tasks = AGENTS
        .iter()
        .flat_map(|&(kind, count, script, end)| (0..count).map(move |number| (format!("{kind}{number}"), script, end)));
    let mut tasks: Vec<_> = tasks.collect();
    tasks.sort_by_key(|(name, ..)| name.chars().last());
    tasks.iter().for_each(|(name, script, _)| owner.add(name, &[], &format!("{OPENING}; {script}")));

    let (mut watches, deadline) = ([owner.watch(), owner.watch()], Instant::now() + 2 * DEADLINE);
    let states = || {
        owner
            .task(&["list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["state"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    for (kills, random) in noise(10_000).into_iter().enumerate() {
        std::thread::sleep(Duration::from_millis(100 + 4 * u64::from(random)));
        match random % 5 {
            0 => drop(root_shell("systemctl kill --signal KILL seat-authority.service || true")),
            which => watches[usize::from(which % 2)] = owner.watch(),
        }
        let open: Vec<_> = states().into_iter().filter(|state| state != "landed" && state != "needs-you").collect();
        if open.is_empty() {
            assert!(kills > 10);
            break;
        }
        // The last failures have nothing left to move the base for them.
        open.iter().all(|state| state == "failed").then(|| owner.move_base());
        assert!(Instant::now() < deadline, "{}", owner.task(&["list"]).succeeds());
    }
    drop(watches);

    let seats = owner.0.seat(&["list", "--all", "--json"]).json();
    for (name, _, end) in &tasks {
        assert!(owner.standing(name).starts_with(end), "{}", owner.show(name));
        let runs: Vec<_> =
            seats.as_array().unwrap().iter().filter(|seat| seat["name"] == format!("task-{name}")).collect();
        let time = |seat: &Value, field: &str| seat[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        assert!(runs.windows(2).all(|pair| time(pair[0], "ended_at") <= time(pair[1], "created_at")), "{name}");
        let place = if *end == "landed" { "main".to_owned() } else { format!("seat/task-{name}") };
        for run in &runs {
            let log = owner.0.seat(&["logs", run["handle"].as_str().unwrap()]).succeeds();
            for commit in log.lines().filter_map(|line| line.strip_prefix("made ")) {
                owner.0.shell(&format!("git merge-base --is-ancestor {commit} {place}"));
            }
        }
    }
    assert_eq!(
        owner.0.shell("git status --short; test ! -e bad; cat forgetful?-loose | wc -l; git fsck --no-dangling"),
        "4"
    );
}
