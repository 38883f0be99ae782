//! Putting characters on the screen.

use unicode_width::UnicodeWidthChar;

use super::super::modes::{AUTOWRAP, Modes};
use super::Screen;
use super::pen::Color;
use super::row::{Cell, Glyph};

/// A character keeps its combining marks up to this many bytes.
const LONGEST_CLUSTER: usize = 32;

impl Screen {
    pub(super) fn print(&mut self, text: &[u8], modes: &Modes) {
        if text.is_ascii() && !self.draws_lines() && !modes.inserts() {
            return self.print_ascii(text, modes);
        }
        String::from_utf8_lossy(text).chars().for_each(|character| self.print_char(character, modes));
    }

    fn draws_lines(&self) -> bool {
        self.cursor.draws_lines[usize::from(self.cursor.shifted)]
    }

    fn print_ascii(&mut self, mut text: &[u8], modes: &Modes) {
        self.last_printed = text.last().map(|&byte| byte.into());
        while !text.is_empty() {
            self.wrap_if_due(modes);
            let (column, pen) = (self.cursor.column, self.cursor.pen);
            let (fitting, rest) = text.split_at(text.len().min(self.right_edge() - column));
            self.row().overwrite(column, fitting.iter().map(|&byte| Cell { glyph: Glyph::Char(byte.into()), pen }));
            self.advance(fitting.len());
            text = rest;
        }
    }

    pub(super) fn print_char(&mut self, character: char, modes: &Modes) {
        let width = match character.width() {
            Some(0) => return self.combine(character),
            Some(width) if width.min(2) <= self.margins.len() => width.min(2),
            _ => return,
        };
        self.last_printed = Some(character);
        self.wrap_if_due(modes);
        if self.cursor.column + width > self.right_edge() {
            if !modes.is_set(AUTOWRAP) {
                return;
            }
            let column = self.cursor.column;
            if column + 1 == self.columns {
                self.row().overwrite(column, [Cell { glyph: Glyph::Gap, ..Cell::blank(Color::DEFAULT) }].into_iter());
            }
            self.wrap();
        }
        let (column, edge, pen) = (self.cursor.column, self.right_edge(), self.cursor.pen);
        if modes.inserts() {
            self.row().insert(column..edge, width, Color::DEFAULT);
        }
        let is_drawn = self.draws_lines() && ('_'..='~').contains(&character);
        let first = if is_drawn { Glyph::Drawn(character as u8) } else { Glyph::Char(character) };
        let halves = [first, Glyph::Tail].map(|glyph| Cell { glyph, pen });
        self.row().overwrite(column, halves.into_iter().take(width));
        self.advance(width);
    }

    fn advance(&mut self, width: usize) {
        let (edge, column) = (self.right_edge(), self.cursor.column + width);
        (self.cursor.column, self.cursor.wraps_next) = (column.min(edge - 1), column >= edge);
    }

    fn wrap_if_due(&mut self, modes: &Modes) {
        if self.cursor.wraps_next && modes.is_set(AUTOWRAP) {
            self.wrap();
        }
    }

    fn wrap(&mut self) {
        let columns = self.columns;
        if self.margins.len() == columns {
            self.row().extend_to(columns);
            self.row().wraps = true;
        }
        self.line_feed(Color::DEFAULT);
        self.cursor.column = self.margins.start;
    }

    fn combine(&mut self, mark: char) {
        self.make_room_in_table();
        let written = self.cursor.column + usize::from(self.cursor.wraps_next);
        let row = &mut self.rows[self.cursor.row];
        row.extend_to(written);
        let base = row.cells[..written].iter_mut().rev().find(|cell| cell.glyph != Glyph::Tail);
        let Some(base) = base else { return };
        let cluster = match base.glyph {
            Glyph::Char(character) => format!("{character}{mark}"),
            Glyph::Cluster(entry) => format!("{}{mark}", self.table.get(entry)),
            Glyph::Drawn(_) | Glyph::Tail | Glyph::Gap => return,
        };
        if cluster.len() <= LONGEST_CLUSTER {
            base.glyph = Glyph::Cluster(self.table.intern(&cluster));
        }
    }

    /// `link` is `PARAMETERS;URI`.
    pub(super) fn set_link(&mut self, link: &[u8]) {
        self.make_room_in_table();
        let link = str::from_utf8(link).ok().filter(|link| !link.contains(char::is_control));
        let link = link.filter(|link| link.split_once(';').is_some_and(|(_, uri)| !uri.is_empty()));
        self.cursor.pen.link = link.map(|link| self.table.intern(link));
    }

    /// Drops the entries that no cell refers to, and marks and links too if that is not enough.
    fn make_room_in_table(&mut self) {
        if !self.table.is_full() {
            return;
        }
        let old = std::mem::take(&mut self.table);
        let mut adopt = |text: &str| self.table.adopt(text);
        for cursor in self.saved.iter_mut().flatten().chain([&mut self.cursor]) {
            cursor.pen.link = cursor.pen.link.and_then(|link| adopt(old.get(link)));
        }
        for cell in self.rows.iter_mut().chain(self.covered.iter_mut().flatten()).flat_map(|row| &mut row.cells) {
            cell.move_between(&old, &mut adopt);
        }
    }
}
