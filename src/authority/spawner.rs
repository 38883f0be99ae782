//! The authority's end of the process that forks workers.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tokio::sync::Mutex;

use super::seats::random_generation;
use crate::keeper::{self, Spawn};
use crate::model::{Context, Result};
use crate::protocol::Link;
use crate::scope::Scopes;

struct Running {
    process: Child,
    requests: Link,
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Default)]
pub struct Spawner(Mutex<Option<Running>>);

async fn start(scopes: &Scopes) -> Result<Running> {
    let (near, far) = UnixStream::pair().context("cannot make a socket")?;
    let requests = Link::new(near).context("cannot watch a socket")?;
    // This is the running binary even after its file has been replaced or deleted.
    let process = Command::new("/proc/self/exe")
        .arg0(keeper::spawner::padded_name())
        .env_clear()
        .current_dir("/")
        .stdin(OwnedFd::from(far))
        .stdout(Stdio::null())
        .spawn()
        .context("cannot start the spawner")?;
    let running = Running { process, requests };
    scopes.house_keepers(running.process.id(), random_generation()?.as_str()).await?;
    Ok(running)
}

impl Spawner {
    /// Has a process forked, and returns the link to it.
    pub async fn spawn(&self, wanted: Spawn, scopes: &Scopes) -> Result<Link> {
        let mut slot = self.0.lock().await;
        slot.take_if(|running| !matches!(running.process.try_wait(), Ok(None)));
        let running = match &mut *slot {
            Some(running) => running,
            none => none.insert(start(scopes).await?),
        };
        let (near, far) = UnixStream::pair().context("cannot make a socket")?;
        running.requests.put_with(&wanted, [far.into()]);
        running.requests.sent().await.context("the spawner died")?;
        Link::new(near).context("cannot watch a socket")
    }

    /// A spawner that is busy leaves by itself when the authority has gone.
    pub fn stop(&self) {
        let _ = self.0.try_lock().map(|mut slot| slot.take());
    }
}
