//! What each control code and sequence does to the screen.

use std::ops::Range;

use super::super::modes::{MARGINS, Modes, ORIGIN};
use super::super::scan::{Csi, Token};
use super::row::Cell;
use super::{Cursor, Screen, blank_rows};

/// The range that a pair of parameters gives, if it holds at least two of `most` rows or columns.
fn range(csi: Csi<'_>, most: usize) -> Option<Range<usize>> {
    let end = Some(usize::from(csi.get(1))).filter(|end| (1..most).contains(end)).unwrap_or(most);
    Some(csi.count(0) - 1..end).filter(|range| range.len() > 1)
}

impl Screen {
    /// `modes` has seen the token already.
    #[inline]
    pub fn apply(&mut self, token: Token<'_>, modes: &Modes) {
        match token {
            Token::Text(text) => self.print(text, modes),
            Token::Control(code) => self.control(code, modes),
            Token::Escape(escape) => self.escape(escape),
            Token::Csi(csi) => match csi.form() {
                (None, None, b'm') => self.cursor.pen.apply(csi),
                (None, None, _) => self.control_sequence(csi, modes),
                (Some(b'?'), None, b'J' | b'K') => self.control_sequence(csi, modes),
                (Some(b'?'), None, last @ (b'h' | b'l')) => {
                    csi.numbers().for_each(|mode| self.switch(mode, last == b'h', modes));
                }
                (None, Some(b'!'), b'p') => {
                    self.cursor = Cursor { row: self.cursor.row, column: self.cursor.column, ..Cursor::default() };
                    (self.region, self.margins) = (0..self.rows.len(), 0..self.columns);
                }
                _ => {}
            },
            Token::Osc(8, link) => self.set_link(link),
            _ => {}
        }
    }

    fn control(&mut self, code: u8, modes: &Modes) {
        match code {
            b'\x08' => self.move_left(1),
            b'\t' => self.tab_forward(1),
            b'\n' | b'\x0b' | b'\x0c' => {
                self.line_feed(self.cursor.pen.background);
                if modes.feeds_return() {
                    self.carriage_return();
                }
            }
            b'\r' => self.carriage_return(),
            b'\x0e' | b'\x0f' => self.cursor.shifted = code == b'\x0e',
            _ => {}
        }
    }

    fn escape(&mut self, escape: &[u8]) {
        let background = self.cursor.pen.background;
        match *escape {
            [b'7'] => self.save_cursor(),
            [b'8'] => self.restore_cursor(),
            [b'D'] => self.line_feed(background),
            [b'E'] => {
                self.line_feed(background);
                self.carriage_return();
            }
            [b'H'] => self.set_tab_stops(self.cursor.column..self.cursor.column + 1, true),
            [b'M'] if self.cursor.row == self.region.start => self.scroll_down(self.region.start, 1, background),
            [b'M'] => self.move_up(1),
            [b'c'] => *self = Self { history: std::mem::take(&mut self.history), ..Self::new(self.size()) },
            [slot @ (b'(' | b')'), set] => self.cursor.draws_lines[usize::from(slot - b'(')] = set == b'0',
            _ => {}
        }
    }

    fn control_sequence(&mut self, csi: Csi<'_>, modes: &Modes) {
        let (count, Cursor { row, column, .. }) = (csi.count(0), self.cursor);
        let (background, edge) = (self.cursor.pen.background, self.right_edge());
        let (top, left) = self.origin(modes);
        match csi.last {
            b'A' => self.move_up(count),
            b'B' | b'e' => self.move_down(count),
            b'C' | b'a' => self.move_to(row, (column + count).min(edge - 1)),
            b'D' => self.move_left(count),
            b'E' | b'F' => {
                if csi.last == b'E' {
                    self.move_down(count)
                } else {
                    self.move_up(count)
                }
                self.carriage_return();
            }
            b'G' | b'`' => self.address(row, left + count - 1, modes),
            b'd' => self.address(top + count - 1, column, modes),
            b'H' | b'f' => self.address(top + count - 1, left + csi.count(1) - 1, modes),
            b'I' => self.tab_forward(count),
            b'Z' => {
                let stop = (0..column).rev().filter(|&column| self.is_tab_stop(column)).nth(count - 1);
                self.move_to(row, stop.unwrap_or(0));
            }
            b'J' => self.erase_in_screen(csi.get(0)),
            b'K' => self.erase_in_row(csi.get(0)),
            b'X' => self.erase(column..(column + count).min(self.columns)),
            b'@' => self.row().insert(column..edge, count, background),
            b'P' => self.row().delete(column..edge, count, background),
            b'L' if self.region.contains(&row) => {
                self.scroll_down(row, count, background);
                self.carriage_return();
            }
            b'M' if self.region.contains(&row) => {
                self.scroll_up(row, count, background, false);
                self.carriage_return();
            }
            b'S' => self.scroll_up(self.region.start, count, background, true),
            b'T' => self.scroll_down(self.region.start, count, background),
            b'b' => {
                let repeated = self.last_printed.into_iter().cycle().take(count.min(self.columns));
                repeated.for_each(|character| self.print_char(character, modes));
            }
            b'g' if csi.get(0) == 0 => self.set_tab_stops(column..column + 1, false),
            b'g' if csi.get(0) == 3 => self.set_tab_stops(0..self.columns, false),
            b'r' => {
                if let Some(region) = range(csi, self.rows.len()) {
                    self.region = region;
                    self.address(0, 0, modes);
                }
            }
            b's' if modes.is_set(MARGINS) => {
                if let Some(margins) = range(csi, self.columns) {
                    self.margins = margins;
                    self.address(0, 0, modes);
                }
            }
            b's' => self.save_cursor(),
            b'u' => self.restore_cursor(),
            _ => {}
        }
    }

