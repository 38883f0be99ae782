//! The Varlink socket, through a client and a parser that are not ours, and through raw bytes.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use serial_test::{parallel, serial};
use varlink::{Connection, MethodCall, OrgVarlinkServiceClient, OrgVarlinkServiceInterface};

use super::*;
use crate::support::*;

fn call(method: &str, parameters: Value) -> varlink::Result<Value> {
    let connection = Connection::with_address(&format!("unix:{SOCKET}"))?;
    MethodCall::<Value, Value, varlink::Error>::new(connection, format!("io.seat.Authority.{method}"), parameters)
        .call()
}

#[test]
#[parallel]
fn a_stock_client_introspects_the_interface_and_runs_a_seat_that_matches_it() {
    let alice = alice();
    let mut service = OrgVarlinkServiceClient::new(Connection::with_address(&format!("unix:{SOCKET}")).unwrap());
    assert_eq!(service.get_info().unwrap().interfaces, ["org.varlink.service", "io.seat.Authority"]);
    let standard = service.get_interface_description("org.varlink.service").unwrap().description.unwrap();
    assert_eq!(varlink_parser::IDL::try_from(standard.as_str()).unwrap().name, "org.varlink.service");
    let description = service.get_interface_description("io.seat.Authority").unwrap().description.unwrap();
    let interface = varlink_parser::IDL::try_from(description.as_str()).unwrap();

    let spec = json!({ "command": ["sh", "-c", "exit $CODE"], "directory": alice.folder, "mounts": null });
    let launched =
        call("Launch", json!({ "spec": spec, "environment": [{ "name": "CODE", "value": "9" }], "owner": "alice" }))
            .unwrap();
    let seat = &call("Wait", json!({ "name": launched["seat"]["name"], "owner": "alice" })).unwrap()["seat"];
    assert_eq!(seat["exit"]["code"], 9);
    let varlink_parser::VStructOrEnum::VStruct(declared) = &interface.typedefs["Seat"].elt else {
        panic!("Seat is a struct")
    };
    let declared: BTreeSet<_> = declared.elts.iter().map(|field| field.name).collect();
    assert_eq!(seat.as_object().unwrap().keys().map(String::as_str).collect::<BTreeSet<_>>(), declared);

    for method in &interface.method_keys {
        let refused = format!("{:?}", call(method, json!({ "surplus": 1 })).unwrap_err());
        assert!(refused.contains("unknown field `surplus`"), "{method}: {refused}");
    }
    assert!(
        format!("{:?}", call("Stop", json!({ "name": seat["name"] })).unwrap_err())
            .contains("missing field `generation`")
    );
    assert!(matches!(call("Nope", json!({})).unwrap_err().kind(), varlink::ErrorKind::MethodNotFound(_)));
}

#[test]
#[parallel]
fn another_owners_seat_is_told_of_only_in_a_folder_of_the_callers() {
    let (alice, bob) = (alice(), User::named("bob"));
    let lent = alice.shell("mktemp -d /var/tmp/lent.XXXX | xargs -I {} sh -c 'chmod 755 {}; echo {}'");
    let seat = bob.detached(&["--mount", &lent], "sleep 600");
    let told = |owner| call("Holders", json!({ "paths": [bob.folder, lent], "owner": owner })).unwrap()["seats"].take();
    assert_eq!(told("alice"), json!([{ "path": 1, "handle": "of another owner" }]));
    assert_eq!(told("bob"), json!([{ "path": 0, "handle": seat.handle }, { "path": 1, "handle": seat.handle }]));
}

#[test]
#[parallel]
fn holders_tells_nothing_of_a_folder_that_only_has_the_same_name() {
    let (alice, bob) = (alice(), User::named("bob"));
    let folder = alice.shell("mktemp -d");
    let seat = bob.detached(&[], &format!("mkdir {folder}; cd {folder}; echo ready; sleep 600"));
    seat.await_log("ready");
    let files =
        call("Holders", json!({ "paths": [folder], "processes": true, "owner": "alice" })).unwrap()["files"].take();
    assert!(files.as_array().unwrap().iter().all(|file| file["path"].is_null()), "{files}");
}

#[test]
#[parallel]
fn a_users_subordinate_uids_are_not_admitted() {
    let user = new_user("container");
    let uid = root_shell("grep ^container: /etc/subuid | cut -d : -f 2").parse().unwrap();
    User { uid, gid: uid, home: "/".into(), folder: "/".into() }.seat(&["list"]).fails(125, "does not serve you");
    user.seat(&["list"]).succeeds();
}

#[test]
#[parallel]
fn an_enormous_call_half_a_call_or_a_client_that_never_reads_ends_only_that_connection() {
    let alice = alice();
    let connect = || UnixStream::connect(SOCKET).unwrap();
    let mut half = connect();
    half.write_all(br#"{"method": "io.seat."#).unwrap();
    let mut deaf = connect();
    deaf.set_nonblocking(true).unwrap();
    let describe = b"{\"method\":\"org.varlink.service.GetInterfaceDescription\",\"parameters\":{\"interface\":\"io.seat.Authority\"}}\0";
    while deaf.write_all(describe).is_ok() {}

    let mut enormous = connect();
    assert!((0..100).any(|_| enormous.write_all(&[b'['; 1 << 20]).is_err()));
    let mut nonsense = connect();
    nonsense.write_all(&[&[b'['; 20_000][..], b"\0"].concat()).unwrap();
    let mut answer = String::new();
    nonsense.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("invalid-request"));

    alice.launch(&[], "true").succeeds();
    for mut abandoned in [half, deaf] {
        abandoned.set_nonblocking(false).unwrap();
        let mut hang_up = [rustix::event::PollFd::new(&abandoned, rustix::event::PollFlags::RDHUP)];
        assert_eq!(rustix::event::poll(&mut hang_up, Some(&DEADLINE.try_into().unwrap())), Ok(1));
        assert!(abandoned.write_all(b"x").is_err());
    }
}

#[test]
#[serial]
fn one_users_connections_are_bounded_and_are_freed_when_waiters_leave() {
    let (alice, bob) = (alice(), bob());
    let seat = alice.detached(&[], "sleep 600");
    let hoard = r#"
import json, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
held = [socket.socket(socket.AF_UNIX) for _ in range(1024)]
for one in held:
    one.connect(sys.argv[1])
    one.sendall(json.dumps({"method": "io.seat.Authority.Wait", "parameters": {"name": sys.argv[2]}}).encode() + b"\0")
print(flush=True)
sys.stdin.read()"#;
    let mut hoarder = alice.command("python3").args(["-c", hoard, SOCKET, seat.text("name")]).start();
    hoarder.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    alice.seat(&["list"]).fails(75, "at most 1024 connections");
    bob.launch(&[], "true").succeeds();
    assert_eq!(Ran::of(hoarder).status, 0);
    eventually("alice was served again", || alice.seat(&["list"]).run().status == 0);
}
