//! The rows that have scrolled off the top, kept as the bytes that print them.
//!
//! That is a fraction of the size of cells, and it is what an attach sends.

use std::collections::VecDeque;

use super::row::Row;
use super::table::Table;

const MOST_ROWS: usize = 2000;
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct History {
    bytes: VecDeque<u8>,
    lengths: VecDeque<u32>,
    /// How many rows there have ever been.
    count: u64,
    encoded: Vec<u8>,
}

impl History {
    pub fn push(&mut self, row: &Row, columns: usize, table: &Table) {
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
        // A ring comes to touch all its memory, so it must not have much more than it needs.
        if self.bytes.capacity() < self.bytes.len() + self.encoded.len() {
            self.bytes.reserve_exact(self.encoded.len() + self.bytes.len() / 8);
        }
        self.bytes.extend(&self.encoded);
        self.lengths.push_back(self.encoded.len() as u32);
        self.count += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The rows that came after there had been `count`.
    pub fn since(&self, count: u64) -> Vec<u8> {
        let rows = self.lengths.iter().rev().take(self.count.saturating_sub(count) as usize);
        let length = rows.map(|&length| length as usize).sum::<usize>();
        let mut all = <[_; 2]>::from(self.bytes.as_slices()).concat();
        all.split_off(all.len() - length)
    }

    pub fn clear(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }
}
