//! `seat launch` without a terminal.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use rustix::process::Signal;
use serial_test::parallel;

use super::*;
use crate::support::*;

fn first_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim_end().to_owned()
}

#[test]
#[parallel]
fn any_bytes_pass_both_ways_and_the_end_of_input_arrives() {
    let input = noise(20 << 20);
    let ran = alice().launch(&[], "cat; echo apart > /dev/stderr; test ! -t 0 -a ! -t 1").run_with(&input);
    assert_eq!(ran.status, 0);
    assert!(ran.stdout == input && ran.stderr.ends_with("apart\n"));
}

#[test]
#[parallel]
fn signals_reach_the_program() {
    for (sent, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP"), (Signal::USR1, "USR1")] {
        let mut client = alice()
            .launch(&[], &format!("trap 'exit 42' {name}; echo ready; while :; do sleep 0.02 || :; done"))
            .start();
        assert_eq!(first_line(&mut client), "ready");
        signal(client.id(), sent);
        assert_eq!(Ran::of(client).status, 42, "{name}");
    }
}

#[test]
#[parallel]
fn a_signal_that_nohup_ignores_is_not_passed_on() {
    let mut client = alice()
        .command("nohup")
        .args(["seat", "launch", "sh", "-c", "trap 'exit 9' USR1; echo ready; while :; do sleep 0.02; done"])
        .start();
    first_line(&mut client);
    signal(client.id(), Signal::HUP);
    signal(client.id(), Signal::USR1);
    assert_eq!(Ran::of(client).status, 9);
}

#[test]
#[parallel]
fn the_seat_stops_when_its_client_dies() {
    let alice = alice();
    let mut client = alice.launch(&[], "echo $SEAT_HANDLE; sleep 600").start();
    let handle = first_line(&mut client);
    client.kill().unwrap();
    client.wait().unwrap();
    assert_eq!(alice.seat(&["wait", &handle]).run().status, 143);
    assert_eq!(alice.status(&handle)["exit"]["reason"], "client-gone");
}

#[test]
#[parallel]
fn a_reader_that_leaves_gives_the_program_sigpipe() {
    assert_eq!(alice().shell("seat launch yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141");
}

#[test]
#[parallel]
fn a_slow_reader_holds_the_program_back_and_gets_every_byte_while_input_still_flows() {
    let alice = alice();
    let mut client =
        alice.launch(&[], "(head -c 30000000 /dev/zero; touch wrote) & cat > input; touch read; wait").start();
    client.stdin.take().unwrap().write_all(&noise(4 << 20)).unwrap();
    eventually("the input was read", || alice.folder.join("read").exists());
    // Longer than a terminal would be waited for.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!alice.folder.join("wrote").exists());
    assert_eq!(std::io::copy(client.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap(), 30_000_000);
    assert_eq!(Ran::of(client).status, 0);
}
