//! Decides what a seat is shown. This runs in the keeper, as the owner.

mod checkout;
mod furnish;
mod git;
mod hide;
mod network;
mod system;
mod tools;
mod workspace;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use checkout::Checkout;
pub use checkout::Guard;
pub use furnish::Seed;
pub use git::{git_setting, parse_git_settings};
pub use network::{AGENT_SOCKET, PROXY_PORT};
pub use system::user_records;
pub use tools::tidy;

use super::{Account, Credentials};
use crate::config::Places;
use crate::model::{Code, Confine, Context, Error, Limits, OsText, Result, SeatId, Spec, Variable};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Read-only, as any user would see it.
    Public,
    /// Read-only, with the owner's files as the seat's.
    Read,
    Write,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Something of the host's. The source has no links in it.
    Bind {
        source: OsText,
        access: Access,
    },
    /// `lower`, writable, with the changes kept under `upper`. Both are paths inside the seat.
    Layer {
        lower: OsText,
        upper: OsText,
    },
    /// A private folder in memory.
    Scratch {
        bytes: u64,
    },
    /// An empty read-only folder, to hide what is there.
    Empty,
    /// A private set of pseudo-terminals.
    Terminals,
    File {
        content: OsText,
    },
    Link {
        to: OsText,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub target: OsText,
    pub kind: Kind,
    /// Whether the seat starts without it if it cannot be had.
    pub optional: bool,
}

impl Entry {
    fn new(target: impl AsRef<Path>, kind: Kind) -> Self {
        Self { target: target.as_ref().into(), kind, optional: false }
    }

    /// Shows `path` at its own path.
    fn bind(path: impl AsRef<Path>, access: Access) -> Self {
        Self::new(&path, Kind::Bind { source: path.as_ref().into(), access })
    }

    fn file(target: impl AsRef<Path>, content: impl Into<OsText>) -> Self {
        Self::new(target, Kind::File { content: content.into() })
    }

    fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// What a view is made from.
pub struct Facts<'a> {
    pub id: &'a SeatId,
    pub level: Confine,
    pub owner: &'a Account,
    pub seat: &'a Credentials,
    pub spec: &'a Spec,
    pub environment: &'a [Variable],
    pub places: &'a Places,
    pub limits: &'a Limits,
    /// Nothing is made, and what a launch would make is taken to be there.
    pub is_dry: bool,
}

/// All that a seat sees and gets.
#[derive(Serialize, Deserialize)]
pub struct View {
    /// In the order of mounting.
    pub entries: Vec<Entry>,
    pub seeds: Vec<Seed>,
    pub is_isolated: bool,
    pub directory: OsText,
    /// Where a name comes twice, the later value holds.
    pub environment: Vec<Variable>,
}

pub struct Planned {
    pub view: View,
    pub workspace: Option<PathBuf>,
    pub notes: Vec<String>,
    pub guard: Option<Guard>,
}

fn resolve(what: &str, path: &OsText) -> Result<PathBuf> {
    path.as_path()
        .canonicalize()
        .with_context(|| format!("cannot use {path} as {what}"))
        .map_err(|error| error.code(Code::BadPath).hint("check the spelling, and that you can reach it"))
}

fn shown(path: &Path) -> OsText {
    path.into()
}

impl Facts<'_> {
    /// A folder that a launch makes, with no link in its path.
    fn resolved(&self, folder: &Path) -> Result<PathBuf> {
        if self.is_dry && !folder.exists() {
            Ok(folder.to_owned())
        } else {
            resolve("a folder of the seat's", &folder.into())
        }
    }

    fn user(&self) -> String {
        if self.level == Confine::Dedicated { self.id.user() } else { self.owner.name.clone() }
    }

    /// The owner's home on the host, which is also where the private one appears.
    fn home(&self) -> PathBuf {
        let named = self.spec.home.as_ref().unwrap_or(&self.owner.home).as_path();
        let home = named.canonicalize().unwrap_or_else(|_| named.to_owned());
        if system::can_be_a_home(&home) { home } else { Path::new("/home").join(self.id.user()) }
    }

    fn path(&self) -> OsText {
        Variable::find(self.environment, "PATH").cloned().unwrap_or_else(|| DEFAULT_PATH.into())
    }

    fn environment(&self, home: &Path, seat_folder: &Path, path: &OsText) -> Vec<Variable> {
        let mut environment = vec![
            Variable::new("HOME", home),
            Variable::new("USER", self.user()),
            Variable::new("LOGNAME", self.user()),
            Variable::new("SHELL", self.owner.shell.clone()),
        ];
        environment.extend_from_slice(self.environment);
        let term = Variable::find(&environment, "TERM");
        if self.spec.terminal.is_some() && term.is_none_or(|term| matches!(term.as_bytes(), b"" | b"dumb")) {
            environment.push(Variable::new("TERM", "xterm-256color"));
        }
        let mut full_path = seat_folder.as_os_str().to_owned();
        full_path.extend([":".as_ref(), path.as_os_str()]);
        environment.extend([Variable::new("PATH", full_path), Variable::new("SEAT_HANDLE", self.id.handle())]);
        let socket = if self.level == Confine::None { self.places.inner_socket() } else { system::INNER_SOCKET.into() };
        environment.push(Variable::new("SEAT_SOCKET", socket));
        environment
    }

    fn requested_mounts(&self) -> Result<Vec<Entry>> {
        let state = self.resolved(&self.places.state())?;
        let mut entries = Vec::new();
        for request in &self.spec.mounts {
            let path = resolve("a mount", &request.path)?;
            // A seat's own home may be shown; the sockets that control seats may not.
            if system::is_reserved(&path) || path.starts_with(self.places.runtime()) || path == state {
                return Err(Error::new(Code::BadPath, format!("cannot mount {}: a seat has its own", shown(&path)))
                    .hint("mount what the seat needs from inside it"));
            }
            let access = if request.writable { Access::Write } else { Access::Read };
            if path != request.path.as_path() {
                let source = shown(&path);
                entries.push(Entry::new(request.path.as_path(), Kind::Bind { source, access }).optional());
            }
            entries.push(Entry::bind(path, access));
        }
        Ok(entries)
    }
}

