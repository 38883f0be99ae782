//! A host with no systemd running and nothing installed.

use rustix::process::Signal;
use serial_test::serial;

use crate::on_demand::authority_of;
use crate::support::*;

fn user(name: &str) -> User {
    provide_program();
    if name == "root" { User::named(name) } else { User::create(name) }
}

#[test]
#[serial]
fn roots_first_command_gives_a_shell_in_a_seat_and_the_authority_leaves_nothing_when_idle() {
    let root = user("root");
    let mut terminal = Terminal::open(root.seat(&["launch", "--name", "first"]));
    terminal.expect("$ ");
    let seat = root.adopt(root.status("first"));
    let authority = authority_of(&seat);
    let started_in = cgroup_of(std::process::id());
    assert!(
        cgroup_of(seat.number("pid"))
            .starts_with(&format!("{}/agent.slice/seat-0-first-", started_in.trim_end_matches('/')))
    );
    assert_ne!(cgroup_of(seat.number("keeper_pid")), cgroup_of(authority));
    terminal.type_in("touch made; echo uid $(id -u); exit 4\r");
    terminal.expect(&format!("uid {}", seat.number("uid")));
    assert_eq!(terminal.finish(), 4);
    assert_eq!(root.shell("stat -c %U made"), "root");

    eventually("the idle authority left", || !is_alive(authority));
    assert!(!cgroup_folder(&started_in).join("agent.slice").exists() && !std::path::Path::new(SOCKET).exists());
    assert_eq!(seat.status()["exit"]["code"], 4);
}

#[test]
fn a_user_with_no_cgroup_still_gets_namespaces_a_task_limit_pause_and_a_clean_stop() {
    let user = user("plain");
    let seat = user
        .detached(&["--tasks", "20"], "setsid bash -c 'trap \"\" TERM; exec sleep 6001' & ulimit -u; exec sleep 600");
    seat.await_log("20");
    eventually("the child ran", || processes(&["sleep", "6001"]).len() == 1);
    assert!(seat.launched["cgroup"].is_null());
    user.launch(&["--memory", "1G"], "true").fails(125, "cannot be enforced");

    let authority = authority_of(&seat);
    signal(authority, Signal::KILL);
    eventually("the authority was dead", || !is_alive(authority));
    seat.command("pause", &[]).succeeds();
    eventually("the program was suspended", || status_of(seat.number("pid")).state.starts_with('T'));
    assert_eq!(seat.command("stop", &["--grace", "500ms", "--json"]).json()["exit"]["signal"], 15);
    assert_eq!(processes(&["sleep", "6001"]), [0; 0]);
}

#[test]
fn a_users_seat_cannot_reach_their_authority_even_with_the_home_mounted() {
    let user = user("generous");
    user.shell("mkdir -p ~/.config/seat");
    let script = "ls -A ~/.local/state/seat; ! touch ~/.config/seat/config.toml 2> /dev/null";
    assert_eq!(user.launch(&["--mount", "/home/generous:rw"], script).succeeds(), "");
}

#[test]
fn a_users_own_authority_queues_gives_slots_inside_seats_and_drains() {
    let user = user("alone");
    user.shell("ln -s /usr/local/bin/seat seatctl; ./seatctl config set admission.max_seats 1");
    let first = user.detached(&[], "seat slot build -- echo granted; sleep 600");
    first.await_text("granted");
    let second = user.adopt(user.launch(&["--queue", "--json"], "exit 4").json());
    assert_eq!(second.launched["state"], "queued");
    assert!(user.shell("./seatctl drain --timeout 0; ./seatctl undrain").contains(&first.handle));
    assert_eq!(second.command("wait", &[]).run().status, 4);
}

#[test]
fn without_the_right_to_make_namespaces_the_launch_says_so_and_none_still_works() {
    // The kernel gives no user namespace to a process in a chroot.
    const CHROOTED: &str = "mount --rbind / /media; exec chroot /media runuser -u barred -- bash -c \"cd; $0\"";
    user("barred");
    let script =
        "seat launch true || echo refused $?; seat launch --confine none -- sh -c 'setsid sleep 6002 & echo ran'";
    let ran = User::named("root").command("unshare").args(["--mount", "bash", "-ec", CHROOTED, script]).run();
    assert_eq!(ran.text(), "refused 125\nran", "{ran:?}");
    assert!(ran.stderr.contains("cannot make namespaces") && ran.stderr.contains("--confine none"), "{ran:?}");
    assert_eq!(processes(&["sleep", "6002"]), [0; 0]);
}

#[test]
fn many_first_commands_share_one_authority_which_keeps_none_of_their_descriptors() {
    let user = user("hasty");
    user.shell(
        "for n in 1 2 3 4 5 6 7 8; do flock -s lock seat launch -d sleep 600 & done; wait; flock --nonblock lock true",
    );
    assert_eq!(user.seat(&["list", "--json"]).json().as_array().unwrap().len(), 8);
}
