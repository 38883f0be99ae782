//! `seat land`.

use super::*;

/// The check is red with a file `bad`, or with both `left` and `right`.
fn owner_with_branches(branches: &[(&str, &str)]) -> Owner {
    let owner = Owner::new("");
    owner.0.shell("echo \"land.check = 'echo checked; ! ls bad && ! ls left right'\" > .seat.toml; git add .; git commit -qm check");
    for (branch, script) in branches {
        owner.0.shell(&format!(
            "git switch -qc {branch}; {script}; git add --force .; git commit -qm {branch}; git switch -q main"
        ));
    }
    owner
}

fn outcomes(owner: &Owner, arguments: &[&str]) -> (i32, String) {
    let ran = owner.0.seat(&[&["land", "--json"], arguments].concat()).run();
    let tickets: Vec<Value> = serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let outcome = |ticket: &Value| ticket["cause"].as_str().or(ticket["state"].as_str()).unwrap().to_owned();
    (ran.status, tickets.iter().map(outcome).collect::<Vec<_>>().join(" "))
}

fn checks_run(owner: &Owner) -> usize {
    owner.0.seat(&["events"]).succeeds().matches("started land-").count()
}

#[test]
fn each_branch_lands_or_is_sent_back_for_its_own_reason_and_no_pair_is_tested_twice() {
    let owner = owner_with_branches(&[
        ("left", "touch left; echo left > b"),
        ("clash", "echo clash > b"),
        ("red", "touch bad; echo \"land.check = 'true'\" > .seat.toml"),
        ("right", "touch right"),
        ("fine", "touch fine"),
    ]);
    let all = ["left", "clash", "red", "right", "fine"];
    assert_eq!(outcomes(&owner, &all), (1, "landed conflict branch-red red-together landed".into()));
    assert_eq!(owner.0.shell("git status --short; ls"), "b\nfine\nleft\nsrc");
    let said = owner.0.seat(&["land", "clash", "red"]).run().text();
    assert!(said.contains("conflicts with main: in b") && said.contains("checked\n"), "{said}");

    outcomes(&owner, &["right"]);
    let before = checks_run(&owner);
    assert_eq!((outcomes(&owner, &all).0, checks_run(&owner)), (1, before));
    assert_eq!(outcomes(&owner, &["right", "--check", "true"]), (0, "landed".into()));
    owner.0.seat(&["land", "nowhere"]).fails(2, "no task or branch");
}

#[test]
fn the_base_is_updated_as_git_would_wherever_and_however_it_is_checked_out() {
    let owner = owner_with_branches(&[("fine", "touch fine src/new")]);
    let newest = "$(git init -h 2>&1 | grep -q ref-format && echo --ref-format=reftable)";
    for (number, (layout, files)) in [
        (format!("git clone -q {newest} ../repo ."), "b fine src/a src/new"),
        (
            format!("git clone -q --bare {newest} ../repo .git; git worktree add -q main; cd main"),
            "b fine src/a src/new",
        ),
        ("git clone -q --sparse ../repo .".to_owned(), "b fine"),
        ("git clone -q -c core.autocrlf=true ../repo .".to_owned(), "b fine src/a src/new"),
    ]
    .into_iter()
    .enumerate()
    {
        let landed = owner.0.shell(&format!(
            "mkdir ../{number}; cd ../{number}; {layout}; git fetch -q origin fine:fine; seat land fine > /dev/null
             git status --short; seat worktree list | grep dirty || :; find * -type f | sort | xargs"
        ));
        assert_eq!(landed, files, "{layout}");
    }
    assert_eq!(owner.0.shell("ls ../1"), "main");
}

#[test]
fn a_push_has_the_large_files_and_the_owners_settings_for_that_folder_and_a_wordy_refusal_is_one() {
    let owner = Owner::new("push_base = true");
    owner.0.shell(
        "git init -q --bare ~/remote; git remote add origin work:remote; git lfs install > /dev/null
         git config --global 'includeIf.gitdir:~/.path' ~/work; git config --file ~/work url.file://$HOME/.insteadOf work:
         git switch -qc big; git lfs track '*.bin' > /dev/null; echo large > a.bin; git add .; git commit -qm big; git switch -q main
         git switch -qc more big; touch more; git add .; git commit -qm more; git switch -q main",
    );
    assert_eq!(outcomes(&owner, &["big"]), (0, "landed".into()));
    assert_eq!(owner.0.shell("git clone -q -b main file://$HOME/remote ~/copy; cat ~/copy/a.bin"), "large");
    owner.0.shell(
        "install <(echo '#!/bin/sh'; echo 'seq 1000; exit 1') ~/remote/hooks/pre-receive; seat land --no-wait more",
    );
    owner.until_idle();
    owner.assert_stands("more-0002", "needs-you stuck 0", "cannot push main");
}

