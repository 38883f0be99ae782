//! A screen in a fraction of the memory, for as long as nothing is printed and nobody looks.

use super::Screen;
use super::pen::Pen;
use super::row::{Cell, Glyph};

/// The cells that have been taken out of their rows.
#[derive(Default)]
pub struct Resting {
    text: String,
    /// The row, the length and the pen of each run of cells.
    runs: Vec<(u16, u16, Pen)>,
}

impl Screen {
    /// Call [`Self::wake`] before any cell is needed.
    pub fn rest(&mut self) {
        self.history.pack();
        let Resting { text, runs } = &mut self.resting;
        let character = |cell: &Cell| if let Glyph::Char(character) = cell.glyph { Some(character) } else { None };
        for (row, place) in self.rows.iter_mut().zip(0..) {
            if let Some(characters) = row.cells.iter().map(character).collect::<Option<String>>() {
                let cells = std::mem::take(&mut row.cells);
                runs.extend(
                    cells.chunk_by(|one, next| one.pen == next.pen).map(|run| (place, run.len() as u16, run[0].pen)),
                );
                *text += &characters;
            }
        }
        text.shrink_to_fit();
        runs.shrink_to_fit();
        // Copies that are made one after the other lie close together.
        self.rows = self.rows.clone();
    }

    pub fn wake(&mut self) {
        let Resting { text, runs } = std::mem::take(&mut self.resting);
        let mut glyphs = text.chars().map(Glyph::Char);
        for (place, length, pen) in runs {
            self.rows[place.into()].cells.extend(glyphs.by_ref().take(length.into()).map(|glyph| Cell { glyph, pen }));
        }
    }
}
