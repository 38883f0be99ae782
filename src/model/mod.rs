//! Plain data that every other part shares. Nothing here does I/O.
#![forbid(unsafe_code)]

mod activity;
mod error;
mod event;
mod furnishing;
mod health;
mod holders;
mod host;
mod key;
mod name;
mod network;
mod os_text;
mod picture;
mod quantity;
mod receipt;
mod seat;
mod spec;
mod tally;
mod text;
mod waiting;

pub use activity::{Activity, Report};
pub use error::{Code, Context, Error, Result};
pub use event::{Event, Notice};
pub use furnishing::{Copied, Furnishing};
pub use health::{Gauge, Health, Mode, Pressure, Residue};
pub use holders::{HeldFile, Holders, SeatUse};
pub use host::Host;
pub use key::ControlKey;
pub use name::{Generation, Name, SeatId, Target};
pub use network::{Destination, Net, Published, is_public};
pub use os_text::OsText;
pub use picture::{Picture, Position};
pub use quantity::{Bytes, Memory, Moment, Percent, Span};
pub use receipt::{Exit, LimitHits, Outcome, Reason, Receipt, Usage};
pub use seat::{Glance, Seat, State};
pub use spec::{Confine, Limit, LimitRequest, Limits, MountRequest, Size, Spec, Variable};
pub use tally::Tally;
pub use text::{hex, printable, seats, word};
pub use waiting::{LONGEST_WAIT, Patience, QueueEntry, Waiting};

/// Implements serde's traits, as a string, for a type with `FromStr` and `Display`.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_string;
