//! `seat top`.

mod board;
mod draw;
mod feed;

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use self::board::{Board, Place};
use super::session::{Global, Session, usual_host};
use super::{list, relay};
use crate::model::{Code, Context, Error, Result, State};

/// News is looked for this often. A key is seen at once.
const TICK: Duration = Duration::from_millis(200);
const PAGE: isize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Print what another host's `seat top` draws from
    #[arg(long, hide = true)]
    feed: bool,
}

enum Word {
    From(usize, feed::News),
    /// What a command that a key ran has said.
    Remark(String),
}

struct Top {
    board: Board,
    owner: Option<String>,
    feeds: Vec<Sender<String>>,
    tell: Sender<Word>,
}

impl Top {
    /// A handle names its host and its generation, so this acts on that seat or on none.
    fn command(&self, verb: &str, handle: &str) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("seat")
            .args([verb, handle])
            .args(self.owner.iter().flat_map(|owner| ["--owner", owner]))
            .env_remove("SEAT_HOST");
        command
    }

    fn act(&self, verb: &str, handle: &str) {
        let (mut command, tell) = (self.command(verb, handle), self.tell.clone());
        std::thread::spawn(move || {
            let said = command
                .stdin(Stdio::null())
                .output()
                .map_or_else(|cause| cause.to_string().into(), |ran| [ran.stdout, ran.stderr].concat());
            tell.send(Word::Remark(String::from_utf8_lossy(&said).lines().next().unwrap_or_default().to_owned()))
        });
    }

    fn attach(&mut self, terminal: &mut DefaultTerminal, handle: &str) -> io::Result<()> {
        ratatui::try_restore().and_then(|()| terminal.show_cursor())?;
        let status = self.command("attach", handle).status()?;
        self.board.remark = (!status.success()).then(|| format!("attaching to {handle} ended with {status}"));
        *terminal = ratatui::try_init()?;
        Ok(())
    }

    /// Returns whether to go on.
    fn press(&mut self, terminal: &mut DefaultTerminal, key: KeyEvent) -> io::Result<bool> {
        let rows = self.board.rows();
        let chosen = self.board.position(&rows).map(|at| (rows[at].1.handle.clone(), rows[at].1.state));
        self.board.remark = None;
        match (self.board.doomed.take(), key.code, chosen) {
            (_, KeyCode::Char('c'), _) if key.modifiers == KeyModifiers::CONTROL => return Ok(false),
            (Some(doomed), KeyCode::Char('y' | 'Y'), _) => self.act("stop", &doomed),
            (Some(_), ..) => {}
            (_, KeyCode::Char('q') | KeyCode::Esc, _) => return Ok(false),
            (_, KeyCode::Up | KeyCode::Char('k'), _) => self.board.step(-1),
            (_, KeyCode::Down | KeyCode::Char('j'), _) => self.board.step(1),
            (_, KeyCode::PageUp, _) => self.board.step(-PAGE),
            (_, KeyCode::PageDown, _) => self.board.step(PAGE),
            (_, KeyCode::Home | KeyCode::Char('g'), _) => self.board.step(isize::MIN),
            (_, KeyCode::End | KeyCode::Char('G'), _) => self.board.step(isize::MAX),
            (_, KeyCode::Enter | KeyCode::Char('a'), Some((handle, _))) => self.attach(terminal, &handle)?,
            (_, KeyCode::Char('p'), Some((handle, state))) => {
                self.act(if state == State::Paused { "resume" } else { "pause" }, &handle)
            }
            (_, KeyCode::Char('s'), Some((handle, _))) => self.board.doomed = Some(handle),
            _ => {}
        }
        Ok(true)
    }

    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        words: &mpsc::Receiver<Word>,
        ended: &nix::sys::signalfd::SignalFd,
    ) -> io::Result<()> {
        let (mut is_stale, mut watched) = (true, None);
        loop {
            let mut has_acted = false;
            for word in words.try_iter() {
                match word {
                    Word::From(index, news) => self.board.take(index, news),
                    Word::Remark(remark) => (self.board.remark, has_acted) = (Some(remark), true),
                }
                is_stale = true;
            }
            if has_acted || watched != self.board.chosen {
                watched.clone_from(&self.board.chosen);
                self.feeds.iter().for_each(|feed| drop(feed.send(watched.clone().unwrap_or_default())));
            }
            std::mem::take(&mut is_stale).then(|| terminal.draw(|frame| draw::draw(frame, &self.board))).transpose()?;
            if ended.read_signal()?.is_some() {
                return Ok(());
            }
            if event::poll(TICK)? {
                is_stale = true;
                if let Event::Key(key) = event::read()?
                    && !self.press(terminal, key)?
                {
                    return Ok(());
                }
            }
        }
    }
}

pub fn run(global: Global, args: &Args) -> Result<u8> {
    let session = Session::new(global.clone())?;
    if args.feed {
        return feed::serve(session);
    }
    if session.json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::new(Code::Usage, "top needs a terminal")
            .hint("`seat list --json` and `seatctl metrics` are for scripts"));
    }
    let hosts = match global.host.clone().map_or_else(usual_host, |host| Ok(Some(host)))? {
        Some(host) => vec![Some(host).filter(|host| !host.is_local())],
        None => [None].into_iter().chain(list::other_hosts(&session)?.into_iter().map(Some)).collect(),
    };
    let ended = relay::block_endings()?;
    let (tell, words) = mpsc::channel();
    let start = |(index, host): (usize, &Option<_>)| {
        let tell = tell.clone();
        feed::start(host.clone(), global.clone(), move |news| tell.send(Word::From(index, news)).is_ok())
    };
    let feeds = hosts.iter().enumerate().map(start).collect();
    let places = hosts
        .into_iter()
        .map(|host| Place { host, health: None, seats: Vec::new(), histories: Default::default() })
        .collect();
    let mut top = Top {
        board: Board { places, ..Board::default() },
        owner: session.client.owner().map(str::to_owned),
        feeds,
        tell,
    };
    let outcome = ratatui::try_init().and_then(|mut terminal| top.run(&mut terminal, &words, &ended));
    ratatui::restore();
    outcome.map(|()| 0).context("cannot use the terminal")
}
