//! The installer and the doctor. Each test starts from a host with nothing installed.

mod doctor;
pub mod faults;
mod refusals;
mod units;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::*;

pub const BASE: &str = "/usr/local/lib/seat";

/// Takes away whatever an earlier test left, without the product's help.
fn wipe() {
    root_shell(
        "systemctl stop agent.slice; systemctl stop 'seat-*' || systemctl stop 'seat-*'
         find /usr/local /etc/{fish,systemd} -lname '*seat*' -delete
         rm -rf /usr/local/lib/seat /usr/local/{bin,lib/systemd/user}/seat* /var/lib/seat /run/seat /etc/seat /run/userdb/*
         rm -rf /{etc,run}/systemd/system.control /etc/systemd/system/seat-*
         systemctl daemon-reload; systemctl reset-failed",
    );
}

/// The `seatctl` of a build that differs from the others in its last bytes.
pub fn build(name: &str) -> Command {
    let folder = PathBuf::from("/var/lib/builds").join(name);
    if !folder.exists() {
        root_shell(&format!(
            "mkdir -p {0}; cd {0}; cp /mnt/build/seat .; echo {name} >> seat; ln -s seat seatctl; sync -f .",
            folder.display()
        ));
    }
    Command::new(folder.join("seatctl"))
}

#[track_caller]
pub fn install_build(name: &str) -> String {
    build(name).args(["install", "--json"]).json()["active"].as_str().unwrap().to_owned()
}

/// A release archive of this build, after `change` has run in its folder.
fn archive(name: &str, change: &str) -> String {
    let file = format!("/var/lib/builds/{name}.tar.gz");
    root_shell(&format!(
        "mkdir -p /var/lib/builds; cd $(mktemp -d); mkdir top; cd top
         /mnt/build/seatctl stage . /usr/local > MANIFEST
         rehash() {{ sed -i \"s|^.*  $1$|$(sha256sum $1)|\" MANIFEST; }}
         {change}
         cd ..; tar -c top | gzip -1 > {file}; rm -r $PWD"
    ));
    file
}

fn seatctl(arguments: &[&str]) -> Command {
    let mut command = Command::new("/usr/local/bin/seatctl");
    command.args(arguments);
    command
}

pub fn active() -> Option<String> {
    Some(fs::read_link(Path::new(BASE).join("active")).ok()?.file_name()?.to_str()?.to_owned())
}

fn versions() -> Vec<String> {
    let entries = fs::read_dir(Path::new(BASE).join("versions")).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Every command, unit and page on the disk is of `version`, and whole.
#[track_caller]
pub fn assert_files_are_of(version: Option<&str>) {
    assert_eq!(active().as_deref(), version);
    let found = root_shell("find /usr/local /etc/fish -lname '*/seat/active/*' ! -xtype l -exec realpath {} +");
    let Some(version) = version else { return assert_eq!(found, "") };
    let folder = format!("{BASE}/versions/{version}");
    assert!(found.lines().all(|file| file.starts_with(&folder)), "{found}");
    let manifest = fs::read_to_string(format!("{folder}/MANIFEST")).unwrap();
    assert_eq!(found.lines().count(), manifest.lines().filter(|line| !line.contains("user/seat-")).count());
    assert!(
        root_shell(&format!("cd {folder}; sha256sum --quiet --check MANIFEST; sha256sum MANIFEST"))
            .starts_with(version)
    );
}

/// The host has `version` and no transaction, and that is what runs seats.
#[track_caller]
pub fn assert_runs(version: Option<&str>) {
    assert_files_are_of(version);
    assert!(!Path::new(BASE).join("journal").exists());
    let Some(version) = version else {
        assert_eq!(
            root_shell("find /usr/local /etc/{fish,systemd} ! -type d -name '*seat*' ! -path '*/versions/*'"),
            ""
        );
        return assert_eq!(root_shell("systemctl list-units --all --no-legend 'seat-authority.*'"), "");
    };
    assert_eq!(User::named("alice").launch(&[], "exit 3").run().status, 3);
    let running = fs::read_link(format!("/proc/{}/exe", authority_pid())).unwrap();
    assert_eq!(running, Path::new(BASE).join("versions").join(version).join("bin/seat"));
}

/// The doctor's findings of one check, as their levels and messages.
#[track_caller]
pub fn findings(mut doctor: Command, check: &str) -> String {
    let ran = doctor.arg("--json").run();
    let all: Vec<Value> = serde_json::from_slice(&ran.stdout).unwrap();
    assert_eq!(ran.status, i32::from(all.iter().any(|finding| finding["level"] == "problem")));
    assert!(all.iter().all(|one| one["advice"].is_string() || one["level"] == "ok" || one["level"] == "repaired"));
    let line =
        |finding: &Value| format!("{}: {}", finding["level"].as_str().unwrap(), finding["message"].as_str().unwrap());
    all.iter().filter(|finding| finding["check"] == check).map(line).collect::<Vec<_>>().join("\n")
}
