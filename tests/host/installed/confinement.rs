use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serial_test::parallel;

use super::*;
use crate::support::*;

#[test]
#[parallel]
fn a_seat_has_no_privilege_and_its_own_namespaces() {
    for (user, level) in
        [(alice(), "dedicated"), (alice(), "shared-uid"), (root(), "dedicated"), (root(), "shared-uid")]
    {
        let seat = user.detached(&["--confine", level], "exec sleep 600");
        let program = status_of(seat.number("pid"));
        assert_eq!(program.euid == user.uid, level == "shared-uid");
        for process in [status_of(program.ppid as u32), program] {
            assert_eq!(
                [process.capprm, process.capeff, process.capinh, process.capbnd.unwrap(), process.capamb.unwrap()],
                [0; 5]
            );
            assert_eq!((process.nonewprivs, process.seccomp, process.groups.len()), (Some(1), Some(2), 0));
            for kind in ["mnt", "pid", "ipc"] {
                let namespace = |pid| std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap();
                assert_ne!(namespace(process.pid), namespace(1));
            }
        }
    }
}

#[test]
#[parallel]
fn a_seat_writes_only_to_its_workspace_and_its_private_folders() {
    root_shell("mkdir -p -m 1777 /opt/open /srv/open");
    for (user, level) in
        [(alice(), "dedicated"), (alice(), "shared-uid"), (root(), "dedicated"), (root(), "shared-uid")]
    {
        let script = "for place in / /etc /usr /opt/open /srv/open /run /run/seat /dev /var /sys/fs/cgroup . ~ /tmp /var/tmp /dev/shm; do
                          if mkdir $place/by-a-seat 2> /dev/null; then echo -n \"${place/#$HOME/HOME} \"; fi
                      done; test ! -w /proc/sys/kernel/core_pattern";
        assert_eq!(user.launch(&["--confine", level], script).succeeds(), ". HOME /tmp /var/tmp /dev/shm");
        assert_eq!(
            root_shell(&format!(
                "ls -d {{/tmp,/var/tmp,/dev/shm,{}}}/by-a-seat 2> /dev/null || :",
                user.home.display()
            )),
            ""
        );
    }
}

#[test]
#[parallel]
fn a_seat_sees_no_other_files_processes_terminals_or_sockets() {
    let alice = alice();
    alice.shell("echo secret | tee ~/secret > /tmp/alices-secret");
    let neighbour = alice.detached(&[], "exec sleep 601");
    for level in ["dedicated", "shared-uid"] {
        let script = format!(
            "ls -d ~/secret /tmp/alices-secret /home/bob /root /mnt /var/lib/seat /var/log /run/dbus /run/seat/seats 2> /dev/null || :
             find /run /dev -type s -o -type b; ls /dev/pts; ps -e -o comm= | sort -u
             kill -0 {} 2> /dev/null && echo signalled; cat /proc/1/environ 2> /dev/null && echo read init
             kill -KILL 1; ls /proc/self/fd",
            neighbour.number("pid")
        );
        let seen = alice.launch(&["--confine", level], &script).succeeds();
        let seen: Vec<_> = seen.lines().filter(|line| *line != "sort").collect();
        assert_eq!(seen, ["/run/seat/inner/slots.sock", "ptmx", "bash", "ps", "seat-init", "0", "1", "2", "3"]);
    }
}

#[test]
#[parallel]
fn the_hosts_abstract_sockets_are_shut_out_where_landlock_can() {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let _listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name("of-the-host").unwrap()).unwrap();
    let can =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::AbstractUnixSocket).is_ok();
    let connect = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('\\0of-the-host'))";
    assert_eq!(alice().seat(&["launch", "python3", "-c", connect]).succeeds(), if can { "1" } else { "0" });
}

#[test]
#[parallel]
fn only_allowed_and_named_variables_pass_and_no_value_is_stored() {
    let mut launch = alice().launch(
        &["--env", "NAMED", "--env", "GIVEN=given-4711"],
        "echo ${API_KEY-} $NAMED $GIVEN $TZ $USER $(id -un) > seen",
    );
    launch.env("API_KEY", "leaked").env("NAMED", "named-4711").env("TZ", "Asia/Tokyo").succeeds();
    let seen = std::fs::read_to_string(launch.get_current_dir().unwrap().join("seen")).unwrap();
    let seen: Vec<_> = seen.split_whitespace().collect();
    assert_eq!(seen[..3], ["named-4711", "given-4711", "Asia/Tokyo"]);
    assert!(seen[3].starts_with("seat-") && seen[3] == seen[4]);
    assert_eq!(
        root_shell("grep -rls -e -4711 /var/lib/seat/ledger* /run/seat /run/systemd/transient /var/log/journal || :"),
        ""
    );
}

#[test]
#[parallel]
fn a_seats_name_resolves_even_after_the_host_replaces_its_passwd_file() {
    let seat = alice().detached(&[], "until [ -e go ]; do sleep 0.02; done; id -un; id -gn");
    new_user("latecomer");
    let entry = seat.command("exec", &["--", "sh", "-c", "getent passwd $(id -u) | cut -d : -f 6-"]).succeeds();
    assert_eq!(entry, root_shell("getent passwd alice | cut -d : -f 6-"), "ssh finds its files by this");
    seat.touch("go");
    seat.command("wait", &[]).succeeds();
    assert_eq!(seat.command("logs", &[]).succeeds().matches(&format!("seat-{}", seat.text("generation"))).count(), 2);
}