    fn switch(&mut self, mode: u16, on: bool, modes: &Modes) {
        match (mode, on) {
            (ORIGIN, _) => self.address(0, 0, modes),
            (MARGINS, false) => self.margins = 0..self.columns,
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            (47 | 1047 | 1049, true) if self.covered.is_none() => {
                if mode == 1049 {
                    self.save_cursor();
                }
                let alternate = blank_rows(self.rows.len());
                self.covered = Some(std::mem::replace(&mut self.rows, alternate));
                self.saved[1] = None;
            }
            (47 | 1047 | 1049, false) => {
                if let Some(main) = self.covered.take() {
                    self.rows = main;
                }
                if mode == 1049 && self.saved[0].is_some() {
                    self.restore_cursor();
                }
            }
            _ => {}
        }
    }

    /// Moves to a place on the screen, or in origin mode to the nearest in the region.
    fn address(&mut self, row: usize, column: usize, modes: &Modes) {
        let within = |place: usize, range: &Range<usize>| {
            if modes.is_set(ORIGIN) { place.clamp(range.start, range.end - 1) } else { place }
        };
        self.move_to(within(row, &self.region), within(column, &self.margins));
    }

    fn carriage_return(&mut self) {
        self.move_to(self.cursor.row, self.left_edge());
    }

    fn move_left(&mut self, count: usize) {
        self.move_to(self.cursor.row, self.cursor.column.saturating_sub(count).max(self.left_edge()));
    }

    fn move_up(&mut self, count: usize) {
        let top = if self.cursor.row >= self.region.start { self.region.start } else { 0 };
        self.move_to(self.cursor.row.saturating_sub(count).max(top), self.cursor.column);
    }

    fn move_down(&mut self, count: usize) {
        let end = if self.cursor.row < self.region.end { self.region.end } else { self.rows.len() };
        self.move_to((self.cursor.row + count).min(end - 1), self.cursor.column);
    }

    fn save_cursor(&mut self) {
        self.saved[usize::from(self.is_alternate())] = Some(self.cursor);
    }

    fn restore_cursor(&mut self) {
        self.cursor = self.saved[usize::from(self.is_alternate())].unwrap_or_default();
        self.move_to(self.cursor.row, self.cursor.column);
    }

    pub(super) fn is_tab_stop(&self, column: usize) -> bool {
        self.tab_stops.as_ref().map_or(column.is_multiple_of(8), |stops| stops[column])
    }

    fn set_tab_stops(&mut self, columns: Range<usize>, stop: bool) {
        let usual = || (0..self.columns).map(|column| column.is_multiple_of(8)).collect();
        self.tab_stops.get_or_insert_with(usual)[columns].fill(stop);
    }

    fn tab_forward(&mut self, count: usize) {
        let edge = self.right_edge();
        let stop = (self.cursor.column + 1..edge).filter(|&column| self.is_tab_stop(column)).nth(count - 1);
        self.cursor.column = stop.unwrap_or(edge - 1);
    }

    fn erase(&mut self, columns: Range<usize>) {
        let blank = Cell::blank(self.cursor.pen.background);
        self.row().span(columns).fill(blank);
    }

    fn erase_in_row(&mut self, part: u16) {
        // As in tmux and most others, a cursor that is about to wrap counts as past the last column.
        let Cursor { column, wraps_next, pen, .. } = self.cursor;
        match part {
            0 => self.row().erase_from(column + usize::from(wraps_next), pen.background),
            1 => self.erase(0..column + 1),
            2 => self.row().clear(pen.background),
            _ => {}
        }
    }

    fn erase_in_screen(&mut self, part: u16) {
        let whole_rows = match part {
            0 => self.cursor.row + 1..self.rows.len(),
            1 => 0..self.cursor.row,
            2 => 0..self.rows.len(),
            3 => return self.history.clear(),
            _ => return,
        };
        self.erase_in_row(part);
        self.rows.range_mut(whole_rows).for_each(|row| row.clear(self.cursor.pen.background));
    }
}
