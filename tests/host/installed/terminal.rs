//! Attaching: what is restored, who answers, and what slow clients and odd sizes cost.

use std::time::Duration;

use rustix::process::Signal;
use serial_test::parallel;

use super::alice;
use crate::support::*;

const MODES_ON: &str = r"printf '\e[?1049h\e[?1002;1006;1004;2004h\e[>5u\e[>4;2m\e[?25l\e[5 q\e]2;mine\a\e[3;9r'";
const RESTORED: [&str; 11] = [
    "\x1b[?1049h",
    "\x1b[?1002h",
    "\x1b[?1006h",
    "\x1b[?1004h",
    "\x1b[?2004h",
    "\x1b[>5u",
    "\x1b[>4;2m",
    "\x1b[?25l",
    "\x1b[5 q",
    "\x1b]2;mine\x07",
    "\x1b[3;9r",
];
const UNDONE: [&str; 11] = [
    "\x1b[?1049l",
    "\x1b[?1002l",
    "\x1b[?1006l",
    "\x1b[?1004l",
    "\x1b[?2004l",
    "\x1b[<1u",
    "\x1b[>4;0m",
    "\x1b[?25h",
    "\x1b[0 q",
    "\x1b[23;0t",
    "\x1b[r",
];

#[track_caller]
fn assert_has_all(output: &str, sequences: &[&str]) {
    for sequence in sequences {
        assert!(output.contains(sequence), "no {sequence:?} in {output:?}");
    }
}

#[test]
#[parallel]
fn a_fresh_attach_restores_the_screen_and_every_mode_after_ten_megabytes() {
    let seat = alice().detached(&[], &format!("{MODES_ON}; seq 1400000; printf '\\e[1;31mlast'; sleep 600"));
    seat.await_text("last");
    let mut terminal = seat.attach(&[]);
    let painted = terminal.expect("\x1b[3;9r");
    assert_has_all(&painted, &RESTORED);
    assert!(painted.contains("1400000") && painted.contains("\x1b[;1;31mlast") && painted.len() < 4096, "{painted:?}");
}

#[test]
#[parallel]
fn every_way_of_leaving_restores_the_terminal() {
    type Leave = fn(&Seat, &mut Terminal);
    let ways: [(Leave, i32); 5] = [
        (|_, terminal| terminal.type_in("\x1e"), 0),
        (|seat, _| signal(seat.number("pid"), Signal::KILL), 137),
        (|seat, _| signal(seat.number("keeper_pid"), Signal::KILL), 125),
        (|_, terminal| terminal.signal(Signal::TERM), 143),
        (|_, terminal| terminal.signal(Signal::HUP), 129),
    ];
    for (leave, status) in ways {
        let seat = alice().detached(&[], &format!("{MODES_ON}; echo ready; exec sleep 600"));
        seat.await_text("ready");
        let mut terminal = seat.attach(&[]);
        terminal.expect("\x1b[3;9r");
        let before = terminal.output.len();
        leave(&seat, &mut terminal);
        assert_eq!(terminal.finish(), status);
        assert_has_all(&String::from_utf8_lossy(&terminal.output[before..]), &UNDONE);
    }
}

#[test]
#[parallel]
fn while_attached_bytes_pass_through_untouched() {
    let user = alice();
    let odd =
        [b"\x1b]8;;http://a\x07b\x1b[38:2::1:2:3m\xff\x1b_Gx\x1b\\\x1b]52;c;", &[b'A'; 100_000][..], b"\x07"].concat();
    std::fs::write(user.folder.join("odd"), &odd).unwrap();
    let mut terminal = Terminal::open(user.launch(&[], "cat odd"));
    assert_eq!(terminal.finish(), 0);
    assert!(memchr::memmem::find(&terminal.output, &odd).is_some());
}

