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
use crate::model::Picture;

pub const LAST_SCREEN: &str = "screen.json";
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

/// A record's time and bytes.
fn parse(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (_stream, rest) = bytes.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (millis, rest) = rest.split_first_chunk()?;
    Some((i64::from_le_bytes(*millis), rest.get(..u32::from_le_bytes(*length) as usize)?))
}

/// Root may be the reader, and the folder is the owner's.
fn open(folder: &Path, name: &str) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(folder.join(name))
}

/// The screen as a seat left it.
pub fn last_screen(folder: &Path) -> Option<Picture> {
    serde_json::from_reader(io::BufReader::new(open(folder, LAST_SCREEN).ok()?)).ok()
}

/// Reads a log from its oldest record, while the keeper may still be writing and deleting.
pub struct Reader {
    folder: PathBuf,
    segment: Option<File>,
    next_number: u64,
    unread: Vec<u8>,
    skipped: bool,
    since_millis: i64,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            segment: None,
            next_number: 0,
            unread: Vec::new(),
            skipped: false,
            since_millis: i64::MIN,
        }
    }

    /// Passes over what was printed before `time`.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since_millis: time.as_millisecond(), ..self }
    }

    /// Whether output was deleted before this reader got to it.
    pub fn skipped(&self) -> bool {
        self.skipped
    }

    /// Passes each record that is there now, and was not passed before, to `visit`.
    pub fn read(&mut self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        loop {
            // A segment is complete once a later one exists, so look for that first.
            let later = self.open_later()?;
            while let Some(segment) = &self.segment
                && segment.take(READ_SIZE).read_to_end(&mut self.unread)? > 0
            {
                let mut offset = 0;
                while let Some((millis, bytes)) = parse(&self.unread[offset..]) {
                    offset += HEADER + bytes.len();
                    if millis >= self.since_millis {
                        visit(bytes)?;
                    }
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
        // A seat that was lost as it started has no folder.
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            entries => entries?,
        };
        for entry in entries {
            let number = entry?.file_name().to_str().and_then(|name| name.strip_prefix("output.")?.parse::<u64>().ok());
            numbers.extend(number.filter(|&number| number >= self.next_number));
        }
        numbers.sort_unstable();
        for number in numbers {
            match open(&self.folder, &segment_name(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => return Ok(Some((number, opened?))),
            }
        }
        Ok(None)
    }
}
