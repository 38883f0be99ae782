//! A failure, and a `kill -9`, after every mutation.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use super::*;

const INJECTED: &str = "a fault was injected";

/// Breaks `command` after its first mutation, then its second, and so on until it runs through.
/// `check` is told how each run went, and leaves the host as it was before.
fn at_every_mutation(kind: &str, command: impl Fn() -> Command, mut check: impl FnMut(&Ran)) -> usize {
    (1..)
        .take_while(|number| {
            // Its standard error closes only once the guardian has finished too.
            let ran = command().env("SEAT_FAULT", format!("{kind}:{number}")).run();
            println!("{number}: {ran:?}");
            check(&ran);
            ran.stderr.contains(INJECTED)
        })
        .count()
}

fn installer(name: &str) -> Command {
    let mut command = build(name);
    command.arg("install");
    command
}

fn first_install(kind: &str) {
    wipe();
    let new = install_build("one");
    seatctl(&["uninstall"]).succeeds();
    let count = at_every_mutation(
        kind,
        || installer("one"),
        |ran| {
            let is_new = if kind == "fail" { ran.status == 0 } else { active().is_some() };
            assert_runs(is_new.then_some(&new));
            build("one").arg("uninstall").succeeds();
            assert!(!Path::new(BASE).exists() || !is_new);
            root_shell(&format!("rm -rf {BASE}"));
        },
    );
    assert!(count > 40, "{count}");
}

fn upgrade(kind: &str) {
    wipe();
    let (new, older, old) = (install_build("two"), install_build("zero"), install_build("one"));
    let seat = User::named("alice").detached(&[], "read line; exit $line");
    let count = at_every_mutation(
        kind,
        || installer("two"),
        |ran| {
            let is_new = if kind == "fail" { ran.status == 0 } else { active() == Some(new.clone()) };
            assert_runs(Some(if is_new { &new } else { &old }));
            let previous = fs::read_link(Path::new(BASE).join("previous")).unwrap();
            assert!(previous.ends_with(if is_new { &old } else { &older }));
            if is_new {
                assert_eq!((install_build("zero"), install_build("one")), (older.clone(), old.clone()));
            }
            root_shell(&format!("rm -rf {BASE}/versions/{{.partial,{new}}}"));
        },
    );
    assert!(count > 25, "{count}");
    seat.command("send", &["9", "--enter"]).succeeds();
    assert_eq!(seat.command("wait", &[]).run().status, 9);
}

#[test]
fn a_first_install_that_fails_after_any_mutation_leaves_all_or_nothing() {
    first_install("fail");
}

#[test]
fn a_first_install_that_is_killed_after_any_mutation_leaves_all_or_nothing() {
    first_install("kill");
}

#[test]
fn an_upgrade_that_fails_after_any_mutation_leaves_the_old_or_the_new() {
    upgrade("fail");
}

#[test]
fn an_upgrade_that_is_killed_after_any_mutation_leaves_the_old_or_the_new() {
    upgrade("kill");
}

/// Starts `command`, and returns once it has stopped after the mutation whose name ends in `at`.
pub fn stopped_after(at: &str, mut command: Command) -> std::process::Child {
    let mut child = command.env("SEAT_FAULT", format!("stop:{at}")).start();
    assert!(
        BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains(INJECTED)),
        "{at}"
    );
    child
}

/// Kills the guardian too, as when a whole login is killed.
fn crash_after(at: &str, command: Command) {
    let mut child = stopped_after(at, command);
    let [guardian] = processes(&["seatctl", "recover"])[..] else { panic!("one guardian") };
    signal(guardian, Signal::KILL);
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn the_next_run_undoes_an_install_and_finishes_an_uninstall_that_nobody_outlived() {
    wipe();
    let steps = ["/journal", "/active", "daemon-reload", "restart seat-authority.service"];
    for at in [&steps[..], &["/usr/local/bin/seat", "wants/seat-authority.socket"]].concat() {
        crash_after(at, installer("one"));
        assert_files_are_of(active().as_deref());
        assert!(build("one").arg("uninstall").run().stderr.contains("undid an install"));
        assert_runs(None);
    }
    let old = install_build("one");
    for at in [&steps[..], &["/previous"]].concat() {
        crash_after(at, installer("two"));
        assert_files_are_of(active().as_deref());
        assert!(findings(seatctl(&["doctor", "--repair"]), "install").starts_with("repaired: an install"));
        assert_runs(Some(&old));
    }
    for at in ["/journal", "/active", "/usr/local/bin/seat", "daemon-reload"] {
        install_build("one");
        crash_after(at, seatctl(&["uninstall"]));
        assert!(build("one").arg("uninstall").run().stderr.contains("finished an uninstall"));
        assert_runs(None);
    }
}

#[test]
fn installers_at_once_take_turns() {
    wipe();
    let racers: Vec<_> = ["one", "two", "one", "zero"].map(installer).iter_mut().map(Run::start).collect();
    racers.into_iter().map(Ran::of).for_each(|ran| assert_eq!(ran.status, 0, "{ran:?}"));
    assert_runs(Some(&active().unwrap()));
    assert_eq!(versions().len(), 2);
}
