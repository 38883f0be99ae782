//! Whatever a checkout held comes back.

use super::*;

#[track_caller]
fn assert_comes_back(user: &User, path: &str, while_away: &str) {
    let before = state(user, path);
    let said = reap(user, path);
    assert!(said.starts_with("removed"), "{said}");
    user.shell(&format!("test ! -e '{path}'; {COLLECT}; {while_away}"));
    user.seat(&["worktree", "restore", path]).succeeds();
    user.shell(COLLECT);
    assert_eq!(state(user, path), before);
}

#[test]
fn what_git_status_does_not_show_is_restorable() {
    let user = owner();
    user.shell("git init -q ../sub; git -C ../sub commit -q --allow-empty -m sub; git submodule -q add ../sub sub; git commit -qm sub");
    const NO_SECRET: &str = "! git cat-file --batch-all-objects --batch | grep -aq hunter2";
    for (name, script, while_away) in [
        ("ignored", "echo hunter2 > .env", NO_SECRET),
        ("detached", "git checkout -q --detach; git commit -q --allow-empty -m alone", ":"),
        ("submodule", "git submodule -q update; git -C sub commit -q --allow-empty -m own; git commit -qam moved", ":"),
        (
            "resolved",
            "echo 1 > b; git stash -q; echo 2 > b; git commit -qam 2; git stash pop -q &> /dev/null || git commit -qam 3; git stash drop -q",
            ":",
        ),
        ("assumed", "git update-index --assume-unchanged b; echo edit > b", ":"),
    ] {
        linked(&user, name, &format!("{script}; test -z \"$(git status -s)\""));
        for path in [format!("../{name}"), work(&user, name, script)] {
            assert_comes_back(&user, &path, while_away);
        }
    }
    assert_eq!(user.shell("git -C ../submodule/sub log -1 --format=%s"), "own");
}

#[test]
fn only_caches_are_dropped_and_of_a_linked_one_only_the_link_goes() {
    let user = owner();
    linked(&user, "link", "mkdir ../modules; echo x > ../modules/x; ln -s ../modules node_modules");
    assert_comes_back(&user, "../link", "test -e ../modules/x");
    linked(&user, "cache", "mkdir node_modules build; head -c 9M /dev/zero > node_modules/x; echo mine > build/out");
    let ran = user.seat(&["worktree", "reap", "--older-than", "0", "../cache"]).run();
    assert!(ran.stderr.contains("freed 9"), "{ran:?}");
    assert_eq!(user.shell("seat worktree restore ../cache > /dev/null; ls ../cache"), "b\nbuild\nsrc");
}

#[test]
fn a_private_checkouts_other_branches_and_stashes_are_in_the_salvage_refs() {
    let user = owner();
    let script = "for n in 1 2; do echo $n > b; git stash -qm s$n; done; git checkout -qb side; git commit -q --allow-empty -m side";
    let path = work(&user, "p", script);
    let check = "git log --format=%s --no-walk --glob=refs/seat/salvage > ../subjects; test -z \"$(git stash list)\"";
    assert_comes_back(&user, &path, check);
    assert_eq!(user.shell("grep -cE '^side|: s[12]' ../subjects"), "3");
}

#[test]
fn a_branch_that_was_deleted_comes_back_and_one_that_has_moved_is_left() {
    let user = owner();
    linked(&user, "w", "git commit -q --allow-empty -m mine");
    assert_comes_back(&user, "../w", &format!("git branch -qD w; {COLLECT}"));
    reap(&user, "../w");
    user.shell("git branch -f w main; mkdir ../w");
    user.seat(&["worktree", "restore", "../w"]).fails(125, "is in the way");
    assert!(user.shell("rmdir ../w; seat worktree restore ../w 2>&1").contains("w has moved"));
    assert_eq!(user.shell("git -C ../w log -1 --format=%s; git log -1 --format=%s w"), "mine\nfirst");
}

