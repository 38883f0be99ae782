//! The authority's Varlink interface, as types. `io.seat.Authority.varlink` describes each call.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::varlink::Call;
use crate::model::{Event, Generation, Glance, Name, OsText, QueueEntry, Seat, Span, Spec, Tally, Variable, Waiting};

pub const INTERFACE: &str = "io.seat.Authority";
pub const DESCRIPTION: &str = include_str!("io.seat.Authority.varlink");

#[derive(Serialize, Deserialize)]
pub enum Request {
    Launch(Box<Launch>),
    Preview(Box<Launch>),
    Restart(Restart),
    Status(Lookup),
    Identify(Lookup),
    Locate(Exact),
    List(List),
    Glance(List),
    Report(AskReport),
    Wait(Lookup),
    Stop(Stop),
    Pause(Exact),
    Resume(Exact),
    Remove(Exact),
    Clear(Clear),
    Slot(Slot),
    Queue(Nothing),
    Drain(Drain),
    Undrain(Nothing),
    Events(Events),
    Holders(AskHolders),
    Health(Nothing),
    Trial(Nothing),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    pub spec: Spec,
    #[serde(default)]
    pub environment: Vec<Variable>,
    pub name: Option<Name>,
    pub replace: Option<Generation>,
    pub key: Option<String>,
    #[serde(default)]
    pub attach: bool,
    #[serde(default)]
    pub queue: bool,
    pub wait: Option<Span>,
    #[serde(default)]
    pub priority: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    pub name: Name,
    pub generation: Generation,
    #[serde(default)]
    pub environment: Vec<Variable>,
    pub command: Option<Vec<OsText>>,
    pub ssh_agent: Option<OsText>,
    pub wait: Option<Span>,
    #[serde(default)]
    pub priority: i32,
}

/// A seat to read about.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub name: Name,
    pub generation: Option<Generation>,
}

/// A seat to act on.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exact {
    pub name: Name,
    pub generation: Generation,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    #[serde(default)]
    pub all: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub usage: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskReport {
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct ReportReply {
    pub owners: Vec<Tally>,
}

#[derive(Serialize, Deserialize)]
pub struct Glances {
    pub glances: Vec<Glance>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    pub name: Name,
    pub generation: Generation,
    pub grace: Option<Span>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clear {
    pub name: Name,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    pub pool: String,
    pub wait: Option<Span>,
    #[serde(default)]
    pub priority: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    #[serde(default)]
    pub close: bool,
    #[serde(default)]
    pub stop: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Events {
    pub since: Option<Timestamp>,
    pub after: Option<i64>,
    #[serde(default)]
    pub follow: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskHolders {
    pub paths: Vec<OsText>,
    #[serde(default)]
    pub processes: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SlotReply {
    pub waiting: Option<Waiting>,
}

#[derive(Serialize, Deserialize)]
pub struct QueueReply {
    pub entries: Vec<QueueEntry>,
    pub draining: bool,
}

#[derive(Serialize, Deserialize)]
pub struct EventsReply {
    pub events: Vec<Event>,
    pub cursor: i64,
    pub more: bool,
}

#[derive(Serialize, Deserialize)]
pub struct OneSeat {
    pub seat: Seat,
}

#[derive(Serialize, Deserialize)]
pub struct Seats {
    pub seats: Vec<Seat>,
}

#[derive(Serialize, Deserialize)]
pub struct Cleared {
    pub cleared: Vec<String>,
}

impl Launch {
    pub fn of(spec: Spec) -> Self {
        Self { spec, ..Self::default() }
    }
}

impl Exact {
    pub fn of(seat: &Seat) -> Self {
        Self { name: seat.name.clone(), generation: seat.generation.clone() }
    }
}

impl Lookup {
    pub fn of(seat: &Seat) -> Self {
        Self { name: seat.name.clone(), generation: Some(seat.generation.clone()) }
    }
}

pub fn has_method(method: &str) -> bool {
    DESCRIPTION.lines().filter_map(|line| line.strip_prefix("method ")?.split_once('(')).any(|(name, _)| name == method)
}

/// Varlink makes no difference between a field that is null and one that is left out.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Request {
    pub fn to_call(&self, owner: Option<&str>) -> Call {
        let Value::Object(tagged) = json!(self) else { unreachable!("every request has parameters") };
        let (method, mut parameters) = tagged.into_iter().next().expect("a request has a name");
        parameters["owner"] = json!(owner);
        Call { method: format!("{INTERFACE}.{method}"), parameters, more: Some(true), oneway: None }
    }

    /// Reads a call's parameters. Every method takes an `owner`, which is returned apart.
    pub fn parse(method: &str, mut parameters: Value) -> serde_json::Result<(Self, Option<String>)> {
        if parameters.is_null() {
            parameters = json!({});
        }
        drop_nulls(&mut parameters);
        let owner = parameters.as_object_mut().and_then(|fields| fields.remove("owner"));
        let owner = owner.map(serde_json::from_value).transpose()?;
        Ok((serde_json::from_value(Value::from_iter([(method, parameters)]))?, owner))
    }

    /// How long the authority may stay silent. `None` for a request that lasts as long as seats do.
    pub fn patience(&self) -> Option<Duration> {
        match self {
            Self::Wait(_) | Self::Stop(_) | Self::Restart(_) | Self::Remove(_) | Self::Drain(_) => None,
            Self::Launch(launch) if launch.replace.is_some() => None,
            Self::Events(events) if events.follow => None,
            Self::Slot(_) => Some(Duration::from_secs(15)),
            _ => Some(Duration::from_secs(75)),
        }
    }

    /// Whether making it twice does no more than making it once.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::Launch(launch) => launch.key.is_some() && !launch.attach,
            Self::Restart(_) | Self::Remove(_) | Self::Clear(_) | Self::Slot(_) | Self::Trial(_) => false,
            _ => true,
        }
    }

    pub fn needs_more(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.attach) || matches!(self, Self::Events(events) if events.follow)
    }
}
