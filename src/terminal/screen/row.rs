//! One row of cells.

use std::ops::Range;

use super::pen::{Color, Pen};
use super::table::{Entry, Table};

/// What `_` to `~` stand for in the line-drawing set.
const LINE_DRAWING: &str = " ,◆,▒,␉,␌,␍,␊,°,±,␤,␋,┘,┐,┌,└,┼,⎺,⎻,─,⎼,⎽,├,┤,┴,┬,│,≤,≥,π,≠,£,·";

/// A row loses its links past this many bytes. A link is far longer than the cell that it is on.
const MOST_LINKED_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glyph {
    Char(char),
    /// A letter of the line-drawing set.
    Drawn(u8),
    /// A character and its combining marks.
    Cluster(Entry),
    /// The right half of a wide character.
    Tail,
    /// The last column, where a wide character did not fit.
    Gap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub glyph: Glyph,
    pub pen: Pen,
}

impl Cell {
    pub fn blank(background: Color) -> Self {
        Self { glyph: Glyph::Char(' '), pen: Pen::erased(background) }
    }

    /// Refers to another table. A link or marks that it has no room for are dropped.
    pub fn move_between(&mut self, old: &Table, mut new: impl FnMut(&str) -> Option<Entry>) {
        self.pen.link = self.pen.link.and_then(|link| new(old.get(link)));
        if let Glyph::Cluster(entry) = self.glyph {
            let bare = Glyph::Char(old.get(entry).chars().next().unwrap_or(' '));
            self.glyph = new(old.get(entry)).map_or(bare, Glyph::Cluster);
        }
    }

    pub fn write_text(&self, table: &Table, out: &mut Vec<u8>) {
        match self.glyph {
            Glyph::Char(character) if character.is_ascii() => out.push(character as u8),
            Glyph::Char(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            Glyph::Drawn(letter) => {
                out.extend(LINE_DRAWING.split(',').nth(usize::from(letter - b'_')).unwrap_or(" ").bytes())
            }
            Glyph::Cluster(entry) => out.extend_from_slice(table.get(entry).as_bytes()),
            Glyph::Tail | Glyph::Gap => {}
        }
    }
}

#[derive(Clone, Default)]
pub struct Row {
    /// Only as far as the row has been written to.
    pub cells: Vec<Cell>,
    /// The background of the rest.
    pub fill: Color,
    /// Whether the text goes on in the next row.
    pub wraps: bool,
}

/// Writes what takes a terminal from one pen to another.
pub fn change_pen(from: &Pen, to: &Pen, table: &Table, out: &mut Vec<u8>) {
    if from.link != to.link {
        out.extend_from_slice(b"\x1b]8;");
        out.extend_from_slice(to.link.map_or(";", |link| table.get(link)).as_bytes());
        out.extend_from_slice(b"\x1b\\");
    }
    if from.with_link(to.link) != *to {
        to.write(out);
    }
}

/// Writes cells for a terminal that has the default pen, and leaves it with that.
pub fn write_cells(cells: &[Cell], table: &Table, out: &mut Vec<u8>) {
    let (mut pen, links_end) = (Pen::default(), out.len() + MOST_LINKED_BYTES);
    for run in cells.chunk_by(|one, next| one.pen == next.pen) {
        let next = run[0].pen.with_link(run[0].pen.link.filter(|_| out.len() < links_end));
        change_pen(&pen, &next, table, out);
        pen = next;
        // Text is nearly always ASCII, which can be copied with no branch for each cell.
        let start = out.len();
        out.extend(
            run.iter().map(|cell| if let Glyph::Char(text @ ..='~') = cell.glyph { text as u8 } else { u8::MAX }),
        );
        if out[start..].is_ascii() {
            continue;
        }
        out.truncate(start);
        for cell in run {
            match cell.glyph {
                Glyph::Drawn(letter) => out.extend(b"\x1b(0".iter().chain([&letter]).chain(b"\x1b(B")),
                _ => cell.write_text(table, out),
            }
        }
    }
    change_pen(&pen, &Pen::default(), table, out);
}

impl Row {
    pub fn clear(&mut self, background: Color) {
        self.cells.clear();
        (self.fill, self.wraps) = (background, false);
    }