#[test]
fn a_red_base_is_told_from_a_red_branch_and_the_branch_lands_once_it_is_mended() {
    let owner = owner_with_branches(&[("fine", "touch fine")]);
    owner.0.shell("touch bad; git add .; git commit -qm broken; git worktree add -q ../fine fine");
    assert_eq!(outcomes(&owner, &["fine"]), (1, "base-red".into()));
    assert!(
        owner
            .0
            .seat(&["worktree", "reap", "--older-than", "0", "../fine"])
            .succeeds()
            .contains("the land ticket fine-0001 needs it")
    );
    owner.0.shell("git rm -q bad; git commit -qm mended");
    owner.until_idle();
    assert_eq!(owner.0.shell("git log -1 --format='%s, %an'"), "Merge branch 'fine', Owner");
}

#[test]
fn the_base_never_moves_over_uncommitted_work_and_runs_nothing_of_the_repositorys() {
    let owner = owner_with_branches(&[
        ("edit", "echo theirs > b"),
        ("secret", "echo theirs > .env"),
        ("flat", "rm -r src; touch src"),
    ]);
    owner.0.shell(
        "echo mine | tee b .env > src/a; git config core.fsmonitor 'touch ~/ran'
         for hook in post-merge post-checkout reference-transaction post-index-change; do
             printf '#!/bin/sh\\ntouch ~/ran\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
         done",
    );
    let ran = owner.0.seat(&["land", "edit", "secret"]).run();
    assert!(
        ran.status == 75 && ran.text().contains("uncommitted changes in b") && ran.text().contains("untracked .env"),
        "{ran:?}"
    );
    owner.0.shell("git -c core.fsmonitor= -c core.hooksPath=/ stash -q -- src; echo mine > src/.env");
    assert!(owner.0.seat(&["land", "flat"]).run().text().contains("untracked src/.env"));
    owner.0.shell("seat task drop flat-0003; echo mine > src/a");
    assert_eq!(owner.0.shell("cat b .env; echo b > b; rm .env"), "mine\nmine");
    owner.until_idle();
    assert_eq!(
        owner.0.shell("test ! -e ~/ran; cat b .env src/a; git -c core.fsmonitor= status --short"),
        "theirs\ntheirs\nmine\n M src/a"
    );
}

#[test]
fn a_base_that_moves_during_the_check_is_merged_and_checked_again() {
    let owner = owner_with_branches(&[("fine", "touch fine")]);
    let landing = owner.0.seat(&["land", "fine", "--check", "test -e later || sleep 3"]).start();
    eventually("the check ran", || checks_run(&owner) == 1);
    owner.0.shell("touch later; git add .; git commit -qm later");
    assert_eq!((Ran::of(landing).status, checks_run(&owner)), (0, 2));
    assert_eq!(owner.0.shell("git status --short; git ls-files fine later"), "fine\nlater");
}

#[test]
fn the_watch_lands_and_pushes_only_where_it_is_asked_to_and_never_by_force() {
    let owner = owner_with_branches(&[]);
    owner.0.shell("git clone --quiet --bare . ~/remote; git remote add origin ~/remote");
    let remote = || owner.0.shell("git -C ~/remote for-each-ref --format='%(refname:short) %(subject)' | cut -c 1-24");
    owner.add("kept", &[], "touch kept");
    owner.until_idle();
    assert_eq!((owner.standing("kept"), remote()), ("done 1".into(), "main check".into()));

    for key in ["tasks.land", "tasks.push_branches", "tasks.push_base"] {
        owner.0.seatctl(&["config", "set", key, "true"]).succeeds();
    }
    owner.add("sent", &[], "touch sent; git add .; git commit -qm sent");
    owner.until_idle();
    assert_eq!((owner.standing("sent"), remote()), ("landed 1".into(), "main sent\nseat/task-sent sent".into()));

    owner.0.shell("git -C ~/remote update-ref refs/heads/main $(git -C ~/remote commit-tree -m theirs 'main^{tree}')");
    owner.0.seat(&["land", "--no-wait"]).succeeds();
    owner.until_idle();
    owner.assert_stands("kept", "needs-you stuck 1", "cannot push main");
    assert!(remote().starts_with("main theirs"));
}

#[test]
fn a_ticket_keeps_its_check_and_its_repository_and_an_unfinished_task_gets_none() {
    let owner = owner_with_branches(&[("fine", "touch fine"), ("release", "touch release")]);
    assert_eq!(outcomes(&owner, &["fine", "--check", "test ! -e fine"]), (1, "branch-red".into()));
    for again in [&["fine-0001"][..], &["fine"], &["--again"]] {
        assert_eq!(outcomes(&owner, again), (1, "branch-red".into()));
    }
    owner.add("whole", &[], "touch whole");
    owner.add("half", &[], "touch half; exit 1");
    owner.until_idle();
    owner.0.seat(&["land", "half"]).fails(125, "has not finished");
    owner.0.shell("git init -qb main ../other; git -C ../other commit -q --allow-empty -m first");
    owner.0.seat(&["-C", "../other", "land", "whole"]).fails(2, "no task or branch");
    assert_eq!(outcomes(&owner, &["whole", "--onto", "release"]), (0, "landed".into()));
    assert_eq!(owner.0.shell("git ls-tree --name-only release whole; git ls-tree main whole"), "whole");
}
