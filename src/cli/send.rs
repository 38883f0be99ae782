//! `seat send`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read, stdin};
use std::os::unix::ffi::OsStringExt;

use super::output;
use super::session::{Acting, Session};
use crate::model::{Bytes, Code, Context, Error, Result};
use crate::protocol::Stream;
use crate::protocol::keeper::{self, Event, LARGEST_SEND, Request};
use crate::terminal::Key;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    seat: Acting,
    /// What to paste; `-` is standard input [default: standard input, unless there is a --key]
    text: Option<OsString>,
    /// Then press this key, such as ctrl-c, escape, up, shift-tab or y; may be repeated
    #[arg(short, long)]
    key: Vec<Key>,
    /// Press Enter last, late enough that it is not taken for part of the text
    #[arg(short, long)]
    enter: bool,
}

fn read_text(args: &Args) -> Result<Vec<u8>> {
    match &args.text {
        Some(text) if text != "-" => return Ok(text.clone().into_vec()),
        None if !args.key.is_empty() || (args.enter && stdin().is_terminal()) => return Ok(Vec::new()),
        None if stdin().is_terminal() => {
            return Err(Error::new(Code::Usage, "there is nothing to send").hint("give TEXT, --key or --enter"));
        }
        _ => {}
    }
    let mut text = Vec::new();
    stdin().take(LARGEST_SEND as u64 + 1).read_to_end(&mut text).context("cannot read standard input")?;
    if text.len() > LARGEST_SEND {
        return Err(Error::new(Code::Usage, format!("one send has at most {}", Bytes(LARGEST_SEND as u64))));
    }
    // Enter stands in for the end of the last line.
    if args.enter && text.pop_if(|last| *last == b'\n').is_some() {
        text.pop_if(|last| *last == b'\r');
    }
    Ok(text)
}

pub fn run(session: &mut Session, args: Args) -> Result<u8> {
    let text = read_text(&args)?;
    let seat = session.living(&args.seat)?;
    let keys = args.key.into_iter().chain(args.enter.then(Key::enter)).collect();
    let mut wire = keeper::connect(&seat).map_err(|cause| keeper::unreachable(&seat, &cause))?;
    wire.put_data(Stream::In, &text);
    match keeper::ask(&mut wire, &seat, &Request::Send(keys))? {
        Event::Done if session.json => output::json(&seat).map(|()| 0),
        Event::Done => Ok(0),
        _ => Err(Error::new(Code::WrongState, format!("{} has ended", seat.handle))),
    }
}
