//! A seat's log on disk: files `output.0`, `output.1`, …, of which the keeper deletes the oldest.
//!
//! Each is a run of records: a stream byte, the length as a little-endian `u32`, milliseconds
//! since 1970 as a little-endian `i64`, and the bytes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Stream;

pub const HEADER: usize = 13;
const READ_SIZE: u64 = 256 << 10;

pub fn segment_name(number: u64) -> String {
    format!("output.{number}")
}

pub fn header(stream: Stream, length: usize, time: Timestamp) -> [u8; HEADER] {
    let mut header = [stream as u8; HEADER];
    header[1..5].copy_from_slice(&(length as u32).to_le_bytes());
    header[5..].copy_from_slice(&time.as_millisecond().to_le_bytes());
    header
}

pub struct Record<'a> {
    pub stream: Stream,
    pub unix_millis: i64,
    pub bytes: &'a [u8],
}

fn parse(bytes: &[u8]) -> Option<Record<'_>> {
    let (&stream, rest) = bytes.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (millis, rest) = rest.split_first_chunk()?;
    Some(Record {
        stream: Stream::from_byte(stream)?,
        unix_millis: i64::from_le_bytes(*millis),
        bytes: rest.get(..u32::from_le_bytes(*length) as usize)?,
    })
}

/// Reads a log from its oldest record, while the keeper may still be writing and deleting.
pub struct Reader {
    folder: PathBuf,
    segment: Option<File>,
    next_number: u64,
    unread: Vec<u8>,
    skipped: bool,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), segment: None, next_number: 0, unread: Vec::new(), skipped: false }
    }

    /// Whether output was deleted before this reader got to it.
    pub fn skipped(&self) -> bool {
        self.skipped
    }

    /// Passes each record that is there now, and was not passed before, to `visit`.
    pub fn read(&mut self, mut visit: impl FnMut(Record<'_>) -> io::Result<()>) -> io::Result<()> {
        loop {
            // A segment is complete once a later one exists, so look for that first.
            let later = self.open_later()?;
            while let Some(segment) = &self.segment
                && segment.take(READ_SIZE).read_to_end(&mut self.unread)? > 0
            {
                let mut offset = 0;
                while let Some(record) = parse(&self.unread[offset..]) {
                    offset += HEADER + record.bytes.len();
                    visit(record)?;
                }
                self.unread.drain(..offset);
            }
            let Some((number, segment)) = later else { return Ok(()) };
            self.skipped |= number > self.next_number;
            (self.segment, self.next_number) = (Some(segment), number + 1);
            self.unread.clear();
        }
    }

    fn open_later(&self) -> io::Result<Option<(u64, File)>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let number = entry?.file_name().to_str().and_then(|name| name.strip_prefix("output.")?.parse::<u64>().ok());
            numbers.extend(number.filter(|&number| number >= self.next_number));
        }
        numbers.sort_unstable();
        for number in numbers {
            // Root may be the reader, and the folder is the owner's.
            let mut options = File::options();
            options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
            match options.open(self.folder.join(segment_name(number))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => return Ok(Some((number, opened?))),
            }
        }
        Ok(None)
    }
}
