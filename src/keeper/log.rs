//! Writes a seat's log, and keeps it under its cap.

use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::model::{Bytes, Context, Picture, Result};
use crate::protocol::Stream;
use crate::protocol::log::{HEADER, LAST_SCREEN, header, segment_name};

/// The oldest is deleted whole, so a full log holds at least three quarters of its cap.
const SEGMENTS: u64 = 4;

pub struct Log {
    folder: PathBuf,
    segment_size: usize,
    segment: File,
    number: u64,
    written: usize,
    dropped: u64,
}

fn create_segment(folder: &Path, number: u64) -> io::Result<File> {
    File::options().append(true).create_new(true).open(folder.join(segment_name(number)))
}

impl Log {
    pub fn create(folder: &Path, cap: Bytes) -> Result<Self> {
        let segment =
            create_segment(folder, 0).with_context(|| format!("cannot start a log in {}", folder.display()))?;
        let segment_size = usize::try_from(cap.0 / SEGMENTS).unwrap_or(usize::MAX);
        Ok(Self { folder: folder.to_owned(), segment_size, segment, number: 0, written: 0, dropped: 0 })
    }

    /// What the disk refuses is counted and let go. The program must not wait for a full disk.
    pub fn append(&mut self, stream: Stream, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.append_some(stream, bytes) {
                Ok(length) => bytes = &bytes[length..],
                Err(_) => return self.dropped += bytes.len() as u64,
            }
        }
    }

    fn append_some(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<usize> {
        if self.written + HEADER >= self.segment_size {
            self.rotate()?;
        }
        let bytes = &bytes[..bytes.len().min(self.segment_size - self.written - HEADER)];
        let header = header(stream, bytes.len(), Timestamp::now());
        let written = self.segment.write_vectored(&[IoSlice::new(&header), IoSlice::new(bytes)])?;
        if written < HEADER + bytes.len() {
            // Nothing may follow half a record in the same segment.
            self.written = self.segment_size;
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.written += written;
        Ok(bytes.len())
    }

    fn rotate(&mut self) -> io::Result<()> {
        if let Some(oldest) = (self.number + 1).checked_sub(SEGMENTS) {
            let _ = fs::remove_file(self.folder.join(segment_name(oldest)));
        }
        self.segment = create_segment(&self.folder, self.number + 1)?;
        (self.number, self.written) = (self.number + 1, 0);
        Ok(())
    }

    pub fn keep_last_screen(&self, picture: &Picture) {
        let _ = fs::write(self.folder.join(LAST_SCREEN), serde_json::to_vec(picture).expect("a picture is plain data"));
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::log::Reader;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_log_stays_under_its_cap_and_reads_back_as_the_end_of_the_output(writes: Vec<Vec<u8>>, cap in 400..8000u64) {
            let folder = tempfile::tempdir().unwrap();
            let mut log = Log::create(folder.path(), Bytes(cap)).unwrap();
            let (mut follower, mut followed) = (Reader::new(folder.path()), Vec::new());
            for bytes in &writes {
                log.append(Stream::Out, bytes);
                follower.read(|record| followed.write_all(record)).unwrap();
            }
            prop_assert_eq!(&followed, &writes.concat());

            let size: u64 = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
            prop_assert!(size <= cap);
            let (mut reader, mut kept) = (Reader::new(folder.path()), Vec::new());
            reader.read(|record| kept.write_all(record)).unwrap();
            prop_assert!(followed.ends_with(&kept));
            prop_assert_eq!(reader.skipped(), kept.len() < followed.len());
        }
    }
}
