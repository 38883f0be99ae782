//! Making a checkout, and sweeping many.

use std::time::Duration;

use crate::report::{compare, milliseconds};
use crate::support::{Run, User, root_shell};

pub fn make_and_sweep() {
    let mut user = User::create("sweeper");
    user.shell(
        "git config --global user.name S; git config --global user.email s@example.org; git init -qb main repo; cd repo
         for folder in $(seq 250); do mkdir $folder; for file in $(seq 20); do echo $folder $file > $folder/$file.c; done; done
         git add .; git commit -qm first; git gc -q",
    );
    user.folder.push("repo");
    let time = |script: &str| milliseconds(|| drop(user.shell(script)));
    let (mut ours, mut theirs) = (0.., 0..);
    let mut with_seat = || time(&format!("seat launch -d --worktree=s{} -- true", ours.next().unwrap()));
    let mut with_git = || time(&format!("git worktree add -q ../g{}", theirs.next().unwrap()));
    compare(
        "Making a checkout of 5,000 files (ms)",
        25,
        Duration::from_millis(300),
        &mut [("seat launch -d --worktree", &mut with_seat), ("git worktree add", &mut with_git)],
    );

    // Hard links spare the disk a million files, and each is still looked at under each name.
    user.shell(
        "seat worktree reap --older-than 0 &> /dev/null; seat worktree purge --older-than 0 &> /dev/null
         git config core.trustctime false; find . -name '*.c' -exec touch -d '9 days ago' {} +; git status -s
         for n in $(seq 200); do git worktree add -q --no-checkout ../w$n; cp -al [0-9]* ../w$n; cp .git/index .git/worktrees/w$n; done
         find ../w* .git/worktrees -type d -o -name HEAD | xargs touch -d '9 days ago'",
    );
    root_shell(
        "systemd-run --quiet --unit=crowd -p TasksMax=infinity sh -c 'for n in $(seq 2000); do sleep 600 & done; wait'; sleep 3; sync",
    );
    assert_eq!(user.seat(&["worktree", "reap", "--dry-run"]).succeeds().matches("would remove").count(), 200);
    let mut reap = || time("seat worktree reap --dry-run");
    let mut status = || time("for checkout in ../w*; do git -C $checkout status --porcelain; done");
    compare(
        "200 idle checkouts of 5,000 files, beside 2,000 processes (ms)",
        5,
        Duration::ZERO,
        &mut [("seat worktree reap --dry-run", &mut reap), ("a loop of git status", &mut status)],
    );
    root_shell("systemctl stop crowd");
}
