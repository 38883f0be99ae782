//! `seat lock`, and freeing a lock that others have wedged.

use std::process::Child;

use rustix::process::Signal;
use serial_test::parallel;

use super::{alice, many, root};
use crate::support::*;

const MAKE_GHOST: &str = "seat lock f -- sh -c 'sleep 100 >/dev/null 2>&1 & echo $! >> strays'";

fn kept(user: &User) -> usize {
    user.shell("ls").matches("f.wedged-").count()
}

fn try_lock(user: &User) -> Ran {
    user.seat(&["lock", "f", "--wait", "0.2", "--", "true"]).run()
}

/// Runs `locker sh -c …`, and returns once that holds the lock, with the PID of the command.
fn hold(user: &User, locker: &str, marker: &str) -> (Child, u32) {
    let child = user.command("sh").args(["-c", &format!("exec {locker} sleep {marker}")]).start();
    eventually("it was held", || processes(&["sleep", marker]).len() == 1);
    (child, processes(&["sleep", marker])[0])
}

#[track_caller]
fn assert_kept_out_by(user: &User, pid: u32) {
    let ran = try_lock(user);
    assert!(ran.status == 75 && ran.stderr.contains(&format!("PID {pid} (sleep")), "{ran:?}");
    assert_eq!(kept(user), 0);
}

#[test]
#[parallel]
fn a_ghosts_lock_is_rotated_at_once_and_a_few_old_files_are_kept() {
    let user = alice();
    user.shell(&format!("touch f f.wedged-by-hand; chmod 640 f; {MAKE_GHOST}"));
    assert_eq!(user.command("flock").args(["--nonblock", "f", "true"]).run().status, 1);
    let ran = user.seat(&["lock", "f", "--wait", "0", "--", "sh", "-c", "exit 7"]).run();
    assert!(ran.status == 7 && ran.stderr.contains("f.wedged-2"), "{ran:?}");
    (0..12).for_each(|_| drop(user.shell(MAKE_GHOST)));
    assert_eq!((kept(&user), &user.shell("stat -c %a f; kill $(cat strays)")[..]), (8 + 1, "640"));
}

#[test]
#[parallel]
fn thirty_two_contenders_meet_one_ghost_and_no_two_hold_the_lock() {
    let user = alice();
    for round in 1..=5 {
        user.shell(MAKE_GHOST);
        many(32, 32, |_| drop(user.shell("seat lock f -- sh -ec 'mkdir inside; sleep 0.005; rmdir inside'")));
        assert_eq!(kept(&user), round);
    }
    user.shell("kill $(cat strays)");
}

#[test]
#[parallel]
fn a_live_holder_is_never_rotated_though_it_is_stopped_or_its_wrapper_is_killed() {
    let user = alice();
    let (mut wrapper, command) = hold(&user, "seat lock f --", "6300");
    assert_kept_out_by(&user, command);
    signal(command, Signal::STOP);
    assert_kept_out_by(&user, command);
    wrapper.kill().and_then(|()| wrapper.wait()).unwrap();
    assert_kept_out_by(&user, command);
    signal(command, Signal::KILL);
    eventually("it was free", || try_lock(&user).status == 0);
    assert_eq!(kept(&user), 0);

    let (wrapper, _) = hold(&user, "seat lock f --", "6301");
    signal(wrapper.id(), Signal::TERM);
    assert_eq!(Ran::of(wrapper).status, 143);
}

#[test]
#[parallel]
fn a_plain_flock_is_respected_with_no_stamp_and_over_a_leftover_one() {
    let user = alice();
    let idiom = r#"bash -c 'exec 9>>f; flock 9; exec "$@"' -"#;
    for locker in ["flock --no-fork f", "flock --no-fork f", idiom] {
        let (child, command) = hold(&user, locker, "6302");
        assert_kept_out_by(&user, command);
        signal(command, Signal::KILL);
        Ran::of(child);
        assert_eq!(try_lock(&user).status, 0);
    }
}

#[test]
#[parallel]
fn a_holder_in_another_pid_namespace_is_respected_from_either_side() {
    let user = alice();
    let (child, command) = hold(&user, "seat launch -- seat lock f --", "6303");
    assert_eq!(try_lock(&user).status, 75);
    signal(command, Signal::KILL);
    Ran::of(child);
    let (child, command) = hold(&user, "seat lock f --", "6304");
    user.launch(&[], "seat lock f --wait 0.2 -- true").fails(75, "another user or PID namespace");
    signal(command, Signal::KILL);
    assert_eq!((Ran::of(child).status, kept(&user)), (137, 0));
}

#[test]
#[parallel]
fn a_file_with_data_and_a_folder_are_locked_and_left_as_they_are() {
    let user = alice();
    let script = "echo data > f; for it in f .; do seat lock $it -- flock --nonblock $it echo second || :; done; cat f";
    assert_eq!(user.shell(script), "data");
    assert_eq!(user.shell(": > g; seat lock g -- sh -c 'echo a,b >> g'; cat g"), "a,b");
    user.seat(&["lock", "no/such/folder", "--", "true"]).fails(125, "No such file");
    user.seat(&["lock", "f", "--", "no-such-program"]).fails(127, "no-such-program");
}

#[test]
#[parallel]
fn a_rescue_names_the_real_holder_rotates_and_ends_only_the_waiters() {
    let (user, root) = (alice(), root());
    user.shell("(exec 9>f; flock 9; sleep 6305 >/dev/null 2>&1 &)");
    eventually("the stray ran", || processes(&["sleep", "6305"]).len() == 1);
    let (stray, file) = (processes(&["sleep", "6305"])[0], user.folder.join("f").display().to_string());
    let (reader, reading) = hold(&user, "<f", "6306");
    let waiters = [(); 3].map(|()| user.command("flock").args(["f", "true"]).start());
    let rescue = |options: &[&str]| root.seatctl(&[&["drain", "--lock", &file], options].concat()).succeeds();
    eventually("all three waited", || rescue(&["--dry-run"]).matches("waits for it").count() == 3);
    assert!(rescue(&["--dry-run"]).contains(&format!("is held by PID {stray} (sleep 6305)\n")) && kept(&user) == 0);

    assert_eq!(rescue(&[]).matches("ended PID").count(), 3);
    assert_eq!(waiters.map(|waiter| Ran::of(waiter).status), [-15; 3]);
    assert!(is_alive(stray) && is_alive(reading) && rescue(&[]).starts_with("nobody holds"));
    assert_eq!(user.shell("flock --nonblock f stat -c %U f"), "alice");
    [stray, reading].into_iter().for_each(|pid| signal(pid, Signal::KILL));
    Ran::of(reader);
}

#[test]
#[parallel]
fn a_command_that_has_closed_the_lock_and_lost_its_wrapper_still_holds_it() {
    let user = alice();
    let (mut wrapper, command) = hold(&user, r#"seat lock f -- bash -c 'exec 3>&- 177>&- "$@"' -"#, "6307");
    wrapper.kill().and_then(|()| wrapper.wait()).unwrap();
    assert_kept_out_by(&user, command);
    signal(command, Signal::KILL);
}
