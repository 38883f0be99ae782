//! The proxy, and commands on another host.

use std::time::Duration;

use crate::report::{compare, time};
use crate::support::{User, root_shell, start_sshd};

pub fn proxy() {
    let user = User::create("fetcher");
    root_shell(
        "mkdir -p /var/tmp/served; cd /var/tmp/served; truncate -s 1G big; systemd-run --quiet --unit=served --same-dir python3 -m http.server --bind 127.0.0.1 8097; sleep 1",
    );
    let fetch = |options: &[&str]| {
        time(user.launch(options, "curl --silent --fail --output /dev/null http://127.0.0.1:8097/big"))
    };
    compare(
        "A seat that fetches 1 GiB from the loopback (ms)",
        5,
        Duration::ZERO,
        &mut [
            ("through the proxy", &mut || fetch(&["--allow", "127.0.0.1:8097"])),
            ("on the host's network", &mut || fetch(&[])),
        ],
    );
    root_shell("systemctl stop served");
}

pub fn remote() {
    let (user, port) = (User::create("roamer"), start_sshd());
    user.shell(&format!(
        "mkdir -m 700 ~/.ssh; cd ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f id_ed25519; cp id_ed25519.pub authorized_keys
         printf '%s\\n' 'Host box' 'HostName 127.0.0.1' 'Port {port}' 'StrictHostKeyChecking no' 'ControlPath ~/.ssh/master' > config
         ssh -MNf box < /dev/null &> /dev/null; tmux -f /dev/null new-session -d sleep 600"
    ));
    let _seat = user.detached(&[], "sleep 600");
    let ssh = |far: &str| {
        let mut command = user.command("ssh");
        command.args(["box", far]);
        time(command)
    };
    compare(
        "Listing through a shared ssh connection (ms)",
        40,
        Duration::from_millis(50),
        &mut [
            ("seat list --host", &mut || time(user.seat(&["list", "--host", "box"]))),
            ("ssh tmux ls", &mut || ssh("tmux ls")),
            ("ssh true", &mut || ssh("true")),
        ],
    );
    root_shell("pkill -u roamer");
}
