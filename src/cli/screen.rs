//! `seat screen`.

use super::session::{Reading, Session};
use super::{output, wait};
use crate::model::{Code, Error, Picture, Result, Seat, printable};
use crate::protocol::keeper::{self, Event, Request};
use crate::protocol::log;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Reading,
    /// Keep colours, styles and links
    #[arg(long)]
    ansi: bool,
}

/// The screen as it is, or as the seat left it.
pub fn picture(seat: &Seat) -> Result<Picture> {
    if !seat.terminal {
        return Err(Error::new(Code::NoTerminal, format!("{} has pipes and no screen", seat.handle))
            .hint(format!("`seat logs {}` shows its output", seat.name)));
    }
    match keeper::connect(seat).map(|mut wire| keeper::ask(&mut wire, seat, &Request::Look)) {
        Ok(Ok(Event::Screen(picture))) => Ok(*picture),
        asked => log::last_screen(seat.log.as_path()).ok_or_else(|| match asked {
            Ok(Err(error)) => error,
            _ => {
                Error::new(Code::WrongState, format!("{} is {}, and left no screen", seat.handle, output::state(seat)))
            }
        }),
    }
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let picture = picture(&wait::once_started(session, args.seat.lookup()?, Some(std::time::Instant::now()))?)?;
    if session.json {
        return output::json(&picture).map(|()| 0);
    }
    // An ended seat's screen is a file of its owner's, and the reader may be root.
    let lines = if args.ansi { picture.ansi } else { picture.lines.iter().map(|line| printable(line)).collect() };
    let used = lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
    output::text(&lines[..used].iter().flat_map(|line| [line.trim_end_matches(' '), "\n"]).collect::<String>())
        .map(|()| 0)
}
