use serde_json::json;
use serial_test::parallel;

use super::*;
use crate::support::*;

const IDENTITY: &str =
    r#"git config --global user.name 'Ada "the" Owner'; git config --global user.email ada@example.com"#;
const REPOSITORY: &str =
    "git init -q -b main main; cd main; mkdir sub; echo a > sub/a; git add .; git commit -qm first";

fn with_repository(name: &str) -> User {
    let user = new_user(name);
    user.shell(&format!("{IDENTITY}; {REPOSITORY}"));
    user
}

#[test]
#[parallel]
fn what_a_seat_makes_is_the_owners_on_disk_whatever_its_mode() {
    let alice = alice();
    alice
        .launch(&[], "test -O .; mkdir closed; echo x > closed/file; chmod 600 closed/file; chmod 500 closed")
        .succeeds();
    assert_eq!(
        alice.shell("stat -c %U:%G closed closed/file; cat closed/file; chmod 700 closed; rm -r closed; ls -A"),
        "alice:alice\nalice:alice\nx"
    );
}

#[test]
#[parallel]
fn files_of_other_users_and_groups_in_the_workspace_can_still_be_replaced() {
    let alice = alice();
    root_shell(&format!("cd {}; touch roots shared; chown alice:bob shared", alice.folder.display()));
    assert_eq!(alice.launch(&[], "stat -c %U roots; echo x > shared; rm roots shared; ls -A").succeeds(), "root");
}

#[test]
#[parallel]
fn a_home_its_parents_and_system_folders_are_not_shared_unasked() {
    let alice = alice();
    for folder in ["/", "/home", "/home/alice", "/etc", "/tmp", "/usr/local/bin"] {
        let ran = alice.launch(&["-C", folder], "pwd; ls -A").run();
        assert_eq!(ran.text(), "/home/alice", "{folder}");
        assert!(ran.stderr.contains("starts in its private home"));
    }
    let tidy = new_user("dotfiles");
    tidy.shell("git init -q ~");
    assert_eq!(tidy.detached(&[], "true").launched["workspace"], tidy.folder.to_str().unwrap());
}

#[test]
#[parallel]
fn git_works_from_a_subfolder_and_from_a_linked_worktree_under_the_owners_name() {
    let user = with_repository("committer");
    user.shell("git -C main worktree add -q ../linked");
    for checkout in ["main", "linked"] {
        let script = "echo b > b; git add b; git commit -qm second; git branch -m renamed-$RANDOM; git remote add r$RANDOM /none; git stash list";
        user.launch(&["-C", &format!("{checkout}/sub")], script).succeeds();
        assert_eq!(
            user.shell(&format!("cd {checkout}; git status -s; git log -1 --format='%s %an %ae'")),
            r#"second Ada "the" Owner ada@example.com"#
        );
    }
    user.launch(&["-C", "linked"], "test ! -e ../main/sub").succeeds();
    assert_eq!(user.shell("ls main/.git/worktrees"), "linked");
}

#[test]
#[parallel]
fn git_works_in_a_submodule() {
    let user = with_repository("nested");
    user.shell("git clone -q main outer; cd outer; git -c protocol.file.allow=always submodule -q add ../main inner");
    user.launch(&["-C", "outer/inner"], "git commit -q --allow-empty -m inside").succeeds();
    user.launch(&["-C", "outer"], "git -C inner log -1 | grep -q inside; ! touch .git/modules/inner/hooks/x")
        .succeeds();
}

#[test]
#[parallel]
fn no_git_command_in_a_seat_damages_another_checkout_even_one_made_later() {
    let user = with_repository("pruner");
    let script = "until [ -e ../go -o -e go ]; do sleep 0.02; done; git worktree prune || :; git -c gc.worktreePruneExpire=now gc --prune=now || :";
    let early = user.detached(&["-C", "main"], script);
    user.shell("cd main; git worktree prune; git worktree add -q ../other; git worktree add -q ../linked; echo staged > ../other/file; git -C ../other add file");
    user.shell("echo also > main/file; git -C main add file; touch main/go linked/go");
    early.command("wait", &[]).succeeds();
    user.launch(&["-C", "linked"], script).succeeds();
    assert_eq!(user.shell("git -C other show :file; git -C main show :file; git -C main fsck --no-dangling; git -C main worktree list | wc -l"), "staged\nalso\n3");
}

#[test]
#[parallel]
fn hooks_are_read_only_and_settings_that_run_programs_are_named_but_not_run() {
    let user = with_repository("hooked");
    let script = "! touch .git/hooks/pre-commit && ! mv .git/hooks .git/old && ! mv .git old
                  git config core.fsmonitor \"touch $PWD/ran\"; git config alias.st '!sh'; git config branch.main.remote origin";
    let ran = user.launch(&["--name", "planter", "-C", "main"], script).run();
    assert!(ran.status == 0 && ran.stderr.contains("alias.st, core.fsmonitor"), "{ran:?}");
    assert_eq!(user.status("planter")["git_settings_changed"], json!(["alias.st", "core.fsmonitor"]));
    assert!(!user.launch(&["-C", "main"], "true").run().stderr.contains("git settings"));
    assert!(!user.folder.join("main/ran").exists());
}

