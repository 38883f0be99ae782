//! One ssh, with seat's server at its far end.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use super::{Down, GREETING, Order, Up};
use crate::durable;
use crate::model::{Code, Context, Error, Host, Result};
use crate::protocol::{Frame, Stream, Wire};

/// Every login shell reads this alike. A command through ssh lacks the folders that a profile adds.
const SERVER: &str = r#"sh -c 'PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; exec seat serve-remote'"#;
const OPTIONS: [&str; 6] = [
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ConnectTimeout=10",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
];
const LONGEST_PREAMBLE: usize = 1 << 20;

pub struct Connection {
    host: Host,
    /// `None` once the command has ended. Other logins may share this ssh, so it is left to finish.
    ssh: Option<Child>,
    /// What ssh has said.
    said: File,
    pub(super) wire: Wire,
}

pub(super) enum Heard<'a> {
    Data(Stream, &'a [u8]),
    Message(Down),
}

impl Connection {
    /// With `patience`, ssh asks for no password, and gets only that long.
    pub fn open(order: &Order, patience: Option<Duration>) -> Result<Self> {
        let start = || {
            let ((near, far), said) = (UnixStream::pair()?, durable::in_memory(b"")?);
            // Ctrl-C goes to every process at the terminal. ssh outlives one that it was born ignoring.
            let mut ssh = Command::new(if order.relays_signals() { "sh" } else { "ssh" });
            ssh.args(
                order
                    .relays_signals()
                    .then_some(["-c", "trap '' INT QUIT; exec ssh \"$@\"", "ssh"])
                    .into_iter()
                    .flatten(),
            );
            ssh.args(OPTIONS.iter().chain(&patience.map(|_| "BatchMode=yes")).flat_map(|option| ["-o", option]));
            ssh.args(["--", &order.call.host.to_string(), SERVER]).stderr(said.try_clone()?);
            let ssh = ssh.stdin(OwnedFd::from(far.try_clone()?)).stdout(OwnedFd::from(far)).spawn()?;
            near.set_read_timeout(patience)?;
            io::Result::Ok((
                near.try_clone()?,
                Self { host: order.call.host.clone(), ssh: Some(ssh), said, wire: Wire::new(near) },
            ))
        };
        let (socket, mut connection) = start().context("cannot run ssh")?;
        // The server says no more until it is called, so nothing past the greeting can be read here.
        let (mut preamble, mut piece) = (Vec::new(), [0; 4096]);
        while !preamble.ends_with(GREETING) {
            match (&socket).read(&mut piece) {
                Ok(length @ 1..) if preamble.len() < LONGEST_PREAMBLE => preamble.extend(&piece[..length]),
                _ => return Err(connection.failure(Code::HostUnreachable, "cannot reach seat on")),
            }
        }
        let _ = connection.wire.await_send(&Up::Call(order.call.clone()));
        Ok(connection)
    }

    fn failure(&mut self, code: Code, what: &str) -> Error {
        let said = durable::start_of(&mut self.said, 4000).unwrap_or_default();
        let error = Error::new(
            code,
            format!("{what} {}: {:.300}", self.host, said.lines().last().unwrap_or("it did not answer")),
        );
        error.hint(format!("`ssh {} seat list` should work", self.host))
    }

    pub(super) fn lost(&mut self) -> Error {
        let hint = format!("the command may or may not have taken effect; see `seat list --all --host {}`", self.host);
        self.failure(Code::ConnectionLost, "lost the connection to").hint(hint)
    }

    /// For another thread to send through.
    pub fn sender(&self) -> Result<Wire> {
        Ok(Wire::new(self.wire.as_fd().try_clone_to_owned().context("cannot share a socket")?.into()))
    }

    /// Passes on all that comes until the command ends, and returns its status.
    pub(super) fn listen(&mut self, mut take: impl FnMut(Heard<'_>) -> Result<()>) -> Result<u8> {
        loop {
            match self.wire.take() {
                Ok(Some(Frame::Message(Down::Exit(status)))) => {
                    self.ssh = None;
                    return Ok(status);
                }
                Ok(Some(Frame::Message(message))) => take(Heard::Message(message))?,
                Ok(Some(Frame::Data(stream, bytes))) => take(Heard::Data(stream, bytes))?,
                Ok(Some(Frame::Unknown)) => {}
                Ok(None) => self.wire.await_more(None).map_err(|_| self.lost())?,
                Err(_) => return Err(self.lost()),
            }
        }
    }

    /// Passes on each line of the command's standard output.
    pub fn lines(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<u8> {
        const LONGEST_LINE: usize = 256 << 20;
        let mut line = Vec::new();
        self.listen(|heard| {
            let Heard::Data(Stream::Out, bytes) = heard else { return Ok(()) };
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || line.len() > LONGEST_LINE {
                    take(&std::mem::take(&mut line))?;
                }
            }
            Ok(())
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.wire, rustix::net::Shutdown::Both);
        let _ = self.ssh.as_mut().map(|ssh| ssh.kill().and_then(|()| ssh.wait()));
    }
}
