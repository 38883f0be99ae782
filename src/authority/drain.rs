//! Closing admission and opening it again.

use std::fs::{self, File};
use std::io;
use std::rc::Rc;

use tokio::task::JoinSet;

use super::{Authority, unblock};
use crate::model::{Code, Context, Error, Event, Result, Seat, State};
use crate::protocol::api::Drain;

pub fn refusal() -> Error {
    Error::new(Code::Draining, "the host is draining, and admits no new seat").hint("`seatctl undrain` opens it again")
}

impl Authority {
    pub(super) async fn set_draining(self: &Rc<Self>, draining: bool) -> Result<()> {
        if self.gate.draining.replace(draining) != draining {
            let (kind, message) =
                if draining { ("drain", "admission is closed") } else { ("undrain", "admission is open") };
            self.announce(Event::new(kind, None, message));
        }
        if draining {
            for live in self.gate.attended() {
                self.withdraw(&live, refusal());
            }
        }
        self.admit();
        let (marker, folder) = (self.places.drain_marker(), self.places.state());
        let changed = if draining { File::create(&marker).map(drop) } else { fs::remove_file(&marker) };
        changed
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
            .and(unblock(move || File::open(folder)?.sync_all()).await)
            .with_context(|| format!("it holds for now, but cannot be recorded in {}", marker.display()))
    }

    /// The seats that have been admitted and have not ended. With `stop`, they have by the reply.
    pub(super) async fn drain(self: &Rc<Self>, Drain { close, stop }: Drain) -> Result<Vec<Seat>> {
        // Taken first, so that a seat that ends while the disk is being synced is still reported.
        let admitted = self.seats.living(|_| true).into_iter().filter(|live| live.state() != State::Queued);
        let admitted: Vec<_> = admitted.collect();
        if close {
            self.set_draining(true).await?;
        } else if !self.gate.draining.get() {
            return Err(Error::new(Code::WrongState, "the host has been opened again, so the drain is off"));
        }
        let mut left = JoinSet::new();
        for live in admitted {
            let authority = self.clone();
            left.spawn_local(async move { if stop { authority.stop(&live, None).await } else { live.seat() } });
        }
        Ok(left.join_all().await)
    }
}
