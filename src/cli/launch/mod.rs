//! `seat launch`.

mod access;
mod preview;
mod unattended;

use std::env;
use std::ffi::OsString;
use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub use self::access::own_agent;
pub use self::unattended::{check_task_options, detached, to_its_end};
use super::relay::{self, Relay};
use super::session::{CURRENT, Session};
use super::{environment, output};
use crate::config::Settings;
use crate::model::{
    Code, Confine, Context, Error, Generation, LimitRequest, MountRequest, Name, OsText, Patience, Result, Seat, Size,
    Spec, word,
};
use crate::protocol::api::{Launch, Lookup, OneSeat, Request};
use crate::protocol::varlink::Reply;

#[derive(clap::Args)]
pub struct Args {
    /// Return once the command runs, and print the seat's handle
    #[arg(short, long)]
    detach: bool,
    /// Return once the launch is recorded, even if it must wait, and print the seat's handle
    #[arg(short, long)]
    queue: bool,
    /// The seat's name; its private home is kept under it [default: made from the command]
    #[arg(short, long)]
    name: Option<Name>,
    /// Replace the seat called NAME, but only if this is still its generation
    #[arg(long, value_name = "G", requires = "name")]
    generation: Option<Generation>,
    /// The same key again gives the same seat, not a second one
    #[arg(long)]
    key: Option<String>,
    /// Run in this folder, and share it, or its whole git checkout, as the workspace
    #[arg(short = 'C', value_name = "DIR")]
    directory: Option<PathBuf>,
    #[command(flatten)]
    worktree: super::worktree::Options,
    /// Also show this path, read-only unless it ends in :rw
    #[arg(short, long, value_name = "PATH[:rw]")]
    mount: Vec<OsString>,
    #[command(flatten)]
    environment: environment::Options,
    /// What the program needs from your home and environment [default: the profile for its name]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    #[command(flatten)]
    access: access::Options,
    /// Only print what the seat would see and get
    #[arg(long)]
    dry_run: bool,
    /// How far to confine the seat [default: the strongest that the authority has]
    #[arg(long, value_name = "LEVEL")]
    confine: Option<Confine>,
    #[command(flatten)]
    limits: LimitRequest,
    #[command(flatten)]
    patience: Patience,
    /// The program and its arguments [default: your shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// It is a chore of seat's own, and no news to its owner.
    #[arg(skip)]
    is_own: bool,
}

fn absolute(path: &Path) -> Result<OsText> {
    let made = std::path::absolute(path).with_context(|| format!("cannot find \"{}\"", OsText::from(path)));
    made.map(OsText::from).map_err(|error| error.code(Code::BadPath).hint("has the current folder been deleted?"))
}

fn mounts(given: &[OsString], settings: &Settings, home: Option<&Path>) -> Result<Vec<MountRequest>> {
    let texts = settings.launch.mounts.iter().map(OsString::from).chain(given.iter().cloned());
    let resolve = |MountRequest { path, writable }| {
        let in_home = home.zip(path.as_path().strip_prefix("~").ok()).map(|(home, rest)| home.join(rest));
        Ok(MountRequest { path: absolute(in_home.as_deref().unwrap_or(path.as_path()))?, writable })
    };
    texts.map(|text| resolve(MountRequest::parse(&text))).collect()
}

/// Asking the kernel outright would change it for a moment, under any other thread.
fn own_umask() -> Option<u32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u32::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Umask:"))?.trim(), 8).ok()
}

/// The keeper checks this too, but by then a seat that is being replaced has been stopped.
pub fn check_folder(folder: &OsText) -> Result<()> {
    let found = folder.as_path().metadata().with_context(|| format!("cannot use {folder} as the working folder"));
    found.map(drop).map_err(|error| error.code(Code::BadPath).hint("the seat was left as it is"))
}

/// Says what the owner should know about a seat that has just been set up.
pub fn say_notes(seat: &Seat) {
    seat.waiting.iter().for_each(|waiting| output::say(output::waiting(waiting)));
    seat.notes.iter().for_each(output::say);
    if !seat.limits.unenforced.is_empty() {
        let limits: Vec<_> = seat.limits.unenforced.iter().map(word).collect();
        output::say(format_args!("this host cannot enforce the default limit on {}", limits.join(" or ")));
    }
}

