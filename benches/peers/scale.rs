//! A crowded host: 500 living seats, a long ledger, and many launches at once.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{compare, milliseconds, time};
use crate::support::{HostSettings, Ran, Run, SOCKET, Terminal, User, authority_pid, cpu_ticks, root_shell};

const GAP: Duration = Duration::from_millis(20);
/// Admission would otherwise space these launches out, as if each were to grow into an agent.
const ROOMY: &str = "[admission]\nseat_memory = '8M'\nseat_tasks = 2\n[history]\nmax_seats = 200000";

/// One call on a connection of its own. Returns the time, and the reply.
fn call(method: &str, mut parameters: Value) -> (f64, Value) {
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

fn life_cycle(user: &User, title: &str) {
    let launch = || call("Launch", json!({ "spec": { "command": ["sleep", "600"], "directory": user.folder } }));
    let exact = |seat: &Value| json!({ "name": seat["seat"]["name"], "generation": seat["seat"]["generation"] });
    let rested = || {
        let seat = launch().1;
        std::thread::sleep(5 * GAP);
        seat
    };
    let (kept, handle) = (rested(), |seat: &Value| seat["seat"]["handle"].as_str().unwrap().to_owned());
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
            ("seat stop", &mut || time(user.seat(&["stop", &handle(&rested())]))),
            ("Stop", &mut || call("Stop", exact(&rested())).0),
            ("seat status", &mut || time(user.seat(&["status", &handle(&kept)]))),
            ("Status", &mut || call("Status", exact(&kept)).0),
            ("seat pause, and resume", &mut || {
                time(user.seat(&["pause", &handle(&kept)])) + time(user.seat(&["resume", &handle(&kept)]))
            }),
            ("Pause, and Resume", &mut || call("Pause", exact(&kept)).0 + call("Resume", exact(&kept)).0),
        ],
    );
    call("Stop", exact(&kept));
}

fn cost_of_top(user: &User) {
    const SECONDS: u64 = 20;
    let mut terminal = Terminal::sized(user.seat(&["top"]), 120, 40);
    terminal.expect("STATE");
    let pids = [root_shell("pgrep -xf '/usr/local/bin/seat top'").parse().unwrap(), authority_pid()];
    let keepers: Vec<u32> = root_shell("pgrep seat-keeper").lines().map(|pid| pid.parse().unwrap()).collect();
    let used = || pids.iter().chain(&keepers).copied().map(cpu_ticks).sum::<u64>();
    let (before, start) = (used(), std::time::Instant::now());
    while start.elapsed().as_secs() < SECONDS {
        terminal.read(10 * GAP);
    }
    let percent = (used() - before) as f64 / SECONDS as f64;
    println!("\nseat top over 100 idle seats, with the authority and the keepers: {percent:.2}% of a core");
}

pub fn crowd() {
    let (user, _settings) = (User::create("crowd"), HostSettings::write(ROOMY));
    life_cycle(&user, "With no other seat, by command and by call (ms)");
    let fill = |count: usize| (0..count).for_each(|_| drop(user.seat(&["launch", "-d", "sleep", "3600"]).succeeds()));
    fill(100);
    std::thread::sleep(Duration::from_secs(3));
    cost_of_top(&user);
    fill(400);
    root_shell(
        "systemctl stop seat-authority.service; sqlite3 /var/lib/seat/ledger.sqlite \"
         INSERT INTO seats (generation, owner, name, ended_at, record)
         SELECT 'g' || value, owner, 'n' || value, ended_at,
                json_set(record, '$.seat.generation', 'g' || value, '$.seat.name', 'n' || value, '$.seat.handle', 'n' || value || '@g' || value)
         FROM generate_series(1, 100000), (SELECT * FROM seats WHERE ended_at IS NOT NULL ORDER BY id DESC LIMIT 1)\"; sync; seat list; sleep 3",
    );
    life_cycle(&user, "With 500 living seats and 100,000 ended ones (ms)");

    user.shell("for n in $(seq 500); do tmux -f /dev/null new-session -d sleep 3600; done");
    let mut with_tmux = || milliseconds(|| drop(user.command("tmux").arg("ls").succeeds()));
    compare(
        "Listing those 500 (ms)",
        60,
        GAP,
        &mut [
            ("seat list", &mut || time(user.seat(&["list"]))),
            ("tmux ls", &mut with_tmux),
            ("seat list --json", &mut || time(user.seat(&["list", "--json"]))),
            ("Glance", &mut || call("Glance", json!({})).0),
            ("List", &mut || call("List", json!({})).0),
            ("seatctl metrics", &mut || time(user.seatctl(&["metrics"]))),
            ("seatctl status", &mut || time(user.seatctl(&["status"]))),
        ],
    );
    compare(
        "Reading those 100,000 (ms)",
        3,
        GAP,
        &mut [
            ("seat list --all", &mut || time(user.seat(&["list", "--all"]))),
            ("seatctl report", &mut || time(user.seatctl(&["report"]))),
        ],
    );
    root_shell(
        "systemctl stop agent.slice; pkill -u crowd; sleep 3; systemctl stop seat-authority.service; rm /var/lib/seat/ledger*",
    );
}

pub fn burst() {
    let user = User::named("alice");
    let at_once = |command: &dyn Fn() -> Command| {
        milliseconds(|| {
            let started: Vec<_> = (0..200).map(|_| command().start()).collect();
            started.into_iter().map(Ran::of).for_each(|ran| assert_eq!(ran.status, 0, "{ran:?}"));
        })
    };
    let systemd_run = || {
        let mut command = Command::new("systemd-run");
        command.args(["--quiet", "--wait", "--pipe", "--property=DynamicUser=yes", "/bin/true"]);
        command
    };
    compare(
        "200 launches of true at once, until the last has ended (ms)",
        5,
        Duration::from_secs(2),
        &mut [
            ("seat launch", &mut || at_once(&|| user.seat(&["launch", "/bin/true"]))),
            ("systemd-run --wait -p DynamicUser=yes", &mut || at_once(&systemd_run)),
        ],
    );
}

pub fn events() {
    let user = User::create("follower");
    let seat = user.detached(&[], r"stty raw -echo; while read -n 1; do printf '\e]7501;state=%s\e\\' ${s:=idle}; [ $s = idle ] && s=done || s=idle; done");
    let mut follower = user.seat(&["events", "--follow", "--json"]).start();
    let (mut lines, mut terminal) = (BufReader::new(follower.stdout.take().unwrap()).lines(), seat.attach(&[]));
    lines.next();
    terminal.read(10 * GAP);
    let mut once = || {
        milliseconds(|| {
            terminal.type_in("x");
            lines.next().unwrap().unwrap();
        })
    };
    compare(
        "From a key that makes a program report, to that event at a follower (ms)",
        150,
        3 * GAP,
        &mut [("seat events --follow", &mut once)],
    );
    follower.kill().and_then(|()| follower.wait()).unwrap();
}
