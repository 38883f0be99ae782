//! What `seat top` is told of one host. Another host's `seat top --feed` prints the same as lines of JSON.

use std::io::BufRead;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cli::ctl::health;
use crate::cli::list::HOST_PATIENCE;
use crate::cli::remote::{Connection, Order};
use crate::cli::session::{Global, Session};
use crate::cli::{output, screen};
use crate::model::{Code, Context, Error, Health, Host, Result, Seat};
use crate::protocol::Stream;
use crate::protocol::api::{List, Request, Seats};

const SEATS_EVERY: Duration = Duration::from_secs(2);
const SCREEN_EVERY: Duration = Duration::from_millis(400);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    Seats {
        seats: Vec<Seat>,
        health: Box<Health>,
    },
    Screen {
        handle: String,
        lines: Vec<String>,
    },
    #[serde(rename = "error")]
    Trouble(Error),
}

fn look(session: &mut Session) -> Result<News> {
    let Seats { seats } = session.client.call(&Request::List(List { all: false, usage: true }))?.parameters;
    Ok(News::Seats { seats, health: health(session)?.into() })
}

/// `chosen` brings the handle whose screen is wanted. This ends when either side has gone.
fn produce(mut session: Session, chosen: &Receiver<String>, mut tell: impl FnMut(News) -> bool) {
    let (mut known, mut looked_at, mut handle, mut shown) = (Vec::new(), None::<Instant>, String::new(), None);
    loop {
        if looked_at.is_none_or(|at| at.elapsed() >= SEATS_EVERY) {
            let news = look(&mut session).unwrap_or_else(News::Trouble);
            if let News::Seats { seats, .. } = &news {
                known.clone_from(seats);
            }
            looked_at = Some(Instant::now());
            if !tell(news) {
                return;
            }
        }
        let seat = known.iter().find(|seat| seat.handle == handle);
        let lines =
            seat.map(|seat| screen::picture(seat).map_or_else(|error| vec![error.message], |picture| picture.lines));
        if lines != shown && lines.clone().is_some_and(|lines| !tell(News::Screen { handle: handle.clone(), lines })) {
            return;
        }
        shown = lines;
        match chosen.recv_timeout(SCREEN_EVERY) {
            // Choosing the same again asks for a fresh look, as after a key that acts.
            Ok(again) if again == handle => looked_at = None,
            Ok(other) => (handle, shown) = (chosen.try_iter().last().unwrap_or(other), None),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

pub fn serve(session: Session) -> Result<u8> {
    let (choose, chosen) = mpsc::channel();
    std::thread::spawn(move || {
        std::io::stdin().lock().lines().map_while(std::io::Result::ok).try_for_each(|line| choose.send(line))
    });
    produce(session, &chosen, |news| output::json(&news).is_ok());
    Ok(0)
}

fn follow(host: &Host, chosen: Receiver<String>, tell: impl Fn(News) -> bool) {
    let uplink = std::sync::Arc::new(std::sync::Mutex::new((None::<crate::protocol::Wire>, String::new())));
    let pass = |(wire, handle): &mut (Option<crate::protocol::Wire>, String)| {
        let _ = wire.as_mut().map(|wire| (wire.put_data(Stream::In, format!("{handle}\n").as_bytes()), wire.flush()));
    };
    let shared = uplink.clone();
    std::thread::spawn(move || {
        for handle in chosen {
            let mut uplink = shared.lock().expect("no holder panics");
            uplink.1 = handle;
            pass(&mut uplink);
        }
    });
    loop {
        let ended = Connection::open(&Order::plain(host, &["top", "--feed", "--json"]), Some(HOST_PATIENCE)).and_then(
            |mut connection| {
                let mut uplink = uplink.lock().expect("no holder panics");
                uplink.0 = Some(connection.sender()?);
                pass(&mut uplink);
                drop(uplink);
                connection
                    .lines(|line| serde_json::from_slice(line).map(&tell).map(drop).context("cannot read its news"))
            },
        );
        if !tell(News::Trouble(ended.err().unwrap_or_else(|| Error::new(Code::ConnectionLost, "its feed ended")))) {
            return;
        }
        std::thread::sleep(2 * SEATS_EVERY);
    }
}

/// Starts the feed of a host, or of this one. Returns where to send the chosen handle.
pub fn start(host: Option<Host>, global: Global, tell: impl Fn(News) -> bool + Send + 'static) -> Sender<String> {
    let (choose, chosen) = mpsc::channel();
    std::thread::spawn(move || match (host, Session::new(global)) {
        (Some(host), _) => follow(&host, chosen, tell),
        (None, Ok(session)) => produce(session, &chosen, tell),
        (None, Err(error)) => drop(tell(News::Trouble(error))),
    });
    choose
}
