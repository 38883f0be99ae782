//! Who a process is, and becoming someone else for good.

use std::ffi::CString;

use nix::unistd::{self, Gid, Uid, User};
use rustix::process::{DumpableBehavior, Resource, Rlimit};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Confine, Context, Error, OsText, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// An owner: the rights that they called with, and their entry in the user database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub credentials: Credentials,
    pub name: String,
    pub home: OsText,
    pub shell: OsText,
}

/// What a seat's init is told by root, before it listens to anyone else.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub level: Confine,
    /// Whether the authority is root. If not, a user namespace stands in for that.
    pub privileged: bool,
    pub owner: Credentials,
    pub seat: Credentials,
    /// `RLIMIT_NPROC`, where no cgroup controller counts tasks.
    pub task_limit: Option<u32>,
}

impl Account {
    /// With `own`, those rights; otherwise the ones that a login would have. It may block.
    pub fn of(uid: u32, own: Option<Credentials>) -> Result<Self> {
        let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        let credentials = match (own, &user) {
            (Some(own), _) => own,
            (None, Some(user)) => {
                let name = CString::new(user.name.clone()).unwrap_or_default();
                let groups = unistd::getgrouplist(&name, user.gid).context("cannot list the owner's groups")?;
                Credentials { uid, gid: user.gid.as_raw(), groups: groups.iter().map(|gid| gid.as_raw()).collect() }
            }
            (None, None) => return Err(Error::new(Code::Usage, format!("there is no user with UID {uid}"))),
        };
        Ok(match user {
            Some(user) => {
                let shell = if user.shell.as_os_str().is_empty() { "/bin/sh".into() } else { user.shell };
                Self { credentials, name: user.name, home: user.dir.into(), shell: shell.into() }
            }
            None => Self { credentials, name: uid.to_string(), home: "/".into(), shell: "/bin/sh".into() },
        })
    }
}

impl Credentials {
    fn set_groups(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())
    }

    /// Runs `act` with these rights and no others. For a process that is root, and is root again after.
    pub(super) fn borrow<T>(&self, act: impl FnOnce() -> Result<T>) -> Result<T> {
        self.set_groups()
            .and_then(|()| unistd::setegid(Gid::from_raw(self.gid)))
            .and_then(|()| unistd::seteuid(Uid::from_raw(self.uid)))
            .context("cannot take on the owner's rights")?;
        let outcome = act();
        unistd::seteuid(Uid::from_raw(0)).context("cannot put off the owner's rights")?;
        outcome
    }

    /// Creates and looks up files as these credentials from now on, but stays able to mount.
    pub(super) fn use_for_files(&self) -> Result<()> {
        self.set_groups().context("cannot drop groups")?;
        unistd::setfsgid(Gid::from_raw(self.gid));
        unistd::setfsuid(Uid::from_raw(self.uid));
        // These calls report no errors; asking again returns what is in force.
        let in_force = unistd::setfsuid(Uid::from_raw(self.uid)).as_raw() == self.uid
            && unistd::setfsgid(Gid::from_raw(self.gid)).as_raw() == self.gid;
        if in_force { Ok(()) } else { Err(Error::new(Code::System, format!("cannot use UID {} for files", self.uid))) }
    }

    pub(super) fn switch(&self) -> Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        self.set_groups()
            .and_then(|()| unistd::setresgid(gid, gid, gid))
            .and_then(|()| unistd::setresuid(uid, uid, uid))
            .with_context(|| format!("cannot become UID {uid}"))
    }

    /// Checks that the switch took, and that it cannot be undone.
    fn verify(&self) -> Result<()> {
        let (uids, gids) = (unistd::getresuid().context("getresuid")?, unistd::getresgid().context("getresgid")?);
        let took = [uids.real, uids.effective, uids.saved].iter().all(|uid| uid.as_raw() == self.uid)
            && [gids.real, gids.effective, gids.saved].iter().all(|gid| gid.as_raw() == self.gid);
        let regained = (self.uid != 0 && unistd::setuid(Uid::from_raw(0)).is_ok())
            || (self.gid != 0 && unistd::setgid(Gid::from_raw(0)).is_ok())
            || !rustix::thread::capabilities(None).is_ok_and(|sets| sets.permitted.is_empty());
        if took && !regained { Ok(()) } else { Err(Error::new(Code::System, "privilege was not dropped for good")) }
    }

    /// Becomes these credentials, with no capability and no way to gain one.
    ///
    /// `change_ids` is false where the process has them already and may not set its groups.
    pub fn drop_to(&self, change_ids: bool) -> Result<()> {
        if rustix::thread::capabilities(None).context("capget")?.effective.contains(CapabilitySet::SETPCAP) {
            // By number, so that capabilities newer than any library go too.
            for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
                match rustix::thread::remove_capability_from_bounding_set(capability) {
                    Err(rustix::io::Errno::INVAL) => break,
                    removed => removed.context("cannot empty the capability bounding set")?,
                }
            }
        }
        if change_ids {
            self.switch()?;
        }
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            rustix::thread::CapabilitySets { effective: none, permitted: none, inheritable: none },
        )
        .and_then(|()| rustix::thread::set_no_new_privs(true))
        .and_then(|()| rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable))
        .context("cannot drop capabilities")?;
        self.verify()
    }
}

impl Identity {
    pub(super) fn assume(&self) -> Result<()> {
        if let Some(limit) = self.task_limit {
            let most = rustix::process::getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX).min(limit.into());
            rustix::process::setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })
                .context("cannot limit tasks")?;
        }
        match self.level {
            Confine::Dedicated | Confine::SharedUid => self.seat.drop_to(self.privileged),
            // As in the owner's own shell, sudo works, and root is root.
            Confine::None if self.privileged && self.seat.uid != 0 => {
                self.seat.switch().and_then(|()| self.seat.verify())
            }
            Confine::None if self.privileged => self.seat.switch(),
            Confine::None => Ok(()),
        }
    }
}
