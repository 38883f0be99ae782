//! Joining a long queue, and leaving it.

use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;

use crate::report::{compare, time};
use crate::support::{HostSettings, Run, User, authority_pid, eventually, root_shell, status_of};

const GAP: Duration = Duration::from_millis(10);

pub fn join() {
    let user = User::create("queuer");
    root_shell("systemctl stop 'seat-*.scope' || :");
    let _settings = HostSettings::write("[admission]\nmax_seats = 1\nwait = \"1h\"");
    let holder = user.detached(&[], "exec sleep 3600");
    let enqueue = || user.seat(&["launch", "--queue", "--", "/bin/sleep", "0.1"]);
    let pueue = |arguments: &[&str]| {
        let mut command = user.command("/mnt/build/pueue");
        command.args(arguments);
        command
    };
    let mut daemon = user.command("/mnt/build/pueued").stdout(Stdio::null()).spawn().unwrap();
    eventually("pueue was up", || pueue(&["add", "sleep 3600"]).run().status == 0);
    for _ in 0..758 {
        enqueue().succeeds();
        pueue(&["add", "sleep 0.1"]).succeeds();
    }
    let (mut with_seat, mut with_pueue) = (|| time(enqueue()), || time(pueue(&["add", "sleep 0.1"])));
    compare(
        "Queueing behind 758 (ms)",
        60,
        GAP,
        &mut [("seat launch --queue", &mut with_seat), ("pueue add", &mut with_pueue)],
    );
    daemon.kill().and_then(|()| daemon.wait()).unwrap();

    (758 + 61..10_000).for_each(|_| drop(enqueue().succeeds()));
    compare("Queueing behind 10,000 (ms)", 60, GAP, &mut [("seat launch --queue", &mut with_seat)]);
    let resident = || status_of(authority_pid()).vmrss.unwrap() >> 10;
    println!("the authority is resident in {} MiB", resident());
    println!("seatctl queue takes {:.0} ms, and leaves it in {} MiB", time(user.seatctl(&["queue"])), resident());

    drop(holder);
    std::thread::sleep(Duration::from_secs(8));
    let seats = user.seat(&["list", "--all", "--json"]).json();
    let moment = |index: usize, field: &str| seats[index][field].as_str().unwrap().parse::<Timestamp>().unwrap();
    let mut index = 0;
    let mut refill = || {
        index += 1;
        moment(index + 1, "started_at").duration_since(moment(index, "ended_at")).as_secs_f64() * 1e3
    };
    compare(
        "From one seat's end to the next one's start, with 10,000 queued (ms)",
        40,
        Duration::ZERO,
        &mut [("seat", &mut refill)],
    );
}