#[test]
fn random_checkouts_come_back_the_same_after_a_reap_and_a_garbage_collection() {
    const NAMES: [&str; 7] =
        ["b", "src/a", "'with space'", "$'new\\nline'", "$'bad\\xff'", "build/out", "src/deep/er/-x"];
    const STEPS: [&str; 16] = [
        "echo $RANDOM >> @",
        "printf 'a\\r\\nb\\0' > @",
        "rm -f @",
        "chmod 600 @",
        "chmod 775 @",
        "rm -f @; ln -s $RANDOM @",
        "git add -f @",
        "git add -N @",
        "git rm -q --cached @",
        "git commit -qm $RANDOM",
        "git checkout -q --detach",
        "git update-index --skip-worktree @",
        "echo '* text=auto' > .gitattributes",
        "mkdir empty$RANDOM",
        "git init -q nested; echo x > nested/x",
        "ln -f b hard; chmod 555 src/deep",
    ];
    let user = owner();
    for (round, choices) in noise(24 * 40).chunks(40).enumerate() {
        let step = |pair: &[u8]| {
            STEPS[usize::from(pair[0]) % STEPS.len()].replace('@', NAMES[usize::from(pair[1]) % NAMES.len()])
        };
        let steps: Vec<_> = choices.chunks(2).map(step).collect();
        let script =
            format!("set +e; RANDOM={round}; mkdir -p build src/deep/er; {{ {}; }} &> /dev/null; :", steps.join("; "));
        let path = if round % 2 == 0 {
            work(&user, &format!("r{round}"), &script)
        } else {
            user.shell(&format!("git worktree add -qb r{round} '../r {round}\né'; cd '../r {round}\né'; {script}"));
            format!("../r {round}\né")
        };
        assert_comes_back(&user, &path, ":");
    }
}

#[test]
fn a_private_untracked_file_stays_out_of_git_and_an_older_salvage_comes_back_by_its_id() {
    let user = owner();
    for secret in ["hunter2", "later"] {
        user.shell(&format!("git worktree add -q --detach ../one/app; cd ../one/app; umask 077; echo {secret} > key"));
        reap(&user, "../one/app");
    }
    user.shell("! git cat-file --batch-all-objects --batch | grep -aq hunter2; git worktree add -q ../two/app");
    let older = user.seat(&["worktree", "restore", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    user.seat(&["worktree", "restore", &older]).succeeds();
    assert_eq!(
        user.shell("cat ../one/app/key; git -C ../one/app status -s; git -C ../two/app status -sb"),
        "hunter2\n?? key\n## app"
    );
}

#[test]
fn a_linked_checkout_in_gits_newest_ref_format_is_kept_and_comes_back_as_any_other() {
    let mut user = owner();
    user.shell("git clone -q $(git init -h 2>&1 | grep -q ref-format && echo --ref-format=reftable) . ../new");
    user.folder.set_file_name("new");
    linked(
        &user,
        "side",
        "git commit -q --allow-empty -m only-logged; git reset -q HEAD~; git update-ref refs/worktree/own $(git commit-tree -m own HEAD^{tree})",
    );
    let commits = user.shell("cd ../side; git rev-parse HEAD@{1} refs/worktree/own | xargs");
    user.shell(&format!("cd ../side; ! git cherry-pick {:.40} &> /dev/null", commits));
    assert!(reap(&user, "../side").contains("cherry-pick is unfinished"));
    user.shell("git -C ../side cherry-pick --abort");
    assert!(reap(&user, "../side").starts_with("removed"));
    user.shell(&format!(
        "{COLLECT}; git commit -q --allow-empty -m on; git branch -f side; seat worktree restore ../side"
    ));
    assert_eq!(
        user.shell(&format!("cd ../side; git log --no-walk=unsorted --format=%s HEAD {commits} | xargs")),
        "first only-logged own"
    );
}
