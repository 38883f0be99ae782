//! `seat pause` and `seat resume`.

use super::output;
use super::session::{Acting, Session};
use crate::model::Result;
use crate::protocol::api::Request;

pub fn run(session: &mut Session, args: &Acting, paused: bool) -> Result<u8> {
    let exact = session.bind(args)?;
    let seat = session.client.seat(&if paused { Request::Pause(exact) } else { Request::Resume(exact) })?;
    session.report(&seat, format_args!("{} {}", seat.handle, output::state(&seat)))
}