#[test]
#[parallel]
fn the_detach_key_works_in_every_form_but_not_inside_a_paste() {
    let seat = alice().detached(&[], "stty raw -echo; echo ready; exec cat -v");
    seat.await_text("ready");
    for pieces in [&["\x1e"][..], &["\x1b[54;5u"], &["\x1b[27;6;94~"], &["\x1b[54", ";5u"]] {
        let mut terminal = seat.attach(&[]);
        assert!(terminal.expect("ready").contains("Ctrl-^ detaches"));
        terminal.type_in(format!("\x1b[200~{}\x1b[201~{}.", pieces.concat(), pieces.len() + pieces[0].len()));
        terminal.expect(&format!("^[[201~{}.", pieces.len() + pieces[0].len()));
        for piece in pieces {
            terminal.type_in(piece);
            terminal.read(Duration::from_millis(30));
        }
        assert_eq!(terminal.finish(), 0);
    }
    let mut terminal = seat.attach(&["--detach-key", "ctrl-q"]);
    terminal.expect("Ctrl-Q detaches");
    terminal.expect("ready");
    terminal.type_in("\x1e!");
    terminal.expect("^^!");
    terminal.type_in("\x11");
    assert_eq!(terminal.finish(), 0);
}

/// Asks where the cursor is at each `?` that is typed, and prints everything else that it reads.
const ASKER: &str = r#"stty raw -echo; printf 'ready\e[6n'
    while IFS= read -rN1 byte; do case $byte in '?') printf '\e[6n';; $'\e') printf E;; *) printf %s "$byte";; esac; done"#;

#[test]
#[parallel]
fn a_question_gets_one_answer_before_during_and_after_an_attach() {
    let seat = alice().detached(&[], ASKER);
    seat.await_text(r"readyE\[1;6R");
    let [mut earlier, mut later] = [(); 2].map(|()| {
        let mut terminal = seat.attach(&[]);
        terminal.expect("ready");
        terminal
    });
    let mut watcher = seat.attach(&["--read-only"]);
    watcher.expect("ready");

    seat.command("send", &["?"]).succeeds();
    later.expect("\x1b[6n");
    later.type_in("\x1b[7;7R");
    // One that leaves without answering is answered for.
    later.type_in("?");
    later.expect("\x1b[6n");
    later.type_in("\x1e");
    assert_eq!(later.finish(), 0);
    assert!(!earlier.expect("E[1;18R").contains("\x1b[6n"));
    // So is one that is too slow, and its own answer is then dropped.
    earlier.type_in("?");
    earlier.expect("E[1;25R");
    earlier.type_in("\x1b[8;8R.\x1e");
    assert_eq!(earlier.finish(), 0);
    seat.await_text(r"\.");

    seat.command("send", &["?!"]).succeeds();
    assert!(!watcher.expect("E[1;33R").contains("\x1b[6n"));
    assert_eq!(seat.command("screen", &[]).succeeds(), "readyE[1;6RE[7;7RE[1;18RE[1;25R.!E[1;33R");
}

#[test]
#[parallel]
fn an_agent_started_detached_is_told_of_status_reports_and_kitty_keys() {
    let seat = alice().detached(&[], r"stty raw -echo; printf '\e]7501;?\a\e[?u\e[>q\e[c'; exec cat -v");
    seat.await_text(r"^\^\[\]7501;\?\^\[\\\^\[\[\?0u\^\[P>\|seat .*\^\[\[\?62;22c$");
}

#[test]
#[parallel]
fn the_size_is_the_smallest_of_those_that_may_type() {
    let seat = alice().detached(&[], "trap 'echo size $(stty size)' WINCH; echo ready; while :; do sleep 0.02; done");
    seat.await_text("ready");
    let attach = |options: &[&str], columns, rows| Terminal::sized(seat.command("attach", options), columns, rows);
    let mut wide = attach(&[], 150, 30);
    wide.expect("size 30 150");
    let mut watcher = attach(&["--read-only"], 20, 10);
    watcher.expect("size 30 150");
    watcher.type_in("ignored");
    let mut tall = attach(&[], 100, 60);
    wide.expect("size 30 100");
    wide.resize(150, 40);
    tall.expect("size 40 100");
    tall.type_in("\x1e");
    wide.expect("size 40 150");
    assert!(!seat.command("screen", &[]).succeeds().contains("ignored"));
}

