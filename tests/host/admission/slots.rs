//! `seat slot`.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rustix::process::Signal;

use super::*;

#[test]
fn a_pool_bounds_commands_over_all_seats_and_outside_them() {
    let (alice, _settings) = (user("alice"), HostSettings::write("[slots]\nbuild = 2"));
    const BUILD: &str = "seat slot build -- sh -c 'echo 1 >> log; sleep 0.3; echo -1 >> log'";
    let seats = [&[][..], &[], &[], &["--confine", "shared-uid"], &["--confine", "none"]]
        .map(|options| alice.detached(options, BUILD));
    alice.shell(BUILD);
    seats.iter().for_each(|seat| drop(seat.command("wait", &[]).succeeds()));
    assert_eq!(alice.shell("awk '{ now += $1; if (now > most) most = now } END { print NR, most }' log"), "12 2");
}

#[test]
fn a_slot_is_freed_however_its_holder_ends_and_is_kept_through_a_crash() {
    let (alice, bob, _settings) = (user("alice"), user("bob"), HostSettings::write("[slots]\ntest = 1"));
    let holder = alice.detached(&[], "seat slot test -- sh -c 'sleep 600 & echo held; exec sleep 6200' & sleep 600");
    holder.await_text("held");
    alice.seat(&["slot", "test", "--wait", "0.2", "--", "true"]).fails(75, &format!("(yours: {})", holder.handle));
    let waiter = bob.seat(&["slot", "test", "--", "sh", "-c", "exit 9"]).start();
    await_queue_length(2);
    signal(authority_pid(), Signal::KILL);
    eventually("it was back", || user("root").seatctl(&["queue"]).run().status == 0);
    await_queue_length(2);
    assert_eq!(queue()[0]["handle"], holder.handle);

    signal(processes(&["sleep", "6200"])[0], Signal::KILL);
    assert_eq!(Ran::of(waiter).status, 9);
    await_queue_length(0);
    holder.command("exec", &["seat", "slot", "test", "--", "no-such-program"]).fails(127, "no-such-program");
    bob.seat(&["slot", "tset", "--", "true"]).fails(2, "there is build, test");
}

#[test]
fn a_holder_that_asks_for_its_pool_again_is_not_kept_waiting() {
    let (alice, _settings) = (user("alice"), HostSettings::write("[slots]\nbuild = 1"));
    const NESTED: &str =
        "seat slot build -- sh -c 'env -u PWD seat slot build --wait 0 -- seat slot build echo deep; :'";
    assert_eq!([alice.shell(NESTED), alice.launch(&[], NESTED).succeeds()], ["deep"; 2]);
}

#[test]
fn the_inner_socket_gives_a_seat_nothing_but_slots_and_others_nothing() {
    const ASK: &str = r#"python3 -c '
import os, socket
s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SEAT_SOCKET"])
s.send(b"{\"method\": \"io.seat.Authority.List\"}\0"); print(s.recv(999))'"#;
    for level in ["dedicated", "shared-uid"] {
        assert!(user("alice").launch(&["--confine", level], ASK).succeeds().contains("inside-seat"));
    }
    let (mut outsider, mut answer) = (UnixStream::connect("/run/seat/inner/slots.sock").unwrap(), [0; 200]);
    outsider.write_all(b"{\"method\": \"io.seat.Authority.Slot\", \"parameters\": {\"pool\": \"build\"}}\0").unwrap();
    let length = outsider.read(&mut answer).unwrap();
    assert!(String::from_utf8_lossy(&answer[..length]).contains("permission-denied"));
}
