//! Adding tasks, and each way in which a run can end.

use rustix::process::Signal;

use super::*;

#[test]
fn tasks_run_in_order_with_their_prompts_and_what_they_forget_is_committed() {
    let owner = Owner::new("");
    let lines = r#"{"name": "one", "prompt": "-n $(touch no) \"é\"", "command": ["sh", "-c", "printf %s \"$1\" > said", "-", "{}"]}
        {"name": "two", "after": ["one"], "command": ["sh", "-c", "cp said again; git add .; git commit -qm two; git checkout -q --detach; : > late"]}"#;
    let ran = owner.task(&["add"]).run_with(lines.as_bytes());
    assert!(ran.text() == "one\ntwo" && ran.stderr.contains("no watch is running"), "{ran:?}");
    owner.assert_stands("two", "waiting 0", "it comes after one");
    owner.until_idle();
    assert_eq!(owner.0.shell("git show seat/task-two:again seat/task-two:late"), " -n $(touch no) \"é\"");
    assert_eq!(owner.0.shell("git log --format=%s seat/task-two | cut -c 1-4"), "wip:\ntwo\nwip:\nfirs");
    assert!(owner.task(&["list"]).succeeds().starts_with("DONE\n  one  on seat/task-one"));

    let refused =
        owner.task(&["add"]).run_with(b"{\"command\": [\"true\"]}\n{\"command\": [\"true\"], \"after\": [\"nope\"]}");
    assert!(refused.status == 2 && refused.stderr.contains("line 2: there is no task \"nope\""), "{refused:?}");
    owner.adding("one", &[], "true").fails(125, "already");
    owner.adding("x", &["--with=--env=KEY=secret"], "true").fails(2, "stores no value");
    owner.adding("x", &["--with=--memory=lots"], "true").fails(2, "expected a size");
    assert_eq!(owner.task(&["list", "--json"]).json().as_array().unwrap().len(), 2);
}

#[test]
fn uncommitted_changes_in_its_scope_refuse_a_task_and_overlapping_scopes_take_turns() {
    let owner = Owner::new("");
    owner.0.shell("echo edited >> src/a");
    owner.adding("x", &[], "true").fails(125, "uncommitted changes in src/a");
    owner.adding("x", &["--scope", "./src/"], "true").fails(125, "uncommitted changes in src/a");
    owner.adding("x", &["--scope", "../elsewhere"], "true").fails(2, "outside this checkout");
    owner.add("wide", &["--scope", "src", "--allow-dirty"], "echo up; sleep 600");
    owner.add("narrow", &["--scope", "src/a", "--base", "main"], "true");
    owner.task(&["add", "--name", "broken", "--scope", "b", "no-such-program"]).succeeds();
    owner.add("free", &["--allow-dirty"], "true");
    owner.add("behind", &["--scope", "b", "--after", "wide"], "true");
    let _watches = [owner.watch(), owner.watch()];
    owner.await_standing("free", "done 1");
    eventually("it could not start", || owner.standing("broken").starts_with("needs-you cannot-start"));
    owner.await_standing("wide", "running 1");
    owner.assert_stands("narrow", "waiting 0", "its scope overlaps that of wide");

    owner.task(&["drop", "wide"]).succeeds();
    assert_eq!(owner.0.status("task-wide")["exit"]["reason"], "stopped");
    owner.await_standing("narrow", "done 1");
    owner.await_standing("behind", "needs-you dependency 0");
}

#[test]
fn a_failure_is_retried_twice_and_only_on_a_new_base_and_the_same_one_only_once() {
    let owner = Owner::new("");
    owner.add(
        "varied",
        &[],
        "git merge-base --is-ancestor $SEAT_BASE HEAD; echo $SEAT_RUN >> runs; echo broke $(tr 123 abc < runs); exit 1",
    );
    owner.add("same", &[], "echo broke after $RANDOM ms; exit 1");
    for (varied, same) in [
        ("failed 1", "failed 1"),
        ("failed 2", "needs-you same-failure 2"),
        ("needs-you out-of-retries 3", "needs-you same-failure 2"),
    ] {
        for _ in 0..2 {
            owner.until_idle();
            owner.assert_stands("varied", varied, "status 1: broke a");
            owner.assert_stands("same", same, "broke after");
        }
        owner.move_base();
    }
    assert_eq!(owner.0.shell("git show seat/task-varied:runs"), "1\n2\n3");
    assert!(owner.task(&["list"]).succeeds().starts_with("NEEDS YOU"));
    owner.task(&["retry", "same"]).succeeds();
    owner.until_idle();
    owner.assert_stands("same", "failed 3", "once main moves");
}

#[test]
fn a_fault_of_the_environment_is_a_hold_that_spends_no_retry_and_lifts_by_itself() {
    let owner = Owner::new("preflight = 'cat ~/ready'");
    owner.0.shell("git remote add origin ~/remote");
    owner.add("plain", &[], "true");
    owner.add("quota", &[], "[ $SEAT_RUN = 3 ] || { [ $SEAT_RUN = 2 ] && exec seat task later 1h; exit 75; }");
    let _watch = owner.watch();
    let await_hold = |why: &str| {
        eventually(why, || {
            ["plain", "quota"].iter().all(|name| owner.show(name)["reason"].as_str().unwrap().contains(why))
        })
    };
    await_hold("the preflight failed");
    owner.assert_stands("plain", "held 0", "ready: No such file");
    owner.0.shell("touch ~/ready");
    await_hold("cannot tell what origin has");
    owner.0.shell("git init --quiet --bare ~/remote");
    owner.await_standing("plain", "done 1");
    eventually("it said when", || owner.show("quota")["reason"].as_str().unwrap().contains("back in 59m"));
    owner.task(&["retry", "--held"]).succeeds();
    owner.await_standing("quota", "done 3");
    assert_eq!(owner.show("quota")["retries"], 0);
}

