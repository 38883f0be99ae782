//! The units, the man pages and the completions.

use super::*;

#[test]
fn every_unit_verifies_and_the_reaper_is_off_until_its_owner_enables_it() {
    wipe();
    install_build("one");
    assert_eq!(root_shell("systemd-analyze verify /usr/local/lib/systemd/system/* 2>&1"), "");
    let user = User::create("tidy");
    root_shell(&format!("systemctl start user@{}.service", user.uid));
    let shell = |script: &str| user.shell(&format!("export XDG_RUNTIME_DIR=/run/user/$UID; {script}"));
    assert_eq!(shell("systemd-analyze --user verify /usr/local/lib/systemd/user/* 2>&1"), "");
    assert_eq!(shell("systemctl --user list-units --no-legend 'seat-*'"), "");
    shell("systemctl --user enable --now seat-reap.timer; systemctl --user start seat-reap.service");

    // Enabling a unit must not tie it to a version, which is pruned in time.
    root_shell("systemctl --quiet enable seat-authority.service");
    let _ = ["two", "zero"].map(install_build);
    assert_eq!(
        root_shell("find /etc/systemd -lname '*/versions/*'; find /etc/systemd -name 'seat-*' -xtype f | wc -l"),
        "2"
    );
    assert_eq!(
        shell("systemctl --user daemon-reload; systemctl --user restart seat-reap.timer; find ~/.config -xtype l"),
        ""
    );
}

#[test]
fn each_shell_completes_commands_and_seat_names_and_the_man_pages_have_every_command() {
    wipe();
    install_build("one");
    let user = User::create("typist");
    user.shell("echo 'autoload -U compinit; compinit' > ~/.zshrc; echo '. /etc/bash_completion' > ~/.bashrc");
    let seat = user.detached(&["--name", "zebra-crossing"], "sleep 600");
    for shell in ["bash", "zsh", "fish"] {
        let mut command = user.command("setsid");
        command.args(["--ctty", "--wait", shell]).env("TERM", "xterm");
        let mut terminal = Terminal::open(command);
        terminal.type_in(b"seat statu\tzeb\t\r");
        terminal.expect(&seat.handle);
    }
    let page = user.shell("MANWIDTH=200 man --warnings seat seatctl 2>&1");
    for text in ["SEAT WORKTREE REAP", "--older-than", "SEATCTL DOCTOR", "EXIT STATUS"] {
        assert!(page.contains(text) && !page.contains("troff:"), "{text}: {page}");
    }
}
