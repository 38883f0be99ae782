//! What every command has: the authority, the owner's settings, and a way to name a seat.

use std::env;
use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::PathBuf;
use std::time::Instant;

use clap_complete::ArgValueCompleter;
use jiff::Timestamp;
use nix::unistd::{Uid, User};

use super::progress::Progress;
use super::{discover, output};
use crate::config::{Profile, Settings, owner_settings_file};
use crate::model::{Code, Error, Generation, Host, OsText, Result, Seat, Span, State, Target};
use crate::protocol::Client;
use crate::protocol::api::{Exact, Lookup, OneSeat, Request};
use crate::protocol::varlink::Reply;

pub const CURRENT: &str = "current";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// Print results and errors as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Act for this user (root only) [default: you, or the user behind sudo]
    #[arg(long, global = true, value_name = "USER")]
    owner: Option<String>,
    /// Run this on another host, through ssh; `local` is this one [default: $SEAT_HOST]
    #[arg(long, global = true, value_name = "HOST")]
    pub host: Option<Host>,
}

pub fn usual_host() -> Result<Option<Host>> {
    let named = env::var("SEAT_HOST").ok().filter(|host| !host.is_empty());
    named.map(|host| host.parse().map_err(|why| Error::new(Code::Usage, format!("SEAT_HOST: {why}")))).transpose()
}

// The seat that a command acts on. As a doc comment, this would replace the command's own help.
#[derive(clap::Args)]
pub struct Acting {
    /// A handle; or a name, at a terminal or with --generation
    #[arg(add = ArgValueCompleter::new(super::manual::seat_names))]
    pub seat: Target,
    /// Act only if this is the seat's generation; `current` takes whichever is
    #[arg(long, value_name = "G")]
    pub generation: Option<Generation>,
}

// The seat that a command reads about.
#[derive(clap::Args)]
pub struct Reading {
    /// A handle, or a name for its newest generation
    #[arg(add = ArgValueCompleter::new(super::manual::seat_names))]
    seat: Target,
    /// The generation, if SEAT is a name
    #[arg(long, value_name = "G")]
    generation: Option<Generation>,
}

/// The generation in a handle or an option, where they do not contradict each other.
fn named_generation(seat: &Target, option: Option<&Generation>) -> Result<Option<Generation>> {
    match (seat.generation.as_ref(), option.filter(|option| option.as_str() != CURRENT)) {
        (Some(one), Some(other)) if one != other => {
            Err(Error::new(Code::Usage, format!("the handle says generation {one}, and --generation says {other}")))
        }
        (one, other) => Ok(one.or(other).filter(|named| named.as_str() != CURRENT).cloned()),
    }
}

impl Reading {
    pub fn lookup(self) -> Result<Lookup> {
        Ok(Lookup { generation: named_generation(&self.seat, self.generation.as_ref())?, name: self.seat.name })
    }
}

impl Acting {
    pub fn names_no_generation(&self) -> bool {
        self.seat.generation.is_none() && self.generation.is_none()
    }
}

/// The user who became root through sudo.
pub fn behind_sudo() -> Option<u32> {
    env::var("SUDO_UID").ok()?.parse().ok().filter(|&uid| uid != 0 && rustix::process::geteuid().is_root())
}

pub struct Session {
    pub client: Client,
    pub json: bool,
    pub names_a_host: bool,
    /// Whether root is acting for someone else, whose home and settings are not this process's.
    pub for_another: bool,
    /// The deadline of a wait that the authority broke off.
    lost_place: Option<Timestamp>,
}

impl Session {
    pub fn new(global: Global) -> Result<Self> {
        Self::open(global, true)
    }

    /// Under sudo this is root's, and not that of the user behind it.
    pub fn for_host(global: Global) -> Result<Self> {
        Self::open(global, false)
    }

    fn open(Global { json, owner, host }: Global, sees_through_sudo: bool) -> Result<Self> {
        if env::var_os("SEAT_HANDLE").is_some() {
            return Err(
                Error::new(Code::InsideSeat, "a seat cannot launch or control seats").hint("run this outside the seat")
            );
        }
        let is_root = rustix::process::geteuid().is_root();
        let behind_sudo = behind_sudo();
        let owner = owner.or(behind_sudo.filter(|_| sees_through_sudo).map(|uid| uid.to_string()));
        let for_another = is_root && owner.as_ref().is_some_and(|owner| owner != "root" && owner != "0");
        let mut client = Client::new(owner, Box::new(move || discover::connect(behind_sudo)));
        client.label = super::remote::label();
        Ok(Self {
            client,
            names_a_host: host.is_some() || usual_host().is_ok_and(|host| host.is_some()),
            json,
            for_another,
            lost_place: None,
        })
    }

    /// For another thread to open the like of this with.
    pub fn global(&self) -> Global {
        Global { json: self.json, owner: self.client.owner().map(str::to_owned), host: None }
    }

