//! What every seat is shown of the host: programs, settings, a few devices, and name lookups.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::json;

use super::{Access, Entry, Facts, Kind};
use crate::model::{Confine, SeatId};

/// Where `seat` is inside a seat.
pub const SEAT_FOLDER: &str = "/run/seat/bin";

/// Where `seat slot` finds the authority.
pub const INNER_SOCKET: &str = "/run/seat/inner/slots.sock";

/// Shown read-only where the host has them. A read-only mount does not stop a connection to a
/// socket, so /run and /var, where sockets live, are only shown in parts.
const SHOWN: &[&str] = &[
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/run/current-system",
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/var/cache/fontconfig",
    "/var/cache/man",
    "/var/lib/alternatives",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
    "/var/lib/rpm",
];

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "/run"),
];

const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub fn is_shown(path: &Path) -> bool {
    SHOWN.iter().any(|folder| path.starts_with(folder))
}

/// Whether mounting `path` would undo a part of confinement.
pub fn is_reserved(path: &Path) -> bool {
    path.starts_with("/proc")
        || ["/run/seat", "/dev/pts"].iter().any(|own| Path::new(own).starts_with(path) || path.starts_with(own))
}

/// Service accounts have homes such as `/` and `/usr/sbin`, which a seat cannot do without.
pub fn can_be_a_home(path: &Path) -> bool {
    let is_needed = SHOWN.iter().chain(&["/usr/bin", "/usr/sbin"]).any(|folder| Path::new(folder).starts_with(path));
    path.is_absolute() && !is_needed && !is_reserved(path) && !path.starts_with("/dev")
}

/// The files, named as systemd's userdb folders want them, that make a dedicated UID resolve.
pub fn user_records(id: &SeatId, uid: u32) -> [(String, String); 4] {
    records_with(id, uid, "/".as_ref(), "/usr/sbin/nologin".as_ref())
}

fn records_with(id: &SeatId, uid: u32, home: &Path, shell: &Path) -> [(String, String); 4] {
    let name = id.user();
    let user = json!({
        "userName": name, "uid": uid, "gid": uid, "disposition": "dynamic", "locked": true,
        "realName": format!("Seat {} of UID {}", id.handle(), id.owner),
        "homeDirectory": home.to_string_lossy(), "shell": shell.to_string_lossy(),
    });
    let group = json!({ "groupName": name, "gid": uid, "disposition": "dynamic" });
    [
        (format!("{uid}.user"), user.to_string()),
        (format!("{name}.user"), user.to_string()),
        (format!("{uid}.group"), group.to_string()),
        (format!("{name}.group"), group.to_string()),
    ]
}

/// The host's file with `line` in place of any other for `name`.
fn with_line(file: &str, name: &str, mut line: Vec<u8>) -> Entry {
    let host = fs::read(file).unwrap_or_default();
    let others =
        host.split_inclusive(|&byte| byte == b'\n').filter(|other| !other.starts_with(format!("{name}:").as_bytes()));
    line.push(b'\n');
    line.extend(others.flatten());
    Entry::file(file, OsStr::from_bytes(&line)).optional()
}

/// The host's, which on Debian sets PATH anew, with the seat's PATH put back in front.
fn login_profile() -> Option<Entry> {
    let script =
        [b"seat_path=$PATH\n", &fs::read("/etc/profile").ok()?[..], b"\nPATH=$seat_path:$PATH\nunset seat_path\n"];
    Some(Entry::file("/etc/profile", OsStr::from_bytes(&script.concat())).optional())
}

fn accounts(facts: &Facts<'_>, home: &Path) -> Vec<Entry> {
    let (user, uid, gid) = (facts.user(), facts.seat.uid, facts.seat.gid);
    let start = format!("{user}:x:{uid}:{gid}:Seat {}", facts.id.name);
    let fields = [start.as_bytes(), home.as_os_str().as_bytes(), facts.owner.shell.as_bytes()];
    let mut entries = vec![with_line("/etc/passwd", &user, fields.join(&b':'))];
    if facts.level == Confine::Dedicated {
        entries.push(with_line("/etc/group", &user, format!("{user}:x:{gid}:").into()));
        // A mounted file vanishes when the host replaces it, as useradd does. These remain.
        let records = records_with(facts.id, uid, home, facts.owner.shell.as_path()).into_iter();
        entries.extend(records.map(|(file, record)| Entry::file(Path::new("/run/userdb").join(file), record)));
    }
    entries
}

pub fn entries(facts: &Facts<'_>, home: &Path) -> Vec<Entry> {
    let link = |target: &Path, to: &Path| Entry::new(target, Kind::Link { to: to.into() });
    let mut entries = Vec::new();
    // The resolver's socket would carry names out of a network that has no other way out.
    let is_barred = |path: &&&str| facts.spec.is_isolated() && **path == "/run/systemd/resolve";
    for path in SHOWN.iter().filter(|path| !is_barred(path)).map(Path::new) {
        match fs::read_link(path) {
            Ok(to) => entries.push(link(path, &to)),
            Err(_) if path.is_dir() => entries.push(Entry::bind(path, Access::Public).optional()),
            Err(_) => {}
        }
    }
    // Some hosts keep homes elsewhere and link /home to there.
    entries.extend(fs::read_link("/home").ok().map(|to| link("/home".as_ref(), &to)));
    entries.extend(DEVICES.map(|device| Entry::bind(device, Access::Public)));
    entries.extend(LINKS.map(|(target, to)| link(target.as_ref(), to.as_ref())));
    // All three together must leave init room to report the end, since files are not freed by a kill.
    let bytes = facts.limits.memory_bytes.unwrap_or(crate::config::host_memory() / 2) / 4;
    entries.extend(SCRATCH.map(|folder| Entry::new(folder, Kind::Scratch { bytes })));
    entries.extend(login_profile());
    entries.push(Entry::new("/dev/pts", Kind::Terminals));

    if let Ok(resolver) = fs::canonicalize("/etc/resolv.conf")
        && !is_shown(&resolver)
        && let Ok(content) = fs::read_to_string(&resolver)
    {
        entries.push(Entry::file(resolver, content).optional());
    }
    if let Ok(program) = facts.places.program().canonicalize() {
        let kind = Kind::Bind { source: program.into(), access: Access::Public };
        entries.push(Entry::new(Path::new(SEAT_FOLDER).join("seat"), kind).optional());
    }
    if let Ok(folder) = facts.places.inner_socket().with_file_name("").canonicalize() {
        let kind = Kind::Bind { source: folder.into(), access: Access::Public };
        entries.push(Entry::new(Path::new(INNER_SOCKET).with_file_name(""), kind));
    }
    entries.extend(accounts(facts, home));
    entries
}
