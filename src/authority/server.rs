//! The Varlink socket, and the bounds on what each user can take up of it.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixListener;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Authority;
use super::access::{self, Subject};
use super::requests::Answer;
use crate::confine::Credentials;
use crate::model::{Bytes, Code, Error};
use crate::protocol::api::{self, Request};
use crate::protocol::varlink::{self, Call, LARGEST_CALL, Reply, SERVICE_DESCRIPTION, SERVICE_INTERFACE};
use crate::scope::Birth;
use crate::sys::Watched;

const CONNECTIONS_OF_A_USER: usize = 1024;

/// The rest are left for the commands that look at the queue and clear it.
const WAITING_CLIENTS_OF_A_USER: usize = 1000;

/// Calls longer than this take turns, so that one user's cannot add up to much memory.
const ORDINARY_CALL: usize = 32 << 10;
const LARGE_CALLS_OF_A_USER: usize = 4;

/// For the rest of a call once it has begun, and for the client to take a reply.
const TRANSFER_DEADLINE: Duration = Duration::from_secs(30);

/// How often a caller that waits is told why.
pub const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Door {
    Main,
    /// The socket that seats are shown.
    Inner,
}

/// The connection that a request came on, for as long as that request takes.
pub struct Line<'a> {
    reader: &'a OwnedReadHalf,
    /// `None` if the caller wants only the last reply.
    writer: Option<&'a mut OwnedWriteHalf>,
}

impl Line<'_> {
    pub async fn progress(&mut self, answer: Answer) {
        if let Some(writer) = &mut self.writer
            && send(writer, &Reply { continues: true, ..Reply::last(answer) }).await.is_err()
        {
            // Half a reply may have gone, so nothing more can. The caller now counts as having left.
            let _ = rustix::net::shutdown(self.reader.as_ref(), rustix::net::Shutdown::Both);
        }
    }

    pub async fn hung_up(&self) {
        hung_up(self.reader).await;
    }

    /// The process that connected, and its ancestors.
    pub fn lineage(&self) -> Vec<Birth> {
        let chain =
            self.reader.as_ref().peer_cred().ok().and_then(|peer| peer.pid()).into_iter().flat_map(Birth::lineage);
        // Whichever command started this authority is no ancestor of its seats in any useful sense.
        chain.take_while(|process| process.pid as u32 != std::process::id()).collect()
    }
}

/// One user's share. The number of references to it is the number of their connections, plus one.
struct Quota {
    large_calls: Semaphore,
}

struct Connection {
    authority: Rc<Authority>,
    door: Door,
    peer: Credentials,
    quota: Rc<Quota>,
    reader: BufReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
}

