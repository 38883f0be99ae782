//! An authority's own life: starting, staying well, and leaving.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::fs::Mode as FileMode;
use rustix::process::{Resource, Rlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_subscriber::prelude::*;

use super::ledger::Ledger;
use super::seats::Seats;
use super::server::Door;
use super::settings::Watched;
use super::{Authority, NAME, server, unblock};
use crate::config::Places;
use crate::keeper::USERDB;
use crate::lock::{Lock, Notice};
use crate::model::{Code, Context, Error, Event, Health, Mode, Result, Span, word};
use crate::protocol::api::{Nothing, Request};
use crate::protocol::{Client, socket};
use crate::scope::{Bus, Scopes};
use crate::sys;

/// How long an authority that was started on demand stays with no seat and no client.
const IDLE_LIFE: Duration = Duration::from_secs(10);

/// How much of the ledger a power cut can lose.
const SYNC_DELAY: Duration = Duration::from_secs(1);

const LARGEST_LOG: u64 = 4 << 20;

/// The authority that seat commands talk to. systemd starts it, or the first command does.
#[derive(clap::Parser)]
#[command(name = NAME, version)]
pub struct Options {
    /// Serve only whoever started it, and leave when idle
    #[arg(long)]
    on_demand: bool,
    /// With --on-demand, also serve this user
    #[arg(long, value_name = "UID", requires = "on_demand")]
    guest: Option<u32>,
    /// Leave the terminal, log to a file, and close standard output once ready
    #[arg(long, requires = "on_demand")]
    pub daemon: bool,
}

pub fn id() -> String {
    static ID: OnceLock<String> = OnceLock::new();
    ID.get_or_init(|| procfs::sys::kernel::random::boot_id().unwrap_or_default()).clone()
}

/// Counts the connections and seats that an authority is busy with.
#[derive(Default)]
pub struct Business {
    /// Has a receiver for each.
    busy: watch::Sender<()>,
    began: tokio::sync::Notify,
}

impl Business {
    /// The authority is busy until this is dropped.
    pub fn begin(&self) -> impl Sized + use<> {
        self.began.notify_waiters();
        self.busy.subscribe()
    }

    async fn idle_for(&self, span: Duration) {
        loop {
            self.busy.closed().await;
            if tokio::time::timeout(span, self.began.notified()).await.is_err() && self.busy.is_closed() {
                return;
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let activated = if options.daemon {
        sys::close_inherited().and_then(|()| Ok(rustix::process::setsid()?)).context("cannot leave the terminal")?;
        Vec::new()
    } else {
        sys::activated_sockets().context("cannot take the sockets from systemd")?
    };
    live(options, &activated).inspect_err(|error| {
        // systemd would keep these callers waiting through every failed start.
        for listener in activated.iter().filter(|listener| listener.set_nonblocking(true).is_ok()) {
            listener.incoming().map_while(Result::ok).for_each(|caller| server::turn_away(caller, error));
        }
    })
}

fn live(options: &Options, activated: &[UnixListener]) -> Result<()> {
    let (mode, places) = match (rustix::process::geteuid().is_root(), options.on_demand) {
        (true, false) => (Mode::System, Places::system()),
        (true, true) => (Mode::OnDemand, Places::system()),
        (false, _) => (Mode::User, Places::user()?),
    };
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot allow more open files")?;
    make_folders(&places, mode)?;
    let (_lock, wedged) = lock(&places, options.on_demand)?;
    start_logging(&places, options.daemon)?;
    publish_program(&places)
        .unwrap_or_else(|error| tracing::warn!("seats will not have `seat` on their PATH: {error}"));

    // A panic in one task would leave a seat unwatched. Dying and recovering is the safe way.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(32)
        .build()
        .context("cannot start")?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, serve(options, mode, places, activated, wedged));
    runtime.shutdown_background();
    outcome
}

fn make_folders(places: &Places, mode: Mode) -> Result<()> {
    rustix::process::umask(FileMode::from(0o022));
    // Owners pass through these to what is theirs, and cannot list what is not.
    let passable = if mode == Mode::User { 0o700 } else { 0o711 };
    let inner =
        [places.homes(), places.logs(), places.trash(), places.keeper_sockets(), places.program().with_file_name("")];
    let outer = [
        (places.state(), passable),
        (places.runtime(), 0o755),
        (places.inner_socket().with_file_name(""), 0o755),
        (places.queued(), 0o700),
        (places.record_copies(), 0o700),
    ];
    let userdb = (mode != Mode::User).then(|| (USERDB.into(), 0o755));
    for (folder, mode) in outer.into_iter().chain(inner.map(|folder| (folder, passable))).chain(userdb) {
        DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    rustix::process::umask(FileMode::from(0o077));
    Ok(())
}

/// Also returns where the old file is kept, if a ghost held it.
fn lock(places: &Places, on_demand: bool) -> Result<(Lock, Option<PathBuf>)> {
    // Of several that are started on demand at once, the losers have no reason to wait.
    let (wait, mut wedged) = (Span::seconds(if on_demand { 0 } else { 5 }), None);
    let lock = Lock::acquire(&places.lock(), 0o600, wait, |notice| {
        if let Notice::Rotated(kept) = notice {
            wedged = Some(kept.to_owned());
        }
    });
    let is_held = |error: &Error| error.code == Code::LockTimeout && on_demand;
    Ok((lock.map_err(|error| if is_held(&error) { error.code(Code::AuthorityUnavailable) } else { error })?, wedged))
}

fn start_logging(places: &Places, daemon: bool) -> Result<()> {
    if daemon {
        let path = places.authority_log();
        if path.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
            let _ = fs::rename(&path, path.with_extension("log.old"));
        }
        let redirect = |log| Ok(rustix::stdio::dup2_stderr(log)?);
        File::options()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(redirect)
            .with_context(|| format!("cannot open {}", path.display()))?;
    }
    // A shell that a service started has the variable too, and another standard error.
    let errors = rustix::fs::fstat(io::stderr()).map(|found| format!("{}:{}", found.st_dev, found.st_ino));
    let under_systemd = std::env::var("JOURNAL_STREAM").is_ok_and(|stream| errors == Ok(stream));
    let journal = under_systemd.then(tracing_journald::layer).and_then(Result::ok);
    let journal =
        journal.map(|layer| layer.with_field_prefix(Some("SEAT".to_owned())).with_syslog_identifier(NAME.to_owned()));
    let plain = journal.is_none().then(|| {
        tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false).with_writer(io::stderr)
    });
    tracing_subscriber::registry().with(tracing::level_filters::LevelFilter::INFO).with(journal).with(plain).init();
    Ok(())
}

/// Copies this program to where seats get it from. Its own file may be deleted, or be a seat's to write.
fn publish_program(places: &Places) -> io::Result<()> {
    let (mut own, path) = (File::open("/proc/self/exe")?, places.program());
    let stamp = |found: fs::Metadata| (found.len(), found.modified().ok());
    if path.metadata().map(stamp).ok() == Some(stamp(own.metadata()?)) {
        return Ok(());
    }
    let partial = path.with_extension("partial");
    let mut copy = File::create(&partial)?;
    io::copy(&mut own, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(0o755))?;
    copy.set_modified(own.metadata()?.modified()?)?;
    fs::rename(partial, path)
}

fn listen(
    path: &Path,
    activated: Option<&UnixListener>,
    mode: u32,
    guest: Option<u32>,
) -> Result<tokio::net::UnixListener> {
    let bind = || {
        let _ = fs::remove_file(path);
        let listener = socket::listen(path)?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        std::os::unix::fs::lchown(path, guest, None).map(|()| listener)
    };
    activated
        .map_or_else(bind, UnixListener::try_clone)
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| tokio::net::UnixListener::from_std(listener)))
        .with_context(|| format!("cannot listen on {}", path.display()))
}

