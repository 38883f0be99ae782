//! A blocking connection to an authority.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{OneSeat, Request};
use super::varlink::{self, LARGEST_CALL, Reply};
use crate::model::{Bytes, Code, Context, Error, Result, Seat};

/// Each is for one restart of the authority.
const MOST_REPEATS: usize = 5;

/// Makes a connection, starting an authority if that is called for.
type Dial = Box<dyn Fn() -> Result<UnixStream>>;

pub struct Client {
    dial: Dial,
    owner: Option<String>,
    /// Put before each handle, for a caller on another host.
    pub label: Option<String>,
    stream: Option<BufReader<UnixStream>>,
}

fn labelled(reply: &[u8], label: &str) -> Option<Vec<u8>> {
    fn visit(value: &mut Value, label: &str) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, label)),
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match field {
                Value::String(handle) if name == "handle" && handle.contains('@') => {
                    *handle = format!("{label}:{handle}")
                }
                _ => visit(field, label),
            }),
            _ => {}
        }
    }
    let mut reply = serde_json::from_slice(reply).ok()?;
    visit(&mut reply, label);
    serde_json::to_vec(&reply).ok()
}

impl Client {
    pub fn new(owner: Option<String>, dial: Dial) -> Self {
        Self { dial, owner, label: None, stream: None }
    }

    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// Sends `request` and returns its first reply.
    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Reply<T>> {
        let call = varlink::encode(&request.to_call(self.owner.as_deref()));
        if call.len() > LARGEST_CALL {
            let most = Bytes(LARGEST_CALL as u64);
            return Err(Error::new(Code::Usage, format!("the command and its environment are larger than {most}")));
        }
        let mut reply = self.exchange(&call, request)?;
        // A reset means that the call was never read, as when an idle authority leaves just then.
        let may_repeat = |error: &io::Error| match error.kind() {
            io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => true,
            kind => kind == io::ErrorKind::UnexpectedEof && request.is_repeatable(),
        };
        for _ in 0..MOST_REPEATS {
            if !reply.as_ref().is_err_and(may_repeat) {
                break;
            }
            self.stream = None;
            reply = self.exchange(&call, request)?;
        }
        self.decode(reply)
    }

    /// Sends a request whose answer is one seat.
    pub fn seat(&mut self, request: &Request) -> Result<Seat> {
        Ok(self.call::<OneSeat>(request)?.parameters.seat)
    }

    /// The reply after one that `continues`.
    pub fn next_reply<T: DeserializeOwned>(&mut self) -> Result<Reply<T>> {
        let reply = self.read();
        self.decode(reply)
    }

    /// Frees the connection, with any replies still to come. The next call makes a new one.
    pub fn hang_up(&mut self) {
        self.stream = None;
    }

    fn exchange(&mut self, call: &[u8], request: &Request) -> Result<io::Result<Vec<u8>>> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(BufReader::with_capacity(64 << 10, (self.dial)()?)),
        };
        let sent =
            stream.get_ref().set_read_timeout(request.patience()).and_then(|()| stream.get_mut().write_all(call));
        // An authority that turns a connection away says why before it hangs up.
        Ok(self.read().or_else(|unanswered| sent.and(Err(unanswered))))
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut reply = Vec::new();
        self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.read_until(0, &mut reply)?;
        match reply.pop() {
            Some(0) => Ok(reply),
            _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up")),
        }
    }

    fn decode<T: DeserializeOwned>(&mut self, reply: io::Result<Vec<u8>>) -> Result<Reply<T>> {
        let reply = reply.map_err(|error| {
            if error.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { error }
        });
        let bytes = reply.context("the authority did not answer").map_err(|error| {
            self.stream = None;
            error.code(Code::AuthorityUnavailable).hint("seats run on without it; `seat list` shows what came of this")
        })?;
        let bytes = self.label.as_ref().and_then(|label| labelled(&bytes, label)).unwrap_or(bytes);
        // An error's parameters could pass for those of a reply whose fields are all optional.
        match serde_json::from_slice::<Reply<T>>(&bytes) {
            Ok(reply) if reply.error.is_none() => Ok(reply),
            read => match serde_json::from_slice::<Reply<_>>(&bytes) {
                Ok(reply) if reply.error.is_some() => Err(reply.into_error()),
                _ => read.context("cannot read the authority's answer"),
            },
        }
    }
}
