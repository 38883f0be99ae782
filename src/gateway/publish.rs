//! From a port of the host's loopback to one of the seat's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;

use crate::protocol::{Link, Wire};

/// A socket belongs to the network that it was made in, so init makes each, and this process connects it.
pub struct Maker(Mutex<Link>);

impl Maker {
    pub fn new(init: OwnedFd) -> io::Result<Self> {
        Link::over(Wire::accepting_descriptors(init.into())).map(|link| Self(link.into()))
    }

    async fn connect(&self, address: IpAddr, port: u16) -> io::Result<TcpStream> {
        let socket = {
            let mut init = self.0.lock().await;
            init.put(&address.is_ipv6());
            init.receive::<()>().await.and_then(|()| init.take_descriptor())?
        };
        TcpSocket::from_std_stream(socket.into()).connect((address, port).into()).await
    }
}

pub async fn serve(client: TcpStream, maker: Rc<Maker>, port: u16) -> io::Result<()> {
    // A server that listens on "localhost" may have either address.
    let server = match maker.connect(Ipv4Addr::LOCALHOST.into(), port).await {
        Err(_) => maker.connect(Ipv6Addr::LOCALHOST.into(), port).await?,
        Ok(server) => server,
    };
    super::proxy::join(client, server).await
}
