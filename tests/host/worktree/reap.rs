//! What the reaper keeps, and what it takes.

use rustix::process::Signal;

use super::*;

#[track_caller]
fn assert_kept(user: &User, path: &str, why: &str) {
    let said = reap(user, path);
    assert!(said.starts_with("kept") && said.contains(why), "{said}");
    user.shell(&format!("git -C {path} rev-parse HEAD"));
}

#[test]
fn an_unfinished_operation_a_lock_and_the_main_checkout_are_kept_with_the_reason() {
    let user = owner();
    const TWO: &str = "git commit -q --allow-empty -m two";
    for (name, script, why) in [
        (
            "rebase",
            format!("{TWO}; git rebase -q --keep-empty --exec false HEAD~ &> /dev/null || :"),
            "a rebase is unfinished",
        ),
        (
            "merge",
            format!("{TWO}; git checkout -q HEAD~; git merge -q --no-ff --no-commit merge 2> /dev/null"),
            "a merge is unfinished",
        ),
        ("bisect", "git bisect start > /dev/null".to_owned(), "a bisect is unfinished"),
        ("index", "touch $(git rev-parse --git-dir)/index.lock".to_owned(), "fresh index.lock"),
        ("locked", "git worktree lock --reason 'on a stick' .".to_owned(), "locked (on a stick)"),
        ("agents", "git worktree lock --reason 'claude agent (pid 4000000)' .".to_owned(), "the lock is stale"),
        ("outer", "git worktree add -q build/inner".to_owned(), "holds another checkout"),
        (
            "host",
            "git clone -q . ../dep; git -C ../dep worktree add -q --detach $PWD/build/dep".to_owned(),
            "holds another checkout",
        ),
        ("unreadable", "mkdir -m 0 build".to_owned(), "a check failed"),
    ] {
        linked(&user, name, &script);
        assert_kept(&user, &format!("../{name}"), why);
    }
    assert_kept(&user, ".", "the main checkout");
    user.seat(&["worktree", "reap", "src"]).fails(125, "is not a checkout");
    let listed = user.seat(&["worktree", "list", "--json"]).json();
    assert_eq!(listed.as_array().unwrap().len(), 11);
    assert!(user.seat(&["worktree", "list"]).succeeds().contains("a bisect is unfinished"));
}