#[test]
fn a_watch_that_changes_nothing_stops_and_names_what_it_waited_on() {
    let owner = Owner::new("preflight = 'echo no network; false'\nstall = '1s'");
    owner.add("stuck", &[], "true");
    owner.task(&["watch"]).fails(75, "nothing has changed for 1s: stuck held: the preflight failed");
}

#[test]
fn breakers_stop_a_run_and_a_third_trip_or_stranding_needs_a_person() {
    let owner = Owner::new("jobs = 8\nidle = '1s'\nstart_deadline = '5s'");
    owner.add("slow", &["--timeout", "300ms"], "while echo on; do sleep 0.1; done");
    owner.add("hot", &["--cpu-budget", "300ms"], "while :; do :; done");
    owner.add("quiet", &[], "echo once; exec sleep 600");
    owner.add("dead", &[], "exec sleep 600");
    owner.until_idle();
    owner.assert_stands("slow", "needs-you tripped 3", "time budget of 300ms");
    owner.assert_stands("hot", "needs-you tripped 3", "CPU budget of 300ms");
    owner.assert_stands("quiet", "needs-you tripped 3", "silent and idle for 1s");
    owner.assert_stands("dead", "failed 1", "no sign of life within 5s");

    let owner = Owner::new("");
    owner.add("lost", &[], "echo $SEAT_RUN > run-$SEAT_RUN; : > .git/index.lock; echo up; sleep 600");
    for run in 1..=3 {
        // A watch that dies leaves the run to the next.
        let watch = owner.watch();
        owner.await_standing("lost", &format!("running {run}"));
        drop(watch);
        let seat = owner.0.adopt(owner.0.status("task-lost"));
        seat.await_text("up");
        signal(seat.status()["keeper_pid"].as_u64().unwrap() as u32, Signal::KILL);
    }
    owner.until_idle();
    owner.assert_stands("lost", "needs-you stranded 3", "its keeper died");
    assert_eq!(owner.0.shell("git show seat/task-lost:run-{1,2,3}"), "1\n2\n3");
}

#[test]
fn a_question_parks_its_task_and_the_next_run_gets_the_answer() {
    let owner = Owner::new("");
    owner.add(
        "unsure",
        &["--prompt", "Paint it."],
        "[ $SEAT_RUN = 2 ] || { seat task ask 'Which colour?'; sleep 600; }; echo \"$0\" > told",
    );
    owner.until_idle();
    owner.assert_stands("unsure", "needs-you asked 1", "Which colour?");
    assert!(owner.task(&["list"]).succeeds().contains("-> seat task note unsure"));
    let checkout = owner.0.status("task-unsure")["workspace"].as_str().unwrap().to_owned();
    assert!(
        owner
            .0
            .seat(&["worktree", "reap", "--older-than", "0", &checkout])
            .succeeds()
            .contains("the task unsure needs it")
    );

    owner.task(&["note", "unsure", "Blue."]).succeeds();
    owner.until_idle();
    assert_eq!(
        owner.0.shell("git show seat/task-unsure:told"),
        "Paint it.\n\nYou asked: Which colour?\n\nThe owner says: Blue."
    );
    owner.task(&["ask", "Anyone?"]).fails(2, "only a task's run");
}

#[test]
fn a_half_deleted_tree_stays_off_the_branch_and_a_rewrite_loses_no_commit() {
    let owner = Owner::new("");
    owner.0.shell("touch c d e; git add .; git commit -qm more");
    owner.add("wreck", &[], "rm -r src b c d e; echo kept > new");
    owner.add(
        "amend",
        &[],
        "echo $SEAT_RUN > run; [ $SEAT_RUN = 1 ] || git commit --quiet --amend --all --message better",
    );
    owner.until_idle();
    owner.assert_stands("wreck", "failed 1", "refs/seat/harvest/");
    assert_eq!(
        owner.0.shell(
            "git diff main seat/task-wreck; git show $(git for-each-ref --format='%(refname)' refs/seat/harvest):new"
        ),
        "kept"
    );

    let first = owner.0.shell("git rev-parse seat/task-amend");
    owner.task(&["retry", "amend"]).succeeds();
    owner.until_idle();
    assert_eq!(
        owner.0.shell(&format!("git merge-base --is-ancestor {first} seat/task-amend; git show seat/task-amend:run")),
        "2"
    );
}

#[test]
fn work_in_a_nested_repository_reaches_the_branch_and_work_that_cannot_is_no_success() {
    let owner = Owner::new("");
    let commit = "git add .; git -c user.name=a -c user.email=a@example.org commit -qm a";
    owner.add("unborn", &[], "git init -q app; echo 1 > app/file");
    owner.add("nested", &[], &format!("git init -q app; echo 2 > app/file; (cd app; {commit}); {commit}"));
    owner.add("side", &[], &format!("git switch -qc feature; touch file; {commit}; git switch -q -"));
    owner.add("both", &["--after", "unborn", "--after", "nested"], "true");
    owner.until_idle();
    assert_eq!(owner.0.shell("git show seat/task-{unborn,nested}:app/file"), "1\n2");
    owner.assert_stands("side", "failed 1", "refs/seat/incoming/feature");
    owner.assert_stands("both", "failed 1", "the work that it comes after conflicts");
}
