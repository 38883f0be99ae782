//! Making a private checkout, resuming its branch, and importing it.

use rustix::process::Signal;

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m";

fn subject(user: &User, revision: &str) -> String {
    user.shell(&format!("git log -1 --format=%s {revision}"))
}

fn with_remote() -> User {
    let user = owner();
    user.shell("git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q");
    user
}

#[test]
fn daily_git_works_inside_the_owners_repository_is_out_of_reach_and_the_branch_comes_back() {
    let user = owner();
    user.shell("git remote add hub https://me:token@example.org/r; echo unseen >> b");
    let script = format!(
        "basename $PWD; git remote get-url hub; git branch --show-current; cat ../b; echo more >> a; git stash -q; git stash pop -q
         git commit -qam second; git rebase -q main; git gc -q; git fsck --no-dangling
         cd {}/.git; touch objects/x 2> /dev/null && echo wrote; ls",
        user.folder.display()
    );
    let ran = user.launch(&["--worktree", "--local", "--name", "one", "-C", "src"], &script).run();
    assert_eq!(ran.text(), "src\nhttps://example.org/r\nseat/one\nb\nobjects", "{ran:?}");
    assert!(
        ran.stderr.contains("will not see 1 uncommitted changes") && ran.stderr.contains("seat/one is now at"),
        "{ran:?}"
    );
    assert_eq!(user.shell("git log --format='%s %an' seat/one; git fsck --no-dangling"), "second Owner\nfirst Owner");
    user.launch(&["--worktree=a..b"], "true").fails(2, "name of a branch");
    user.launch(&["--worktree", "--local", "--base", "nowhere"], "true").fails(2, "not a commit");
}

#[test]
fn submodules_and_large_files_work_offline_and_large_files_are_imported() {
    let user = owner();
    user.shell(
        "git lfs install > /dev/null; git init -q ../sub; (cd ../sub; echo in > file; git add .; git commit -qm sub)
         git submodule -q add ../sub sub; git lfs track '*.bin' > /dev/null; echo large > old.bin; git add .; git commit -qm both; rm -rf ../sub",
    );
    let script = "cat sub/file old.bin; git status -s; echo larger > new.bin; git add .; git commit -qm third";
    assert_eq!(user.launch(&["--worktree=big"], script).succeeds(), "in\nlarge");
    assert_eq!(user.shell("git checkout -q big; cat new.bin; find .git/lfs/objects -type f -links +1"), "larger");
}

