//! The receipt on disk, which is how a seat's end outlives the authority.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::model::{Context, Receipt, Result};

pub struct ReceiptFile(File);

impl ReceiptFile {
    pub fn reserve(path: &Path) -> Result<Self> {
        let reserved = File::create_new(path).and_then(|file| {
            // Zeros, since not every filesystem can allocate without writing.
            file.write_all_at(&vec![0; Receipt::MOST_BYTES as usize], 0).map(|()| Self(file))
        });
        reserved.with_context(|| format!("cannot write {}", path.display()))
    }

    /// A failure is passed over: the authority is told as well, and nothing more can be done.
    pub fn write(&self, receipt: &Receipt) {
        let json = serde_json::to_vec(receipt).expect("a receipt is plain data");
        let _ = self.0.write_all_at(&json, 0).and_then(|()| self.0.set_len(json.len() as u64));
    }

    pub fn sync(&self) {
        let _ = self.0.sync_data();
    }
}

/// Reads a receipt from a folder that `owner` can write, so only a plain file of the owner's counts.
pub fn read(path: &Path, owner: u32) -> Option<Receipt> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    file.metadata().ok().filter(|found| found.is_file() && found.uid() == owner)?;
    let mut json = Vec::new();
    file.take(Receipt::MOST_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(json.split(|&byte| byte == 0).next()?).ok()
}
