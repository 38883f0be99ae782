//! From a launch to a commit in the owner's repository, and on after a restart.

use rustix::process::Signal;

use super::*;

fn prompt(seat: &Seat, word: &str, answer: &str) {
    seat.command("send", &[&format!("make {word}-file"), "--enter"]).succeeds();
    wait(seat, &["--activity", "working"]);
    wait(seat, &["--activity", "done"]);
    assert_eq!(seat.status()["reports"], true);
    wait(seat, &["--text", answer]);
}

fn interactive(agent: &str, ready: &str) {
    let owner = Owner::new(&format!("{agent}-chat"));
    let before = owner.own_files();
    let seat =
        owner.0.adopt(owner.with_keys(&["launch", "-d", "--json", "-n", "chat", "--worktree", "--", agent]).json());
    assert!(seat.launched["notes"][0].as_str().unwrap().contains("yours is left alone"));
    wait(&seat, &["--text", ready]);
    prompt(&seat, "apple", "finished apple");
    assert!(
        seat.command("exec", &["--", "sh", "-c", "cat ~/.claude/CLAUDE.md ~/.codex/AGENTS.md"])
            .run()
            .text()
            .contains("Be brief.")
    );

    let saved = format!("grep -rlE 'finished apple' {}/.c* || true", seat.text("home"));
    eventually("the agent had saved the conversation", || root_shell(&saved).contains(".jsonl"));
    // As in a reboot, nothing sees the end.
    signal(seat.number("keeper_pid"), Signal::KILL);
    eventually("the seat was lost", || seat.status()["state"] == "lost");
    let again = owner.0.adopt(owner.with_keys(&["restart", "--lost", "--json"]).json()[0].take());
    wait(&again, &["--text", "finished apple"]);
    wait(&again, &["--text", ready]);
    prompt(&again, "pear", "finished pear, after apple pear");

    again.command("stop", &[]).succeeds();
    assert_eq!(owner.0.shell("git log --format='%s %an' seat/chat"), "pear Owner\napple Owner\nfirst Owner");
    assert_eq!(owner.own_files(), before);
}

#[test]
fn claude_takes_a_prompt_commits_and_goes_on_after_it_was_lost() {
    interactive("claude", "^❯");
}

#[test]
fn codex_takes_a_prompt_commits_and_goes_on_after_it_was_lost() {
    interactive("codex", "mock.* · ");
}

/// The agent reads its prompt from a pipe, which the seat's terminal fills.
fn headless(agent: &str, command: &str) {
    let owner = Owner::new(&format!("{agent}-batch"));
    let script = format!("head -n 1 | {command}");
    let launch = [
        "launch",
        "-d",
        "--json",
        "-n",
        "job",
        "-w",
        "--profile",
        agent,
        "--allow",
        "127.0.0.1:8099",
        "sh",
        "-c",
        &script,
    ];
    let seat = owner.0.adopt(owner.with_keys(&launch).json());
    seat.command("send", &["make plum-file", "--enter"]).succeeds();
    wait(&seat, &["--activity", "working"]);
    wait(&seat, &["--activity", "done"]);
    wait(&seat, &[]);
    seat.await_log("finished plum");
    assert_eq!(owner.0.shell("git show seat/job:plum.txt"), "plum");

    let direct: Vec<_> =
        ["launch", "-d", "--json", "-w"].into_iter().chain(command.split(' ')).chain(["make fig-file"]).collect();
    let seat = owner.0.adopt(owner.with_keys(&direct).json());
    wait(&seat, &[]);
    let again = owner.0.adopt(owner.with_keys(&["restart", "--json", &seat.handle]).json());
    wait(&again, &[]);
    again.await_log("finished fig");
    assert!(!again.launched["command"].to_string().contains("fig"));
}

#[test]
fn claude_works_headless_behind_the_proxy_and_resumes() {
    headless("claude", "claude -p");
}

#[test]
fn codex_works_headless_behind_the_proxy_and_resumes() {
    headless("codex", "codex exec");
}

#[test]
fn codexs_own_sandbox_works_in_a_seat_and_root_is_told_that_it_cannot() {
    let owner = Owner::new("nested");
    let script = "touch inside; ! touch ~/outside";
    let sandboxed =
        ["launch", "--", "codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--", "sh", "-ec", script];
    owner.seat(&sandboxed).succeeds();
    assert!(owner.0.folder.join("inside").exists());
    let ran = Owner(User::named("root")).seat(&["launch", "codex", "--version"]).run();
    assert!(ran.status == 0 && ran.stderr.contains("own sandbox cannot work"), "{ran:?}");
}

#[test]
fn npms_cache_is_warm_and_private() {
    let owner = Owner::new("packer");
    owner.0.shell(
        r#"PATH=/mnt/agents/bin:$PATH; mkdir /var/tmp/served; cd /var/tmp/served
        echo '{"name": "left", "version": "1.0.0"}' > package.json; npm pack --silent
        python3 -m http.server 8098 --bind 127.0.0.1 > /dev/null 2>&1 &
        until curl --silent --head http://127.0.0.1:8098; do sleep 0.05; done
        npm cache add http://127.0.0.1:8098/left-1.0.0.tgz; kill $!"#,
    );
    let cache = || owner.0.shell("find ~/.npm/_cacache -type f | sort");
    let before = cache();
    let script = "npm install --offline http://127.0.0.1:8098/left-1.0.0.tgz; ls node_modules/left; npm cache verify; npm cache add $(npm pack --silent)";
    owner
        .seat(&[
            "launch",
            "--net",
            "none",
            "bash",
            "-lec",
            &format!("echo '{{\"name\":\"x\",\"version\":\"1.0.0\"}}' > package.json; {script}"),
        ])
        .succeeds();
    assert_eq!(cache(), before);
}
