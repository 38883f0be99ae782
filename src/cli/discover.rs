//! Finds the authority to talk to, and starts one where none is installed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use super::output;
use super::session::Session;
use crate::authority::NAME;
use crate::config::{Places, Settings};
use crate::install::Layout;
use crate::model::{Code, Context, Error, Result};
use crate::protocol::socket;
use crate::scope::{Bus, Manager};

const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// What a user's authority needs in order to find the same folders as its starter.
const PLACE_VARIABLES: [&str; 3] = ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];

/// How long to wait for an authority that another command is starting, or that is leaving.
const START_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

fn is_installed() -> bool {
    let has_unit = |folder: &&str| Path::new(folder).join("seat-authority.socket").exists();
    UNIT_FOLDERS.iter().any(has_unit) && sd_notify::booted().unwrap_or(false)
}

/// Whether units start this layout's authority.
pub fn has_units(layout: &Layout) -> bool {
    if layout.is_users() { layout.is_in_effect() } else { is_installed() }
}

/// The layout of the authority that [`connect`] reaches or starts.
pub fn layout() -> Result<Layout> {
    let system = Layout::system();
    if rustix::process::geteuid().is_root() {
        return Ok(system);
    }
    let (own, answers) = (Layout::user(), |layout: &Layout| socket::connect_now(&layout.places.socket()).is_ok());
    let has_own = own.as_ref().is_ok_and(|own| answers(own) || own.is_in_effect());
    if !has_own && (is_installed() || answers(&system)) { Ok(system) } else { own }
}

fn unreachable(places: &Places, cause: &io::Error) -> Error {
    Error::new(
        Code::AuthorityUnavailable,
        format!("cannot reach the authority at {}: {cause}", places.socket().display()),
    )
}

/// `guest` is the user behind sudo.
pub fn connect(guest: Option<u32>) -> Result<UnixStream> {
    let installed = |places: &Places, manager: &str| {
        let hint = format!("see `seatctl doctor`, and `systemctl{manager} status seat-authority.socket`");
        socket::connect(&places.socket()).map_err(|cause| unreachable(places, &cause).hint(hint))
    };
    let system = Places::system();
    if rustix::process::geteuid().is_root() {
        return if is_installed() { installed(&system, "") } else { connect_or_start(&system, guest) };
    }
    // A user's own comes first, so that installing seat for the host strands none of its seats.
    let own = Layout::user();
    if let Ok(own) = &own {
        match installed(&own.places, " --user") {
            Err(_) if !own.is_in_effect() => {}
            connected => return connected,
        }
    }
    // Root's socket, if it is not installed, is open to this user only if it serves them.
    installed(&system, "")
        .or_else(|error| if is_installed() { Err(error) } else { connect_or_start(&own?.places, None) })
}

fn connect_or_start(places: &Places, guest: Option<u32>) -> Result<UnixStream> {
    let deadline = Instant::now() + START_DEADLINE;
    let mut refusal = None;
    for attempt in 0.. {
        match socket::connect(&places.socket()) {
            Ok(stream) => return Ok(stream),
            Err(cause) if !socket::nobody_listens(&cause) => return Err(unreachable(places, &cause)),
            Err(cause) if Instant::now() > deadline => {
                return Err(refusal.unwrap_or_else(|| unreachable(places, &cause)));
            }
            Err(_) if attempt > 0 => std::thread::sleep(RETRY_PAUSE),
            Err(_) => {}
        }
        let mut arguments = vec![NAME.to_owned(), "--on-demand".to_owned()];
        arguments.extend(guest.map(|guest| format!("--guest={guest}")));
        match Bus::find().map_or_else(|| start_daemon(&arguments), |bus| start_service(bus, &arguments, places)) {
            Err(error) if error.code == Code::AuthorityUnavailable => refusal = Some(error),
            started => started?,
        }
    }
    unreachable!("the deadline ends the loop")
}

fn place_variables() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    PLACE_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?)))
}

fn start_daemon(arguments: &[String]) -> Result<()> {
    let mut daemon = Command::new("/proc/self/exe");
    daemon.arg0(NAME).args(&arguments[1..]).arg("--daemon").env_clear().envs(place_variables()).current_dir("/");
    let mut daemon = daemon
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start an authority")?;
    let mut said = Vec::new();
    daemon.stdout.take().expect("it was piped").read_to_end(&mut said).context("cannot hear the authority start")?;
    let Ok(mut failure) = serde_json::from_slice::<serde_json::Value>(&said) else { return Ok(()) };
    let _ = daemon.wait();
    Err(serde_json::from_value(failure["error"].take()).context("the authority did not start")?)
}

/// As a service, the authority outlives the session that started it.
fn start_service(bus: Bus, arguments: &[String], places: &Places) -> Result<()> {
    let program = env::current_exe().context("cannot find this program")?;
    let environment = place_variables().map(|(name, value)| format!("{name}={}", value.display())).collect();
    let is_users = matches!(bus, Bus::User(_));
    // One user may have several state folders, and each has an authority of its own.
    let unit = format!(
        "{NAME}-on-demand-{:08x}.service",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(places.state()) as u32
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    runtime.block_on(Manager::new(bus).start_service(&unit, &program, arguments, environment))?;
    if is_users {
        warn_of_logout(places);
    }
    Ok(())
}

pub fn warn_of_logout(places: &Places) {
    let Ok(Some(user)) = nix::unistd::User::from_uid(nix::unistd::geteuid()) else { return };
    let lingers = Path::new("/var/lib/systemd/linger").join(user.name).exists();
    if !lingers && fs::File::create_new(places.state().join("told-of-lingering")).is_ok() {
        output::say(
            "lingering is off, so your seats end when you log out everywhere; `loginctl enable-linger` keeps them",
        );
    }
}

/// Names each section that is in the wrong one of the two settings files, and so has no effect.
pub fn misplaced_settings(session: &Session) -> Vec<String> {
    let (hosts, Some(own)) = (Places::system().settings(), session.settings_file()) else { return Vec::new() };
    let in_wrong_file = |file: &Path, other: &Path, is_owners: bool| {
        let sections = Settings::sections(file).into_iter().filter(|section| Settings::is_owners(section) != is_owners);
        let notice =
            |section| format!("[{section}] in {} has no effect; it belongs in {}", file.display(), other.display());
        sections.map(notice).collect::<Vec<_>>()
    };
    let notices = [in_wrong_file(&own, &hosts, true), in_wrong_file(&hosts, &own, false)].concat();
    // A user's own authority reads all of their file.
    if notices.is_empty() || layout().is_ok_and(|layout| layout.is_users()) { Vec::new() } else { notices }
}
