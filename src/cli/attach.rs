//! `seat attach`.

use super::relay::{self, Relay};
use super::session::{Acting, Session};
use crate::model::{ControlKey, Result};
use crate::protocol::api::Request;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    /// Watch without typing, and without a say in the size
    #[arg(short, long)]
    read_only: bool,
    /// The key that detaches [default: attach.detach_key in your settings, or ctrl-^]
    #[arg(long, value_name = "KEY")]
    detach_key: Option<ControlKey>,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let detach_key =
        args.detach_key.map_or_else(|| session.settings().map(|settings| settings.attach.detach_key), Ok)?;
    let exact = session.bind(&args.seat)?;
    let seat = session.admitted(&Request::Locate(exact), None)?.parameters.seat;
    // A seat's pipes are its launcher's.
    let read_only = args.read_only || !seat.terminal;
    relay::run(session, seat, Relay::Attach { launching: false, read_only, detach_key })
}
