//! The deb, the rpm, the release archive and `cargo install`, all of the release build.

use std::path::Path;
use std::process::Command;

use crate::install::findings;
use crate::support::*;

fn alice_runs(program: &str) -> Command {
    User::named("alice").command(program)
}

/// Installs, upgrades under a living seat, and removes.
fn live_through(install: &str, upgrade: &str, remove: &str) {
    let root = |script: &str| root_shell(&format!("cd /mnt/dist; {script}"));
    root("rm -rf /var/lib/seat /etc/seat");
    root(install);
    let launch = ["launch", "-d", "--json", "sh", "-c", "read line; exit $line"];
    let handle = || alice_runs("seat").args(launch).json()["handle"].as_str().unwrap().to_owned();
    let (first, second, authority) = (handle(), handle(), authority_pid());
    assert!(alice_runs("seat").args(["status", "--json", &first]).json()["uid"].as_u64() >= Some(70_000));
    assert_eq!(
        root(
            "systemctl is-enabled seat-authority.socket; systemd-analyze verify /usr/lib/systemd/system/{seat,agent}*"
        ),
        "enabled"
    );
    root("seatctl config set stop.grace 1s");
    Command::new("/mnt/build/seatctl").arg("install").fails(125, "from a package");

    root(upgrade);
    assert_ne!(authority_pid(), authority);
    alice_runs("seat").args(["send", &first, "7", "--enter"]).succeeds();
    assert_eq!(alice_runs("seat").args(["wait", &first]).run().status, 7);
    let doctor = |check| {
        findings(
            {
                let mut doctor = Command::new("seatctl");
                doctor.arg("doctor");
                doctor
            },
            check,
        )
    };
    assert!(doctor("install").starts_with("ok: the package") && doctor("authority").starts_with("ok"));
    root("echo >> /usr/lib/systemd/user/seat-reap.timer");
    assert!(doctor("install").starts_with("problem: changed: /usr/lib/systemd/user/seat-reap.timer"));

    let pid = alice_runs("seat").args(["status", "--json", &second]).json()["pid"].as_u64().unwrap() as u32;
    root(remove);
    assert!(!is_alive(pid) && !Path::new("/usr/bin/seat").exists());
    assert_eq!(
        root("systemctl list-units --no-legend 'seat-authority*'; cat /etc/seat/config.toml | grep -c grace"),
        "1"
    );
    assert!(Path::new("/var/lib/seat/ledger.sqlite").exists());
}

fn assert_purged() {
    assert_eq!(
        root_shell("find /etc /usr /var/lib/seat -name seat -o -name 'seat-authority*' 2> /dev/null || true"),
        ""
    );
}

#[test]
fn the_deb_installs_upgrades_under_a_seat_and_is_removed_and_purged() {
    live_through(
        "apt-get install --yes --no-install-recommends ./1/seat-authority_*.deb",
        "dpkg --install 2/*.deb",
        "dpkg --remove seat-authority",
    );
    root_shell("dpkg --purge seat-authority");
    assert_purged();
}

#[test]
fn the_rpm_installs_upgrades_under_a_seat_and_is_removed() {
    // This host's own packages are not in rpm's database.
    live_through("rpm --nodeps --install 1/*.rpm", "rpm --nodeps --upgrade 2/*.rpm", "rpm --erase seat-authority");
    root_shell("tar -xf /mnt/dist/1/*.tar.gz -C /var/tmp; /var/tmp/seat-authority-*/bin/seatctl uninstall --purge");
    assert_purged();
}

#[test]
fn the_archive_installs_with_no_way_to_inject_a_fault_and_keeps_packages_out() {
    root_shell("cd /mnt/dist/1; sha256sum --check SHA256SUMS; tar -xf *.tar.gz -C /var/tmp");
    let installed = root_shell("SEAT_FAULT=kill:1 /var/tmp/seat-authority-*/install");
    assert_eq!(root_shell("grep -c SEAT_FAULT /usr/local/bin/seat || true"), "0");
    let again = root_shell("cp /mnt/dist/1/*.tar.gz /var/tmp/release; seatctl install --from /var/tmp/release");
    assert!(again.contains(installed.strip_prefix("installed ").unwrap()) && again.contains("already"));
    assert_eq!(User::named("alice").launch(&[], "exit 3").run().status, 3);
    for package in ["dpkg --install /mnt/dist/1/*.deb", "rpm --nodeps --install /mnt/dist/1/*.rpm"] {
        assert!(root_shell(&format!("! {package} 2>&1")).contains("seatctl uninstall"));
    }
    root_shell("seatctl uninstall --purge");
    assert_purged();
}

#[test]
fn what_cargo_installs_from_a_path_or_from_git_works_without_the_checkout() {
    for source in ["path", "git"] {
        let seat = format!("/mnt/dist/{source}/bin/seat");
        assert_eq!(User::create(source).command(&seat).args(["launch", "sh", "-c", "exit 3"]).run().status, 3);
        root_shell(&format!("{seat}ctl install; seat launch true; seatctl uninstall --purge"));
    }
}
