//! Who is calling, and what they may ask.

use std::io;
use std::os::fd::AsFd;

use nix::unistd::{self, Group, User};

use super::uids::is_subordinate;
use super::{Authority, unblock};
use crate::config::Access;
use crate::confine::{Account, Credentials};
use crate::model::{Code, Error, Mode, Result, printable};
use crate::sys;

/// The UIDs below this are the system's, and 65534 is nobody's.
const FIRST_REGULAR_UID: u32 = 1000;
const NOT_REGULAR: std::ops::RangeInclusive<u32> = 61_184..=65_535;

/// What a caller is to this authority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Root,
    /// The user that an authority in user mode runs as.
    Operator,
    Admitted,
    /// A seat's own UID.
    Seat,
    Stranger,
}

/// Whose seats a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Own,
    Another,
    /// Everyone's at once, as in a drain.
    Host,
}

/// The one table of who may ask what. It covers every method on the main socket; anyone who can
/// connect may read the interface itself. On the inner socket a seat may ask for a slot, and no more.
fn permit(standing: Standing, subject: Subject) -> Result<()> {
    let denied = |message: &str| Error::new(Code::PermissionDenied, message);
    match (standing, subject) {
        (Standing::Root, _)
        | (Standing::Operator, Subject::Own | Subject::Host)
        | (Standing::Admitted, Subject::Own) => Ok(()),
        (Standing::Admitted, Subject::Host) => Err(denied("only root may do that for the whole host")),
        (Standing::Operator | Standing::Admitted, Subject::Another) => {
            Err(denied("only root may act for another owner"))
        }
        (Standing::Seat, _) => Err(Error::new(Code::InsideSeat, "a seat cannot launch or control seats")),
        (Standing::Stranger, _) => Err(denied("this authority does not serve you")
            .hint("root can add you under [access] in /etc/seat/config.toml")),
    }
}

/// The rights that the other end of a connection had when it connected.
pub fn peer(socket: impl AsFd) -> io::Result<Credentials> {
    let peer = rustix::net::sockopt::socket_peercred(&socket)?;
    Ok(Credentials { uid: peer.uid.as_raw(), gid: peer.gid.as_raw(), groups: sys::peer_groups(socket.as_fd())? })
}

/// A caller whose request has been permitted.
pub struct Caller {
    credentials: Credentials,
    /// Whose seats names refer to.
    pub owner: u32,
    /// Whether the request was for one owner by name.
    named_owner: bool,
}

fn is_regular(uid: u32) -> bool {
    uid >= FIRST_REGULAR_UID && !NOT_REGULAR.contains(&uid)
}

fn is_listed(access: &Access, peer: &Credentials) -> bool {
    let in_group = |group: Group| peer.gid == group.gid.as_raw() || peer.groups.contains(&group.gid.as_raw());
    access.users.iter().any(|name| find_user(name) == Some(peer.uid))
        || access.groups.iter().any(|name| Group::from_name(name).ok().flatten().is_some_and(in_group))
}

fn find_user(name: &str) -> Option<u32> {
    name.parse().ok().filter(|&uid| uid != u32::MAX).or_else(|| Some(User::from_name(name).ok()??.uid.as_raw()))
}

impl Authority {
    async fn standing(&self, peer: &Credentials) -> Result<Standing> {
        let admitted = match self.mode {
            Mode::User if peer.uid == unistd::geteuid().as_raw() => return Ok(Standing::Operator),
            Mode::User => false,
            _ if peer.uid == 0 => return Ok(Standing::Root),
            _ if self.uids.is_taken(peer.uid) => return Ok(Standing::Seat),
            Mode::OnDemand => self.guest == Some(peer.uid),
            Mode::System => {
                let (access, peer) = (self.settings.last_good()?.access.clone(), peer.clone());
                (access.regular_users && is_regular(peer.uid) && !is_subordinate(peer.uid))
                    || unblock(move || is_listed(&access, &peer)).await
            }
        };
        Ok(if admitted { Standing::Admitted } else { Standing::Stranger })
    }

    pub(super) async fn authorize(
        &self,
        peer: &Credentials,
        named: Option<String>,
        subject: Subject,
    ) -> Result<Caller> {
        let standing = self.standing(peer).await?;
        permit(standing, subject)?;
        let named_owner = named.is_some();
        let owner = match named {
            None => peer.uid,
            Some(name) => {
                let unknown = Error::new(Code::Usage, format!("there is no user \"{:.64}\"", printable(&name)));
                unblock(move || find_user(&name)).await.ok_or(unknown)?
            }
        };
        permit(standing, if owner == peer.uid { Subject::Own } else { Subject::Another })?;
        Ok(Caller { credentials: peer.clone(), owner, named_owner })
    }
}

impl Caller {
    /// Whether the caller may reach any owner's seat by its generation.
    pub fn is_root(&self) -> bool {
        self.credentials.uid == 0
    }

    /// Whose things a listing shows, unless it is everyone's.
    pub fn only_owner(&self) -> Option<u32> {
        Some(self.owner).filter(|_| self.named_owner || !self.is_root())
    }

    /// The account that a seat of `owner` gets. A caller's own has the rights that they called with.
    pub fn account(&self, owner: u32) -> impl Future<Output = Result<Account>> + use<> {
        account(owner, Some(self.credentials.clone()).filter(|own| own.uid == owner))
    }
}

pub fn account(owner: u32, own: Option<Credentials>) -> impl Future<Output = Result<Account>> {
    unblock(move || Account::of(owner, own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_root_acts_for_another_and_seats_and_strangers_not_at_all() {
        let allowed =
            |standing| [Subject::Own, Subject::Another, Subject::Host].map(|subject| permit(standing, subject).is_ok());
        assert_eq!(allowed(Standing::Root), [true, true, true]);
        assert_eq!(allowed(Standing::Operator), [true, false, true]);
        assert_eq!(allowed(Standing::Admitted), [true, false, false]);
        assert_eq!(allowed(Standing::Seat), [false; 3]);
        assert_eq!(allowed(Standing::Stranger), [false; 3]);
    }

    #[test]
    fn system_users_dynamic_users_and_nobody_are_not_regular() {
        assert_eq!(
            [33, 999, 1000, 61_500, 65_534, 1_234_567].map(is_regular),
            [false, false, true, false, false, true]
        );
    }
}
