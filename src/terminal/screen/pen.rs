//! How a cell is drawn, and the SGR sequences that say so.

use super::super::scan::{Csi, number};
use super::table::Entry;

/// The form that the program gave a colour in, which terminals draw differently, and its numbers.
/// Plain bytes make the pens of two cells quick to compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Color([u8; 4]);

/// Its number is 0 to 7, or 60 to 67 for the bright ones: the distance of its code from black's.
const NAMED: u8 = 1;
const RGB: u8 = 2;
const INDEXED: u8 = 5;

impl Color {
    pub const DEFAULT: Self = Self([0; 4]);
}

/// The codes that each turn on one bit of [`Pen::effects`], with the code that turns it off.
const EFFECTS: [(u8, u8); 8] = [(1, 22), (2, 22), (3, 23), (5, 25), (7, 27), (8, 28), (9, 29), (53, 55)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(4))]
pub struct Pen {
    foreground: Color,
    pub background: Color,
    underline_color: Color,
    effects: u8,
    /// None, single, double, curly, dotted or dashed.
    underline: u8,
    pub link: Option<Entry>,
}

fn extended_color(mut numbers: impl Iterator<Item = u16>) -> Option<Color> {
    let mut next = || u8::try_from(numbers.next()?).ok();
    match next()? {
        INDEXED => Some(Color([INDEXED, next()?, 0, 0])),
        RGB => Some(Color([RGB, next()?, next()?, next()?])),
        _ => None,
    }
}

/// Far quicker than `write!`, and every line of a flood comes through here.
fn push_code(out: &mut Vec<u8>, code: u8) {
    out.push(b';');
    if code >= 100 {
        out.push(b'0' + code / 100);
    }
    if code >= 10 {
        out.push(b'0' + code / 10 % 10);
    }
    out.push(b'0' + code % 10);
}

impl Pen {
    /// What erasing with this background leaves.
    pub fn erased(background: Color) -> Self {
        Self { background, ..Self::default() }
    }

    pub fn with_link(self, link: Option<Entry>) -> Self {
        Self { link, ..self }
    }

    pub fn apply(&mut self, sgr: Csi<'_>) {
        let mut fields = sgr.fields();
        while let Some(field) = fields.next() {
            let parts = || field.split(|&byte| byte == b':').skip(1).map(number);
            match number(field) {
                0 => *self = Self { link: self.link, ..Self::default() },
                4 => self.underline = parts().next().unwrap_or(1).min(5) as u8,
                21 => self.underline = 2,
                24 => self.underline = 0,
                code @ (30..=37 | 90..=97) => self.foreground = Color([NAMED, code as u8 - 30, 0, 0]),
                code @ (40..=47 | 100..=107) => self.background = Color([NAMED, code as u8 - 40, 0, 0]),
                code @ (38 | 39 | 48 | 49 | 58 | 59) => {
                    let color = match parts().count() {
                        _ if code % 10 == 9 => Some(Color::DEFAULT),
                        0 => extended_color(fields.by_ref().map(number)),
                        // The long form names a colour space after the 2.
                        5.. => extended_color(parts().take(1).chain(parts().skip(2))),
                        _ => extended_color(parts()),
                    };
                    let slots = [&mut self.foreground, &mut self.background, &mut self.underline_color];
                    let slot = usize::from(code / 10 - 3);
                    *slots[slot] = color.unwrap_or(*slots[slot]);
                }
                code => {
                    for (bit, (on, off)) in EFFECTS.into_iter().enumerate() {
                        if code == u16::from(on) {
                            self.effects |= 1 << bit;
                        } else if code == u16::from(off) {
                            self.effects &= !(1 << bit);
                        }
                    }
                }
            }
        }
    }

    /// Writes the sequence that selects this pen, but for its link, whatever the pen was.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\x1b[");
        if self.effects != 0 {
            let effects = EFFECTS.into_iter().enumerate().filter(|(bit, _)| self.effects & (1 << bit) != 0);
            effects.for_each(|(_, (on, _))| push_code(out, on));
        }
        match self.underline {
            0 => {}
            1 => push_code(out, 4),
            style => out.extend_from_slice(&[b';', b'4', b':', b'0' + style]),
        }
        for (color, black) in [(self.foreground, 30), (self.background, 40), (self.underline_color, 50)] {
            match color.0 {
                [NAMED, distance, ..] => push_code(out, black + distance),
                [INDEXED, index, ..] => [black + 8, INDEXED, index].into_iter().for_each(|code| push_code(out, code)),
                [RGB, ..] => [black + 8].into_iter().chain(color.0).for_each(|code| push_code(out, code)),
                _ => {}
            }
        }
        out.push(b'm');
    }
}