/// The request, and what must be held until the authority has it.
fn prepare(session: &mut Session, mut args: Args) -> Result<(Launch, impl Sized + use<>)> {
    let settings = session.settings()?;
    let home = env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute() && !session.for_another);
    let has_terminal = args.detach || (stdin().is_terminal() && stdout().is_terminal());
    let command: Vec<_> = args.command.iter().map(OsText::from).collect();
    let profile = session.profile(args.profile.as_deref(), command.first())?;
    let environment = args.environment.collect(session, &settings, &profile)?;
    let is_usual = |file: &PathBuf| home.as_ref().is_some_and(|home| *file == home.join(".config/seat/config.toml"));
    let mut spec = Spec {
        command: profile.complete(command),
        profile: profile.name.clone().filter(|name| name != "default"),
        furnishing: profile.furnishing.clone(),
        settings: session.settings_file().filter(|file| !is_usual(file)).map(OsText::from),
        notify: !args.is_own && (settings.notify.command.is_some() || session.for_another),
        directory: absolute(args.directory.as_deref().unwrap_or(".".as_ref()))?,
        terminal: has_terminal.then(|| relay::terminal_size().unwrap_or(Size::DEFAULT)),
        confine: args.confine,
        mounts: mounts(&args.mount, &settings, home.as_deref())?,
        home: home.map(OsText::from),
        limits: args.limits,
        umask: own_umask(),
        ..Spec::default()
    };
    args.access.apply(&settings, &profile, &mut spec)?;
    spec.validate()?;
    let replace = match (args.generation, &args.name) {
        (Some(generation), Some(name)) if generation.as_str() == CURRENT => {
            match session.client.seat(&Request::Identify(Lookup { name: name.clone(), generation: None })) {
                Err(error) if error.code == Code::NoSuchSeat => None,
                found => Some(found?.generation),
            }
        }
        (generation, _) => generation,
    };

    if replace.is_some() {
        check_folder(&spec.directory)?;
    }

    let mut checkout = None;
    if args.worktree.is_wanted() {
        // A launch that is retried with its key must come to the same name, and so to the same branch.
        let seed = args
            .key
            .as_ref()
            .map_or_else(|| format!("{} {}", std::process::id(), jiff::Timestamp::now()), Clone::clone);
        let unique = Generation::from_random(*Sha256::digest(seed).first_chunk().expect("a digest is longer"));
        let name =
            args.name.get_or_insert_with(|| Name::derived(&spec.command.first().cloned().unwrap_or_default(), &unique));
        let may_be_running = replace.is_some() || args.key.is_some();
        checkout = Some(args.worktree.apply(session, name, may_be_running, args.dry_run, &mut spec)?);
    }
    let (name, key, attach, queue, Patience { wait, priority }) =
        (args.name, args.key, !args.detach, args.queue, args.patience);
    Ok((Launch { spec, environment, name, replace, key, attach, queue, wait, priority }, checkout))
}

fn start(session: &mut Session, args: Args) -> Result<Reply<OneSeat>> {
    let (launch, _held) = prepare(session, args)?;
    session.launch(launch.wait, |wait, dropped| {
        let replace = launch.replace.clone().map(|asked| dropped.unwrap_or(asked));
        Request::Launch(Box::new(Launch { replace, wait, ..launch.clone() }))
    })
}

pub fn run(session: &mut Session, mut args: Args) -> Result<u8> {
    args.detach |= args.queue;
    super::discover::misplaced_settings(session).iter().for_each(output::say);
    if args.dry_run {
        let (launch, _) = prepare(session, args)?;
        return preview::run(session, launch);
    }
    if session.json && !args.detach {
        return Err(Error::new(Code::Usage, "--json needs --detach, since an attached seat's output is its own"));
    }
    let (is_detached, detach_key) = (args.detach, session.settings()?.attach.detach_key);
    let reply = start(session, args)?;
    let seat = reply.parameters.seat;
    say_notes(&seat);
    if !is_detached {
        return relay::run(session, seat, Relay::Attach { launching: reply.continues, read_only: false, detach_key });
    }
    if stderr().is_terminal() && stdout().is_terminal() && !session.json {
        output::say(format_args!("`seat attach {}` attaches, and {detach_key} detaches", output::name(&seat)));
    }
    session.report(&seat, &seat.handle)
}
