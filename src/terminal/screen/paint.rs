//! From the screen to the bytes that show it on another terminal, and to plain lines.

use std::collections::VecDeque;
use std::io::Write;

use super::super::modes::Modes;
use super::pen::Pen;
use super::row::{Glyph, Row, change_pen, write_cells};
use super::{Cursor, Screen};
use crate::model::{Position, Size};

/// Whether a terminal that prints the two rows one after the other wraps between them by itself.
fn flows_into(row: &Row, next: &Row) -> bool {
    let starts_wide = next.cells.get(1).is_some_and(|cell| cell.glyph == Glyph::Tail);
    row.wraps && !next.cells.is_empty() && (starts_wide || !row.has_gap())
}

impl Screen {
    /// The first row that a terminal shows. One that is too short shows the part with the cursor.
    fn top_on(&self, terminal: Size) -> usize {
        (self.cursor.row + 1).saturating_sub(terminal.rows.into())
    }

    /// Draws over an earlier paint, on a terminal of another size that has the first `seen` rows of history.
    pub fn paint_frame(&self, seen: u64, terminal: Size, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\x1b[r\x1b[m\x1b]8;;\x1b\\\x1b(B\x0f\x1b[H");
        if self.scrolled() > seen && !self.is_alternate() {
            self.paint_history(seen, out);
        }
        self.paint_rows(&self.rows, terminal, out);
        let _ = write!(out, "\x1b[{};{}H", self.cursor.row - self.top_on(terminal) + 1, self.cursor.column + 1);
    }

    fn paint_history(&self, seen: u64, out: &mut Vec<u8>) {
        // Erasing from the top left corner would make tmux copy the screen into its history.
        out.extend_from_slice(b"\r\x1b[m\x1b[C\x1b[J\r\x1b[K");
        let history = self.history.since(seen);
        out.extend_from_slice(&history);
        if history.last().is_some_and(|&last| last != b'\n') {
            out.extend_from_slice(b"\r\n");
        }
    }

    /// Prints the rows from the start of a terminal's row, and enough line feeds to bring the
    /// first of them to its top.
    fn paint_rows(&self, rows: &VecDeque<Row>, terminal: Size, out: &mut Vec<u8>) {
        let columns = usize::from(terminal.columns);
        let top = self.top_on(terminal);
        let rows: Vec<_> = rows.iter().skip(top).take(terminal.rows.into()).collect();
        for (index, row) in rows.iter().enumerate() {
            let mut cells = &row.cells[..];
            if cells.len() > columns {
                cells = &cells[..columns - usize::from(cells[columns].glyph == Glyph::Tail)];
            }
            write_cells(cells, &self.table, out);
            if cells.len() < columns {
                row.write_fill(out);
            }
            if rows.get(index + 1).is_some_and(|next| columns != self.columns || !flows_into(row, next)) {
                out.extend_from_slice(b"\r\n");
            }
        }
        out.extend(std::iter::repeat_n(b'\n', usize::from(terminal.rows).saturating_sub(rows.len())));
    }

    /// Prints the history after its first `seen` rows, and the main screen. What the terminal
    /// showed above its cursor scrolls into its own history.
    pub fn paint_main(&self, seen: u64, terminal: Size, out: &mut Vec<u8>) {
        self.paint_history(seen, out);
        self.paint_rows(self.covered.as_ref().unwrap_or(&self.rows), terminal, out);
        self.paint_saved_cursor(0, out);
    }

    pub fn paint_alternate(&self, terminal: Size, out: &mut Vec<u8>) {
        // Entering saves the cursor again, so it is first put back as it was saved.
        out.extend_from_slice(if self.saved[0].is_some() { b"\x1b8\x1b[?1049h" } else { b"\x1b[H\x1b[?1049h" });
        self.put_down_pen(&self.saved[0].unwrap_or_default(), out);
        out.extend_from_slice(b"\x1b[H");
        self.paint_rows(&self.rows, terminal, out);
        self.paint_saved_cursor(1, out);
    }

    fn paint_saved_cursor(&self, screen: usize, out: &mut Vec<u8>) {
        if let Some(cursor) = &self.saved[screen] {
            let _ = write!(out, "\x1b[{};{}H", cursor.row + 1, cursor.column + 1);
            self.take_up_pen(cursor, out);
            out.extend_from_slice(b"\x1b7");
            self.put_down_pen(cursor, out);
        }
    }

    fn take_up_pen(&self, cursor: &Cursor, out: &mut Vec<u8>) {
        change_pen(&Pen::default(), &cursor.pen, &self.table, out);
        let sets = [(cursor.draws_lines[0], "\x1b(0"), (cursor.draws_lines[1], "\x1b)0"), (cursor.shifted, "\x0e")];
        out.extend(sets.iter().filter(|(is_set, _)| *is_set).flat_map(|(_, sequence)| sequence.bytes()));
    }

    fn put_down_pen(&self, cursor: &Cursor, out: &mut Vec<u8>) {
        change_pen(&cursor.pen, &Pen::default(), &self.table, out);
        if cursor.draws_lines != [false; 2] || cursor.shifted {
            out.extend_from_slice(b"\x1b(B\x1b)B\x0f");
        }
    }

    /// Sets the tab stops, the region and the cursor, on a terminal that has `modes` already.
    pub fn paint_cursor(&self, modes: &Modes, out: &mut Vec<u8>) {
        if self.tab_stops.is_some() {
            out.extend_from_slice(b"\x1b[3g");
            for stop in (0..self.columns).filter(|&column| self.is_tab_stop(column)) {
                let _ = write!(out, "\x1b[{}G\x1bH", stop + 1);
            }
        }
        for (range, whole, last) in [(&self.region, self.rows.len(), 'r'), (&self.margins, self.columns, 's')] {
            if range.len() < whole {
                let _ = write!(out, "\x1b[{};{}{last}", range.start + 1, range.end);
            }
        }
        // Only printing the last character again leaves a terminal about to wrap.
        let (row, column) = self.reported_position(modes);
        let cells = self.rows[self.cursor.row].cells.get(..=self.cursor.column).filter(|_| self.cursor.wraps_next);
        let last = cells
            .map_or(&[][..], |cells| &cells[cells.iter().rposition(|cell| cell.glyph != Glyph::Tail).unwrap_or(0)..]);
        let _ = write!(out, "\x1b[{row};{}H", column + 1 - last.len().clamp(1, column));
        write_cells(last, &self.table, out);
        self.take_up_pen(&self.cursor, out);
    }

    /// How each cell is drawn.
    #[cfg(test)]
    pub fn styles(&self) -> Vec<String> {
        let style = |row: &Row, column: usize| {
            let mut out = Vec::new();
            let pen = row.cells.get(column).map_or(Pen::erased(row.fill), |cell| cell.pen);
            change_pen(&Pen::default(), &pen, &self.table, &mut out);
            String::from_utf8(out).unwrap() + "|"
        };
        self.rows.iter().map(|row| (0..self.columns).map(|column| style(row, column)).collect()).collect()
    }

    pub fn position(&self) -> Position {
        Position { row: self.cursor.row as u16, column: self.cursor.column as u16 }
    }

    /// Each row with no spaces at its end, and whether it wraps. `styled` keeps colours and links.
    pub fn lines(&self, styled: bool) -> impl Iterator<Item = (String, bool)> {
        self.rows.iter().map(move |row| {
            let mut line = Vec::new();
            if styled {
                row.write_flowing(0, self.columns, &self.table, &mut line);
            } else {
                row.cells.iter().for_each(|cell| cell.write_text(&self.table, &mut line));
            }
            let line = String::from_utf8_lossy(&line);
            (if row.wraps { &line } else { line.trim_end_matches(' ') }.to_owned(), row.wraps)
        })
    }
}
