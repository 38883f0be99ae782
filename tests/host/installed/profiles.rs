//! Profiles, caches, secrets and `--dry-run`.

use std::collections::BTreeSet;

use serial_test::parallel;

use crate::support::*;

fn owner(name: &str) -> User {
    install();
    User::create(name)
}

const PROFILE: &str = r#"
mkdir -p ~/.config/seat/profiles ~/.tool/cache ~/.tool/skills ~/dotfiles/skill
cat > ~/.config/seat/profiles/tool.toml << 'END'
commands = ["bash"]
pass = ["TOOL_*"]
set = { LOGIN = "~/.tool/login" }
copy = [{ path = ".tool/state.json", omit = ["token"] }]
read_only = [".tool/skills", ".tool/absent"]
layer = [".tool/cache"]
shared = [".tool/login"]
links = { ".tool/auth" = "login/auth" }
first_note = "log in once"
END
echo '{"token": "secret", "theme": "dark"}' > ~/.tool/state.json; echo secret > ~/.tool/auth
echo warm > ~/.tool/cache/old; echo skilled > ~/dotfiles/skill/text; ln -s ~/dotfiles/skill ~/.tool/skills/one
"#;

#[test]
#[parallel]
fn a_profile_copies_shows_layers_and_shares_and_changes_nothing_of_the_owners() {
    let user = owner("profiled");
    user.shell(PROFILE);
    let files = || user.shell("find ~/.tool ~/dotfiles -printf '%p %s %T@\\n'");
    let before = files();
    for level in ["dedicated", "shared-uid"] {
        let script = "cd ~/.tool; cat state.json skills/one/text cache/old; echo $TOOL_KEY ${OTHER-}
                      echo x > state.json; ! touch skills/new 2> /dev/null; echo more >> cache/old; mkdir cache/new; echo in >> auth";
        let ran =
            user.launch(&["--name", level, "--confine", level], script).envs([("TOOL_KEY", "k"), ("OTHER", "o")]).run();
        assert_eq!((ran.status, ran.text().as_str()), (0, "{\"theme\":\"dark\"}skilled\nwarm\nk"), "{ran:?}");
        assert_eq!(ran.stderr.contains("log in once"), level == "dedicated");
        assert_eq!(
            user.launch(&["--name", level], "cd ~/.tool; cat state.json cache/old; rm cache/old").succeeds(),
            "x\nwarm\nmore"
        );
    }
    assert_eq!(user.launch(&[], "cat $LOGIN/auth ~/.tool/cache/*").succeeds(), "in\nin\nwarm");
    assert_eq!(user.launch(&["--profile", "default"], "ls -A ~ | grep -c tool || true").succeeds(), "0");
    assert_eq!(files(), before);

    // A seat that works on the dotfiles could do this.
    user.shell("mkdir ~/keys; echo secret > ~/keys/text; rm -r ~/dotfiles/skill; ln -s ~/keys ~/dotfiles/skill");
    let ran = user.launch(&[], "cat ~/keys/text ~/.tool/skills/one/text").run();
    assert!(ran.text().is_empty() && ran.stderr.contains("leads through several links"), "{ran:?}");
    user.launch(&["--profile", "nope"], "true").fails(2, "there are tool, default, claude, codex");
}

#[test]
#[parallel]
fn a_layer_opens_nothing_that_its_owner_cannot_read() {
    let user = owner("layered");
    user.shell("mkdir -p ~/.cache/pip; touch ~/.cache/pip/mine");
    root_shell("cd ~layered/.cache/pip; mkdir -m 700 roots; echo secret > roots/file");
    let home = user.detached(&["--name", "peek"], "true");
    home.command("wait", &[]).succeeds();
    user.shell(&format!("cd {}/.seat-layers/.cache*/changes; mkdir roots", home.text("home")));
    let ran = user.launch(&["--name", "peek"], "ls ~/.cache/pip; cat ~/.cache/pip/roots/file").run();
    assert!(ran.status != 0 && ran.text() == "mine\nroots", "{ran:?}");
}

#[test]
#[parallel]
fn cargo_and_pip_build_from_the_owners_caches_with_no_network_in_a_login_shell() {
    let user = owner("cached");
    let path = "/mnt/toolchain/bin:/usr/local/bin:/usr/bin";
    user.shell(&format!(
        r#"PATH={path}; git config --global user.name a; git config --global user.email a@example.org
        cargo new --quiet --lib ~/library; (cd ~/library; git add .; git commit -qm first)
        cargo init --quiet --name program; echo "library = {{ git = 'file://$HOME/library' }}" >> Cargo.toml; cargo fetch --quiet
        mkdir -p ~/.cache/pip/wheels/a; echo wheel > ~/.cache/pip/wheels/a/left-1.0-py3-none-any.whl"#
    ));
    let script = "cargo run --quiet --offline; pip cache list --format abspath | xargs cat; pip --quiet cache purge; pip cache list";
    let said = user.seat(&["launch", "--net", "none", "bash", "-lec", script]).env("PATH", path).succeeds();
    assert_eq!(said, "Hello, world!\nwheel\nNo locally built wheels cached.");
    assert_eq!(user.shell("cat ~/.cache/pip/wheels/a/*"), "wheel");
}

