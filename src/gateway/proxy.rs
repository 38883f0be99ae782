//! An HTTP and CONNECT proxy that goes only where a list says.
//!
//! A connection is checked once and is then tied to the one address that was checked, so nothing
//! that is sent on it later can lead elsewhere.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;

use crate::model::{Destination, is_public};
use crate::protocol::keeper::Denial;

const LARGEST_HEAD: usize = 64 << 10;
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const COPY_SIZE: usize = 64 << 10;

#[derive(Debug, PartialEq)]
struct Asked {
    host: Destination,
    port: u16,
    is_tunnel: bool,
    /// What the server is sent first.
    opening: Vec<u8>,
}

/// `None` until the whole head is there.
fn parse(bytes: &[u8]) -> Result<Option<Asked>, String> {
    let mut headers = [httparse::EMPTY_HEADER; 256];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = request.parse(bytes).map_err(|cause| cause.to_string())? else {
        return if bytes.len() < LARGEST_HEAD { Ok(None) } else { Err("the request's head is too long".to_owned()) };
    };
    let (method, target) = request.method.zip(request.path).unwrap_or_default();
    let is_tunnel = method == "CONNECT";
    let rest = if is_tunnel {
        target
    } else {
        target.strip_prefix("http://").ok_or("expected CONNECT, or an http:// address")?
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host =
        authority.parse().ok().filter(|host: &Destination| !host.host.contains('*')).ok_or("that is not a host")?;
    let port = host.port.or((!is_tunnel).then_some(80)).ok_or("CONNECT needs a port")?;
    let mut opening = Vec::new();
    if !is_tunnel {
        let (slash, version) = (if path.starts_with('/') { "" } else { "/" }, request.version.unwrap_or(1));
        let is_upgrade = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
        let connection = if is_upgrade { "upgrade" } else { "close" };
        opening =
            format!("{method} {slash}{path} HTTP/1.{version}\r\nHost: {authority}\r\nConnection: {connection}\r\n")
                .into();
        let is_ours = |name: &str| ["host", "connection", "keep-alive"].contains(&name) || name.starts_with("proxy-");
        for header in request.headers.iter().filter(|header| !is_ours(&header.name.to_ascii_lowercase())) {
            opening.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        opening.extend(b"\r\n");
    }
    opening.extend(&bytes[length..]);
    Ok(Some(Asked { host, port, is_tunnel, opening }))
}

async fn read_request(client: &mut TcpStream) -> io::Result<Result<Asked, String>> {
    let mut bytes = Vec::with_capacity(4096);
    loop {
        if client.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(parsed) = parse(&bytes).transpose() {
            return Ok(parsed);
        }
    }
}

/// The addresses that the list lets this request go to. A name that it lacks is not even looked up.
async fn permitted(
    Asked { host, port, .. }: &Asked,
    rules: &[Destination],
) -> io::Result<Result<Vec<SocketAddr>, Denial>> {
    let asked = Destination { port: Some(*port), ..host.clone() };
    if !rules.iter().any(|rule| rule.names(host, *port)) {
        let (message, hint) = (format!("{asked} is not on the seat's list"), format!("launch with `--allow {asked}`"));
        return Ok(Err(Denial { message, hint }));
    }
    let found = timeout(CONNECT_DEADLINE, tokio::net::lookup_host((&host.host[..], *port))).await??;
    let is_allowed =
        |address: &SocketAddr| is_public(address.ip()) || rules.iter().any(|rule| rule.lists(address.ip(), *port));
    Ok(match found.partition::<Vec<_>, _>(is_allowed) {
        (allowed, local) if allowed.is_empty() && !local.is_empty() => Err(Denial {
            message: format!("{asked} leads to {}, which is a local or private address", local[0].ip()),
            hint: format!("if that is meant, launch with `--allow {}` too", local[0]),
        }),
        (allowed, _) => Ok(allowed),
    })
}

async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in addresses {
        outcome = timeout(CONNECT_DEADLINE, TcpStream::connect(address)).await.map_err(io::Error::from).flatten();
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn refuse(mut client: TcpStream, status: &str, why: &str) -> io::Result<()> {
    let body = format!("seat: {why}\n");
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.write_all((head + &body).as_bytes()).await?;
    client.shutdown().await?;
    // Closing with input unread would reset the connection before the client had read why.
    timeout(Duration::from_secs(1), tokio::io::copy(&mut client, &mut tokio::io::sink())).await?.map(drop)
}

pub async fn join(mut one: TcpStream, mut other: TcpStream) -> io::Result<()> {
    one.set_nodelay(true).and(other.set_nodelay(true))?;
    tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, COPY_SIZE, COPY_SIZE).await.map(drop)
}

pub async fn serve(mut client: TcpStream, rules: Rc<Vec<Destination>>, denials: Sender<Denial>) -> io::Result<()> {
    let asked = match timeout(HEAD_DEADLINE, read_request(&mut client)).await?? {
        Ok(asked) => asked,
        Err(why) => return refuse(client, "400 Bad Request", &why).await,
    };
    let reached = match permitted(&asked, &rules).await {
        Ok(Ok(addresses)) => connect(addresses).await,
        Ok(Err(denial)) => {
            let why = format!("{}; {}", denial.message, denial.hint);
            let _ = denials.send(denial).await;
            return refuse(client, "403 Forbidden", &why).await;
        }
        Err(error) => Err(error),
    };
    let mut server = match reached {
        Ok(server) => server,
        Err(cause) => return refuse(client, "502 Bad Gateway", &format!("cannot reach {}: {cause}", asked.host)).await,
    };
    if asked.is_tunnel {
        client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
    }
    server.write_all(&asked.opening).await?;
    join(client, server).await
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_request_goes_to_the_host_in_its_address_whatever_its_headers_say() {
        let asked =
            parse(b"POST http://A.test:81?q HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\nX: y\r\n\r\nbody");
        let asked = asked.unwrap().unwrap();
        assert_eq!((&asked.host.host[..], asked.port), ("a.test", 81));
        assert_eq!(asked.opening, b"POST /?q HTTP/1.1\r\nHost: A.test:81\r\nConnection: close\r\nX: y\r\n\r\nbody");
        for line in [
            "GET / HTTP/1.1",
            "GET http://a.test@b.test/ HTTP/1.1",
            "CONNECT a.test HTTP/1.1",
            "CONNECT *.a:1 HTTP/1.1",
        ] {
            assert!(parse(format!("{line}\r\n\r\n").as_bytes()).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_target_makes_the_parser_panic(method in "GET|CONNECT", target in "(http://)?[a:/?@.\\[\\]0é]{0,12}") {
            let parsed = parse(format!("{method} {target} HTTP/1.1\r\n\r\n").as_bytes());
            prop_assert!(!matches!(parsed, Ok(None)));
        }
    }
}
