//! Changing the screen's size. The main screen and its history flow to the new width.

use std::mem::{replace, take};

use super::super::modes::Modes;
use super::super::scan::Scanner;
use super::pen::Color;
use super::row::{Glyph, Row, write_cells};
use super::{Cursor, Screen, blank_rows};
use crate::model::Size;

impl Screen {
    pub fn resize(&mut self, size: Size) {
        if size == self.size() {
            return;
        }
        let (columns, rows) = (usize::from(size.columns), usize::from(size.rows));
        let cursor = self.cursor;
        if let Some(main) = self.covered.take() {
            let mut alternate = replace(&mut self.rows, main);
            alternate.resize(rows, Row::default());
            for row in &mut alternate {
                row.close_gap();
                row.erase_from(columns, row.fill);
            }
            let beneath = self.saved[0].unwrap_or(cursor);
            let flowed = self.reflow(beneath, columns, rows);
            self.saved[0] = self.saved[0].and(Some(flowed));
            self.covered = Some(replace(&mut self.rows, alternate));
            self.cursor = cursor;
            self.move_to(cursor.row, cursor.column);
        } else {
            self.cursor = self.reflow(cursor, columns, rows);
        }
        self.tab_stops = None;
    }

    /// Prints the history and the rows again at a new size. Returns where `cursor` comes to be.
    fn reflow(&mut self, cursor: Cursor, columns: usize, rows: usize) -> Cursor {
        let row_of_cursor = cursor.row.min(self.rows.len() - 1);
        let is_used = |row: &Row| !row.used().is_empty() || row.fill != Color::DEFAULT;
        let used = self.rows.iter().rposition(is_used).unwrap_or(0).max(row_of_cursor) + 1;
        // A screen that shrinks gives up its empty rows first.
        let kept = used.max(rows.min(self.rows.len()));

        let (mut before, mut after) = (self.history.since(0), Vec::new());
        for (index, row) in self.rows.iter_mut().enumerate().take(kept) {
            let mut first = 0;
            if index == row_of_cursor {
                first = cursor.column.min(self.columns - 1) + usize::from(cursor.wraps_next);
                row.extend_to(first);
                first -= usize::from(row.cells.get(first).is_some_and(|cell| cell.glyph == Glyph::Tail));
                write_cells(&row.cells[..first], &self.table, &mut before);
            }
            let out = if index < row_of_cursor { &mut before } else { &mut after };
            row.write_flowing(first, self.columns, &self.table, out);
            if !row.wraps && index + 1 < kept {
                out.extend_from_slice(b"\r\n");
            }
        }

        self.history.clear();
        (self.rows, self.columns, self.region, self.margins) = (blank_rows(rows), columns, 0..rows, 0..columns);
        self.cursor = Cursor::default();
        // Cells and cursors that are set aside refer to the table, so the text gets one of its own.
        let table = take(&mut self.table);
        let saved = take(&mut self.saved);
        self.print_again(&before);
        let (place, scrolled) = (self.cursor, self.scrolled());
        self.print_again(&after);
        self.move_into(table);
        self.saved = saved;

        let row = place.row.saturating_sub((self.scrolled() - scrolled) as usize);
        if place.wraps_next && self.rows[row].wraps && row + 1 < rows {
            return Cursor { row: row + 1, column: 0, wraps_next: false, ..cursor };
        }
        Cursor { row, column: place.column, wraps_next: place.wraps_next, ..cursor }
    }

    fn print_again(&mut self, bytes: &[u8]) {
        let modes = Modes::default();
        Scanner::default().feed(bytes, |token, _| self.apply(token, &modes));
    }

    /// Makes the rows refer to `table`, which becomes the screen's.
    fn move_into(&mut self, table: super::Table) {
        let own = replace(&mut self.table, table);
        for cell in self.rows.iter_mut().flat_map(|row| &mut row.cells) {
            cell.move_between(&own, |text| (!self.table.is_full()).then(|| self.table.intern(text)));
        }
    }
}