#[test]
#[parallel]
fn a_client_that_never_reads_holds_up_nobody_and_is_repainted_later() {
    let seat = alice().detached(&[], &format!("echo ready; read; seq 2000000; {MODES_ON}; echo flooded; sleep 600"));
    let [mut stalled, mut reading] = [(); 2].map(|()| {
        let mut terminal = seat.attach(&[]);
        terminal.expect("ready");
        terminal
    });
    reading.type_in("\r");
    reading.expect("flooded");
    assert!(memory_of(seat.number("keeper_pid")) < 8 << 10);
    let late = stalled.expect("\x1b[3;9r");
    assert!(late.len() < 2 << 20 && late.contains("\n1999000\r\n") && late.contains("flooded"));
    assert_has_all(&late, &RESTORED);
}

#[test]
#[parallel]
fn a_large_paste_into_a_program_that_pauses_arrives_whole_and_detach_still_works() {
    let user = alice();
    let pasted = [b"\x1b[200~", &noise(4 << 20)[..], b"\x1b[201~"].concat();
    std::fs::write(user.folder.join("pasted"), &pasted).unwrap();
    let pause = "stty raw -echo; echo ready; until [ -e go ]; do sleep 0.05; done";
    let seat = user.detached(&[], &format!("{pause}; head -c {} | cmp - pasted; echo same; sleep 600", pasted.len()));
    let mut terminal = seat.attach(&[]);
    terminal.expect("ready");
    terminal.type_in(&pasted);
    let waiting = [seat.number("keeper_pid"), terminal.child.id()];
    eventually("both had come to rest", || {
        let before = waiting.map(cpu_ticks);
        terminal.read(Duration::from_millis(300));
        waiting.map(cpu_ticks) == before
    });
    seat.touch("go");
    terminal.expect("same");
    terminal.type_in(&pasted);
    terminal.type_in("\x1e");
    assert_eq!(terminal.finish(), 0);
}

#[test]
#[parallel]
fn odd_sizes_and_a_string_that_never_ends_cost_nothing() {
    let script = r"echo 界界界界界界界; read; printf '\e]0;'; head -c 30M /dev/zero | tr '\0' x; touch sent; read; printf '\aalive'; sleep 600";
    let seat = alice().detached(&[], script);
    seat.await_text("界");
    for (columns, rows) in [(0, 0), (13, 3), (5, 2), (2, 1), (1, 1), (5000, 5000), (80, 24)] {
        let mut terminal = Terminal::sized(seat.command("attach", &[]), columns, rows);
        terminal.expect("\x1b[J");
        terminal.type_in("\x1e");
        assert_eq!(terminal.finish(), 0);
    }
    seat.command("send", &["--key", "enter"]).succeeds();
    eventually("it was all printed", || seat.owner.folder.join("sent").exists());
    assert!(memory_of(seat.number("keeper_pid")) < 8 << 10);
    seat.command("send", &["--key", "enter"]).succeeds();
    eventually("the screen worked again", || seat.command("screen", &[]).succeeds().contains("alive"));
}

#[test]
#[parallel]
fn an_idle_seat_wakes_nothing() {
    let seat = alice().detached(&[], "seq 5000; exec sleep 600");
    let mut terminal = seat.attach(&[]);
    terminal.expect("5000");
    seat.command("wait", &["--activity", "idle"]).succeeds();
    let ours = [seat.number("keeper_pid"), status_of(seat.number("pid")).ppid as u32, terminal.child.id()];
    while terminal.read(Duration::from_millis(300)) {}
    let before = ours.map(wake_ups);
    terminal.read(Duration::from_secs(3));
    assert_eq!(ours.map(wake_ups), before);
}
