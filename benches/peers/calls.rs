//! Each command beside its call of the API.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{compare, milliseconds, time};
use crate::support::{Run, SOCKET, User};

pub const GAP: Duration = Duration::from_millis(20);

/// One call on a connection of its own. Returns the time, and the reply.
pub fn call(method: &str, mut parameters: Value) -> (f64, Value) {
    parameters["owner"] = "crowd".into();
    let (call, mut reply) =
        (json!({ "method": format!("io.seat.Authority.{method}"), "parameters": parameters }), Vec::new());
    let time = milliseconds(|| {
        let mut socket = UnixStream::connect(SOCKET).unwrap();
        socket.write_all(format!("{call}\0").as_bytes()).unwrap();
        BufReader::with_capacity(1 << 16, socket).read_until(0, &mut reply).unwrap();
    });
    let mut reply: Value = serde_json::from_slice(&reply[..reply.len() - 1]).unwrap();
    assert!(reply["error"].is_null(), "{reply}");
    (time, reply["parameters"].take())
}

pub fn life_cycle(user: &User, title: &str) {
    let launch = || launch(user, &["sleep", "600"]);
    let rested = || {
        let seat = launch().1;
        std::thread::sleep(5 * GAP);
        seat
    };
    let kept = rested();
    let mut by_command = || {
        let mut printed = String::new();
        let time = milliseconds(|| printed = user.seat(&["launch", "-d", "sleep", "600"]).succeeds());
        user.seat(&["stop", &printed]).succeeds();
        time
    };
    let mut by_call = || {
        let (time, seat) = launch();
        call("Stop", exact(&seat));
        time
    };
    compare(
        title,
        40,
        5 * GAP,
        &mut [
            ("seat launch -d", &mut by_command),
            ("Launch", &mut by_call),
            ("seat stop", &mut || time(user.seat(&["stop", handle(&rested())]))),
            ("Stop", &mut || call("Stop", exact(&rested())).0),
            ("seat status", &mut || time(user.seat(&["status", handle(&kept)]))),
            ("Status", &mut || call("Status", exact(&kept)).0),
            ("seat pause, and resume", &mut || {
                time(user.seat(&["pause", handle(&kept)])) + time(user.seat(&["resume", handle(&kept)]))
            }),
            ("Pause, and Resume", &mut || call("Pause", exact(&kept)).0 + call("Resume", exact(&kept)).0),
        ],
    );
    call("Stop", exact(&kept));
}

fn launch(user: &User, command: &[&str]) -> (f64, Value) {
    call("Launch", json!({ "spec": { "command": command, "directory": user.folder } }))
}

fn exact(seat: &Value) -> Value {
    json!({ "name": seat["seat"]["name"], "generation": seat["seat"]["generation"] })
}

fn handle(seat: &Value) -> &str {
    seat["seat"]["handle"].as_str().unwrap()
}

pub fn the_rest(user: &User, title: &str) {
    let root = User::named("root");
    let ended = || call("Wait", exact(&launch(user, &["true"]).1)).1;
    let (old, living) = (ended(), launch(user, &["sh", "-c", "echo ready; exec sleep 600"]).1);
    let newest = || call("Events", json!({ "since": jiff::Timestamp::now() })).1["cursor"].as_i64().unwrap();
    let spec = json!({ "spec": { "command": ["true"], "directory": user.folder } });
    let (seat, seatctl) = (|words: &[&str]| time(user.seat(words)), |words: &[&str]| time(user.seatctl(words)));
    let cursor = std::cell::Cell::new(newest());
    let unseen = || cursor.replace(call("Events", json!({ "after": cursor.get() })).1["cursor"].as_i64().unwrap());
    compare(
        title,
        20,
        GAP,
        &mut [
            ("seat restart", &mut || seat(&["restart", handle(&ended())])),
            ("Restart", &mut || call("Restart", exact(&ended())).0),
            ("seat rm", &mut || seat(&["rm", handle(&ended())])),
            ("Remove", &mut || call("Remove", exact(&ended())).0),
            ("seat wait", &mut || seat(&["wait", handle(&old)])),
            ("Wait", &mut || call("Wait", exact(&old)).0),
            ("seat wait --text", &mut || seat(&["wait", handle(&living), "--text", "ready"])),
            ("Identify", &mut || call("Identify", exact(&living)).0),
            ("Locate", &mut || call("Locate", exact(&living)).0),
            ("seat launch --dry-run", &mut || seat(&["launch", "--dry-run", "true"])),
            ("Preview", &mut || call("Preview", spec.clone()).0),
            ("seat events --after", &mut || seat(&["events", "--after", &cursor.get().to_string()])),
            ("Events", &mut || call("Events", json!({ "after": unseen() })).0),
            ("seat slot", &mut || seat(&["slot", "build", "true"])),
            ("seatctl queue", &mut || seatctl(&["queue"])),
            ("Queue", &mut || call("Queue", json!({})).0),
            ("seatctl status", &mut || seatctl(&["status"])),
            ("Health", &mut || call("Health", json!({})).0),
            ("seatctl undrain", &mut || time(root.seatctl(&["undrain"]))),
            ("Undrain", &mut || call("Undrain", json!({})).0),
            ("Holders", &mut || call("Holders", json!({ "paths": [user.folder], "processes": true })).0),
            ("Clear", &mut || call("Clear", json!({ "name": "none" })).0),
            ("seatctl config get", &mut || seatctl(&["config", "get", "stop.grace"])),
            ("seatctl doctor", &mut || seatctl(&["doctor"])),
        ],
    );
    call("Stop", exact(&living));
}
