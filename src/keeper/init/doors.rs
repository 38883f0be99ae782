//! The sockets that init makes inside a seat for its gateway.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

use crate::confine::view::{AGENT_SOCKET, PROXY_PORT};
use crate::model::Spec;
use crate::protocol::Wire;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Doors {
    pub proxy: bool,
    pub agent: bool,
    pub maker: bool,
}

impl Doors {
    pub fn of(spec: &Spec) -> Self {
        Self {
            proxy: !spec.allow.is_empty(),
            agent: spec.ssh_agent.is_some(),
            maker: spec.forwarded().next().is_some(),
        }
    }

    /// Returns the gateway's ends, in the order of the fields, and init's end of the last.
    pub(super) fn open(self) -> io::Result<(Vec<OwnedFd>, Option<Wire>)> {
        let proxy = self.proxy.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))).transpose()?;
        let agent = self.agent.then(|| UnixListener::bind(AGENT_SOCKET)).transpose()?;
        let (near, far) = self.maker.then(UnixStream::pair).transpose()?.unzip();
        let ends = [proxy.map(OwnedFd::from), agent.map(OwnedFd::from), far.map(OwnedFd::from)];
        Ok((ends.into_iter().flatten().collect(), near.map(Wire::new)))
    }
}

/// Answers each request with a socket, for IPv6 or not, or with none if it cannot be made.
pub(super) fn make_sockets(gateway: &mut Wire) -> io::Result<()> {
    gateway.fill_ready()?;
    while let Some(is_ipv6) = gateway.take_message()? {
        let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        gateway.put_with(&(), rustix::net::socket_with(family, SocketType::STREAM, flags, None));
    }
    gateway.flush()
}
