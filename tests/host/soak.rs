//! Many lives of seats, with everything around them going wrong. `LIVES=5000 tests/run soak` is the long run.

use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::install::{build, install_build};
use crate::support::*;

const USERS: u32 = 5;

/// The same choices on every run, though the timing differs.
struct Dice(u32);

impl Dice {
    fn roll(&mut self, sides: u32) -> u32 {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.0 >> 16) % sides
    }
}

/// What the command printed, once it is more than word that the host is in trouble just now.
#[track_caller]
fn persist(mut command: impl FnMut() -> Command) -> Value {
    const PASSING: [&str; 6] =
        ["authority-unavailable", "disk-full", "manager-failed", "admission-timeout", "system", "keeper-unreachable"];
    let deadline = Instant::now() + 2 * DEADLINE;
    loop {
        let ran = command().run();
        let said: Value = serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        // A seat that was lost as it started is an answer, and comes again under its key.
        if said["handle"].is_string()
            || !said["error"]["code"].as_str().is_some_and(|code| PASSING.contains(&code))
            || said.to_string().contains("as it started")
        {
            return said;
        }
        assert!(Instant::now() < deadline, "{ran:?}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// Returns what kind of life it was.
fn one_life(user: &User, dice: &mut Dice, life: usize) -> &'static str {
    let (name, key, code) = (format!("n{}", dice.roll(3)), life.to_string(), dice.roll(100));
    let options = ["-d", "--json", "--name", &name, "--generation", "current", "--key", &key];
    let launched = persist(|| user.launch(&options, "setsid sleep 600 & echo up; read line; exit $line"));
    if launched["pid"].is_null() {
        assert!(["lost", "keeper-unreachable"].contains(&launched["error"]["code"].as_str().unwrap()), "{launched}");
        return "lost as it started";
    }
    let seat = user.adopt(launched);
    let ask = |verb: &str, arguments: &[&str]| persist(|| seat.command(verb, &[arguments, &["--json"]].concat()));
    if dice.roll(3) == 0 {
        assert_eq!(ask("pause", &[])["state"], "paused");
        assert_eq!(ask("resume", &[])["state"], "running");
    }
    if dice.roll(3) == 0 {
        let mut terminal = seat.attach(&[]);
        while terminal.is_running() && !terminal.has_shown("up") {
            terminal.read(Duration::from_millis(20));
        }
    }
    let (kind, wanted) = match dice.roll(10) {
        0 => {
            let keeper = Pid::from_raw(ask("status", &[])["keeper_pid"].as_i64().unwrap() as i32).unwrap();
            rustix::process::kill_process(keeper, Signal::KILL).unwrap();
            ("keeper killed", "lost null".to_owned())
        }
        1 | 2 => {
            ask("stop", &[]);
            ("stopped", r#"exited {"code":null,"reason":"stopped","signal":15}"#.to_owned())
        }
        _ => {
            ask("send", &[&format!("{code}\n")]);
            ("exited", format!(r#"exited {{"code":{code},"reason":"exited","signal":null}}"#))
        }
    };
    for ended in [ask("wait", &[]), ask("stop", &[])] {
        assert_eq!(format!("{} {}", ended["state"].as_str().unwrap_or_default(), ended["exit"]), wanted, "{ended}");
    }
    std::mem::forget(seat);
    kind
}

fn make_trouble(dice: &mut Dice) -> &'static str {
    let (kind, script) = match dice.roll(12) {
        0 => ("reload", "systemctl daemon-reload"),
        1 => ("re-execution", "systemctl daemon-reexec || true"),
        2 => ("bus restart", "systemctl reset-failed dbus.service; systemctl restart dbus.service || true"),
        3 => ("full disk", "cat /dev/zero > /var/lib/seat/ballast 2> /dev/null || sleep 0.5; rm /var/lib/seat/ballast"),
        4 | 5 => {
            build(["one", "two"][dice.roll(2) as usize]).arg("install").succeeds();
            return "install";
        }
        _ => ("authority killed", "systemctl kill --signal KILL seat-authority.service || true"),
    };
    root_shell(script);
    kind
}

/// Returns how often each kind of life and of trouble came.
fn run(users: &[User], lives: std::ops::Range<usize>, is_troubled: bool) -> HashMap<&'static str, usize> {
    let next = AtomicUsize::new(lives.start);
    let live = |user: &User| {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|life| *life < lives.end);
        numbers
            .map(|life| one_life(user, &mut Dice((life as u32).wrapping_mul(2_654_435_761)), life))
            .collect::<Vec<_>>()
    };
    let kinds = std::thread::scope(|scope| {
        let (workers, mut dice, mut kinds): (Vec<_>, _, _) =
            (users.iter().map(|user| scope.spawn(|| live(user))).collect(), Dice(7), Vec::new());
        while is_troubled && workers.iter().all(|worker| !worker.is_finished()) {
            kinds.push(make_trouble(&mut dice));
            std::thread::sleep(Duration::from_millis((100 + dice.roll(700)).into()));
        }
        // One that has failed ends the rest.
        is_troubled.then(|| next.fetch_max(lives.end, Ordering::Relaxed));
        kinds.into_iter().chain(workers.into_iter().flat_map(|worker| worker.join().unwrap())).collect::<Vec<_>>()
    });
    let mut counts = HashMap::new();
    kinds.into_iter().for_each(|kind| *counts.entry(kind).or_default() += 1);
    counts
}

#[test]
fn no_status_is_wrong_no_seat_dies_with_the_authority_and_nothing_leaks() {
    let lives = std::env::var("LIVES").map_or(400, |lives| lives.parse().unwrap());
    root_shell("mkdir -m 711 /var/lib/seat; mount -t tmpfs -o size=600M,mode=711 state /var/lib/seat");
    install_build("one");
    let (users, mounts): (Vec<_>, _) = (
        (0..USERS).map(|number| User::create(&format!("soaker{number}"))).collect(),
        root_shell("findmnt -rno TARGET"),
    );
    eprintln!("{:?}", run(&users, 0..lives, true));

    let leftovers = "seat list --json; ps -eo uid=,args= | awk '$1 >= 70000 || $2 ~ /^seat-(keeper|init)/'
                     systemctl list-units --all --no-legend 'seat-[0-9]*'; find /sys/fs/cgroup/agent.slice -mindepth 1 -type d
                     ls /run/userdb /run/seat/{seats,records,queued} | grep -v : | grep . || true";
    eventually_equal("[]", || root_shell(leftovers));
    assert_eq!(root_shell("findmnt -rno TARGET"), mounts);
    eventually("the old spawners' scopes were gone", || {
        root_shell("systemctl list-units --all --no-legend 'seat-keepers-*'").lines().count() <= 1
    });

    // Each restart of the authority would hide a leak of its own, so it is measured in a calm.
    let holdings = |lives| {
        run(&users, lives, false);
        eventually_equal("[]", || root_shell(leftovers));
        std::thread::sleep(Duration::from_millis(1500));
        let pid = authority_pid();
        (pid, std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), status_of(pid).rssanon.unwrap())
    };
    let calm = lives / 5;
    let (before, after) = (holdings(lives..lives + calm), holdings(lives + calm..lives + 2 * calm));
    eprintln!("PID, descriptors and KiB: {before:?}, and {calm} lives later {after:?}");
    // SQLite's cache of pages grows to 2 MB.
    assert!((before.0, before.1) == (after.0, after.1) && after.2 < before.2 + 3072);
}
