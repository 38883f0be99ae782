//! A seat's gateway: its proxy, its published ports, and the relay to its owner's ssh-agent.
//!
//! It is a child of the keeper, runs as the owner in the host's network, and leaves when the keeper
//! hangs up. The sockets that it listens on inside the seat were made there by init.

#![forbid(unsafe_code)]

mod agent;
mod proxy;
mod publish;

use std::cell::RefCell;
use std::future::Future;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;

use crate::model::{Context, Destination, OsText, Published, Result};
use crate::protocol::keeper::Denial;
use crate::protocol::{Link, Wire};

pub const NAME: &str = "seat-gateway";
/// For each listening socket. More wait their turn.
const MOST_CONNECTIONS: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// With the socket to listen on.
    Proxy(Vec<Destination>),
    /// With the socket to listen on.
    RelayAgent,
    /// Try this agent first from now on.
    Agent(OsText),
    /// With a socket on which init hands out sockets of the seat's network.
    SocketMaker,
    /// With the socket to listen on, after [`Order::SocketMaker`].
    Publish(Published),
}

async fn serve_each<C, Served: Future<Output = io::Result<()>> + 'static>(
    accept: impl AsyncFn() -> io::Result<C>,
    serve: impl Fn(C) -> Served,
) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let turn = room.clone().acquire_owned().await;
        match accept().await.map(&serve) {
            Ok(served) => drop(spawn_local(async move { drop((served.await, turn)) })),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn listening(keeper: &mut Link) -> io::Result<OwnedFd> {
    let socket = keeper.take_descriptor()?;
    Ok(rustix::io::ioctl_fionbio(&socket, true).map(|()| socket)?)
}

async fn obey(mut keeper: Link) -> io::Result<()> {
    let (agents, mut maker) = (Rc::new(RefCell::new(agent::Agents::default())), None);
    let (denials, mut denied) = tokio::sync::mpsc::channel::<Denial>(MOST_CONNECTIONS);
    loop {
        let order = tokio::select! {
            order = keeper.receive() => order?,
            Some(denial) = denied.recv() => {
                keeper.put(&denial);
                continue;
            }
        };
        match order {
            Order::Proxy(rules) => {
                let (listener, rules, denials) =
                    (TcpListener::from_std(listening(&mut keeper)?.into())?, Rc::new(rules), denials.clone());
                let serve = move |(client, _)| proxy::serve(client, rules.clone(), denials.clone());
                spawn_local(serve_each(async move || listener.accept().await, serve));
            }
            Order::RelayAgent => {
                let (listener, agents) = (UnixListener::from_std(listening(&mut keeper)?.into())?, agents.clone());
                let serve = move |(client, _)| agent::serve(client, agents.borrow().clone());
                spawn_local(serve_each(async move || listener.accept().await, serve));
            }
            Order::Agent(path) => agents.borrow_mut().prefer(path),
            Order::SocketMaker => maker = Some(Rc::new(publish::Maker::new(keeper.take_descriptor()?)?)),
            Order::Publish(ports) => {
                let listener = TcpListener::from_std(listening(&mut keeper)?.into())?;
                let maker = maker.clone().ok_or(io::ErrorKind::InvalidInput)?;
                let serve = move |(client, _)| publish::serve(client, maker.clone(), ports.inside);
                spawn_local(serve_each(async move || listener.accept().await, serve));
            }
        }
    }
}

/// Serves the keeper on standard input.
pub fn run() -> Result<()> {
    let keeper = io::stdin().as_fd().try_clone_to_owned().context("cannot take the keeper's socket")?;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(8).build().context("cannot start")?;
    let served = async { obey(Link::over(Wire::accepting_descriptors(keeper.into()))?).await };
    let ended = tokio::task::LocalSet::new().block_on(&runtime, served);
    runtime.shutdown_background();
    match ended {
        Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => Ok(()),
        ended => ended.context("the gateway failed"),
    }
}
