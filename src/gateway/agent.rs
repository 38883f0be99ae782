//! A relay to the owner's ssh-agent that lets a seat list keys and sign, and no more.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::model::OsText;

/// As in OpenSSH.
const LARGEST_MESSAGE: u32 = 256 << 10;
const FAILURE: u8 = 5;
const LIST: u8 = 11;
const SIGN: u8 = 13;
/// The extension by which ssh says which server it is signing for. Keys can be limited by that.
const BIND_SESSION: &[u8] = b"\x1b\0\0\0\x18session-bind@openssh.com";
const MOST_AGENTS: usize = 16;

/// The agents of the launch and of each attach since, newest first. A login's ends with it.
#[derive(Clone, Default)]
pub struct Agents(Vec<OsText>);

impl Agents {
    pub fn prefer(&mut self, path: OsText) {
        self.0.retain(|known| *known != path);
        self.0.insert(0, path);
        self.0.truncate(MOST_AGENTS);
    }

    async fn connect(&self) -> Option<UnixStream> {
        for path in &self.0 {
            if let Ok(agent) = UnixStream::connect(path.as_path()).await {
                return Some(agent);
            }
        }
        None
    }
}

async fn read(from: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = Some(from.read_u32().await?).filter(|&length| length <= LARGEST_MESSAGE);
    let mut message = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    from.read_exact(&mut message).await.map(|_| message)
}

async fn write(to: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    to.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await
}

pub async fn serve(mut client: UnixStream, agents: Agents) -> io::Result<()> {
    let mut agent = agents.connect().await;
    loop {
        let request = read(&mut client).await?;
        let is_harmless = matches!(request.first(), Some(&(LIST | SIGN))) || request.starts_with(BIND_SESSION);
        let answer = match agent.as_mut().filter(|_| is_harmless) {
            Some(agent) => write(agent, &request).await.map(|()| read(agent))?.await?,
            None => vec![FAILURE],
        };
        write(&mut client, &answer).await?;
    }
}
