//! `--net`, `--allow`, `--publish` and `--ssh-agent`, against servers on this host's own loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Once;

use rustix::process::Signal;
use serial_test::parallel;

use super::*;
use crate::support::*;

/// Answers each request with its first line. Returns the port.
fn server() -> u16 {
    static NAMED: Once = Once::new();
    NAMED.call_once(|| drop(root_shell("echo '127.0.0.1 localhost a.good.test bad.test' >> /etc/hosts")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let _ = write!(
                client,
                "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}\n",
                head.first().map_or("", String::as_str)
            );
        }
    });
    port
}

#[test]
#[parallel]
fn net_none_has_only_a_loopback_of_its_own() {
    let (alice, port) = (alice(), server());
    let fetch = format!("curl --silent http://127.0.0.1:{port}/");
    assert_eq!(alice.launch(&[], &fetch).succeeds(), "GET / HTTP/1.1");
    assert_eq!(alice.launch(&["--net", "none"], &fetch).run().status, 7);
    let own = "python3 -c 'import socket as s; a = s.create_server((\"127.0.0.1\", 0)); s.create_connection(a.getsockname())'";
    alice.launch(&["--net", "none"], &format!("{own}; test ! -e /run/systemd/resolve")).succeeds();
    alice.launch(&["--net", "none", "--confine", "none"], "true").fails(2, "--confine none");
    alice.launch(&["--allow", "https://example.org/"], "true").fails(2, "no scheme or path");
}

#[test]
#[parallel]
fn the_proxy_goes_only_to_listed_names_at_listed_addresses_and_records_each_denial() {
    let (user, port, other) = (
        {
            install();
            User::create("proxied")
        },
        server(),
        server(),
    );
    user.shell("mkdir -p ~/.config/seat; echo 'launch.allow = [\"*.good.test\"]' > ~/.config/seat/config.toml");
    let seat = user.detached(&["--allow", &format!("127.0.0.1:{port}")], "sleep 600");
    let curl = |arguments: &str| seat.command("exec", &["--", "sh", "-c", &format!("curl --silent {arguments}")]).run();
    for how in ["", "--proxytunnel"] {
        assert_eq!(curl(&format!("{how} http://a.good.test:{port}/x?y")).text(), "GET /x?y HTTP/1.1");
        assert_eq!(curl(&format!("{how} http://127.0.0.1:{port}/")).text(), "GET / HTTP/1.1");
    }
    assert!(curl(&format!("http://bad.test:{port}/")).text().contains("is not on the seat's list"));
    assert!(curl(&format!("http://a.good.test:{other}/")).text().contains("a local or private address"));
    assert_eq!(curl(&format!("--proxytunnel http://127.0.0.1:{other}/")).status, 56);
    assert_eq!(curl(&format!("--noproxy '*' http://127.0.0.1:{port}/")).status, 7);

    let denials = || {
        let events = user.seat(&["events", "--json"]).json();
        let denials = events.as_array().unwrap().iter().filter(|event| event["kind"] == "network-denied");
        denials.map(|event| event["hint"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join("\n")
    };
    let hints = format!(
        "launch with `--allow bad.test:{port}`\nif that is meant, launch with `--allow 127.0.0.1:{other}` too\nlaunch with `--allow 127.0.0.1:{other}`"
    );
    eventually_equal(&hints, denials);
    let [gateway] = processes(&["seat-gateway", &seat.handle])[..] else { panic!("one gateway") };
    assert_eq!((status_of(gateway).euid, status_of(gateway).capeff), (user.uid, 0));
    user.launch(&["--net", "host"], &format!("curl --silent --fail http://bad.test:{other}/")).succeeds();
}

#[test]
#[parallel]
fn a_published_port_is_on_the_hosts_loopback_until_the_seat_ends_in_any_way() {
    let alice = alice();
    alice.shell("head -c 5M /dev/urandom > big");
    for (is_killed, address) in [(false, "127.0.0.1"), (true, "::1")] {
        let seat = alice.detached(
            &["--net", "none", "--publish", "18080:3000"],
            &format!("python3 -um http.server --bind {address} 3000"),
        );
        seat.await_text("Serving");
        alice.shell("for i in 1 2 3 4 5 6; do curl --silent http://127.0.0.1:18080/big | cmp - big || touch differs & done; wait; test ! -e differs");
        alice.launch(&["--net", "none", "--publish", "18080"], "true").fails(125, "cannot publish on port 18080");
        if is_killed {
            signal(seat.number("keeper_pid"), Signal::KILL);
            eventually("the gateway left", || processes(&["seat-gateway", &seat.handle]).is_empty());
        } else {
            seat.command("stop", &[]).succeeds();
        }
        assert!(TcpStream::connect("127.0.0.1:18080").is_err());
    }
}

#[test]
#[parallel]
fn a_seat_pushes_through_the_newest_agent_and_can_only_list_and_sign() {
    let (user, port) = (
        {
            install();
            User::create("pusher")
        },
        start_sshd(),
    );
    user.shell(&format!(
        "mkdir -m 700 ~/.ssh; cd ~/.ssh; ssh-keyscan -p {port} 127.0.0.1 > known_hosts 2> /dev/null
         for key in first second; do
             ssh-keygen -q -t ed25519 -N '' -C $key -f $key; ssh-agent -a $PWD/$key.sock > $key.pid; SSH_AUTH_SOCK=$key.sock ssh-add -q $key
         done; cp first.pub authorized_keys; git init --quiet --bare ~/remote"
    ));
    user.shell("git init --quiet -b main; git -c user.name=a -c user.email=a@example.org commit --quiet --allow-empty -m first");
    let socket = |key: &str| user.home.join(format!(".ssh/{key}.sock"));
    let launch = |options: &[&str], script: &str| {
        let mut launch = user.launch(options, script);
        launch.env("SSH_AUTH_SOCK", socket("first"));
        launch
    };
    let push = format!("git push --quiet ssh://pusher@127.0.0.1:{port}/~/remote main");
    assert_ne!(launch(&[], &push).run().status, 0);
    launch(&["--ssh-agent"], &format!("{push}:direct; test ! -e ~/.ssh/first; ! ssh-add -D")).succeeds();
    launch(&["--ssh-agent", "--allow", &format!("127.0.0.1:{port}")], &format!("{push}:proxied")).succeeds();
    assert!(launch(&["--ssh-agent", "--allow", "example.org"], &push).run().stderr.contains("not on the seat's list"));
    assert_eq!(user.shell("git -C ~/remote branch --format '%(refname:short)'"), "direct\nproxied");
    user.launch(&["--ssh-agent"], "true").fails(2, "SSH_AUTH_SOCK is not set");

    let seat = user.adopt(launch(&["--ssh-agent", "-d", "--json"], "echo up; sleep 600").json());
    let keys = || seat.command("exec", &["--", "sh", "-c", "ssh-add -l | cut -d ' ' -f 3"]).succeeds();
    assert_eq!(keys(), "first");
    let mut attach = seat.command("attach", &[]);
    attach.env("SSH_AUTH_SOCK", socket("second"));
    Terminal::open(attach).expect("up");
    eventually_equal("second", keys);
    user.shell(". ~/.ssh/second.pid > /dev/null; kill $SSH_AGENT_PID");
    eventually_equal("first", keys);
}

#[test]
#[parallel]
fn a_seat_with_a_network_of_its_own_cannot_make_a_vsock() {
    let made = alice().launch(&["--net", "none"], "python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'").run();
    assert!(made.stderr.contains("Operation not permitted"), "{made:?}");
}