#[test]
#[parallel]
fn a_git_file_that_a_seat_wrote_cannot_widen_the_next_seat() {
    let user = with_repository("forger");
    user.shell("git -C main worktree add -q ../linked; mkdir plain");
    for target in ["main/.git", "main/.git/worktrees/linked"] {
        user.shell(&format!("echo \"gitdir: $PWD/{target}\" > plain/.git"));
        let ran = user.launch(&["-C", "plain"], "test ! -e ../main").run();
        assert!(ran.status == 0 && ran.stderr.contains("does not point back"), "{ran:?}");
    }
}

#[test]
#[parallel]
fn the_owners_tools_run_read_only_without_the_tokens_beside_them() {
    let user = new_user("tooled");
    user.shell(
        r#"cd; umask 077; tool() { mkdir -p "${1%/*}"; printf '#!/bin/sh\n%s\n' "$2" > "$1"; chmod 700 "$1"; }
           tool .local/bin/plain 'echo plain'; tool odd/loose 'echo loose'
           tool .local/share/pipx/venvs/v/bin/boxed 'cat ~/.local/share/pipx/venvs/v/lib/name'; mkdir .local/share/pipx/venvs/v/lib
           echo boxed > .local/share/pipx/venvs/v/lib/name; ln -s ~/.local/share/pipx/venvs/v/bin/boxed .local/bin
           tool .local/share/single/versions/1 'echo single'; ln -s ~/.local/share/single/versions/1 .local/bin/single
           tool .nvm/v20/lib/node_modules/npm/cli 'echo npm'; mkdir .nvm/v20/{bin,etc}; ln -s ../lib/node_modules/npm/cli .nvm/v20/bin/npm
           ln -s v20 .nvm/current; mkdir .cargo .cargo/bin .ssh
           for file in .cargo/credentials.toml .nvm/v20/etc/npmrc .local/share/keyring .local/bin/.env odd/token .ssh/key; do echo TOKEN > $file; done
           ln -s ~/.ssh/key .local/bin/bait"#,
    );
    let path = ["/.local/bin", "/.nvm/current/bin", "/.cargo/bin", "/odd"]
        .map(|folder| format!("/home/tooled{folder}:"))
        .concat()
        + "/usr/bin";
    let script = "plain; boxed; single; npm; loose; grep -Rs TOKEN ~ || :; ! touch ~/.local/bin/new 2> /dev/null && touch ~/.cargo/private";
    assert_eq!(user.launch(&[], script).env("PATH", path).succeeds(), "plain\nboxed\nsingle\nnpm\nloose");
}

#[test]
#[parallel]
fn a_real_job_clones_this_repository_builds_a_crate_and_commits() {
    let user = new_user("builder");
    user.shell(&format!(
        r#"{IDENTITY}; cd; mkdir -p .cargo/bin .rustup/toolchains/stable
           printf '#!/bin/sh\nexec ~/.rustup/toolchains/stable/bin/"${{0##*/}}" "$@"\n' > .cargo/bin/rustup; chmod +x .cargo/bin/rustup
           ln -s rustup .cargo/bin/cargo; ln -s rustup .cargo/bin/rustc; git clone -q /mnt/build/seat.bundle seat"#
    ));
    root_shell("mount --bind /mnt/toolchain ~builder/.rustup/toolchains/stable");
    let script = "cargo new -q hello; cd hello; echo '[workspace]' >> Cargo.toml; cargo run -q --offline; git add Cargo.toml src; git commit -qm 'Add a crate'";
    let built =
        user.launch(&["-C", "/home/builder/seat"], script).env("PATH", "/home/builder/.cargo/bin:/usr/bin").succeeds();
    assert_eq!(built, "Hello, world!");
    assert_eq!(
        user.shell("cd ~/seat; git log -1 --format='%s %ae'; find . ! -user builder"),
        "Add a crate ada@example.com"
    );
}

#[test]
#[parallel]
fn hooks_cannot_be_swapped_and_those_that_no_mount_can_protect_are_named() {
    let user = new_user("husky");
    user.shell(
        "git config --global user.name H; git config --global user.email h@example.org; git init -q ~/part; git -C ~/part commit -q --allow-empty -m first
         git init -q; git -c protocol.file.allow=always submodule -q add ~/part part",
    );
    user.launch(&[], "mv .git/modules/part .git/modules/old || mv .git/modules .git/old || git -C part commit -q --allow-empty -m more").succeeds();
    assert_eq!(user.shell("git -C part log -1 --format=%s"), "more");
    user.shell("git config core.hooksPath later");
    let script = "mkdir later; echo evil > later/pre-commit; git config -f .git/modules/part/config.worktree core.fsmonitor evil";
    let said = user.launch(&[], script).run().stderr;
    assert!(
        said.contains("later/pre-commit") && said.contains("core.fsmonitor in .git/modules/part/config.worktree"),
        "{said}"
    );
}

#[test]
#[parallel]
fn a_link_among_dotfiles_shows_no_seat_a_secret_and_a_hidden_file_stays_so_when_it_is_mounted() {
    let user = new_user("stowed");
    user.shell(
        "mkdir -p ~/.config/{git,seat} ~/dots; echo secret > ~/key; ln -s ~/key ~/dots/ignore; ln -s ~/dots/ignore ~/.config/git
         echo '# secret' > ~/dots/config.toml; ln -s ~/dots/config.toml ~/.config/seat",
    );
    let script = "cat ~/dots/config.toml; test ! -e ~/.config/git/ignore";
    assert_eq!(user.launch(&["--mount", "/home/stowed/dots/config.toml"], script).succeeds(), "");
}
