//! The commands of `seat exec`. Init runs each beside the program, and its output goes to one client.

use jiff::Timestamp;

use super::{Keeper, MOST_FINAL_READS, READ_SIZE};
use crate::keeper::client::{Client, Role};
use crate::keeper::init::ToInit;
use crate::keeper::program::JobNews;
use crate::model::{Code, Error, Exit, Outcome, Receipt, Result, State, word};
use crate::protocol::Stream;
use crate::protocol::keeper::{Attachment, Event, Job};

const MOST_JOBS: usize = 100;

impl Keeper {
    pub(super) fn start_job(&mut self, index: usize, job: Job) -> Result<()> {
        let (id, size, state) = (job.client, job.terminal, self.program.state());
        if state != State::Running {
            return Err(Error::new(Code::WrongState, format!("the seat is {}, so nothing can run in it", word(state))));
        }
        if self.jobs.len() >= MOST_JOBS || self.jobs.contains_key(&id) || !self.program.tell_init(&ToInit::Exec(job)) {
            return Err(Error::new(Code::TooMany, format!("a seat runs at most {MOST_JOBS} such commands at once")));
        }
        self.jobs.insert(id, None);
        let client = &mut self.clients[index];
        client.role = Role::Attached(Attachment { client: id, size, read_only: false, lossless: true, answers: false });
        client.job = Some(id);
        Ok(())
    }

    fn client_of(&mut self, job: u32) -> Option<&mut Client> {
        self.clients.iter_mut().find(|client| client.job == Some(job) && client.attachment().is_some())
    }

    /// Returns whether the job had printed anything.
    pub(super) fn relay_job(&mut self, job: u32, stream: Stream) -> bool {
        let Some(Some(streams)) = self.jobs.get_mut(&job) else { return false };
        let mut printed = std::mem::take(&mut self.buffer);
        streams.read(stream, &mut printed, READ_SIZE);
        if let Some(client) = self.client_of(job) {
            client.offer(stream, &printed);
        }
        self.buffer = printed;
        !self.buffer.is_empty()
    }

    pub(super) fn on_job_news(&mut self, (job, news): (u32, JobNews)) {
        let event = match news {
            JobNews::Started(streams) => {
                let Some(client) = self.client_of(job) else { return };
                client.tell(&Event::Done);
                return drop(self.jobs.insert(job, Some(*streams)));
            }
            JobNews::Failed(error) => Event::Refused(error),
            JobNews::Exited(status) => {
                for stream in [Stream::Out, Stream::Err] {
                    let _ = (0..MOST_FINAL_READS / 32).find(|_| !self.relay_job(job, stream));
                }
                Event::Ended(
                    Receipt::bare(Outcome::Exited(Exit::from_wait_status(status, None)), Timestamp::now()).into(),
                )
            }
        };
        self.jobs.remove(&job);
        if let Some(client) = self.client_of(job) {
            client.tell(&event);
        }
    }

    pub(super) fn hang_up_on_job(&mut self, job: u32) {
        if let Some(streams) = self.jobs.get_mut(&job) {
            *streams = None;
            self.program.signal(Some(job), libc::SIGHUP);
        }
    }
}
