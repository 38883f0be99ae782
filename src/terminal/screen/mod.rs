//! What a terminal would be showing: the cells, the cursor, and recent history.

mod history;
mod interpret;
mod paint;
mod pen;
mod print;
mod resize;
mod rest;
mod row;
mod table;

use std::collections::VecDeque;
use std::ops::Range;

use self::history::History;
use self::pen::{Color, Pen};
use self::row::{Cell, Row};
use self::table::Table;
use super::modes::{Modes, ORIGIN};
use crate::model::Size;

#[derive(Clone, Copy, Default)]
struct Cursor {
    row: usize,
    column: usize,
    /// The last column has been written, and the next character starts a new row.
    wraps_next: bool,
    pen: Pen,
    /// Whether G0 and G1 are the line-drawing set, and which of them is in use.
    draws_lines: [bool; 2],
    shifted: bool,
}

pub struct Screen {
    columns: usize,
    rows: VecDeque<Row>,
    /// The main screen, while the alternate one shows.
    covered: Option<VecDeque<Row>>,
    resting: rest::Resting,
    history: History,
    table: Table,
    cursor: Cursor,
    /// The main screen's and the alternate one's.
    saved: [Option<Cursor>; 2],
    /// The rows and the columns that scroll.
    region: Range<usize>,
    margins: Range<usize>,
    /// `None` for a stop at every eighth column.
    tab_stops: Option<Vec<bool>>,
    last_printed: Option<char>,
}

fn blank_rows(count: usize) -> VecDeque<Row> {
    vec![Row::default(); count].into()
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let (columns, rows) = (usize::from(size.columns), usize::from(size.rows));
        Self {
            columns,
            rows: blank_rows(rows),
            covered: None,
            resting: rest::Resting::default(),
            history: History::default(),
            table: Table::default(),
            cursor: Cursor::default(),
            saved: [None; 2],
            region: 0..rows,
            margins: 0..columns,
            tab_stops: None,
            last_printed: None,
        }
    }

    pub fn size(&self) -> Size {
        Size { columns: self.columns as u16, rows: self.rows.len() as u16 }
    }

    pub fn is_alternate(&self) -> bool {
        self.covered.is_some()
    }

    /// How many rows have ever scrolled off the top.
    pub fn scrolled(&self) -> u64 {
        self.history.count()
    }

    /// After this many lines nothing is left of the rows or the history before them, if all of the screen scrolls.
    pub fn lines_to_forget(&self) -> Option<usize> {
        let all_scrolls = self.region.len() == self.rows.len() && self.margins.len() == self.columns;
        all_scrolls.then(|| history::MOST_ROWS + 2 * self.rows.len())
    }

    /// The row and the column that a program counts from.
    fn origin(&self, modes: &Modes) -> (usize, usize) {
        if modes.is_set(ORIGIN) { (self.region.start, self.margins.start) } else { (0, 0) }
    }

    /// The cursor's row and column as a program counts them, from 1.
    pub fn reported_position(&self, modes: &Modes) -> (usize, usize) {
        let (top, left) = self.origin(modes);
        (self.cursor.row.saturating_sub(top) + 1, self.cursor.column.saturating_sub(left) + 1)
    }

    fn row(&mut self) -> &mut Row {
        &mut self.rows[self.cursor.row]
    }

    fn move_to(&mut self, row: usize, column: usize) {
        self.cursor.row = row.min(self.rows.len() - 1);
        self.cursor.column = column.min(self.columns - 1);
        self.cursor.wraps_next = false;
    }

    /// The column after the last that the cursor can reach from where it is.
    fn right_edge(&self) -> usize {
        if self.cursor.column < self.margins.end { self.margins.end } else { self.columns }
    }

    fn left_edge(&self) -> usize {
        if self.cursor.column >= self.margins.start { self.margins.start } else { 0 }
    }

    /// Moves a row's cells between the margins to another row.
    fn copy_between_margins(&mut self, from: Option<usize>, to: usize, background: Color) {
        let cells = match from {
            Some(from) => self.rows[from].span(self.margins.clone()).to_vec(),
            None => vec![Cell::blank(background); self.margins.len()],
        };
        self.rows[to].overwrite(self.margins.start, cells.into_iter());
    }

    /// Scrolls the region from the row `top`. With `keep`, what leaves the screen becomes history.
    fn scroll_up(&mut self, top: usize, count: usize, background: Color, keep: bool) {
        let rows = top..self.region.end;
        if self.margins.len() < self.columns {
            for row in rows.clone() {
                self.copy_between_margins(Some(row + count).filter(|from| rows.contains(from)), row, background);
            }
            return;
        }
        for _ in 0..count.min(rows.len()) {
            let Some(mut row) = self.rows.remove(top) else { return };
            if keep && top == 0 && self.covered.is_none() {
                self.history.push(&row, self.columns, &self.table);
            }
            row.clear(background);
            self.rows.insert(rows.end - 1, row);
        }
    }

    fn scroll_down(&mut self, top: usize, count: usize, background: Color) {
        let rows = top..self.region.end;
        if self.margins.len() < self.columns {
            for row in rows.rev() {
                self.copy_between_margins(row.checked_sub(count).filter(|&from| from >= top), row, background);
            }
            return;
        }
        for _ in 0..count.min(rows.len()) {
            let Some(mut row) = self.rows.remove(rows.end - 1) else { return };
            row.clear(background);
            self.rows.insert(top, row);
        }
    }

    fn line_feed(&mut self, background: Color) {
        let row = self.cursor.row + 1;
        if row == self.region.end {
            self.scroll_up(self.region.start, 1, background, true);
            self.cursor.wraps_next = false;
        } else {
            self.move_to(row, self.cursor.column);
        }
    }
}