#[test]
fn any_users_process_keeps_a_checkout_by_its_folder_an_open_file_or_a_mapping_in_any_namespace() {
    let (user, root) = (owner(), User::named("root"));
    linked(&user, "used", ":");
    let path = user.folder.with_file_name("used").display().to_string();
    const MAP: &str = "import ctypes, os, sys, time; f = os.open(sys.argv[1], 0); \
        ctypes.CDLL(None).mmap(None, 1, 1, 1, f, 0); os.close(f); print(flush=True); time.sleep(600)";
    const THREAD: &str = "import ctypes, threading, time; \
        threading.Thread(target=lambda: (time.sleep(0.1), print(flush=True), time.sleep(600))).start(); ctypes.CDLL(None).pthread_exit(0)";
    for script in [
        format!("cd {path}/src; echo; exec sleep 600"),
        format!("exec 5< {path}/b; echo; exec sleep 600"),
        format!("exec python3 -c '{MAP}' {path}/b"),
        format!("cd {path}; exec python3 -c '{THREAD}'"),
        format!("exec unshare --mount sh -c 'mount --bind {path} /media; cd /media/src; echo; exec sleep 600'"),
    ] {
        let mut child = root.command("sh").args(["-c", &script]).start();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        assert_kept(&user, &path, &format!("PID {} (", child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    let seat = user.detached(&["-C", &path], "cd /; exec sleep 600");
    assert_kept(&user, &path, &seat.handle);
    drop(seat);
    assert!(reap(&user, &path).starts_with("removed"));
}

#[test]
fn a_process_that_enters_during_the_sweep_keeps_the_checkout() {
    let user = owner();
    linked(&user, "entered", "mkdir many; for n in $(seq 3000); do echo $n > many/$n; done");
    let enter =
        "until ls ~/.local/share/seat/worktrees/*/locks/* &> /dev/null; do :; done; cd ../entered/src; exec sleep 600";
    let mut visitor = user.command("bash").args(["-c", enter]).start();
    assert_kept(&user, "../entered", &format!("PID {} (", visitor.id()));
    assert_eq!(user.shell("git for-each-ref refs/seat; ls ../entered/many | wc -l"), "3000");
    visitor.kill().and_then(|()| visitor.wait()).unwrap();
}

#[test]
fn by_default_merged_work_goes_after_a_day_and_the_rest_after_a_week() {
    let user = owner();
    for name in ["squashed", "rebased", "merged", "dirty", "open", "old"] {
        linked(&user, name, &format!("for n in 1 2; do echo $n >> {name}; git add .; git commit -qm $n; done"));
    }
    user.shell(
        "git merge -q --squash squashed > /dev/null; git commit -qm all; git cherry-pick main..rebased > /dev/null
         git merge -q --no-edit merged dirty > /dev/null; echo x > ../dirty/new; git worktree add -q ../fresh; git worktree add -q ../today
         age() { find ../$2 .git/worktrees/$2 -exec touch -hd \"$1 days ago\" {} +; }
         for name in squashed rebased merged dirty open fresh; do age 2 $name; done; age 8 old",
    );
    let taken = |said: String| {
        let lines = said.lines().filter(|line| !line.starts_with("kept"));
        lines.map(|line| line.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(taken(user.seat(&["worktree", "reap", "--dry-run"]).succeeds()), "merged old rebased squashed");
    let branches = user.shell("git branch --format='%(refname) %(objectname)'");
    assert_eq!(
        taken(user.seat(&["worktree", "reap", "--all"]).current_dir("/").succeeds()),
        "merged old rebased squashed"
    );
    assert_eq!(user.shell("ls ..").replace('\n', " "), "dirty fresh open repo today");
    assert_eq!(user.shell("git branch --format='%(refname) %(objectname)'"), branches);
    assert_eq!(user.seat(&["worktree", "purge", "--older-than", "1d", "--json"]).succeeds(), "[]");
    user.seat(&["worktree", "purge", "--older-than", "0"]).succeeds();
    assert_eq!(
        user.shell("git for-each-ref refs/seat; ls .git/seat-trash; ls ~/.local/share/seat/worktrees/*/trash"),
        ""
    );
}

#[test]
fn another_worktree_that_is_out_of_reach_keeps_its_registration_and_the_stash_is_untouched() {
    let user = owner();
    linked(&user, "away", "echo x > b; git stash -q");
    linked(&user, "empty", ":");
    user.shell("mv ../away ../elsewhere");
    let said = user.seat(&["worktree", "reap", "--older-than", "0"]).succeeds();
    assert!(said.contains("away: its folder is missing") && said.contains("removed"), "{said}");
    assert_eq!(user.shell("mv ../elsewhere ../away; git -C ../away stash list | wc -l"), "1");
}

#[test]
fn a_scan_fails_no_commit() {
    let user = owner();
    linked(&user, "busy", ":");
    let commits = "cd ../busy; for n in $(seq 100); do echo $n > b; git commit -qam $n; done";
    let mut committer = user.command("bash").args(["-ec", commits]).start();
    while committer.try_wait().unwrap().is_none() {
        user.seat(&["worktree", "list"]).succeeds();
    }
    assert_eq!(Ran::of(committer).stderr, "");
    assert_eq!(user.shell("git log -1 --format=%s busy"), "100");
}

#[test]
fn a_kill_at_any_moment_of_a_reap_or_a_restore_loses_nothing() {
    let user = owner();
    const WORK: &str =
        "echo s > .env; echo staged > b; git add b; mkdir many; for n in $(seq 200); do echo $n > many/$n; done";
    linked(&user, "w", WORK);
    for path in [user.folder.with_file_name("w").display().to_string(), work(&user, "p", WORK)] {
        let before = state(&user, &path);
        // Each run is killed as it is about to make one more change to the disk than the last.
        for command in [&["reap", "--older-than", "0"][..], &["restore"]] {
            for (calls, step) in [("renameat,renameat2", 1), ("rename", 67), ("unlink", 67)] {
                for count in (1..).step_by(step) {
                    if command == ["restore"] {
                        assert!(reap(&user, &path).starts_with("removed"));
                    }
                    let inject = format!("inject={calls}:signal=KILL:when={count}");
                    let ran = user
                        .command("strace")
                        .args(["-qo/dev/null", "-e", &inject, "seat", "worktree"])
                        .args(command)
                        .arg(&path)
                        .run();
                    if user.seat(&["worktree", "restore", "--json"]).succeeds() != "[]" {
                        user.shell(COLLECT);
                        user.seat(&["worktree", "restore", &path]).succeeds();
                    }
                    assert_eq!(state(&user, &path), before, "{command:?} {inject}");
                    if ran.status != -Signal::KILL.as_raw() {
                        assert_eq!(ran.status, 0, "{ran:?}");
                        break;
                    }
                }
            }
        }
    }
}