pub fn plan(facts: &Facts<'_>) -> Result<Planned> {
    let to_be = facts.spec.exclusive.as_ref().map(OsText::as_path).filter(|top| facts.is_dry && !top.exists());
    let directory = match to_be {
        Some(_) => facts.spec.directory.as_path().to_owned(),
        None => resolve("the working folder", &facts.spec.directory)?,
    };
    if to_be.is_none() && !directory.is_dir() {
        return Err(
            Error::new(Code::BadPath, format!("{} is not a folder", facts.spec.directory)).hint("give -C a folder")
        );
    }
    let home = facts.home();
    let program = facts.places.program();
    if facts.level == Confine::None {
        let environment = facts.environment(&home, program.parent().unwrap_or(&program), &facts.path());
        let view = View {
            entries: Vec::new(),
            seeds: Vec::new(),
            is_isolated: false,
            directory: shown(&directory),
            environment,
        };
        return Ok(Planned { view, workspace: Some(directory), notes: Vec::new(), guard: None });
    }

    let requested = facts.requested_mounts()?;
    let mut notes = Vec::new();
    let mut entries = system::entries(facts, &home);
    let private_home = facts.resolved(&facts.places.home(facts.id.owner, &facts.id.name))?;
    entries.push(Entry::new(&home, Kind::Bind { source: shown(&private_home), access: Access::Write }));

    let homes = workspace::Homes::of_host([&home, facts.owner.home.as_path()], facts.places);
    let workspace = to_be
        .map_or_else(|| workspace::find(&directory, &homes, facts.owner.credentials.uid), |top| Ok(top.to_owned()));
    let is_mounted = |path: &Path| requested.iter().any(|entry| path.starts_with(entry.target.as_path()));
    let start = match &workspace {
        Err(why) if !is_mounted(&directory) => {
            notes.push(format!(
                "{} is {why}, so it is not shared: the seat starts in its private home; use -C or --mount to share a folder",
                shown(&directory)
            ));
            &home
        }
        _ => &directory,
    };
    let workspace = workspace.ok();

    let covered =
        |path: &Path| system::is_shown(path) || is_mounted(path) || workspace.iter().any(|top| path.starts_with(top));
    let tools = tools::find(&facts.path(), &home, facts.environment, &covered);
    entries.extend(tools.entries);

    let checkout = to_be.map(Checkout::plain).or_else(|| Checkout::find(workspace.as_deref()?, &homes, &mut notes));
    let settings =
        git::Settings::read(checkout.as_ref().map(Checkout::top).filter(|_| to_be.is_none()), &home, facts.environment);
    if let Some(top) = &workspace {
        entries.push(Entry::bind(top, Access::Write));
        notes.extend(workspace::unwritable_note(top, facts.owner));
    }
    let guard = checkout.map(|checkout| checkout.share(facts, &home, &settings, &mut entries)).transpose()?;
    entries.push(Entry::file(git::SYSTEM_FILE, settings.for_seat()));
    let ignored = home.join(".config/git/ignore");
    entries.extend(
        furnish::follow(&ignored, &mut notes)
            .filter(|real| real.is_file())
            .map(|source| Entry::new(ignored, Kind::Bind { source: source.into(), access: Access::Read }).optional()),
    );
    let others: Vec<_> = requested.iter().map(|entry| entry.target.as_path()).chain(workspace.as_deref()).collect();
    let furnished = furnish::furnish(facts, &home, workspace.as_deref(), &others)?;
    entries.extend(furnished.entries);
    notes.extend(furnished.notes);
    entries.extend(requested);
    entries.extend(hide::covers(facts, &entries));
    // Parents go first. Of two entries for one path, the later is on top.
    entries.sort_by_key(|entry| entry.target.as_path().components().count());

    let mut environment = vec![Variable::new("GIT_CONFIG_SYSTEM", git::SYSTEM_FILE)];
    environment.extend(facts.environment(&home, system::SEAT_FOLDER.as_ref(), &tools.path));
    environment.extend(network::variables(facts.spec));
    let (seeds, is_isolated) = (furnished.seeds, facts.spec.is_isolated());
    Ok(Planned {
        view: View { entries, seeds, is_isolated, directory: shown(start), environment },
        workspace,
        notes,
        guard,
    })
}