async fn serve(
    options: &Options,
    mode: Mode,
    places: Places,
    activated: &[UnixListener],
    wedged: Option<PathBuf>,
) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate()).context("cannot watch for SIGTERM")?;
    let scopes = match Bus::find().filter(|_| !options.daemon) {
        Some(bus) => Scopes::with_systemd(bus).await?,
        None => Scopes::without_systemd(),
    };
    let rebuilt = super::rebuild::if_asked(&places)?;
    let authority = Rc::new(Authority {
        mode,
        started_at: jiff::Timestamp::now(),
        guest: options.guest,
        settings: Watched::new(places.settings()),
        seats: Seats::new(Ledger::open(&places.ledger())?),
        places,
        scopes,
        spawner: Default::default(),
        gate: Default::default(),
        slots: Default::default(),
        recorded: Default::default(),
        history: Default::default(),
        searches: Default::default(),
        uids: Default::default(),
        janitor: Default::default(),
        business: Default::default(),
    });
    if let Some(kept) = wedged {
        let message = format!("a stray held the queue's lock; the old file is {}", kept.display());
        authority.announce(Event::new("lock-rotated", None, message));
    }
    rebuilt.map(|how| authority.announce(Event::new("ledger-rebuilt", None, how)));
    authority.recover().await?;

    let places = &authority.places;
    let main_mode = if mode == Mode::System { 0o666 } else { 0o600 };
    let inner = listen(&places.inner_socket(), activated.get(1), 0o666, None)?;
    let listener = listen(&places.socket(), activated.first(), main_mode, options.guest)?;
    tracing::info!("ready, in {} mode", word(mode));
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    if options.daemon {
        rustix::stdio::dup2_stdout(rustix::stdio::stderr()).context("cannot report readiness")?;
    }

    tokio::select! {
        () = server::serve(&authority, &listener, Door::Main) => {}
        () = server::serve(&authority, &inner, Door::Inner) => {}
        () = authority.keep_gate() => {}
        () = authority.keep_house() => {}
        () = sync_ledger(&authority.seats) => {}
        () = feed_watchdog() => {}
        () = authority.business.idle_for(IDLE_LIFE), if options.on_demand => {}
        () = authority.outlived(), if options.on_demand && mode == Mode::User => {}
        _ = terminated.recv() => {}
    }
    for own in [places.socket(), places.inner_socket()].iter().skip(activated.len()) {
        let _ = fs::remove_file(own);
    }
    drop(listener);
    authority.finish_starts().await;
    authority.spawner.stop();
    authority.scopes.tidy();
    authority.seats.ledger.sync()().or_else(|error| if error.code == Code::DiskFull { Ok(()) } else { Err(error) })
}

impl Authority {
    /// Resolves once this has had no seat for a while and the host has an authority, whose seats are better
    /// confined. Commands that only look would otherwise keep this one in its way.
    async fn outlived(&self) {
        let is_unused = || self.gate.held() == 0 && self.gate.len() == 0;
        let host_serves = || {
            let dial = || socket::connect(&Places::system().socket()).context("cannot connect");
            Client::new(None, Box::new(dial)).call::<Health>(&Request::Health(Nothing {})).is_ok()
        };
        loop {
            let news = self.recorded.notified();
            if !is_unused() {
                news.await;
            } else if tokio::time::timeout(IDLE_LIFE, news).await.is_err()
                && unblock(host_serves).await
                && is_unused()
                && self.slots.are_free()
            {
                return;
            }
        }
    }
}

async fn sync_ledger(seats: &Seats) {
    loop {
        seats.unsynced.notified().await;
        tokio::time::sleep(SYNC_DELAY).await;
        if let Err(error) = unblock(seats.ledger.sync()).await {
            tracing::warn!("{error}");
        }
    }
}

async fn feed_watchdog() {
    let Some(period) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(period / 2).await;
    }
}
