//! The rows that have scrolled off the top, kept as the bytes that print them.
//!
//! That is a fraction of the size of cells, and it is what an attach sends.

use std::collections::VecDeque;

use super::row::Row;
use super::table::Table;

pub const MOST_ROWS: usize = 2000;
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct History {
    bytes: VecDeque<u8>,
    /// Takes the place of `bytes` while nothing scrolls.
    packed: Vec<u8>,
    lengths: VecDeque<u32>,
    /// How many rows there have ever been.
    count: u64,
    encoded: Vec<u8>,
}

impl History {
    pub fn push(&mut self, row: &Row, columns: usize, table: &Table) {
        if !self.packed.is_empty() {
            (self.bytes, self.packed) = (self.all().into(), Vec::new());
        }
        self.encoded.clear();
        row.write_flowing(0, columns, table, &mut self.encoded);
        if !row.wraps {
            self.encoded.extend_from_slice(b"\r\n");
        }
        while (self.lengths.len() >= MOST_ROWS || self.bytes.len() + self.encoded.len() > MOST_BYTES)
            && let Some(oldest) = self.lengths.pop_front()
        {
            self.bytes.drain(..oldest as usize);
        }
        self.bytes.extend(&self.encoded);
        self.lengths.push_back(self.encoded.len() as u32);
        self.count += 1;
    }

    fn all(&self) -> Vec<u8> {
        if self.packed.is_empty() {
            return <[_; 2]>::from(self.bytes.as_slices()).concat();
        }
        lz4_flex::block::decompress_size_prepended(&self.packed).expect("it is what was compressed")
    }

    pub fn pack(&mut self) {
        if !self.bytes.is_empty() {
            self.packed = lz4_flex::block::compress_prepend_size(self.bytes.make_contiguous());
            self.packed.shrink_to_fit();
            (self.bytes, self.encoded) = Default::default();
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The rows that came after there had been `count`.
    pub fn since(&self, count: u64) -> Vec<u8> {
        let rows = self.lengths.iter().rev().take(self.count.saturating_sub(count) as usize);
        let length = rows.map(|&length| length as usize).sum::<usize>();
        let mut all = self.all();
        all.split_off(all.len() - length)
    }

    pub fn clear(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }
}