pub async fn serve(authority: &Rc<Authority>, listener: &UnixListener, door: Door) {
    let mut quotas = HashMap::<Option<u32>, Rc<Quota>>::new();
    loop {
        let (socket, peer) = match listener.accept().await.and_then(|(socket, _)| Ok((access::peer(&socket)?, socket)))
        {
            Ok((peer, socket)) => (socket, peer),
            Err(error) => {
                tracing::warn!("cannot take a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        quotas.retain(|_, quota| Rc::strong_count(quota) > 1);
        // One user has thousands of subordinate UIDs, so all of those have one share.
        let quota = quotas
            .entry(Some(peer.uid).filter(|&uid| !super::uids::is_subordinate(uid)))
            .or_insert_with(|| Rc::new(Quota { large_calls: Semaphore::new(LARGE_CALLS_OF_A_USER) }));
        if Rc::strong_count(quota) > CONNECTIONS_OF_A_USER {
            let limit = format!("a user has at most {CONNECTIONS_OF_A_USER} connections to the authority");
            turn_away(&socket, &Error::new(Code::TooMany, limit));
            continue;
        }
        let (reader, writer) = socket.into_split();
        let mut connection = Connection {
            authority: authority.clone(),
            door,
            peer,
            quota: quota.clone(),
            reader: BufReader::with_capacity(4096, reader),
            writer,
        };
        let busy = authority.business.begin();
        tokio::task::spawn_local(async move {
            while connection.serve_call().await.is_ok() {}
            drop(busy);
        });
    }
}

pub fn turn_away(socket: impl AsFd, error: &Error) {
    let flags = rustix::net::SendFlags::DONTWAIT | rustix::net::SendFlags::NOSIGNAL;
    let _ = rustix::net::send(socket, &varlink::encode(&Reply::failure(error)), flags);
}

async fn send(writer: &mut OwnedWriteHalf, reply: &Reply<impl Serialize>) -> io::Result<()> {
    timeout(TRANSFER_DEADLINE, writer.write_all(&varlink::encode(reply))).await?
}

fn introspect(method: &str, parameters: &Value) -> Reply<Value> {
    let interface = &parameters["interface"];
    match (method, interface.as_str()) {
        ("GetInfo", _) => Reply::last(json!({
            "vendor": "seat",
            "product": super::NAME,
            "version": env!("CARGO_PKG_VERSION"),
            "url": "",
            "interfaces": [SERVICE_INTERFACE, api::INTERFACE],
        })),
        ("GetInterfaceDescription", Some(api::INTERFACE)) => Reply::last(json!({ "description": api::DESCRIPTION })),
        ("GetInterfaceDescription", Some(SERVICE_INTERFACE)) => {
            Reply::last(json!({ "description": SERVICE_DESCRIPTION }))
        }
        ("GetInterfaceDescription", Some(_)) => {
            Reply::standard_error("InterfaceNotFound", json!({ "interface": interface }))
        }
        ("GetInterfaceDescription", None) => {
            Reply::standard_error("InvalidParameter", json!({ "parameter": "interface" }))
        }
        _ => Reply::standard_error("MethodNotFound", json!({ "method": method })),
    }
}

/// Resolves when the client has closed the connection, and not when it has only finished sending.
async fn hung_up(reader: &OwnedReadHalf) {
    // A descriptor of its own, so that watching it does not disturb the connection's readiness.
    let watched =
        reader.as_ref().as_fd().try_clone_to_owned().and_then(|socket| Watched::new(socket, Interest::WRITABLE));
    let Ok(watched) = watched else { return std::future::pending().await };
    while let Ok(mut ready) = watched.writable().await
        && !ready.ready().is_write_closed()
    {
        ready.clear_ready();
    }
}

impl Connection {
    async fn read_call(&mut self) -> io::Result<Result<Call, Error>> {
        let mut bytes = Vec::new();
        (&mut self.reader).take(ORDINARY_CALL as u64).read_until(0, &mut bytes).await?;
        if bytes.len() == ORDINARY_CALL && bytes.last() != Some(&0) {
            let _turn = self.quota.large_calls.acquire().await;
            (&mut self.reader).take((LARGEST_CALL - ORDINARY_CALL) as u64).read_until(0, &mut bytes).await?;
        }
        let invalid = |message| Error::new(Code::InvalidRequest, message);
        Ok(match bytes.split_last() {
            Some((0, json)) => {
                serde_json::from_slice(json).map_err(|cause| invalid(format!("that is not a Varlink call: {cause}")))
            }
            _ if bytes.len() == LARGEST_CALL => {
                Err(invalid(format!("a call has at most {}", Bytes(LARGEST_CALL as u64))))
            }
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        })
    }

    /// An error ends the connection.
    async fn serve_call(&mut self) -> io::Result<()> {
        self.reader.fill_buf().await?;
        let call = match timeout(TRANSFER_DEADLINE, self.read_call()).await?? {
            Ok(call) => call,
            Err(error) => {
                return send(&mut self.writer, &Reply::failure(&error))
                    .await
                    .and(Err(io::ErrorKind::InvalidData.into()));
            }
        };
        let wants_reply = call.oneway != Some(true);
        let reply = match call.method.rsplit_once('.').unwrap_or_default() {
            (SERVICE_INTERFACE, method) => introspect(method, &call.parameters),
            (api::INTERFACE, method) if api::has_method(method) => match Request::parse(method, call.parameters) {
                Ok((request, _)) if request.needs_more() && call.more != Some(true) => {
                    Reply::standard_error("ExpectedMore", json!({}))
                }
                Ok((request, owner)) => {
                    return self.serve_request(request, owner, wants_reply, call.more == Some(true)).await;
                }
                Err(cause) => {
                    Reply::failure(&Error::new(Code::InvalidRequest, format!("{method}: {:.300}", cause.to_string())))
                }
            },
            (api::INTERFACE, _) => Reply::standard_error("MethodNotFound", json!({ "method": call.method })),
            (interface, _) => Reply::standard_error("InterfaceNotFound", json!({ "interface": interface })),
        };
        if wants_reply { send(&mut self.writer, &reply).await } else { Ok(()) }
    }

    async fn serve_request(
        &mut self,
        request: Request,
        owner: Option<String>,
        wants_reply: bool,
        more: bool,
    ) -> io::Result<()> {
        let Self { authority, door, peer, reader, writer, .. } = self;
        // A request that acts is carried through even if its caller leaves.
        let only_waits = matches!(request, Request::Wait(_) | Request::Events(_));
        let may_wait =
            matches!(&request, Request::Slot(_)) || matches!(&request, Request::Launch(launch) if !launch.queue);
        let is_crowded = Rc::strong_count(&self.quota) > WAITING_CLIENTS_OF_A_USER;
        let answered = async {
            if may_wait && is_crowded {
                let full = format!("the queue is full: {WAITING_CLIENTS_OF_A_USER} of your commands are waiting");
                return Err(Error::new(Code::QueueFull, full).hint("a launch with --queue needs no client"));
            }
            let line = &mut Line { reader: reader.get_ref(), writer: (more && wants_reply).then_some(&mut *writer) };
            if *door == Door::Inner {
                return authority.answer_seat(request, line).await;
            }
            let subject = if matches!(request, Request::Drain(_) | Request::Undrain(_) | Request::Trial(_)) {
                Subject::Host
            } else {
                Subject::Own
            };
            let caller = authority.authorize(peer, owner, subject).await?;
            authority.answer(&caller, request, line).await
        };
        let answer = tokio::select! {
            biased;
            answer = answered => answer,
            () = hung_up(reader.get_ref()), if only_waits => return Err(io::ErrorKind::BrokenPipe.into()),
        };
        match answer {
            _ if !wants_reply => Ok(()),
            Ok(answer) => send(writer, &Reply::last(answer)).await,
            Err(error) => send(writer, &Reply::failure(&error)).await,
        }
    }
}