#[test]
#[parallel]
fn a_mount_is_read_only_unless_asked_and_gives_no_right_that_the_owner_lacks() {
    let (alice, data) = (alice(), alice().folder.display().to_string());
    alice.shell(&format!("umask 077; echo private > {data}/file"));
    assert_eq!(
        alice.launch(&["--mount", &data], &format!("cat {data}/file; ! touch {data}/new 2> /dev/null")).succeeds(),
        "private"
    );
    alice.launch(&["--mount", &format!("{data}/file:rw")], &format!("echo more >> {data}/file")).succeeds();
    assert_eq!(alice.shell(&format!("cat {data}/file")), "private\nmore");

    let bob = bob();
    bob.shell("chmod 777 .");
    let bobs = bob.folder.to_str().unwrap();
    alice.launch(&["--mount", bobs], "true").fails(125, "Permission denied");
    alice.launch(&["-C", bobs], "true").fails(125, "Permission denied");
    alice.launch(&["--mount", "/etc:rw"], "! cat /etc/shadow && ! touch /etc/new").succeeds();
    for reserved in ["/", "/run", "/run/seat/authority.sock", "/proc/1", "/dev", "/var/lib/seat"] {
        alice.launch(&["--mount", reserved], "true").fails(125, "a seat has its own");
    }
    assert_eq!(alice.launch(&["--mount", "/var/lib"], "ls -A /var/lib/seat").succeeds(), "");
}

#[test]
#[parallel]
fn a_link_planted_in_the_private_home_does_not_steer_a_later_mount() {
    let alice = alice();
    let name = alice.folder.file_name().unwrap().to_str().unwrap();
    alice.launch(&["--name", "planter", "-C", "/"], &format!("ln -s /etc ~/{name}")).succeeds();
    alice.launch(&["--name", "planter"], "true").fails(125, "cannot put");
}

#[test]
#[parallel]
fn no_seat_leaves_a_setuid_file_and_roots_leaves_no_setgid_file_or_capability() {
    let attempts =
        r#"cp /bin/true file; python3 -c "import os; os.open('made', os.O_CREAT, 0o4755)" || :; chmod u+s file || :"#;
    let alice = alice();
    alice
        .launch(&[], &format!("{attempts}; bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"))
        .succeeds();
    assert_eq!(alice.shell("find . -perm -4000"), "");
    for level in ["dedicated", "shared-uid"] {
        let root = root();
        let more = "chmod g+s file || :; setcap cap_setuid+ep file || :; ! unshare -Ur setcap cap_setuid+ep file";
        root.launch(&["--confine", level], &format!("{attempts}; {more}")).succeeds();
        assert_eq!(root.shell("find . -perm /6000; getcap -r .; stat -c %U file"), "root");
    }
}

#[test]
#[parallel]
fn a_setuid_file_that_the_filter_cannot_see_being_made_loses_the_bit_as_it_is_filled() {
    let script = "
import ctypes, os, struct
source = os.open('/bin/true', os.O_RDONLY)
fillers = [
    lambda file: os.write(file, b'x'),
    lambda file: os.ftruncate(file, 9),
    lambda file: os.posix_fallocate(file, 0, 9),
    lambda file: os.sendfile(file, source, 0, 9),
]
for number, fill in enumerate(fillers):
    how = struct.pack('QQQ', os.O_CREAT | os.O_RDWR, 0o4755, 0)
    fill(ctypes.CDLL(None).syscall(437, -100, b'%d' % number, how, ctypes.c_size_t(len(how))))";
    let alice = alice();
    alice.seat(&["launch", "unshare", "-Ur", "python3", "-c", script]).succeeds();
    assert_eq!(alice.shell("stat -c '%a %s' *"), "755 1\n755 9\n755 9\n755 9");
}

#[test]
#[parallel]
fn a_seat_cannot_launch_seats_and_is_told_so() {
    for level in ["dedicated", "shared-uid", "none"] {
        alice().launch(&["--confine", level], "seat launch true").fails(125, "a seat cannot launch");
    }
    let seat = alice().detached(&[], "sleep 600");
    let uid = seat.number("uid");
    User { uid, gid: uid, home: "/".into(), folder: "/".into() }.seat(&["list"]).fails(125, "a seat cannot launch");
}

#[test]
#[parallel]
fn an_owner_reaches_only_their_own_seats_and_root_reaches_all() {
    let (alice, bob, root) = (alice(), bob(), root());
    let seat = alice.detached(&["--name", "mine"], "sleep 600");
    for verb in ["status", "logs", "wait", "attach", "stop", "pause", "restart", "rm"] {
        bob.seat(&[verb, &seat.handle]).fails(125, "there is no seat");
        bob.seat(&[verb, &seat.handle, "--owner", "alice"]).fails(125, "only root");
    }
    assert!(!bob.seat(&["list", "--all"]).succeeds().contains(&seat.handle));
    let connect = format!("import socket; print(socket.socket(socket.AF_UNIX).connect_ex('{}'))", seat.text("socket"));
    assert_eq!(bob.command("python3").args(["-c", &connect]).succeeds(), "13");
    bob.shell(&format!("! ls {} && ! ls {} && ! cat /var/lib/seat/ledger.sqlite", seat.text("log"), seat.text("home")));
    assert_ne!(bob.detached(&["--name", "mine"], "true").handle, seat.handle);

    assert!(root.seat(&["list"]).succeeds().contains(&seat.handle));
    root.seat(&["stop", &seat.handle]).succeeds();
    assert_eq!(seat.status()["state"], "exited");
}

#[test]
#[parallel]
fn under_sudo_the_seat_belongs_to_the_user_behind_it() {
    let user = new_user("admin");
    root_shell("echo 'admin ALL=NOPASSWD: ALL' > /etc/sudoers.d/admin");
    assert_eq!(
        user.shell("sudo seat launch --name elevated -- sh -c 'touch made; echo ~'; stat -c %U made"),
        "/home/admin\nadmin"
    );
    assert_eq!(user.status("elevated")["owner"], "admin");
}
