//! A host with systemd on which nothing is installed.

use rustix::process::Signal;
use serial_test::serial;

use crate::support::*;

/// The authority of a seat is its keeper's grandparent.
pub fn authority_of(seat: &Seat) -> u32 {
    status_of(status_of(seat.number("keeper_pid")).ppid as u32).ppid as u32
}

fn with_manager(name: &str) -> User {
    provide_program();
    let user = User::create(name);
    root_shell(&format!("systemctl start user@{}.service", user.uid));
    user
}

#[test]
#[serial]
fn roots_first_command_starts_a_service_that_serves_only_root_and_the_user_behind_sudo() {
    provide_program();
    let admin = User::create("admin");
    root_shell("echo 'admin ALL=NOPASSWD: ALL' > /etc/sudoers.d/admin");
    let seat = admin.adopt(admin.command("sudo").args(["seat", "launch", "-d", "--json", "sleep", "600"]).json());
    assert!(seat.number("uid") >= 70_000 && cgroup_of(seat.number("pid")).starts_with("/agent.slice/seat-"));
    assert_eq!(property("agent.slice", "IOWeight"), "20");
    let authority = authority_of(&seat);
    assert!(cgroup_of(authority).starts_with("/system.slice/seat-authority-on-demand"));
    assert_eq!(seat.status()["state"], "running");

    let bob = User::named("bob");
    assert_eq!(bob.launch(&[], "id -un").succeeds(), "bob");

    seat.command("stop", &[]).succeeds();
    eventually("the idle authority left", || !is_alive(authority));
    eventually("its units were gone", || root_shell("systemctl list-units --all --no-legend 'seat-*'").is_empty());
    assert_eq!(User::named("root").status(&seat.handle)["state"], "exited");
}

#[test]
fn a_users_first_command_uses_their_own_manager_and_a_user_namespace() {
    let user = with_manager("solo");
    user.shell("echo secret > ~/secret");
    let first = user.launch(&[], "touch made; test ! -e ~/secret -a ! -e ~/.local/state; ps -e -o comm=").run();
    assert_eq!(first.text(), "seat-init\nps", "{first:?}");
    assert!(first.stderr.contains("lingering is off"));
    assert!(!user.launch(&[], "true").run().stderr.contains("lingering"));
    user.launch(&["--confine", "dedicated"], "true").fails(125, "runs as root");

    let seat = user.detached(&[], "until [ -e go ]; do sleep 0.02; done; exit 5");
    let slice = format!("/user.slice/user-{0}.slice/user@{0}.service/agent.slice/seat-", user.uid);
    assert!(cgroup_of(seat.number("pid")).starts_with(&slice));
    assert_eq!((status_of(seat.number("pid")).euid, status_of(seat.number("pid")).capeff), (user.uid, 0));

    let authority = authority_of(&seat);
    signal(authority, Signal::KILL);
    eventually("the authority was dead", || !is_alive(authority));
    assert_eq!(seat.command("pause", &["--json"]).json()["state"], "paused");
    seat.command("resume", &[]).succeeds();
    seat.touch("go");
    assert_eq!(seat.command("wait", &[]).run().status, 5);
}

#[test]
fn many_first_commands_at_once_share_one_authority() {
    let user = with_manager("eager");
    let racers: Vec<_> = (0..10).map(|_| user.launch(&["-d"], "sleep 600").start()).collect();
    racers.into_iter().map(Ran::of).for_each(|ran| assert_eq!(ran.status, 0, "{ran:?}"));
    assert_eq!(user.seat(&["list", "--json"]).json().as_array().unwrap().len(), 10);
}
