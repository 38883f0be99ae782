//! `seat logs`.

use std::io::{self, BufWriter, Write};

use super::session::{Reading, Session};
use super::{output, wait};
use crate::model::{Result, State};
use crate::protocol::keeper::{self, Event, Request};
use crate::protocol::log::Reader;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Reading,
    /// Keep printing until the seat ends
    #[arg(short, long)]
    follow: bool,
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let seat = wait::once_started(session, args.seat.lookup()?)?;
    session.client.hang_up();
    if seat.state == State::Failed {
        output::say(format_args!("{} never ran", seat.handle));
        return Ok(0);
    }
    let mut keeper = args.follow.then(|| keeper::connect(&seat).ok()).flatten();
    keeper.take_if(|wire| wire.await_send(&Request::Follow).is_err());
    let (mut reader, mut out) =
        (Reader::new(seat.log.as_path()), BufWriter::with_capacity(64 << 10, io::stdout().lock()));
    let mut print = || loop {
        reader.read(|record| out.write_all(record.bytes))?;
        out.flush()?;
        let Some(wire) = &mut keeper else { return Ok(()) };
        if matches!(wire.await_message(None), Ok(Event::Ended(_)) | Err(_)) {
            keeper = None;
        }
    };
    output::written(print())?;
    if reader.skipped() {
        output::say("older output is gone: the log keeps only the newest, up to logs.max_size");
    }
    Ok(0)
}
