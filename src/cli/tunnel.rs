//! `seat tunnel`, which is ssh's `ProxyCommand` in a seat that has a list of hosts.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};

use super::relay::write_fully;
use crate::confine::view::PROXY_PORT;
use crate::model::{Code, Context, Destination, Error, Result};

#[derive(clap::Args)]
pub struct Args {
    destination: Destination,
    port: u16,
}

/// Passes each piece on as it comes. Standard output would hold back an unfinished line.
pub fn pass_on(mut from: impl Read, to: impl std::os::fd::AsFd) -> io::Result<()> {
    let mut piece = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut piece)? {
        write_fully(&to, &piece[..length])?;
    }
    Ok(())
}

pub fn run(Args { destination, port }: Args) -> Result<u8> {
    let relay = || {
        let mut proxy = TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
        proxy.write_all(
            format!("CONNECT {} HTTP/1.1\r\n\r\n", Destination { port: Some(port), ..destination }).as_bytes(),
        )?;
        let mut answer = BufReader::new(proxy.try_clone()?);
        let head: Vec<_> =
            answer.by_ref().lines().map_while(io::Result::ok).take_while(|line| !line.is_empty()).collect();
        if !head.first().is_some_and(|status| status.starts_with("HTTP/1.1 200")) {
            return Ok(Err(io::read_to_string(answer)?));
        }
        std::thread::spawn(move || pass_on(io::stdin(), &proxy).and_then(|()| proxy.shutdown(Shutdown::Write)));
        pass_on(answer, io::stdout()).map(Ok)
    };
    let refused = |why: String| Error::new(Code::PermissionDenied, why.trim().trim_start_matches("seat: "));
    relay().context("cannot use the seat's proxy")?.map(|()| 0).map_err(refused)
}
