//! Living in a terminal, and driving one from a script.

use std::fmt::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::report::{compare, milliseconds, time};
use crate::support::{Terminal, Tmux, User, memory_of, root_shell, wake_ups};

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Seat,
    Tmux,
    Shpool,
    Dtach,
}

const TOOLS: [(&str, Tool); 4] =
    [("seat", Tool::Seat), ("tmux", Tool::Tmux), ("shpool", Tool::Shpool), ("dtach (keeps no screen)", Tool::Dtach)];

/// Runs a script under a tool, on a 200×50 terminal, until it has printed "ready".
fn attached(user: &User, tool: Tool, script: &str) -> Terminal {
    static SESSIONS: AtomicU32 = AtomicU32::new(0);
    let name = format!("s{}", SESSIONS.fetch_add(1, Ordering::Relaxed));
    let file = user.folder.join(format!("{name}.sh")).display().to_string();
    std::fs::write(&file, format!("cd {}; {script}", user.folder.display())).unwrap();
    let words = match tool {
        Tool::Seat => vec!["seat", "launch", "bash", &file],
        Tool::Tmux => vec!["tmux", "-u", "-f", "/dev/null", "new-session", "bash", &file],
        Tool::Shpool => vec!["sh", "-c", "exec /mnt/build/shpool attach -c \"bash $0\" $1", &file, &name],
        Tool::Dtach => vec!["dtach", "-c", &name, "-E", "bash", &file],
    };
    let mut command = user.command("setsid");
    command.arg("--ctty").args(words);
    let mut terminal = Terminal::sized(command, 200, 50);
    terminal.expect("ready");
    terminal
}

fn compare_tools(title: &str, rounds: usize, gap: Duration, contender: impl Fn(Tool) -> Box<dyn FnMut() -> f64>) {
    let mut measures = TOOLS.map(|(name, tool)| (name, contender(tool)));
    let mut contenders: Vec<_> = measures.iter_mut().map(|(name, measure)| (*name, &mut **measure as _)).collect();
    compare(title, rounds, gap, &mut contenders);
}

fn write_log(user: &User, name: &str, enough: impl Fn(usize, usize) -> bool) {
    let mut log = String::new();
    for line in 0.. {
        if enough(line, log.len()) {
            break;
        }
        let (level, took) = (["32mINFO", "33mWARN", "1;31mFAIL"][line * 7 % 3], line * 7919 % 1000);
        let path = "src/module/".repeat(1 + line % 4);
        writeln!(log, "\x1b[2m12:00:{:02}.{took:03}\x1b[0m \x1b[{level}\x1b[0m request {line} for \x1b[36m{path}file.rs\x1b[0m took {took} ms", line % 60).unwrap();
    }
    std::fs::write(user.folder.join(name), log).unwrap();
}

pub fn flood() {
    flood_of("32 MB of coloured log, attached (ms)", 1, 7);
}

pub fn gigabyte() {
    flood_of("1 GB of it (ms)", 32, 1);
}

fn flood_of(title: &str, copies: usize, rounds: usize) {
    let user = User::named("alice");
    write_log(&user, "log", |_, bytes| bytes >= 32_000_000);
    compare_tools(title, rounds, Duration::from_millis(200), |tool| {
        let script =
            "echo ready; while read round copies; do cat $(yes log | head -n $copies); echo finished-$round; done";
        let (mut terminal, mut round) = (attached(&user, tool, script), 0);
        Box::new(move || {
            round += 1;
            terminal.forget();
            // One copy is enough to warm up with.
            terminal.type_in(format!("{round} {}\r", if round == 1 { 1 } else { copies }));
            milliseconds(|| terminal.skip_to(&format!("finished-{round}")))
        })
    });
}

pub fn echo() {
    let user = User::named("alice");
    compare_tools("Key to echo (µs)", 2000, Duration::from_millis(1), |tool| {
        let mut terminal = attached(&user, tool, "stty raw -echo; echo ready; exec cat");
        Box::new(move || {
            while terminal.read(Duration::ZERO) {}
            terminal.forget();
            1e3 * milliseconds(|| {
                terminal.type_in("~");
                terminal.skip_to("~");
            })
        })
    });
}

pub fn idle() {
    [20, 100].into_iter().for_each(idle_sessions);
    root_shell("pkill -KILL -u bob; sleep 2; systemctl stop seat-authority.service");
}

fn idle_sessions(sessions: u64) {
    root_shell("pkill -KILL -u alice,bob || :; sleep 1; systemctl stop seat-authority.service");
    let user = User::named("bob");
    write_log(&user, "log", |lines, _| lines >= 5000);
    println!("\n{sessions} detached sessions that have each printed 5,000 lines, counting every process of the tool");
    println!("{:44} {:>10} {:>10} {:>8}", "", "KiB each", "wake-ups", "ratio");
    let mut own = None;
    for ((name, tool), pattern) in TOOLS.into_iter().zip(["^seat-", "^tmux", "^shpool", "^dtach"]) {
        (0..sessions).for_each(|_| drop(attached(&user, tool, "cat log; echo ready; exec sleep 600")));
        std::thread::sleep(Duration::from_secs(4));
        let pids: Vec<u32> = root_shell(&format!("pgrep {pattern}")).lines().map(|pid| pid.parse().unwrap()).collect();
        let total = |figure: fn(u32) -> u64| pids.iter().copied().map(figure).sum::<u64>();
        let before = total(wake_ups);
        std::thread::sleep(Duration::from_secs(10));
        let (each, woken) = (total(memory_of) / sessions, total(wake_ups) - before);
        println!("{name:44} {each:10} {woken:10} {:8.2}", each as f64 / *own.get_or_insert(each) as f64);
    }
}

pub fn scripting() {
    let user = User::named("alice");
    write_log(&user, "log", |lines, _| lines >= 2000);
    let script = "cat log; echo ready; stty raw -echo; exec cat > /dev/null";
    let (seat, tmux) = (user.detached(&[], script), Tmux::running(&user, script));
    seat.await_text("ready");
    tmux.await_text("ready");
    for (ours, theirs) in [
        (&["send", "hello", "--enter"][..], &["send-keys", "hello", "Enter"][..]),
        (&["screen"], &["capture-pane", "-p"]),
        (&["logs"], &["capture-pane", "-p", "-J", "-S", "-"]),
        (&["exec", "/bin/true"], &["run-shell", "/bin/true"]),
    ] {
        let (mut with_seat, mut with_tmux) =
            (|| time(seat.command(ours[0], &ours[1..])), || time(tmux.command(theirs)));
        let names = [format!("seat {}", ours[0]), format!("tmux {}", theirs[0])];
        let title = format!("{} (ms)", names[0]);
        compare(
            &title,
            100,
            Duration::from_millis(10),
            &mut [
                (&names[0], &mut with_seat),
                (&names[1], &mut with_tmux),
                ("true", &mut || time(user.command("/bin/true"))),
            ],
        );
    }
    let painted = |command| {
        let mut terminal = None;
        milliseconds(|| terminal.insert(Terminal::open(command)).skip_to("ready"))
    };
    let (mut with_seat, mut with_tmux) =
        (|| painted(seat.command("attach", &[])), || painted(tmux.command(&["attach"])));
    compare(
        "Attaching, until the screen has come (ms)",
        40,
        Duration::from_millis(50),
        &mut [("seat attach", &mut with_seat), ("tmux attach", &mut with_tmux)],
    );
}
