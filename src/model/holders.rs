//! Who is using some folders. Each `path` is a position in the list that was asked about.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Holders {
    pub seats: Vec<SeatUse>,
    pub files: Vec<HeldFile>,
    /// Processes that could not be looked into.
    pub unseen: usize,
    /// The tasks and land tickets that need a folder, which the client fills in.
    #[serde(skip)]
    pub claims: Vec<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct SeatUse {
    pub path: usize,
    pub handle: String,
}

/// A working folder, an open file or a mapping. Through another mount it has another path, so the
/// caller compares inodes too.
#[derive(Serialize, Deserialize)]
pub struct HeldFile {
    pub path: Option<usize>,
    pub device: u64,
    pub inode: u64,
    pub pid: i32,
    pub command: String,
}
