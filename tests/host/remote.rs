//! Seats on another host, through real sshd. The other host is another user of this one.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// The link between two users, which a test can cut.
#[derive(Clone, Default)]
struct Link {
    is_down: Arc<AtomicBool>,
    open: Arc<Mutex<Vec<TcpStream>>>,
}

impl Link {
    /// Returns the port that leads to sshd.
    fn serve(&self) -> u16 {
        let (listener, link, sshd) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone(), start_sshd());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !link.is_down.load(Ordering::SeqCst)) {
                let far = TcpStream::connect(("127.0.0.1", sshd)).unwrap();
                link.open.lock().unwrap().extend([&near, &far].map(|end| end.try_clone().unwrap()));
                for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
                }
            }
        });
        port
    }

    fn cut(&self) {
        self.is_down.store(true, Ordering::SeqCst);
        self.open.lock().unwrap().drain(..).for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }

    fn mend(&self) {
        self.is_down.store(false, Ordering::SeqCst);
    }
}

/// A user who knows the other as `box`, whose login prints a greeting.
fn pair(name: &str) -> (User, User, Link) {
    install();
    let (here, there, link) = (User::create(name), User::create(&format!("{name}-there")), Link::default());
    let key = here.shell(&format!(
        "mkdir -m 700 ~/.ssh; cd ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f id_ed25519; cat id_ed25519.pub
         printf '%s\\n' 'Host box' 'HostName 127.0.0.1' 'Port {}' 'User {name}-there' 'StrictHostKeyChecking accept-new' \
             'Host dark' 'HostName 127.0.0.1' 'Port 1' > config",
        link.serve()
    ));
    there
        .shell(&format!("mkdir -m 700 ~/.ssh; echo '{key}' > ~/.ssh/authorized_keys; echo 'echo Welcome' > ~/.bashrc"));
    (here, there, link)
}

#[test]
fn arguments_bytes_signals_and_the_status_pass_exactly() {
    let (here, there, _link) = pair("exact");
    let words = [&b"a b"[..], b"", b"$(touch no); '\"\n*", b"\xff\xfe"].map(OsStr::from_bytes);
    let mut launch = here.seat(&[
        "--host",
        "box",
        "launch",
        "--env",
        "KEY",
        "sh",
        "-c",
        "printf '%s|' $KEY \"$@\"; cat; echo err >&2; exit 255",
        "-",
    ]);
    let input = noise(3 << 20);
    let ran = launch.args(words).env("KEY", "secret").run_with(&input);
    assert!(ran.status == 255 && ran.stderr.ends_with("\nerr\n"), "{}", ran.stderr);
    assert!(ran.stdout == [&b"secret|a b||$(touch no); '\"\n*|\xff\xfe|"[..], &input].concat());

    let mut trapping = here
        .launch(&[], "trap 'exit 9' INT; echo up; sleep 600 & wait")
        .env("SEAT_HOST", "box")
        .process_group(0)
        .start();
    trapping.stdout.as_mut().unwrap().read_exact(&mut [0; 3]).unwrap();
    rustix::process::kill_process_group(rustix::process::Pid::from_child(&trapping), Signal::INT).unwrap();
    assert_eq!(Ran::of(trapping).status, 9);
    assert_eq!(there.seat(&["list", "--all", "--json"]).json().as_array().unwrap().len(), 2);
    assert_eq!(here.seat(&["list", "--all", "--json"]).succeeds(), "[]");
}

#[test]
fn a_handle_carries_its_host_and_its_generation_to_every_command() {
    let (here, there, _link) = pair("handled");
    let old = here.detached(&["--host", "box", "--name", "api"], "read line; echo got $line; sleep 600");
    assert_eq!(old.handle, format!("box:{}", there.status("api")["handle"].as_str().unwrap()));
    assert_eq!(old.command("send", &["--enter"]).run_with(b"piped\n").status, 0);
    old.await_text("got piped");
    assert_eq!(old.command("exec", &["--", "sh", "-c", "exit 6"]).run().status, 6);
    here.seat(&["stop", "box:api"]).fails(2, "must say which generation");
    here.seat(&["status", &old.handle, "--host", "dark"]).fails(2, "the handle says box");
    here.seat(&["list", "--host=-oProxyCommand=x"]).fails(2, "is not a host");

    let new = here.adopt(old.command("restart", &["--json"]).json());
    old.command("stop", &[]).fails(125, "is now generation");
    assert_eq!(new.command("stop", &["--json"]).json()["handle"], new.handle);
    assert_eq!(new.command("wait", &[]).run().status, 143);
}

