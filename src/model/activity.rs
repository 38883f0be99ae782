//! What a seat's program is doing.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Working,
    Idle,
    /// Waiting for a person
    Blocked,
    Done,
    #[serde(other)]
    Unknown,
}

/// What a program has said of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub activity: Activity,
    pub message: Option<String>,
}
