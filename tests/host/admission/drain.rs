//! `seatctl drain`.

use super::*;

#[test]
fn a_drain_closes_the_host_for_good_waits_stops_the_rest_and_reports_each_end() {
    let (alice, root, _settings) = (user("alice"), user("root"), HostSettings::write("[admission]\nmax_seats = 2"));
    let finishing = alice.detached(&[], "until [ -e go ]; do sleep 0.02; done; exit 3");
    let endless = user("bob").detached(&[], "trap 'exit 4' TERM; sleep 600 & wait");
    let (queued, attended) = (enqueue(&alice, &[], "exit 5"), alice.launch(&[], "true").start());
    await_queue_length(2);
    alice.seatctl(&["drain"]).fails(125, "only root");

    let drain = root.seatctl(&["drain", "--timeout", "3"]).start();
    let turned_away = Ran::of(attended);
    assert!(turned_away.status == 75 && turned_away.stderr.contains("draining"), "{turned_away:?}");
    finishing.command("restart", &[]).fails(75, "draining");
    finishing.touch("go");
    let drained = Ran::of(drain);
    let ends = format!(
        "{} of alice: exited (status 3)\n{} of bob: exited (status 4, stopped)",
        finishing.handle, endless.handle
    );
    assert_eq!((drained.status, drained.text()), (0, ends));
    assert!(drained.stderr.contains("waiting for 2 seats"), "{drained:?}");

    root_shell("systemctl restart seat-authority.service");
    let refused = alice.launch(&["--queue", "--json"], "true").run();
    assert!(refused.status == 75 && refused.text().contains(r#""code":"draining""#), "{refused:?}");
    assert_eq!(queued.status()["waiting"]["reason"], "the host is draining");
    root.seatctl(&["undrain"]).succeeds();
    assert_eq!(queued.command("wait", &[]).run().status, 5);
}

#[test]
fn undrain_calls_off_a_drain_that_is_under_way() {
    let (root, seat) = (user("root"), user("alice").detached(&[], "exec sleep 600"));
    let drain = root.seatctl(&["drain"]).start();
    eventually("it had begun", || root.seatctl(&["queue"]).run().stderr.contains("draining"));
    root.seatctl(&["undrain"]).succeeds();
    assert!(Ran::of(drain).stderr.contains("the drain is off") && seat.status()["state"] == "running");
}
