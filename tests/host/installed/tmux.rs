//! A program run in tmux directly, beside the same one reached through detach and attach.

use serial_test::parallel;

use super::alice;
use crate::support::*;

/// Attaches again each time that it is detached.
struct Pair {
    direct: Tmux,
    through: Tmux,
    seat: Seat,
}

impl Pair {
    fn running(user: &User, script: &str) -> Self {
        let script = format!("export TERM=xterm-256color; {script}");
        let seat = user.detached(&[], &format!("set +eu; {script}"));
        let again = format!("while seat attach {}; do read -p 'away ' _; done", seat.handle);
        Self { direct: Tmux::running(user, &script), through: Tmux::running(user, &again), seat }
    }

    fn both(&self, arguments: &[&str]) {
        self.direct.run(arguments);
        self.through.run(arguments);
    }

    /// Once `text` shows, the two agree, and they agree again after a detach and an attach.
    #[track_caller]
    fn agree_on(&self, text: &str) {
        let agree = || {
            self.direct.await_text(text);
            eventually_equal("", || match (self.direct.state(), self.through.state()) {
                (direct, through) if direct == through => String::new(),
                (direct, through) => format!("{direct}\n--- but through seat:\n{through}"),
            });
        };
        agree();
        self.through.run(&["send-keys", "-H", "1e"]);
        self.through.await_text("away");
        let flags = self.through.flags();
        assert!(
            flags.starts_with("alternate=0") && flags.ends_with("keys=00 mouse=0000 insert=0 wrap=1 origin=0"),
            "{flags}"
        );
        self.through.run(&["send-keys", "Enter"]);
        agree();
        // tmux gives the letters of the line-drawing set.
        assert_eq!(self.seat.command("screen", &[]).succeeds().replace("┌─┐", "lqk"), self.direct.text());
    }
}

fn with_source() -> User {
    let user = alice();
    user.shell(r#"for n in $(seq 300); do printf 'int f%d(void) {\treturn "界 é %*d"; } /* note */\n' $n $((n % 90)) $n; done > a.c"#);
    user
}

#[test]
#[parallel]
fn vim_looks_the_same() {
    let pair = Pair::running(
        &with_source(),
        "exec vim -n -i NONE -u NONE -N -c 'syntax on' -c 'set background=dark number mouse=a title' a.c",
    );
    pair.agree_on("f1(void)");
    pair.both(&["send-keys", "150G", ":vsplit", "Enter", "C-e", "C-e", "C-e", "o", "typed here"]);
    pair.agree_on("typed here");
    let title = |tmux: &Tmux| tmux.run(&["display-message", "-p", "#{pane_title}"]);
    assert_eq!(title(&pair.through), title(&pair.direct));
    pair.both(&["resize-window", "-x", "100", "-y", "30"]);
    pair.both(&["send-keys", " and wider"]);
    pair.agree_on("and wider");
}

#[test]
#[parallel]
fn less_looks_the_same() {
    let pair = Pair::running(&with_source(), "exec less -N a.c");
    pair.agree_on("f1(void)");
    pair.both(&["send-keys", "/f200", "Enter", "k", "k", "k"]);
    pair.agree_on("f200(void)");
}

#[test]
#[parallel]
fn a_program_that_redraws_at_each_resize_looks_the_same() {
    let script = r#"draw() { read rows columns < <(stty size)
                             printf '\e[r\e[H\e[44m\e[2J\e[m%s by %s\e[%d;%dH\e[1;4;38;2;1;2;3mend\e[2;%dr\e[3H\e(0lqk\e(B' \
                                 $columns $rows $rows $((columns - 2)) $((rows - 1)); }
                    trap draw WINCH; printf '\e[?1049h\e[?1002;1006h\e[?25l'; draw; while :; do sleep 0.05; done"#;
    let pair = Pair::running(&alice(), script);
    pair.agree_on("by 24");
    for (columns, rows) in [("120", "40"), ("51", "9")] {
        pair.both(&["resize-window", "-x", columns, "-y", rows]);
        pair.agree_on(&format!("by {rows}"));
    }
}

#[test]
#[parallel]
fn history_goes_to_the_terminals_own_scrollback_with_its_colours_and_long_lines_whole() {
    let user = alice();
    let script = r"for n in $(seq 600); do printf '\e[3%dmline\e[m %0*d\n' $((n % 7 + 1)) $((n % 130)) $n; done; echo -n end; sleep 600";
    let seat = user.detached(&[], script);
    seat.await_text("end");
    let direct = Tmux::running(&user, script);
    let through = Tmux::running(&user, &format!("echo mine; seat attach {}", seat.handle));
    let all = |tmux: &Tmux| {
        tmux.await_text("end");
        tmux.run(&["capture-pane", "-p", "-e", "-J", "-S", "-"])
    };
    let notice = format!("mine\nseat: attached to {}; Ctrl-^ detaches\n", seat.handle);
    assert_eq!(all(&through), notice + &all(&direct));
}

#[test]
#[parallel]
fn terminals_of_two_sizes_show_the_same_and_keep_their_history_once() {
    let user = with_source();
    let seat = user.detached(&[], "export PS1='$ '; seq 30; exec bash --norc");
    let attach = format!("read; seat attach {}", seat.handle);
    let (large, small) = (Tmux::running(&user, &attach), Tmux::running(&user, &attach));
    small.run(&["resize-window", "-x", "40", "-y", "8"]);
    for tmux in [&large, &small] {
        tmux.run(&["send-keys", "Enter"]);
        tmux.await_text("30\n$");
    }
    let long = "echo ".to_owned() + &"long ".repeat(12);
    for (keys, shown) in
        [(&[&long[..], "C-a", "#"][..], "#echo"), (&["Enter", "less a.c", "Enter"], "f1("), (&["Space", "k"], "f7(")]
    {
        large.run(&[&["send-keys"], keys].concat());
        small.await_text(shown);
        eventually("both showed the same", || large.text() == small.text() && small.text().contains(shown));
    }
    large.run(&["send-keys", "q"]);
    large.await_text("$ less");
    let history = large.run(&["capture-pane", "-p", "-S", "-"]);
    assert!(
        (1..=30).all(|number| history.lines().filter(|line| *line == number.to_string()).count() <= 1),
        "{history}"
    );
}
