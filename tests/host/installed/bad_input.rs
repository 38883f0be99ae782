use serial_test::{parallel, serial};

use super::*;
use crate::support::*;

#[test]
#[parallel]
fn each_mistake_gets_one_message_and_leaves_nothing_behind() {
    let user = new_user("clumsy");
    user.shell("touch plain; printf '#!/no/such/shell' > script; chmod +x script");
    let mistakes: [(&[&str], i32, &str); 14] = [
        (&["no-such-program"], 127, "cannot run \"no-such-program\""),
        (&["./script"], 127, "#! line"),
        (&["./plain"], 126, "Permission denied"),
        (&["-C", "missing", "true"], 125, "missing as the working folder"),
        (&["-C", "plain", "true"], 125, "is not a folder"),
        (&["--mount", "missing", "true"], 125, "missing as a mount"),
        (&["--name", "../x", "true"], 2, "is not a name"),
        (&["--memory", "lots", "true"], 2, "such as 512M"),
        (&["--memory", "512", "true"], 2, "counts bytes"),
        (&["--tasks", "0", "true"], 2, "from 2 to"),
        (&["--timeout", "soon", "true"], 2, "such as 90s"),
        (&["--env", "UNSET", "true"], 2, "UNSET is not set"),
        (&["--confine", "tight", "true"], 2, "dedicated"),
        (&["--detatch", "true"], 2, "--detatch"),
    ];
    for (arguments, status, cause) in mistakes {
        user.seat(&["launch"]).args(arguments).fails(status, cause);
        user.seat(&["launch", "-d"]).args(arguments).fails(status, cause);
    }
    assert_eq!(user.seat(&["list", "--json"]).succeeds(), "[]");
    for seat in user.seat(&["list", "--all", "--json"]).json().as_array().unwrap() {
        assert_eq!(seat["state"], "failed");
        let cgroup = cgroup_folder(seat["cgroup"].as_str().unwrap());
        assert!(!cgroup.exists() && !std::path::Path::new(seat["log"].as_str().unwrap()).exists());
    }
    assert_eq!(root_shell(&format!("find /var/lib/seat /run/seat -user {}", user.uid)), "");
    eventually("no keeper was left", || root_shell(&format!("pgrep -U {} || :", user.uid)).is_empty());
}

#[test]
#[serial]
fn a_filesystem_without_id_mapping_is_named_with_the_way_round_it() {
    let alice = alice();
    let folder = alice.folder.display();
    root_shell(&format!("mount -t ramfs -o mode=777 ramfs {folder}"));
    alice.launch(&[], "true").fails(125, "--confine shared-uid");
    alice.launch(&["--confine", "shared-uid"], "touch works").succeeds();
    root_shell(&format!("umount {folder}"));
}

#[test]
#[parallel]
fn a_limit_is_either_in_force_or_refused() {
    let has_controller = root_shell("cat /sys/fs/cgroup/cgroup.controllers").contains("memory");
    let mut launch =
        alice().launch(&["--memory", "64M"], "cat /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max");
    if has_controller {
        assert_eq!(launch.succeeds(), "67108864");
    } else {
        launch.fails(125, "--memory cannot be enforced");
        assert_eq!(
            alice().launch(&[], "true").run().stderr.matches("cannot enforce the default limit on memory").count(),
            1
        );
        assert!(alice().detached(&[], "true").command("status", &[]).succeeds().contains("not enforced"));
    }
    let forks = alice()
        .seat(&["launch", "--tasks", "6", "sh", "-c", "for n in 1 2 3 4 5 6 7 8; do sleep 600 & echo $n; done"])
        .run();
    assert_eq!(forks.text(), "1\n2\n3\n4");
}

#[test]
#[serial]
fn a_mistake_in_the_hosts_settings_refuses_launches_by_name_but_not_stops() {
    let alice = alice();
    let seat = alice.detached(&[], "sleep 600");
    let _broken = HostSettings::write("[limits]\ntaks = 100\n");
    alice.launch(&[], "true").fails(125, "/etc/seat/config.toml: line 2 (`taks = 100`): unknown field");
    seat.command("stop", &[]).succeeds();
    let _mended = HostSettings::write("\u{feff}[limits]\r\ntasks = 100\r\n");
    assert_eq!(alice.detached(&[], "true").launched["limits"]["tasks"], 100);
}

#[test]
#[serial]
fn settings_decide_who_is_served() {
    let (alice, bob) = (alice(), bob());
    let daemon = User { uid: 1, gid: 1, home: "/".into(), folder: "/".into() };
    daemon.seat(&["list"]).fails(125, "does not serve you");
    let _settings = HostSettings::write("[access]\nregular_users = false\nusers = [\"daemon\"]\ngroups = [\"bob\"]\n");
    alice.launch(&[], "true").fails(125, "does not serve you");
    bob.launch(&[], "true").succeeds();
    daemon.launch(&[], "touch ~/file").succeeds();
}

#[test]
#[parallel]
fn an_owners_settings_add_to_every_launch() {
    let user = new_user("settled");
    user.shell(r#"mkdir -p ~/.config/seat ~/notes; echo noted > ~/notes/a; printf '[launch]\r\nenv = ["A=1", "B", "ABSENT"]\r\nmounts = ["~/notes"]\r\n' > ~/.config/seat/config.toml"#);
    assert_eq!(user.launch(&[], "echo $A $B $(cat ~/notes/a)").env("B", "2").succeeds(), "1 2 noted");
    user.shell("echo '[lanch]' > ~/.config/seat/config.toml");
    user.launch(&[], "true").fails(125, "unknown field `lanch`");
}

#[test]
#[serial]
fn a_setting_never_goes_unnoticed_into_a_file_that_is_not_read_for_it() {
    let user = new_user("misplacer");
    let mut through_sudo = root().seatctl(&["config", "set", "launch.net", "none"]);
    through_sudo.env("SUDO_UID", user.uid.to_string()).fails(2, "without sudo");
    let _hosts = HostSettings::write("[launch]\nnet = 'none'");
    user.shell("mkdir -p ~/.config/seat; echo 'limits.timeout = 1' > ~/.config/seat/config.toml");
    for said in [user.launch(&[], "true").run().stderr, user.seatctl(&["doctor"]).run().text()] {
        assert!(said.contains("[launch] in /etc/seat/config.toml has no effect"), "{said}");
        assert!(said.contains("[limits] in /home/misplacer/.config/seat/config.toml has no effect"), "{said}");
    }
}
