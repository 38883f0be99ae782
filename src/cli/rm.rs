//! `seat rm`.

use super::session::{Acting, Session};
use crate::model::Result;
use crate::protocol::api::Request;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    /// Stop the seat first if it is living
    #[arg(short, long)]
    force: bool,
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let exact = session.bind(&args.seat)?;
    if args.force {
        super::stop::stop(session, exact.clone(), None)?;
    }
    let seat = session.client.seat(&Request::Remove(exact))?;
    session.report(&seat, format_args!("{} removed", seat.handle))
}