#[test]
#[parallel]
fn a_dry_run_makes_nothing_and_lists_the_mounts_and_variables_that_a_launch_then_has() {
    let user = owner("wary");
    user.shell(PROFILE);
    user.shell(
        "git init --quiet; git -c user.name=a -c user.email=a@example.org commit --quiet --allow-empty -m first",
    );
    let script = "cut -d ' ' -f 5 /proc/self/mountinfo; echo; env -0 | cut -z -d = -f 1 | tr '\\0' '\\n'";
    for options in
        [&["--name", "here", "--env", "KEY=hunter2"][..], &["--name", "there", "--worktree", "--allow", "example.org"]]
    {
        let before = user.shell("find .git | sort");
        let dry = user.launch(&[options, &["--dry-run", "--json"]].concat(), script).json();
        assert!(!user.launch(&[options, &["--dry-run"]].concat(), script).succeeds().contains("hunter2"));
        assert_eq!((user.shell("find .git | sort"), user.seat(&["status", options[1]]).run().status), (before, 125));

        let real = user.launch(options, script).succeeds();
        let (mounts, names) = real.split_once("\n\n").unwrap();
        // The first are named at launch, and the others are unmounted when another test adds a user.
        let varies = |path: &str| path.starts_with("/run/userdb/") || ["/etc/passwd", "/etc/group"].contains(&path);
        let is_in_the_root = |path: &str| path == "/run/seat/gitconfig";
        let files =
            dry["files"].as_array().unwrap().iter().filter(|file| file["how"] != "link" && file["how"] != "copied");
        let listed: BTreeSet<_> = files
            .map(|file| file["path"].as_str().unwrap().trim_end_matches('/'))
            .filter(|path| !varies(path) && !is_in_the_root(path))
            .collect();
        let is_of_the_host = |path: &&str| {
            *path == "/"
                || *path == "/proc"
                || (["/sys/", "/etc/", "/usr/"].iter().any(|top| path.starts_with(top)) && !listed.contains(path))
        };
        assert_eq!(
            mounts.lines().filter(|path| !is_of_the_host(path) && !varies(path)).collect::<BTreeSet<_>>(),
            listed
        );
        let names: BTreeSet<_> = names.lines().filter(|name| !["PWD", "SHLVL", "_"].contains(name)).collect();
        assert_eq!(names, dry["environment"].as_object().unwrap().keys().map(String::as_str).collect());
    }
}

#[test]
#[parallel]
fn a_secret_is_in_no_record_log_unit_or_command_line() {
    let user = owner("secretive");
    let secret = ["tiger", "lily"].concat();
    let mut attached = Terminal::open(
        user.launch(&["--name", "keyed", "--env", &format!("KEY={secret}")], "echo ${#KEY} up; sleep 600"),
    );
    attached.expect("9 up");
    let seat = user.adopt(user.status("keyed"));
    let everywhere = format!(
        "ps -eww -o args; systemctl show '*'; journalctl --output export; grep -ras '' /var/lib/seat/ledger* /run/seat/{{records,queued}} {}",
        seat.text("log")
    );
    let found = root_shell(&everywhere);
    assert!(found.contains("KEY=*********") && !found.contains(&secret));
}

#[test]
#[parallel]
fn a_seat_cannot_change_its_owners_settings_even_where_they_lie_in_its_workspace() {
    let user = owner("dotted");
    user.shell("mkdir -p deep/seat ~/.config/seat; echo '# mine' > deep/seat/c.toml; ln -s $PWD/deep/seat/c.toml ~/.config/seat/config.toml");
    user.launch(
        &[],
        "! echo x > deep/seat/c.toml && ! mv deep other && ! mv deep/seat deep/other && touch deep/seat/beside",
    )
    .succeeds();
    assert_eq!(user.shell("cat ~/.config/seat/config.toml; rm -r ~/.config/seat"), "# mine");
    user.launch(&["-C", &format!("{}/.config", user.home.display())], "! (mkdir -p seat && echo x > seat/config.toml)")
        .succeeds();
}