    pub fn extend_to(&mut self, length: usize) {
        if self.cells.len() < length {
            self.cells.resize(length, Cell::blank(self.fill));
        }
    }

    /// Blanks a wide character that lies across the left edge of `column`.
    fn cut_at(&mut self, column: usize) {
        if self.cells.get(column).is_some_and(|cell| cell.glyph == Glyph::Tail) {
            let halves = &mut self.cells[column.saturating_sub(1)..=column];
            halves.iter_mut().for_each(|half| *half = Cell::blank(half.pen.background));
        }
    }

    /// Cells that may be overwritten or moved without leaving half a character.
    pub fn span(&mut self, columns: Range<usize>) -> &mut [Cell] {
        self.extend_to(columns.end);
        self.cut_at(columns.start);
        self.cut_at(columns.end);
        &mut self.cells[columns]
    }

    pub fn overwrite(&mut self, column: usize, cells: impl ExactSizeIterator<Item = Cell>) {
        if column == self.cells.len() {
            self.cells.extend(cells);
        } else {
            self.span(column..column + cells.len()).iter_mut().zip(cells).for_each(|(slot, cell)| *slot = cell);
        }
    }

    pub fn erase_from(&mut self, column: usize, background: Color) {
        if self.fill != background {
            self.extend_to(column);
        }
        self.cut_at(column);
        self.cells.truncate(column);
        (self.fill, self.wraps) = (background, false);
    }

    /// Pushes the cells in `columns` to the right.
    pub fn insert(&mut self, columns: Range<usize>, count: usize, background: Color) {
        let count = count.min(columns.len());
        self.cut_at(columns.end - count);
        self.close_gap();
        let cells = self.span(columns);
        cells.rotate_right(count);
        cells[..count].fill(Cell::blank(background));
    }

    /// Pulls the cells in `columns` to the left.
    pub fn delete(&mut self, columns: Range<usize>, count: usize, background: Color) {
        let count = count.min(columns.len());
        self.cut_at(columns.start + count);
        self.close_gap();
        let cells = self.span(columns);
        cells[..count].fill(Cell::blank(background));
        cells.rotate_left(count);
    }

    pub fn has_gap(&self) -> bool {
        self.cells.last().is_some_and(|cell| cell.glyph == Glyph::Gap)
    }

    pub fn close_gap(&mut self) {
        if let Some(gap) = self.cells.last_mut().filter(|cell| cell.glyph == Glyph::Gap) {
            gap.glyph = Glyph::Char(' ');
        }
    }

    /// The cells up to the last that differs from the fill, or all of a row that wraps.
    pub fn used(&self) -> &[Cell] {
        let blank = Cell::blank(self.fill);
        let last = self.cells.iter().rposition(|cell| self.wraps || *cell != blank);
        &self.cells[..last.map_or(0, |last| last + 1)]
    }

    /// Writes what colours the rest of a terminal's row.
    pub fn write_fill(&self, out: &mut Vec<u8>) {
        if self.fill == Color::DEFAULT {
            return out.extend_from_slice(b"\x1b[K");
        }
        Pen::erased(self.fill).write(out);
        out.extend_from_slice(b"\x1b[K\x1b[m");
    }

    /// Writes the row from the column `first` as part of a stream of lines, which fits any width.
    pub fn write_flowing(&self, first: usize, columns: usize, table: &Table, out: &mut Vec<u8>) {
        let used = self.used();
        write_cells(used.get(first..).unwrap_or_default(), table, out);
        if self.fill != Color::DEFAULT && used.len() < columns {
            self.write_fill(out);
        }
    }
}
