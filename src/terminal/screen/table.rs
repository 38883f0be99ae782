//! Strings that cells refer to: links, and characters with combining marks.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU16;
use std::rc::Rc;

const MOST_ENTRIES: usize = 8192;
const MOST_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry(NonZeroU16);

#[derive(Default)]
pub struct Table {
    texts: Vec<Rc<str>>,
    entries: HashMap<Rc<str>, Entry, BuildHasherDefault<DefaultHasher>>,
    bytes: usize,
}

impl Table {
    pub fn get(&self, entry: Entry) -> &str {
        self.texts.get(usize::from(entry.0.get()) - 1).map_or("", |text| text)
    }

    pub fn intern(&mut self, text: &str) -> Entry {
        if let Some(&entry) = self.entries.get(text) {
            return entry;
        }
        let entry = Entry(NonZeroU16::MIN.saturating_add(self.texts.len() as u16));
        let text = Rc::<str>::from(text);
        self.bytes += text.len();
        self.texts.push(text.clone());
        self.entries.insert(text, entry);
        entry
    }

    pub fn is_full(&self) -> bool {
        self.texts.len() >= MOST_ENTRIES || self.bytes >= MOST_BYTES
    }

    /// Takes over a text from a full table. Half the room is kept free, so that this stays rare.
    pub fn adopt(&mut self, text: &str) -> Option<Entry> {
        let has_room = self.texts.len() < MOST_ENTRIES / 2 && self.bytes < MOST_BYTES / 2;
        if has_room { Some(self.intern(text)) } else { self.entries.get(text).copied() }
    }
}
