//! `seat slot`. This process becomes the command, and the slot is that process's until it ends.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::progress::Progress;
use super::session::{Global, Session};
use super::wrap;
use crate::model::{Code, Context, Patience, Result, Span};
use crate::protocol::api::{Request, Slot, SlotReply};
use crate::protocol::{Client, socket};

/// How long a restart of the authority may take.
const OUTAGE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A pool from the settings, such as `build`
    pool: String,
    #[command(flatten)]
    patience: Patience,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn connect(global: Global) -> Result<Client> {
    let Some(path) = std::env::var_os("SEAT_SOCKET") else { return Ok(Session::new(global)?.client) };
    let dial = move || {
        socket::connect(path.as_ref())
            .context("cannot reach the authority")
            .map_err(|error| error.code(Code::AuthorityUnavailable))
    };
    Ok(Client::new(None, Box::new(dial)))
}

pub fn run(global: Global, Args { pool, patience, command }: Args) -> Result<u8> {
    let (mut client, mut progress) = (connect(global)?, Progress::default());
    let (mut wait, mut heard) = (patience.wait, Instant::now());
    loop {
        let mut reply =
            client.call::<SlotReply>(&Request::Slot(Slot { pool: pool.clone(), wait, priority: patience.priority }));
        while let Ok(Some(waiting)) = reply.as_ref().map(|reply| &reply.parameters.waiting) {
            progress.waiting(waiting);
            (wait, heard) = (Some(Span::between(jiff::Timestamp::now(), waiting.deadline)), Instant::now());
            reply = client.next_reply();
        }
        match reply {
            Err(error) if error.code == Code::AuthorityUnavailable && heard.elapsed() < OUTAGE => {
                std::thread::sleep(OUTAGE / 100)
            }
            Err(error) => return Err(error),
            Ok(_) => break,
        }
    }
    progress.clear();
    Err(wrap::become_command(&command))
}