#[test]
fn an_attach_comes_back_to_the_same_generation_or_not_at_all() {
    let (here, there, link) = pair("roaming");
    let mut terminal = Terminal::open(here.launch(
        &["--host", "box", "--name", "chat"],
        "printf '\\e[?1049hready'; while read line; do echo heard $line $(stty size); done",
    ));
    terminal.expect("ready");
    let seat = there.adopt(there.status("chat"));
    link.cut();
    terminal.expect("\x1b[?1049l");
    terminal.expect("lost the connection to box");
    seat.command("send", &["meanwhile", "--enter"]).succeeds();
    terminal.resize(100, 30);
    link.mend();
    terminal.expect("heard meanwhile");
    terminal.type_in("again\r");
    terminal.expect("heard again 30 100");
    terminal.type_in("\x1e");
    terminal.expect("`seat attach box:chat` comes back");
    assert_eq!(terminal.finish(), 0);

    let mut terminal = Terminal::open(here.seat(&["attach", "box:chat"]));
    terminal.expect("heard again");
    link.cut();
    terminal.expect("lost the connection");
    let _newer = there.adopt(seat.command("restart", &["--json"]).json());
    link.mend();
    terminal.expect("is now generation");
    assert_eq!(terminal.finish(), 125);
}

#[test]
fn a_launch_that_is_cut_starts_one_seat_and_a_cut_is_never_an_exit() {
    let (here, there, link) = pair("cut");
    let count = || there.seat(&["list", "--all", "--json"]).json().as_array().unwrap().len();
    // Only the greeting gets through at first, so the launch is made and its answer never comes.
    there.shell("mkdir -p ~/.local/bin; mkfifo ~/gate; echo 'PATH=~/.local/bin:$PATH' > ~/.bashrc
                 printf '#!/bin/sh\\n/usr/local/bin/seat \"$@\" | { dd bs=1 count=15 status=none; test -e ~/seen || { : > ~/seen; cat ~/gate; }; cat; }\\n' > ~/.local/bin/seat
                 chmod +x ~/.local/bin/seat");
    let launch = here.launch(&["--host", "box", "-d"], "read line; exit $line").start();
    eventually("the seat was made", || count() == 1);
    link.cut();
    link.mend();
    let ran = Ran::of(launch);
    assert!(ran.status == 0 && ran.stderr.contains("trying again") && count() == 1, "{ran:?}");
    there.shell("rm ~/.local/bin/seat; : > ~/gate");

    let seat = here.adopt(here.status(&ran.text()));
    let mut exec = seat.command("exec", &["cat"]).start();
    exec.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    exec.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let (_input, waiting) = (exec.stdin.take(), seat.command("wait", &[]).start());
    eventually("the wait had arrived", || !processes(&["seat", "wait", &seat.handle]).is_empty());
    seat.command("status", &[]).succeeds();
    link.cut();
    let ran = Ran::of(exec);
    assert!(ran.status == 125 && ran.stderr.contains("may or may not"), "{ran:?}");
    link.mend();
    seat.command("send", &["7", "--enter"]).succeeds();
    assert_eq!(Ran::of(waiting).status, 7);
}

#[test]
fn list_and_top_merge_the_hosts_and_show_one_that_is_unreachable() {
    let (here, there, _link) = pair("merged");
    here.seatctl(&["config", "set", "remote.hosts", r#"["box", "dark"]"#]).succeeds();
    let (near, far) =
        (here.detached(&[], "sleep 600"), there.detached(&["--name", "far"], "echo far-screen; sleep 600"));
    let listed = here.seat(&["list", "--json"]).json();
    let column = |field: &str| json!(listed.as_array().unwrap().iter().map(|seat| &seat[field]).collect::<Vec<_>>());
    assert_eq!(column("handle"), json!([near.handle, format!("box:{}", far.handle), "dark:"]));
    assert_eq!(column("state"), json!(["running", "running", "unreachable"]));
    assert!(here.seat(&["list"]).succeeds().contains("Connection refused"));
    assert_eq!(here.seat(&["list", "--host", "local"]).succeeds().lines().count(), 2);
    here.seat(&["list", "--host", "dark"]).fails(125, "cannot reach seat on dark");

    let tmux = Tmux::running(&here, "seat top");
    ["dark  unreachable", "box:far", "2/2"].iter().for_each(|text| {
        (*text == "2/2").then(|| tmux.run(&["send-keys", "G"]));
        tmux.await_text(text);
    });
    tmux.await_text("far-screen");
    tmux.run(&["send-keys", "s", "y"]);
    eventually("the far seat was stopped", || far.status()["state"] == "exited");
}
