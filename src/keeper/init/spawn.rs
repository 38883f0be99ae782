//! Starting a program inside a seat.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};

use rustix::process::{Resource, Rlimit};
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, OptionalActions};

use crate::keeper::streams::set_size;
use crate::model::{Code, Context, Error, OsText, Result, Size, Variable};
use crate::sys;

/// A terminal or three pipes. They are made inside the seat so that they belong to its UID.
pub struct Ends {
    /// The terminal's master, or the far end of each pipe.
    pub outer: Vec<OwnedFd>,
    /// Standard input, output and error.
    pub inner: [OwnedFd; 3],
}

impl Ends {
    pub fn open(terminal: Option<Size>) -> io::Result<Self> {
        let Some(size) = terminal else {
            let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
            return Ok(Self {
                outer: vec![input.1.into(), output.0.into(), errors.0.into()],
                inner: [input.0.into(), output.1.into(), errors.1.into()],
            });
        };
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags)?;
        rustix::pty::unlockpt(&master)?;
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
        set_size(&slave, size.usable().unwrap_or(Size::DEFAULT))?;
        let mut modes = rustix::termios::tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        rustix::termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        Ok(Self { outer: vec![master], inner: [slave.try_clone()?, slave.try_clone()?, slave] })
    }
}

/// Init's own `oom_score_adj`, opened while it still may be.
pub struct OomScore(Option<(File, i32)>);

impl OomScore {
    /// Enough that the kernel takes any other process of a seat before its init.
    const PROGRAMS_ADD: i32 = 200;

    pub fn open() -> Self {
        const PATH: &str = "/proc/self/oom_score_adj";
        let score = std::fs::read_to_string(PATH).ok().and_then(|text| text.trim().parse().ok());
        Self(File::options().write(true).open(PATH).ok().zip(score))
    }

    fn raised<T>(&self, act: impl FnOnce() -> T) -> T {
        let set = |added: i32| {
            if let Some((file, own)) = &self.0 {
                let _ = file.write_at((own + added).min(1000).to_string().as_bytes(), 0);
            }
        };
        set(Self::PROGRAMS_ADD);
        let outcome = act();
        set(0);
        outcome
    }
}

pub struct Spawner {
    environment: Vec<Variable>,
    oom_score: OomScore,
}

impl Spawner {
    /// Gives init what its children are to inherit.
    pub fn new(directory: &OsText, environment: Vec<Variable>, umask: u32, oom_score: OomScore) -> Result<Self> {
        std::env::set_current_dir(directory.as_path())
            .with_context(|| format!("the seat cannot enter {directory}"))
            .map_err(|error| error.code(Code::BadPath).hint("a seat has only its owner's user and primary group"))?;
        rustix::process::umask(umask.into());
        // Programs that use select(2) need the traditional soft limit.
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.unwrap_or(1024).min(1024)), maximum },
        )
        .context("cannot limit open files")?;
        Ok(Self { environment, oom_score })
    }

    /// No command means the shell.
    pub fn spawn(
        &self,
        command: &[OsText],
        added: &[Variable],
        [input, output, errors]: [OwnedFd; 3],
        terminal: bool,
    ) -> Result<Child> {
        let shell = Variable::find(&self.environment, "SHELL").map(|shell| (shell, &[][..]));
        let (program, arguments) =
            command.split_first().or(shell).ok_or_else(|| Error::new(Code::Usage, "there is no command"))?;
        let mut child = Command::new(program.as_os_str());
        child.args(arguments.iter().map(OsText::as_os_str)).stdin(input).stdout(output).stderr(errors).env_clear();
        child.envs(std::env::current_dir().map(|directory| ("PWD", directory)));
        child.envs(
            self.environment
                .iter()
                .chain(added)
                .map(|variable| (variable.name.as_os_str(), variable.value.as_os_str())),
        );
        let spawned = self.oom_score.raised(|| sys::spawn_as_leader(&mut child, terminal));
        spawned.map_err(|cause| Error::cannot_run(program, cause)).map_err(|error| {
            let hint = match error.code {
                Code::CommandNotFound => {
                    "check the spelling, and a script's #! line; a seat sees only system folders, its workspace, PATH and --mount"
                }
                Code::TooMany => "the seat or agent.slice is at its limit of tasks; see `seat list`",
                _ => "check that it is a program and that it is executable",
            };
            error.hint(hint)
        })
    }
}
