//! A crowded host: 500 living seats, a long ledger, and many launches at once.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::calls::{GAP, call, life_cycle, the_rest};
use crate::report::{compare, milliseconds, time};
use crate::support::{HostSettings, Ran, Run, Terminal, User, authority_pid, cpu_ticks, root_shell};

/// Admission would otherwise space these launches out, as if each were to grow into an agent.
const ROOMY: &str = "[admission]\nseat_memory = '8M'\nseat_tasks = 2\n[history]\nmax_seats = 200000";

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
    the_rest(&user, "The other commands and calls, with no other seat (ms)");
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
    the_rest(&user, "The other commands and calls, beside those (ms)");

    user.shell("for n in $(seq 500); do tmux -f /dev/null new-session -d sleep 3600; done");
    let mut with_tmux = || {
        let mut command = user.command("tmux");
        command.arg("ls");
        time(command)
    };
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
        ],
    );
    compare(
        "Reading those 100,000 (ms)",
        3,
        GAP,
        &mut [
            ("seat list --all", &mut || time(user.seat(&["list", "--all"]))),
            ("Glance, of all", &mut || call("Glance", json!({ "all": true })).0),
            ("seatctl report", &mut || time(user.seatctl(&["report"]))),
            ("Report", &mut || call("Report", json!({ "since": "2000-01-01T00:00:00Z" })).0),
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
