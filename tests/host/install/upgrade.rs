//! Installing, upgrading, rolling back and removing, under living seats.

use super::*;

#[test]
fn an_install_is_immutable_idempotent_and_keeps_the_settings() {
    wipe();
    let _settings = HostSettings::write("# mine\n[stop]\ngrace = \"1s\"\n");
    let dry = build("one").args(["install", "--dry-run"]).run();
    assert!(dry.text().starts_with("would install") && dry.stderr.contains("would link /usr/local/bin/seat\n"));
    assert_runs(None);
    assert!(!Path::new(BASE).exists());

    let version = root_shell(
        "umask 077; /var/lib/builds/one/seatctl install > /dev/null; basename $(readlink /usr/local/lib/seat/active)",
    );
    assert_runs(Some(&version));
    assert_eq!(root_shell(&format!("find {BASE}/active/ ! -type l \\( -perm /222 -o ! -user root \\)")), "");
    let authority = authority_pid();
    assert!(seatctl(&["install"]).succeeds().contains("installed already"));
    assert_eq!(authority_pid(), authority);
    assert_eq!(
        build("two")
            .args(["install", "--json", "--from", &archive("same", "echo one >> bin/seat; rehash bin/seat")])
            .json()["active"],
        version
    );
    assert_eq!(seatctl(&["status", "--json"]).json()["installed"]["active"], version);
    assert_eq!(User::named("alice").seat(&["list", "--all", "--json"]).json().as_array().unwrap().len(), 1);

    root_shell("systemctl --quiet disable seat-authority.service");
    install_build("two");
    assert!(!Path::new("/etc/systemd/system/sockets.target.wants/seat-authority.socket").is_symlink());
    assert!(fs::read_to_string("/etc/seat/config.toml").unwrap().starts_with("# mine"));
}

#[test]
fn a_seat_its_terminal_and_the_queue_outlast_upgrades_and_rollbacks() {
    wipe();
    let (alice, old) = (User::named("alice"), install_build("one"));
    let _settings = HostSettings::write("[admission]\nmax_seats = 1\n");
    let seat = alice.detached(&[], "while read line; do echo \"heard $line\"; done");
    let mut terminal = seat.attach(&[]);
    let queued = alice.detached(&["--queue", "--env", "CODE=4"], "exit $CODE");
    let attended = alice.launch(&[], "exit 5").start();
    eventually("both waited", || seatctl(&["queue", "--json"]).json().as_array().unwrap().len() == 2);

    for round in 0..2 {
        for step in ["upgrade", "rollback"] {
            let version = if step == "upgrade" { install_build("two") } else { old.clone() };
            (step == "rollback").then(|| seatctl(&["rollback"]).succeeds());
            assert_files_are_of(Some(&version));
            terminal.type_in(format!("{step}-{round}\r").as_bytes());
            terminal.expect(&format!("heard {step}-{round}"));
            seat.attach(&[]).expect(&format!("heard {step}-{round}"));
            assert_eq!(
                (seat.status()["state"].as_str(), queued.status()["state"].as_str()),
                (Some("running"), Some("queued"))
            );
        }
    }
    seat.command("stop", &[]).succeeds();
    assert_eq!((queued.command("wait", &[]).run().status, Ran::of(attended).status), (4, 5));
}

#[test]
fn launches_go_on_through_an_upgrade() {
    wipe();
    let (alice, _) = (User::named("alice"), install_build("one"));
    std::thread::scope(|scope| {
        let upgrades = scope.spawn(|| ["two", "one", "two", "one"].map(install_build));
        while !upgrades.is_finished() {
            let ran = alice.launch(&[], "exit 3").run();
            assert_eq!(ran.status, 3, "{ran:?}");
        }
    });
}

#[test]
fn old_versions_are_pruned_but_not_one_that_a_keeper_runs() {
    wipe();
    let first = install_build("zero");
    let seat = User::named("alice").detached(&[], "sleep 600");
    let [second, third, fourth] = ["one", "two", "three"].map(install_build);
    assert!([&first, &third, &fourth].iter().all(|kept| versions().contains(kept)) && !versions().contains(&second));
    seatctl(&["uninstall"]).fails(125, "still running: 1");

    seatctl(&["drain", "--timeout", "0"]).succeeds();
    eventually("the keeper left", || !is_alive(seat.number("keeper_pid")));
    seatctl(&["rollback"]).succeeds();
    assert_eq!(versions().len(), 2);
    seatctl(&["uninstall"]).succeeds();
    assert_runs(None);
    assert!(!Path::new(BASE).exists());

    install_build("one");
    assert_eq!(seat.status()["exit"]["reason"], "stopped");
    assert_runs(Some(&second));
    seatctl(&["config", "set", "slice.cpu_weight", "30"]).succeeds();
    seatctl(&["uninstall", "--purge"]).succeeds();
    assert_eq!(root_shell("find /etc /run /var/lib -maxdepth 3 -type d -name seat -o -name agent.slice.d"), "");
}

