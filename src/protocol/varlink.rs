//! Varlink's envelope: one JSON object and a NUL for each call and each reply.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::INTERFACE;
use crate::model::{Code, Error};

pub const SERVICE_INTERFACE: &str = "org.varlink.service";
pub const SERVICE_DESCRIPTION: &str = include_str!("org.varlink.service.varlink");

/// The kernel's usual limit on a command line and its environment together is half of this.
pub const LARGEST_CALL: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub method: String,
    #[serde(default)]
    pub parameters: Value,
    #[serde(default)]
    pub more: Option<bool>,
    #[serde(default)]
    pub oneway: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply<P> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub parameters: P,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
}

impl<P> Reply<P> {
    pub fn last(parameters: P) -> Self {
        Self { error: None, parameters, continues: false }
    }
}

impl Reply<Value> {
    pub fn failure(error: &Error) -> Self {
        Self { error: Some(format!("{INTERFACE}.Failed")), parameters: json!(error), continues: false }
    }

    /// One of the errors that every Varlink service shares.
    pub fn standard_error(name: &str, parameters: Value) -> Self {
        Self { error: Some(format!("{SERVICE_INTERFACE}.{name}")), parameters, continues: false }
    }

    /// The error in a reply that has one.
    pub fn into_error(self) -> Error {
        Error::deserialize(&self.parameters).unwrap_or_else(|_| {
            let name = self.error.unwrap_or_default();
            Error::new(Code::InvalidRequest, format!("the authority answered {name} {}", self.parameters))
                .hint("it may be older than this command")
        })
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(message).expect("messages are plain data");
    bytes.push(0);
    bytes
}
