//! Launches that must wait.

use std::fs;

use rustix::process::Signal;

use super::*;

fn handles(queue: &[Value]) -> Vec<&str> {
    queue.iter().map(|entry| entry["handle"].as_str().unwrap()).collect()
}

fn in_order_of_start<'a>(seats: &[&'a Seat]) -> Vec<&'a str> {
    seats.iter().for_each(|seat| drop(seat.command("wait", &[]).succeeds()));
    let mut seats = seats.to_vec();
    seats.sort_by_cached_key(|seat| seat.status()["started_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    seats.iter().map(|seat| &seat.handle[..]).collect()
}

#[test]
fn the_incident_ends_with_the_lock_rotated_and_every_launch_run_or_failed_by_its_deadline() {
    let (alice, (_settings, holder)) = (user("alice"), full_host(""));
    root_shell(
        "systemctl stop seat-authority.service; seat lock /run/seat/queue.lock -- sh -c 'sleep 6100 >/dev/null 2>&1 &'",
    );
    let launch = |number: usize| alice.launch(&["--wait", if number < 20 { "5m" } else { "15s" }], "exit 7").start();
    let mut launches: Vec<_> = (0..758).map(launch).collect();
    await_queue_length(758);
    assert_eq!(root_shell("stat -c %a /run/seat/queue.lock /run/seat/queue.lock.wedged-*"), "600\n600");
    // Init and the program of the one seat that runs.
    assert_eq!(root_shell("find /sys/fs/cgroup/agent.slice -name cgroup.procs | xargs cat | wc -l"), "2");
    assert_eq!(root_shell("pgrep -c seat-keeper"), "1");

    for ran in launches.drain(20..).map(Ran::of) {
        assert!(
            ran.status == 75 && ran.stderr.contains("was not admitted within 15s: the host has 1 seat,"),
            "{ran:?}"
        );
        assert!(ran.stderr.contains("s left, waiting at place"), "{ran:?}");
    }
    drop(holder);
    assert!(launches.into_iter().all(|launch| Ran::of(launch).status == 7));
    let events = alice.seat(&["events"]).succeeds();
    assert!(events.contains("lock-rotated") && events.matches("admission-timeout").count() >= 738);
    eventually("the journal had it", || root_shell("journalctl -u seat-authority").contains("admission-timeout: "));
    processes(&["sleep", "6100"]).into_iter().for_each(|stray| signal(stray, Signal::KILL));
}

#[test]
fn a_queue_lock_that_cannot_be_judged_fails_commands_and_names_its_holder() {
    let alice = user("alice");
    root_shell("systemctl stop seat-authority.service");
    let holder = user("root").command("flock").args(["--no-fork", "/run/seat/queue.lock", "sleep", "6101"]).start();
    eventually("it was held", || !processes(&["sleep", "6101"]).is_empty());
    alice.launch(&[], "true").fails(75, &format!("PID {} (sleep 6101)", holder.id()));
    signal(holder.id(), Signal::KILL);
    assert_eq!(Ran::of(holder).status, -9);
    alice.launch(&[], "true").succeeds();
}

#[test]
fn order_is_by_priority_then_fair_between_owners_then_by_arrival() {
    let (alice, bob, (_settings, holder)) = (user("alice"), user("bob"), full_host(""));
    let [first, second, third] = [(); 3].map(|()| enqueue(&alice, &[], "true"));
    let [bobs, bobs_next] = [(); 2].map(|()| enqueue(&bob, &[], "true"));
    let (low, high) = (enqueue(&bob, &["--priority", "-1"], "true"), enqueue(&alice, &["--priority", "5"], "true"));
    assert_eq!(high.launched["waiting"]["place"], 1);
    assert_eq!(bob.seatctl(&["queue"]).succeeds().matches("admission.max_seats is 1").count(), 3);
    drop(holder);
    let order = [&high, &bobs, &first, &bobs_next, &second, &third, &low];
    assert_eq!(in_order_of_start(&order), order.map(|seat| &seat.handle));
}

#[test]
fn a_head_of_the_queue_that_cannot_start_holds_up_none_of_those_behind_it() {
    let (alice, bob, (_full, _holder)) = (user("alice"), user("bob"), full_host(""));
    let head = enqueue(&alice, &["--priority", "100"], "true");
    let behind = [(); 3].map(|()| enqueue(&bob, &[], "true"));
    let _settings = HostSettings::write("[admission]\nmax_seats_per_owner = 1");
    behind.iter().for_each(|seat| drop(seat.command("wait", &[]).succeeds()));
    assert!(head.command("status", &[]).succeeds().contains("admission.max_seats_per_owner"));
    alice.launch(&["--priority", "101"], "true").fails(2, "from -100 to 100");
}

#[test]
fn a_full_queue_says_so_dead_clients_leave_it_and_queued_launches_outlast_a_crash_in_order() {
    let (alice, (_settings, holder)) = (user("alice"), full_host("max_queue = 6"));
    let secret = |number| enqueue(&alice, &["--env", &format!("TOKEN=hush{number}")], "echo $TOKEN >> seen");
    let queued = [1, 2, 3].map(secret);
    let mut clients: Vec<_> = (0..3).map(|_| alice.launch(&[], "exit 7").start()).collect();
    await_queue_length(6);
    let full = alice.launch(&["--queue", "--json"], "true").run();
    assert!(full.status == 75 && full.text().contains("queue-full"), "{full:?}");

    let patient = clients.pop().unwrap();
    for client in clients {
        signal(client.id(), Signal::KILL);
        assert_eq!(Ran::of(client).status, -9);
    }
    await_queue_length(4);
    let waiter = queued[2].command("wait", &[]).start();
    signal(authority_pid(), Signal::KILL);
    eventually("it was back", || user("root").seatctl(&["queue"]).run().status == 0);
    await_queue_length(4);
    assert_eq!(handles(&queue())[..3], queued.each_ref().map(|seat| &seat.handle));
    assert_eq!(root_shell("grep -rl hush /var/lib/seat || :"), "");

    drop(holder);
    assert_eq!([Ran::of(patient).status, Ran::of(waiter).status], [7, 0]);
    assert_eq!(alice.shell("cat seen"), "hush1\nhush2\nhush3");
    assert_eq!(fs::read_dir("/run/seat/queued").unwrap().count(), 0);
}

#[test]
fn a_queued_launch_can_be_looked_at_stopped_and_timed_out() {
    let (alice, (_settings, _holder)) = (user("alice"), full_host(""));
    let (stopped, late) = (enqueue(&alice, &["--key", "once"], "true"), enqueue(&alice, &["--wait", "1"], "true"));
    assert_eq!(alice.launch(&["--queue", "--key", "once"], "true").succeeds(), stopped.handle);
    assert_eq!(stopped.command("logs", &[]).succeeds(), "");
    stopped.command("wait", &["--timeout", "0"]).fails(124, "still queued");
    stopped.command("pause", &[]).fails(125, "is queued");
    assert_eq!(stopped.command("stop", &["--json"]).json()["error"]["code"], "withdrawn");
    late.command("wait", &[]).fails(75, "was not admitted within 1s");
    assert_eq!(late.status()["error"]["code"], "admission-timeout");
    late.command("restart", &["--wait", "0"]).fails(75, "was not admitted");

    let mut terminal = Terminal::open(alice.launch(&[], "echo ran"));
    terminal.expect("4m 59s left, waiting at place 1: the host has 1 seat,");
    user("root").seatctl(&["config", "set", "admission.max_seats", "2"]).succeeds();
    terminal.expect("ran");
}

#[test]
fn memory_and_disk_are_weighed_and_new_seats_count_before_they_have_grown() {
    let alice = user("alice");
    for (setting, reason) in
        [("min_free_memory = \"100%\"", "of memory available"), ("min_free_disk = \"100%\"", "the disk for homes")]
    {
        let _settings = HostSettings::write(&format!("[admission]\n{setting}"));
        alice.launch(&["--wait", "0"], "true").fails(75, reason);
    }
    let _settings = HostSettings::write("[admission]\nseat_memory = \"1P\"\nseat_growth = \"1h\"");
    let seats = [(); 4].map(|()| enqueue(&alice, &[], "exec sleep 600"));
    assert!(seats[3].launched["waiting"]["reason"].as_str().unwrap().contains("new seats have yet to grow"));
}

#[test]
fn a_setting_is_checked_and_stored_with_the_comments_kept() {
    let (alice, root) = (user("alice"), user("root"));
    let _settings = HostSettings::write("# ours\n[stop]\ngrace = \"9s\" # slow\n");
    root.seatctl(&["config", "set", "stop.grace", "1m"]).succeeds();
    root.seatctl(&["config", "set", "admission.max_seats", "many"]).fails(125, "nothing was changed");
    root.seatctl(&["config", "get", "admission.max_sets"]).fails(125, "max_seats");
    alice.seatctl(&["config", "set", "stop.grace", "1"]).fails(125, "Permission denied");
    assert_eq!(root_shell("cat /etc/seat/config.toml"), "# ours\n[stop]\ngrace = \"1m\" # slow");
    assert_eq!(alice.seatctl(&["config", "get", "stop.grace"]).succeeds(), "1m");
    assert_eq!(alice.seatctl(&["config", "get", "slice.tasks"]).succeeds(), "16384");
    let setters: Vec<_> =
        (0..16).map(|pool| root.seatctl(&["config", "set", &format!("slots.p{pool}"), "1"]).start()).collect();
    assert!(setters.into_iter().all(|setter| Ran::of(setter).status == 0));
    assert_eq!(root_shell("grep -c '^p' /etc/seat/config.toml"), "16");
}

#[test]
fn a_restart_keeps_its_place_and_a_mistake_in_the_settings_does_not_open_the_gate() {
    let (alice, (_settings, holder)) = (user("alice"), full_host(""));
    let waiter = enqueue(&alice, &[], "true");
    let _restarted = alice.adopt(holder.command("restart", &["--json", "--wait", "0"]).json());
    root_shell("echo 'max_seets = 2' >> /etc/seat/config.toml; systemctl restart seat-authority.service");
    assert!(queue()[0]["waiting"]["reason"].as_str().unwrap().contains("max_seets"));
    root_shell("sed -i /max_seets/d /etc/seat/config.toml");
    assert_eq!(waiter.status()["state"], "queued");
    drop(waiter);
    assert!(user("root").seatctl(&["drain", "--lock", "/run/seat/queue.lock"]).run().stderr.contains("which is alive"));
}

#[test]
fn the_reaper_keeps_the_checkout_of_a_queued_seat() {
    let (bob, (_settings, _holder)) = (user("bob"), full_host(""));
    bob.shell("git init -q; git -c user.name=Bob -c user.email=bob@example.org commit -q --allow-empty -m first");
    let queued = enqueue(&bob, &["--worktree"], "true");
    let said = bob.seat(&["worktree", "reap", "--older-than", "0"]).succeeds();
    assert!(said.contains(&format!("the seat {} is using it", queued.handle)) && !said.contains("removed"), "{said}");
}