#[test]
fn a_rollback_keeps_the_records_and_the_fields_of_a_newer_format() {
    wipe();
    let (alice, _, _) = (User::named("alice"), install_build("one"), install_build("two"));
    let seat = alice.detached(&[], "sleep 600");
    let sql = |sql: &str| {
        Command::new("sqlite3").args(["-cmd", ".timeout 5000", "/var/lib/seat/ledger.sqlite", sql]).succeeds()
    };
    sql("ALTER TABLE seats ADD COLUMN colour TEXT; INSERT INTO formats VALUES (99, 2); PRAGMA user_version = 99;
         UPDATE seats SET colour = 'red', record = json_set(record, '$.seat.shape', 'round', '$.spec.moat', 1)");
    seatctl(&["rollback"]).succeeds();
    seat.command("restart", &[]).fails(125, "unknown field `moat`");
    assert_eq!(seat.command("stop", &["--json"]).json()["exit"]["reason"], "stopped");
    let kept =
        sql("SELECT colour, record ->> '$.seat.shape', record ->> '$.spec.moat', record ->> '$.seat.state' FROM seats");
    assert_eq!((kept.as_str(), sql("PRAGMA user_version").as_str()), ("red|round|1|exited", "99"));
}

#[test]
fn an_install_takes_over_the_seats_of_an_authority_that_was_started_on_demand() {
    wipe();
    let launch = |user: &User| {
        let mut launch = user.command("/mnt/build/seat");
        user.adopt(launch.args(["launch", "-d", "--json", "sleep", "600"]).json())
    };
    let (roots, own) = (launch(&User::named("root")), launch(&User::create("early")));
    let version = install_build("one");
    assert_runs(Some(&version));
    for seat in [roots, own] {
        assert_eq!(seat.command("stop", &["--json"]).json()["exit"]["reason"], "stopped");
    }
    assert!(findings(seatctl(&["doctor", "--repair"]), "slice").starts_with("repaired"));
    assert_eq!(property("agent.slice", "Transient"), "no");
}

#[test]
fn a_user_installs_upgrades_and_removes_their_own_with_no_root() {
    wipe();
    let user = User::create("own");
    let run = |name: &str, arguments: &[&str]| {
        let mut command = user.command(build(name).get_program());
        command.args(arguments).env("XDG_STATE_HOME", user.home.join("my state"));
        command
    };
    run("one", &["install", "--user"]).fails(125, "your user's systemd");
    run("one", &["install"]).fails(125, "only root");
    root_shell(&format!("systemctl start user@{}.service", user.uid));
    run("one", &["install", "--user"]).succeeds();
    let shell = |script: &str| {
        user.shell(&format!(
            "export PATH=~/.local/bin:$PATH XDG_STATE_HOME=~/'my state' XDG_RUNTIME_DIR=/run/user/$UID; {script}"
        ))
    };
    let handle = shell("seat launch -d -- sh -c 'read line; exit $line'");
    for name in ["two", "zero"] {
        run(name, &["install", "--user"]).succeeds();
    }
    assert_eq!(shell("ls ~/.local/lib/seat/versions | wc -l"), "3");
    let status: Value =
        serde_json::from_str(&shell("seatctl rollback --user > /dev/null; seatctl status --json")).unwrap();
    assert!(
        status["mode"] == "user"
            && cgroup_of(status["pid"].as_u64().unwrap() as u32).ends_with("/seat-authority.service")
    );
    assert_eq!(
        shell("systemd-analyze --user verify ~/.local/share/systemd/user/* 2>&1; seatctl config set slice.tasks 500"),
        "500"
    );
    assert_eq!(
        shell(&format!("seatctl doctor > /dev/null; seat send {handle} 6 --enter; seat wait {handle} || echo $?")),
        "6"
    );
    shell("seatctl uninstall --user --purge");
    assert_eq!(shell("find ~ -path '*seat*'"), "");
}

#[test]
fn a_users_own_authority_makes_way_for_the_hosts_though_it_is_polled() {
    wipe();
    let user = User::create("poller");
    let seat = |arguments: &[&str]| user.command("/mnt/build/seat").args(arguments).succeeds();
    let handle = seat(&["launch", "-d", "sleep", "600"]);
    install_build("one");
    assert!(user.seatctl(&["doctor"]).run().text().contains("your own authority still runs"));
    seat(&["stop", &handle]);
    eventually("the host's authority answered", || user.seatctl(&["status", "--json"]).json()["mode"] == "system");
}
