//! What a launch needs that the ledger must not keep. For a `--queue` launch it waits under /run.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::config::Places;
use crate::confine::Account;
use crate::model::{Code, Context, Error, Generation, Result, Variable};

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub owner: Account,
    pub environment: Vec<Variable>,
    /// Hold the program until the client that launched it has attached.
    pub await_client: bool,
}

impl Pending {
    pub fn store(&self, places: &Places, generation: &Generation) -> Result<()> {
        let file = places.queued().join(generation.as_str());
        let stored = fs::write(&file, serde_json::to_vec(self).expect("it is plain data"));
        stored.with_context(|| format!("cannot write {}", file.display()))
    }

    pub fn load(places: &Places, generation: &Generation) -> Result<Box<Self>> {
        let stored = fs::read(places.queued().join(generation.as_str())).ok();
        stored.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            Error::new(Code::Withdrawn, "the values of its variables did not outlast the host's restart")
                .hint("`seat restart` launches it again")
        })
    }

    pub fn delete(places: &Places, generation: &Generation) {
        let _ = fs::remove_file(places.queued().join(generation.as_str()));
    }
}