    /// Root reads no file of another owner's.
    pub fn settings_file(&self) -> Option<PathBuf> {
        owner_settings_file().filter(|_| !self.for_another)
    }

    pub fn settings(&self) -> Result<Settings> {
        self.settings_file().map_or_else(|| Ok(Settings::default()), |file| Settings::load(&file))
    }

    pub fn profile(&self, asked: Option<&str>, program: Option<&OsText>) -> Result<Profile> {
        Profile::find(asked, program, self.settings_file().map(|file| file.with_file_name("profiles")).as_deref())
    }

    /// The owner's home.
    pub fn home(&self) -> Option<PathBuf> {
        let named = |owner: &str| {
            owner.parse().map_or_else(|_| User::from_name(owner), |uid| User::from_uid(Uid::from_raw(uid)))
        };
        let home = match self.client.owner().filter(|_| self.for_another) {
            Some(owner) => named(owner).ok().flatten().map(|user| user.dir),
            None => env::home_dir(),
        };
        home.filter(|home| home.is_absolute())
    }

    /// Settles which generation a command acts on. A script must say, so that it cannot hit a
    /// seat that has replaced the one it meant.
    pub fn bind(&mut self, acting: &Acting) -> Result<Exact> {
        let name = acting.seat.name.clone();
        if let Some(generation) = named_generation(&acting.seat, acting.generation.as_ref())? {
            return Ok(Exact { name, generation });
        }
        let seat = self.client.seat(&Request::Identify(Lookup { name, generation: None }))?;
        if acting.names_no_generation() {
            if !stderr().is_terminal() || !(stdin().is_terminal() || stdout().is_terminal()) {
                return Err(Error::new(
                    Code::GenerationRequired,
                    format!("a script must say which generation of \"{}\" it means", seat.name),
                )
                .hint(format!("give the handle, {}, or add `--generation {CURRENT}`", seat.handle)));
            }
            output::say(format_args!("{} is {}", seat.name, seat.handle));
        }
        Ok(Exact { name: seat.name, generation: seat.generation })
    }

    /// The first reply in which the seat is not queued. Until then it shows why, through any restart
    /// of the authority.
    pub fn admitted(&mut self, request: &Request, deadline: Option<Instant>) -> Result<Reply<OneSeat>> {
        let mut progress = Progress::default();
        let (mut reply, mut queued) = (self.client.call::<OneSeat>(request), None);
        loop {
            match (reply, queued) {
                (Ok(Reply { continues: true, parameters: OneSeat { seat }, .. }), _) if seat.state == State::Queued => {
                    seat.waiting.iter().for_each(|waiting| progress.waiting(waiting));
                    if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                        return Err(Error::new(Code::Timeout, format!("{} is still queued", seat.handle)));
                    }
                    (reply, queued) = (self.client.next_reply(), Some(seat));
                }
                (Err(error), Some(seat)) if error.code == Code::AuthorityUnavailable => {
                    self.lost_place = seat.waiting.map(|waiting| waiting.deadline);
                    let again = Request::Locate(Exact { name: seat.name, generation: seat.generation });
                    (reply, queued) = (self.client.call(&again), None);
                }
                (reply, _) => return reply,
            }
        }
    }

    /// Makes a launch that `request` words for a given wait, again if a restart drops it from the queue.
    pub fn launch(
        &mut self,
        mut wait: Option<Span>,
        request: impl Fn(Option<Span>, Option<Generation>) -> Request,
    ) -> Result<Reply<OneSeat>> {
        let mut dropped = None;
        loop {
            let reply = self.admitted(&request(wait, dropped), None)?;
            let seat = &reply.parameters.seat;
            match (seat.error.clone().filter(|_| seat.pid.is_none()), self.lost_place.take()) {
                (Some(error), Some(deadline)) if error.code == Code::AuthorityUnavailable => {
                    (wait, dropped) = (Some(Span::between(Timestamp::now(), deadline)), Some(seat.generation.clone()));
                }
                (Some(error), _) => return Err(error),
                (None, _) => return Ok(reply),
            }
        }
    }

    /// The seat that a command acts on, once it has started, if it has not ended.
    pub fn living(&mut self, acting: &Acting) -> Result<Seat> {
        let exact = self.bind(acting)?;
        let seat = self.admitted(&Request::Locate(exact), None)?.parameters.seat;
        if seat.state.has_ended() {
            return Err(Error::new(Code::WrongState, format!("{} has ended: {}", seat.handle, output::state(&seat))));
        }
        Ok(seat)
    }

    /// Prints the seat as JSON if that was asked for, and `plain` if not.
    pub fn report(&self, seat: &Seat, plain: impl std::fmt::Display) -> Result<u8> {
        if self.json { output::json(seat) } else { output::line(plain) }.map(|()| 0)
    }
}
