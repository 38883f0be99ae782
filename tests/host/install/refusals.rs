//! What the installer will not install, and what it will not be steered by.

use super::*;

#[test]
fn a_build_that_cannot_start_or_cannot_run_a_seat_is_rolled_back_by_itself() {
    wipe();
    let dead = archive("dead", "cp /bin/false bin/seat; rehash bin/seat");
    build("one").args(["install", "--from", &dead]).fails(125, "rolled back, so nothing is installed");
    assert_runs(None);

    let old = install_build("one");
    let seat = User::named("alice").detached(&[], "sleep 600");
    let unit = "lib/systemd/system/seat-authority.service";
    let hobbled = archive("hobbled", &format!("sed -i 's/^Type=.*/&\\nRestrictNamespaces=yes/' {unit}; rehash {unit}"));
    for (archive, cause) in [(dead, "restart seat-authority.service` failed"), (hobbled, "cannot run a seat")] {
        let ran = seatctl(&["install", "--from", &archive]).run();
        assert!(ran.status == 125 && ran.stderr.contains(cause), "{ran:?}");
        assert!(ran.stderr.contains(&format!("rolled back to {}", &old[..12])));
        assert_runs(Some(&old));
        assert_eq!(versions(), [old.as_str()]);
    }
    assert_eq!(seat.status()["state"], "running");
    seatctl(&["rollback"]).fails(125, "no earlier version");
}

#[test]
fn an_archive_that_others_could_have_changed_or_that_is_not_whole_is_refused() {
    wipe();
    let good = archive("good", "");
    let cases = [
        ("ln -s $good x", "symbolic link"),
        ("mkfifo x", "not a plain file"),
        ("cp $good x; chown bob x", "belongs to UID"),
        ("cp $good x; chmod o+w x", "others can write"),
        ("cp $good x; chgrp bob x; chmod g+w x", "others can write"),
        ("cp $good x; ln x y", "2 hard links"),
        ("truncate -s 1G x", "larger than 256M"),
        ("head -c 100000 $good > x", "cannot be unpacked"),
        ("echo hello > x", "cannot be unpacked"),
        (&format!("cp {} x", archive("edited", "echo >> bin/seat")), "bin/seat is not as its manifest says"),
        (&format!("cp {} x", archive("escaping", "echo '# link ../../etc/x y' >> MANIFEST")), "is not valid"),
    ];
    for (make, cause) in cases {
        let folder = root_shell(&format!("cd $(mktemp -d); good={good}; {make}; pwd"));
        build("one").args(["install", "--from", "x"]).current_dir(folder).fails(125, cause);
    }
    assert!(!Path::new(BASE).exists());
}

#[test]
fn a_version_whose_bytes_differ_a_foreign_file_and_an_open_folder_are_refused() {
    wipe();
    let (first, second) = (install_build("one"), install_build("two"));
    root_shell(&format!("echo >> {BASE}/versions/{first}/share/man/man1/seat.1"));
    build("one").arg("install").fails(125, "seat.1 is not as its manifest says");
    seatctl(&["rollback"]).fails(125, "has been altered");

    for open in ["chown alice", "install -d -m 775 -g bob"] {
        root_shell(&format!("{open} /usr/local/lib"));
        let ran = build("zero").arg("install").run();
        root_shell("install -d -m 755 -o root -g root /usr/local/lib");
        assert!(ran.status == 125 && ran.stderr.contains("/usr/local/lib is not root's alone"), "{ran:?}");
    }
    assert_runs(Some(&second));

    root_shell("rm /usr/local/bin/seat; echo mine > /usr/local/bin/seat");
    build("zero").arg("install").fails(125, "/usr/local/bin/seat is in the way");
    seatctl(&["uninstall"]).succeeds();
    assert_eq!(fs::read_to_string("/usr/local/bin/seat").unwrap(), "mine\n");
}

#[test]
fn no_variable_changes_what_root_executes() {
    wipe();
    let trap = root_shell(
        "cd $(mktemp -d); printf '#!/bin/sh\\n: > /run/trapped\\n' > sh; chmod +x sh
         for name in systemctl rm chmod seat seatctl less; do ln sh $name; done; pwd",
    );
    for arguments in [&["install"][..], &["doctor", "--repair"], &["uninstall", "--purge"]] {
        let mut command = build("one");
        command.envs(["PATH", "HOME", "TMPDIR", "XDG_RUNTIME_DIR", "SYSTEMD_UNIT_PATH"].map(|name| (name, &trap)));
        command.envs(["SHELL", "PAGER", "SYSTEMD_PAGER"].map(|name| (name, format!("{trap}/sh"))));
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unixexec:path={trap}/sh")).args(arguments).succeeds();
    }
    assert!(!Path::new("/run/trapped").exists());
}
