//! `seatctl doctor`, on hosts that have been broken in each way that it knows.

use super::*;

#[track_caller]
fn assert_finds(arguments: &[&str], check: &str, start: &str) {
    let found = findings(seatctl(&[&["doctor"], arguments].concat()), check);
    assert!(found.starts_with(start), "{found}");
}

/// The doctor finds it, repairs it when asked, and then finds nothing.
#[track_caller]
fn assert_repairs(check: &str, message: &str) {
    assert_finds(&[], check, &format!("problem: {message}"));
    assert_finds(&["--repair"], check, &format!("repaired: {message}"));
    assert_finds(&[], check, "ok");
}

#[test]
fn a_sound_host_has_no_problem_and_a_folder_without_id_mapping_has_one() {
    wipe();
    install_build("one");
    let alice = User::named("alice");
    assert!(findings(alice.seatctl(&["doctor"]), "workspace").contains("through an ID-mapped mount"));
    assert!(alice.seatctl(&["doctor"]).succeeds().contains("unchecked ledger"));
    assert!(alice.seatctl(&["status"]).succeeds().contains("in system mode"));
    assert_eq!(alice.seat(&["list", "--all", "--json"]).succeeds(), "[]");

    root_shell(&format!("mount -t ramfs ramfs {0}; chown alice: {0}", alice.folder.display()));
    assert!(findings(alice.seatctl(&["doctor"]), "workspace").starts_with("problem: cannot make"));
}

#[test]
fn settings_uids_limits_and_the_disk_are_judged() {
    wipe();
    install_build("one");
    for (settings, check, start) in [
        ("[uids]\nfrist = 1", "settings", "problem: /etc/seat/config.toml: line 2"),
        ("[uids]\nfirst = 1000\nlast = 1001", "uids", "problem: the host uses 2 of the 2"),
        ("[uids]\nfirst = 99990\nlast = 100009", "uids", "warning: the host uses 10 of the 20"),
        ("[admission]\nmin_free_disk = \"100%\"", "disk", "problem"),
        ("[admission]\nmax_seats = 0", "slice", "warning: admission.max_seats is nearly reached"),
    ] {
        let _settings = HostSettings::write(settings);
        assert_finds(&[], check, start);
    }
    root_shell("systemctl set-property --runtime agent.slice TasksMax=99");
    assert_finds(&[], "slice", "warning: /run/systemd/system.control/agent.slice.d/50-TasksMax.conf overrides");

    let doctor = "mount -t tmpfs x /proc/sys/kernel; echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    let mut ubuntu = Command::new("unshare");
    ubuntu.args(["--mount", "bash", "-ec", &format!("{doctor}; exec seatctl doctor $0")]);
    assert!(findings(ubuntu, "user-namespaces").starts_with("warning: kernel.apparmor_restrict"));
}

#[test]
fn a_broken_installation_is_named_and_repaired_where_that_is_safe() {
    wipe();
    let (old, new) = (install_build("one"), install_build("two"));
    let seat = User::named("alice").detached(&[], "sleep 600");
    root_shell("rm /usr/local/share/man/man1/seat.1");
    assert_repairs("install", "/usr/local/share/man/man1/seat.1 is gone");
    root_shell(&format!("ln -sfT versions/{old} {BASE}/active"));
    assert_repairs("authority", &format!("it runs {BASE}/versions/{new}"));
    root_shell("systemctl stop seat-authority.socket");
    assert_repairs("authority", "cannot reach");

    root_shell(
        "systemctl stop seat-authority.socket; seat lock /run/seat/queue.lock -- sh -c 'setsid -f sleep 613 > /dev/null 2>&1'",
    );
    assert_finds(&[], "locks", "problem: /run/seat/queue.lock is held by");
    assert_finds(&["--repair"], "locks", "repaired");
    processes(&["sleep", "613"]).into_iter().for_each(|stray| signal(stray, rustix::process::Signal::KILL));
    assert_eq!(seat.status()["state"], "running");

    root_shell(&format!("echo >> {BASE}/active/share/man/man1/seat.1"));
    assert_finds(&["--repair"], "install", "problem");
}

#[test]
fn a_damaged_or_missing_ledger_is_parked_and_rebuilt_with_the_living_seats() {
    for (damage, check, keeps_history) in [
        ("head -c 20000 /dev/urandom > $ledger", "ledger", false),
        ("sqlite3 $ledger \"UPDATE seats SET record = '{' WHERE name = 'live'\"", "ledger", true),
        (
            "page=$(sqlite3 $ledger \"SELECT rootpage FROM sqlite_schema WHERE name = 'seats_by_name'\")
          dd if=/dev/zero of=$ledger bs=4096 seek=$((page - 1)) count=1 conv=notrunc",
            "ledger",
            true,
        ),
        ("rm $ledger", "residue", false),
    ] {
        wipe();
        install_build("one");
        let alice = User::named("alice");
        alice.launch(&["--name", "past"], "true").succeeds();
        let seat = alice.detached(&["--name", "live"], "read line; exit $line");
        root_shell(&format!(
            "systemctl stop seat-authority.service; ledger=/var/lib/seat/ledger.sqlite
             sqlite3 $ledger 'PRAGMA wal_checkpoint(TRUNCATE)'; {damage}"
        ));
        assert_repairs(check, "");
        assert_eq!(root_shell("ls /var/lib/seat | grep -c 'parked.*Z$'"), "1");
        assert_eq!(alice.seat(&["status", "past"]).run().status == 0, keeps_history, "{damage}");
        assert_eq!(seat.status()["uid"], seat.launched["uid"]);
        seat.command("send", &["8", "--enter"]).succeeds();
        assert_eq!(seat.command("wait", &[]).run().status, 8);
    }
}
