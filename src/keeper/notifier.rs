//! Runs an owner's notification command. It is forked by the spawner, and becomes the owner at once.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Settings;
use crate::confine::Account;
use crate::model::{Code, Context, Error, Event, Notice, OsText, Result, Seat, printable, word};
use crate::protocol::Wire;
use crate::sys;
use crate::tool::{self, Overheard};

const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Notification {
    pub owner: Account,
    /// The owner's settings, which name the command.
    pub settings: OsText,
    pub notice: Notice,
    pub event: Event,
    pub seat: Seat,
}

fn notify(Notification { owner, settings, notice, event, seat }: Notification) -> Result<()> {
    owner.credentials.drop_to(rustix::process::geteuid().is_root())?;
    let wanted = Settings::load(settings.as_path())?.notify;
    let Some(script) = wanted.command.filter(|_| wanted.on.contains(&notice)) else { return Ok(()) };
    let mut json = serde_json::json!(event);
    (json["notice"], json["seat"]) = (word(notice).into(), serde_json::json!(seat));

    let runtime = format!("/run/user/{}", owner.credentials.uid);
    let mut command = tool::command("/bin/sh");
    command.arg("-c").arg(script).process_group(0).env("HOME", owner.home.as_os_str());
    command.envs([("USER", &owner.name[..]), ("LANG", "C.UTF-8"), ("XDG_RUNTIME_DIR", &runtime)]);
    command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={runtime}/bus"));
    command.envs([
        ("SEAT_NOTICE", word(notice)),
        ("SEAT_NAME", seat.name.to_string()),
        ("SEAT_MESSAGE", printable(&event.message)),
    ]);
    let mut run = || {
        sys::reap_automatically(false)?;
        rustix::process::umask(0o022.into());
        let mut command = Overheard::start(command.stdin(crate::durable::in_memory(format!("{json}\n").as_bytes())?))?;
        std::io::Result::Ok((command.wait_or_kill(DEADLINE)?, command.first_words(500)?))
    };
    match run().context("cannot run it")? {
        (status, _) if status.success() => Ok(()),
        (status, said) => Err(Error::new(Code::System, format!("{status}: {said}"))),
    }
}

/// Answers with the error, if there is one.
pub fn run(mut authority: Wire) {
    sys::set_title("seat-notifier");
    if let Ok(notification) = authority.await_message(None) {
        let _ = authority.await_send(&notify(notification).err());
    }
}
