//! The keeper's hold on its seat's gateway.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::Plan;
use super::init::Doors;
use crate::gateway::{NAME, Order};
use crate::model::{Code, Context, Result};
use crate::protocol::Wire;
use crate::protocol::keeper::Denial;

/// While the authority is away, the oldest of more than this are dropped.
const MOST_UNTOLD: usize = 256;

pub struct Gateway {
    process: Child,
    pub wire: Wire,
    pub untold: VecDeque<Denial>,
}

impl Gateway {
    fn spawn(handle: &str) -> io::Result<Self> {
        let (near, far) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).arg(handle).env_clear().stdin(OwnedFd::from(far)).stdout(Stdio::null());
        Ok(Self { process: command.spawn()?, wire: Wire::new(near), untold: VecDeque::new() })
    }

    fn hand(&mut self, order: &Order, socket: io::Result<OwnedFd>) -> Result<()> {
        self.wire.put_with(order, [socket.context("cannot take a socket from the seat")?]);
        self.wire.await_sent().context("the seat's gateway died")
    }

    /// Takes the doors that init has sent, if the seat has any.
    pub fn start(plan: &Plan, init: &mut Wire) -> Result<Option<Self>> {
        let (spec, doors) = (&plan.spec, Doors::of(&plan.spec));
        if doors == Doors::default() {
            return Ok(None);
        }
        let mut gateway = Self::spawn(&plan.id.handle()).context("cannot start the seat's gateway")?;
        spec.ssh_agent.iter().for_each(|path| gateway.wire.put(&Order::Agent(path.clone())));
        let orders = [
            (doors.proxy, Order::Proxy(spec.allow.clone())),
            (doors.agent, Order::RelayAgent),
            (doors.maker, Order::SocketMaker),
        ];
        for (_, order) in orders.iter().filter(|(is_wanted, _)| *is_wanted) {
            gateway.hand(order, init.take_descriptor())?;
        }
        for ports in spec.forwarded() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, ports.outside))
                .with_context(|| format!("cannot publish on port {}", ports.outside))
                .map_err(|error| {
                    error.code(Code::PortTaken).hint(format!("choose another: `--publish PORT:{}`", ports.inside))
                })?;
            gateway.hand(&Order::Publish(ports), Ok(listener.into()))?;
        }
        Ok(Some(gateway))
    }

    /// Fails once the gateway has died, which leaves the seat with no way out.
    pub fn listen(&mut self) -> io::Result<()> {
        self.wire.flush().and_then(|()| self.wire.fill_ready())?;
        while let Some(denial) = self.wire.take_message()? {
            self.untold.push_back(denial);
            self.untold.drain(..self.untold.len().saturating_sub(MOST_UNTOLD));
        }
        Ok(())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
