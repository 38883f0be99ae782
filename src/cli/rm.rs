//! `seat rm`.

use super::session::{Acting, Session};
use crate::model::{Result, Seat};
use crate::protocol::api::{Exact, Request};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    /// Stop the seat first if it is living
    #[arg(short, long)]
    force: bool,
}

pub fn remove(session: &mut Session, exact: Exact, force: bool) -> Result<Seat> {
    if force {
        super::stop::stop(session, exact.clone(), None)?;
    }
    session.client.seat(&Request::Remove(exact))
}

pub fn run(session: &mut Session, args: &Args) -> Result<u8> {
    let exact = session.bind(&args.seat)?;
    let seat = remove(session, exact, args.force)?;
    session.report(&seat, format_args!("{} removed", seat.handle))
}
