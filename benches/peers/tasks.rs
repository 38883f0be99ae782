//! A sweep over many tasks that have not changed.

use std::time::Duration;

use crate::report::{compare, time};
use crate::support::{Run, User};

pub fn sweep() {
    let user = User::create("tasked");
    // One real failure is copied, so that every task waits for its base to move.
    user.shell(
        "git config --global user.name T; git config --global user.email t@example.org; git init -qb main; git commit -q --allow-empty -m first
         seat task add -- false; seat task watch --until-idle
         sqlite3 ~/.local/share/seat/tasks/tasks.sqlite \"INSERT INTO tasks
             SELECT value, json_set(record, '$.id', value, '$.name', 't' || value) FROM tasks, generate_series(2, 1000)\"
         mkdir -p ~/.config/seat; echo \"tasks.sweep = '100ms'\" > ~/.config/seat/config.toml",
    );
    let traced = user.command("strace").args(["-fe", "execve", "timeout", "3", "seat", "task", "watch"]).run().stderr;
    let started = traced.lines().filter(|line| line.contains("/git\"") && line.ends_with("= 0")).count();
    println!("\nin 3 s of sweeps over 1,000 failed tasks, the watch ran git {started} times");
    compare(
        "1,000 failed tasks (ms)",
        30,
        Duration::from_millis(20),
        &mut [
            ("seat task watch --until-idle: one sweep", &mut || time(user.seat(&["task", "watch", "--until-idle"]))),
            ("seat task list", &mut || time(user.seat(&["task", "list"]))),
            ("seat task add", &mut || time(user.seat(&["task", "add", "--after", "t2", "true"]))),
        ],
    );
}