#[test]
fn the_repositorys_settings_copy_ignored_files_and_set_up_once_inside_the_seat() {
    let user = owner();
    user.shell(
        r#"echo secret > .env; mkdir build; ln -s ~/.gitconfig build/link
                  printf '[worktree]\r\ncopy = [".env", "build"]\r\nsetup = "id -un >> .git/runs"\r\n' > .seat.toml"#,
    );
    for _ in 0..2 {
        let seen = user.launch(&["--worktree=set"], "cat .env; cut -c-5 .git/runs; ls -A").succeeds();
        assert_eq!(seen, "secret\nseat-\n.env\n.git\n.gitignore\nb\nsrc");
    }
    user.shell(r#"printf '[worktree]\ncopy = ["../../.ssh"]' > .seat.toml"#);
    user.launch(&["--worktree=wide"], "true").fails(125, "not inside the checkout");
    user.shell(r#"printf '[worktree]\nsetup = "false"' > .seat.toml"#);
    let ran = user.launch(&["--worktree=broken"], "echo ran").run();
    assert!(ran.status == 125 && ran.text().is_empty() && ran.stderr.contains("set-up failed"), "{ran:?}");
}

#[test]
fn an_import_discards_no_commit_and_moves_no_branch_that_is_checked_out() {
    let user = owner();
    work(&user, "x", &format!("{COMMIT} one"));
    user.shell("git checkout -q seat/x");
    let ran = user.launch(&["--worktree", "--name", "x"], &format!("{COMMIT} two")).run();
    assert!(ran.stderr.contains("is checked out, so the seat's commits are in refs/seat/incoming/seat/x"), "{ran:?}");
    user.shell(&format!("{COMMIT} mine; git checkout -q main"));
    work(&user, "x", &format!("{COMMIT} rewritten --amend"));
    assert_eq!(
        user.shell("git log --format=%s --no-walk seat/x --glob=refs/seat/incoming | sort"),
        "mine\nrewritten\ntwo"
    );
}

#[test]
fn after_a_keepers_death_the_next_command_imports_and_two_seats_never_hold_one_branch() {
    let user = owner();
    let seat = user
        .detached(&["--worktree=held"], &format!("{COMMIT} early; echo ready; read; {COMMIT} late; echo again; read"));
    seat.await_text("ready");
    user.launch(&["--worktree=held"], "true").fails(75, &format!("{} holds held", seat.handle));
    user.seat(&["worktree", "sync"]).succeeds();
    assert_eq!(subject(&user, "held"), "early");
    seat.command("send", &["--enter"]).succeeds();
    seat.await_text("again");
    signal(seat.number("keeper_pid"), Signal::KILL);
    assert_eq!(seat.command("wait", &[]).run().status, 125);
    user.seat(&["worktree", "list"]).succeeds();
    assert_eq!(subject(&user, "held"), "late");

    user.shell(&format!("git checkout -q held; {COMMIT} owners; git checkout -q main"));
    let next = user.detached(&["--worktree=held"], "git log -1 --format=at-%s; read");
    next.await_text("at-owners");
    seat.command("restart", &[]).fails(75, &next.handle);
}

#[test]
fn a_branch_that_is_present_resumes_one_that_appears_is_yielded_and_a_failed_lookup_is_no_absence() {
    let user = with_remote();
    let checkouts =
        || user.shell("git branch --format='%(refname:short)'; find ~/.local/share/seat -name .git | wc -l");
    user.shell(&format!(
        "git clone -q ../remote ../other; cd ../other; {COMMIT} theirs; git push -q origin HEAD:refs/heads/far"
    ));
    assert_eq!(user.launch(&["--worktree=far"], "git log -1 --format=%s").succeeds(), "theirs");
    assert_eq!(checkouts(), "far\nmain\n1");

    // Someone else pushes the branch just after the first lookup.
    let ssh = "#!/bin/sh\ngit upload-pack ../remote; git -C ../remote branch racing main 2> /dev/null; :";
    user.shell(&format!("echo '{ssh}' > ../ssh; chmod +x ../ssh; git remote set-url origin ssh://host/r"));
    let mut racing = user.launch(&["--worktree=racing"], "true");
    racing.env("GIT_SSH", user.folder.join("../ssh"));
    user.shell("git config --global ssh.variant simple");
    racing.fails(75, "someone else is at work");

    user.shell("git remote set-url origin /nowhere");
    user.launch(&["--worktree=unknown"], "true").fails(125, "cannot tell what origin has");
    assert_eq!(checkouts(), "far\nmain\n1");
    assert_eq!(user.launch(&["--worktree=unknown", "--local"], "git log -1 --format=%s").succeeds(), "first");
}

#[test]
fn nothing_that_a_seat_planted_runs_outside_and_no_other_repository_is_imported() {
    let user = owner();
    let secret =
        user.shell(&format!("git init -qb seat/thief ../secret; cd ../secret; {COMMIT} secret; git rev-parse HEAD"));
    let (other, marker) =
        (user.folder.with_file_name("secret/.git").display().to_string(), user.home.join("ran").display().to_string());
    let plant = format!(
        "echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch {marker}; cat'; git config core.fsmonitor 'touch {marker}'
         mkdir -p .git/h; for hook in reference-transaction post-checkout post-index-change; do printf '#!/bin/sh\ntouch {marker}' > .git/h/$hook; done
         chmod +x .git/h/*; git config core.hooksPath $PWD/.git/h; git config core.sshCommand 'touch {marker}'; echo changed > b"
    );
    user.launch(&[], &plant).succeeds();
    let planted = work(&user, "plant", &format!("{COMMIT} one; {plant}"));
    for command in [
        &["list"][..],
        &["sync"],
        &["settle", "--dry-run"],
        &["settle"],
        &["reap", "--older-than", "0"],
        &["restore", &planted],
    ] {
        user.seat(&[&["worktree"], command].concat()).succeeds();
    }
    assert!(!user.home.join("ran").exists());
    assert_eq!(subject(&user, "seat/plant"), "wip: what was left uncommitted");

    for theft in [
        format!(
            "echo {other}/objects >> .git/objects/info/alternates; mkdir -p .git/refs/heads/seat; echo {secret} > .git/refs/heads/seat/thief"
        ),
        format!("rm -rf .git/objects; ln -s {other}/objects .git/objects"),
        format!("rm -rf .git/refs; ln -s {other}/refs .git/refs"),
    ] {
        let path = user.shell("ls -d ~/.local/share/seat/worktrees/*/checkouts/seat-thief-???????? 2> /dev/null || :");
        let path = if path.is_empty() { work(&user, "thief", "true") } else { path };
        user.shell(&format!("cd {path}; {theft}"));
        assert_ne!(user.seat(&["worktree", "sync", &path]).run().status, 0);
        assert!(reap(&user, &path).starts_with("kept"));
    }
    user.shell(&format!(
        "cd ~/.local/share/seat/worktrees/*/checkouts/seat-thief-????????; rm -rf .git; echo gitdir: {other} > .git"
    ));
    user.seat(&["worktree", "sync"]).run();
    assert_eq!(user.command("git").args(["cat-file", "-e", &secret]).run().status, 1);
    User::named("root")
        .seat(&["worktree", "list"])
        .current_dir(&user.folder)
        .env("SUDO_UID", user.uid.to_string())
        .fails(125, "never run as root");
}

#[test]
fn other_branches_are_set_aside_and_the_owners_gc_cannot_break_a_checkout() {
    let user = owner();
    let path = work(&user, "g", &format!("{COMMIT} one; git checkout -qb side; {COMMIT} two"));
    assert_eq!([subject(&user, "seat/g"), subject(&user, "refs/seat/incoming/side")], ["one", "two"]);
    user.shell(COLLECT);
    work(&user, "g", "git gc -q --prune=now");
    user.shell(&format!("git branch -qD seat/g; git update-ref -d refs/seat/incoming/side; {COLLECT}"));
    assert_eq!(user.shell(&format!("git -C {path} log --format=%s")), "two\none\nfirst");
}

#[test]
fn a_shallow_fetch_or_a_name_that_clashes_keeps_no_branch_from_being_imported() {
    let user = owner();
    user.shell(
        "git clone -q . ~/remote; git remote add origin file://$HOME/remote; git fetch -q; git remote set-head origin main
         for n in 1 2 3; do git -C ~/remote commit -q --allow-empty -m $n; done",
    );
    let remote = user.home.join("remote").display().to_string();
    let script =
        "git symbolic-ref refs/remotes/origin/HEAD; git fetch -q --depth=1 origin; git commit -q --allow-empty -m mine";
    let said = user.launch(&["--worktree=shallow", "--name=shallow", "--mount", &remote], script).succeeds();
    assert_eq!((&said[..], &user.shell("git log -1 --format=%s shallow")[..]), ("refs/remotes/origin/main", "mine"));
    assert!(reap(&user, user.status("shallow")["workspace"].as_str().unwrap()).starts_with("removed"));

    for (name, branch) in [("one", "fix"), ("two", "fix/x")] {
        work(&user, name, &format!("git switch -qc {branch}; git commit -q --allow-empty -m {name}"));
    }
    assert_eq!(user.shell("git for-each-ref --format='%(subject)' refs/seat/incoming"), "one\ntwo");
}

#[test]
fn a_submodule_that_is_staged_at_another_commit_is_a_change() {
    let user = owner();
    user.shell("git clone -q . ~/part; git submodule -q add ~/part part; git commit -qm part");
    let top = work(&user, "bump", "git update-index --cacheinfo 160000,$(git rev-parse HEAD),part");
    assert!(user.seat(&["worktree", "settle", "--dry-run", &top]).succeeds().ends_with("\n  part"));
}

#[test]
fn asking_the_remote_runs_nothing_from_a_checkout_that_is_on_the_path() {
    let user = owner();
    user.shell(
        "git remote add origin $PWD; mkdir build
         for name in timeout git git-upload-pack; do install <(echo '#!/bin/sh'; echo 'touch ~/ran') build/$name; done
         PATH=$PWD/build:build:$PATH seat launch --worktree /bin/true; test ! -e ~/ran",
    );
}
