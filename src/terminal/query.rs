//! The questions that programs ask a terminal, and the answers that a keeper gives in its place.

use super::modes::{Modes, NOT_OFFERED, Slot};
use super::scan::Token;
use super::screen::Screen;

/// What a cell is said to measure, in pixels.
const CELL: (u32, u32) = (8, 16);

/// A question that every terminal answers, so that a program may wait for it without a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sure {
    Position,
    Health,
    Attributes,
}

impl Sure {
    /// The question that a terminal's input answers.
    pub fn answered_by(token: Token<'_>) -> Option<Self> {
        let Token::Csi(csi) = token else { return None };
        match csi.form() {
            (None, None, b'R') => Some(Self::Position),
            (None, None, b'n') => Some(Self::Health),
            (Some(b'?'), None, b'c') => Some(Self::Attributes),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Sure(Sure),
    /// A terminal that does not know it stays silent.
    Optional,
    /// About seat itself, so no terminal is asked.
    Ours,
}

/// xterm's.
fn usual_color(slot: Slot) -> u32 {
    const NAMED: [u32; 16] = [
        0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f, 0xff0000, 0x00ff00,
        0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
    ];
    let level = |step: u16| if step == 0 { 0 } else { 55 + 40 * u32::from(step) };
    match slot {
        Slot::Dynamic(11) => NAMED[0],
        Slot::Dynamic(_) => NAMED[7],
        Slot::Palette(index @ ..16) => NAMED[usize::from(index)],
        Slot::Palette(index @ 16..232) => {
            let cube = index - 16;
            level(cube / 36) << 16 | level(cube / 6 % 6) << 8 | level(cube % 6)
        }
        Slot::Palette(grey) => (8 + 10 * u32::from(grey - 232)) * 0x01_0101,
    }
}

fn colors(command: u16, body: &[u8], modes: &Modes) -> Option<String> {
    let asked = Slot::named(command, body).into_iter().filter(|(_, color)| *color == b"?");
    let answer = |(slot, _)| {
        let set = modes.color(slot);
        let hex =
            set.and_then(|color| u32::from_str_radix(color.strip_prefix('#').filter(|hex| hex.len() == 6)?, 16).ok());
        let [_, red, green, blue] = hex.unwrap_or(usual_color(slot)).to_be_bytes().map(|part| u16::from(part) * 0x101);
        // An answer is typed into the program, so it never repeats text that was printed.
        let is_rgb = |color: &&str| {
            color
                .strip_prefix("rgb:")
                .is_some_and(|parts| parts.bytes().all(|byte| byte == b'/' || byte.is_ascii_hexdigit()))
        };
        slot.sequence(set.filter(is_rgb).unwrap_or(&format!("rgb:{red:04x}/{green:04x}/{blue:04x}")), "\x1b\\")
    };
    Some(asked.map(answer).collect::<String>()).filter(|answers| !answers.is_empty())
}

/// If `token` is a question, its kind and the keeper's answer, which may be to stay silent.
pub fn answer(token: Token<'_>, screen: &Screen, modes: &Modes) -> Option<(Kind, String)> {
    const ATTRIBUTES: &str = "\x1b[?62;22c";
    let sure = |question, answer: &str| Some((Kind::Sure(question), answer.to_owned()));
    let ((row, column), size) = (screen.reported_position(modes), screen.size());
    let (width, height) = (u32::from(size.columns) * CELL.0, u32::from(size.rows) * CELL.1);
    let setting = |is_set: Option<bool>| is_set.map_or(0, |is_set| if is_set { 1 } else { 2 });
    let answer = match token {
        Token::Csi(csi) => match (csi.form(), csi.get(0)) {
            ((None, None, b'c'), 0) => return sure(Sure::Attributes, ATTRIBUTES),
            ((None, None, b'n'), 5) => return sure(Sure::Health, "\x1b[0n"),
            ((None, None, b'n'), 6) => return sure(Sure::Position, &format!("\x1b[{row};{column}R")),
            ((Some(b'?'), None, b'n'), 6) => format!("\x1b[?{row};{column};1R"),
            ((Some(b'?'), None, b'n'), 996) => "\x1b[?997;1n".to_owned(),
            ((Some(b'>'), None, b'c'), 0) => "\x1b[>1;10;0c".to_owned(),
            ((Some(b'='), None, b'c'), 0) => "\x1bP!|00000000\x1b\\".to_owned(),
            ((Some(b'>'), None, b'q'), 0) => format!("\x1bP>|seat {}\x1b\\", env!("CARGO_PKG_VERSION")),
            ((Some(b'?'), None, b'u'), _) => format!("\x1b[?{}u", modes.keyboard_flags()),
            ((Some(b'?'), None, b'm'), 4) => format!("\x1b[>4;{}m", modes.other_keys()),
            ((Some(b'?'), Some(b'$'), b'p'), mode) if NOT_OFFERED.contains(&mode) => {
                return Some((Kind::Ours, format!("\x1b[?{mode};0$y")));
            }
            ((Some(b'?'), Some(b'$'), b'p'), mode) => format!("\x1b[?{mode};{}$y", setting(modes.private(mode))),
            ((None, Some(b'$'), b'p'), mode) => {
                let known =
                    [(4, modes.inserts()), (20, modes.feeds_return())].into_iter().find(|known| known.0 == mode);
                format!("\x1b[{mode};{}$y", setting(known.map(|(_, is_set)| is_set)))
            }
            ((None, None, b't'), 14) => format!("\x1b[4;{height};{width}t"),
            ((None, None, b't'), 16) => format!("\x1b[6;{};{}t", CELL.1, CELL.0),
            ((None, None, b't'), what @ (18 | 19)) => format!("\x1b[{};{};{}t", what - 10, size.rows, size.columns),
            ((None, None, b't'), 11 | 13 | 15 | 20 | 21) | ((Some(b'?'), None, b'n' | b'S'), _) => String::new(),
            _ => return None,
        },
        Token::Escape(b"Z") => ATTRIBUTES.to_owned(),
        Token::Osc(7501, b"?") => return Some((Kind::Ours, "\x1b]7501;?\x1b\\".to_owned())),
        Token::Osc(command @ (4 | 10..=12), body) => colors(command, body, modes)?,
        Token::Osc(5 | 13..=19 | 52, [.., b'?']) => String::new(),
        Token::Dcs(b"$q q") => format!("\x1bP1$r{} q\x1b\\", modes.cursor_shape()),
        Token::Dcs([b'$', b'q', ..]) => "\x1bP0$r\x1b\\".to_owned(),
        Token::Dcs([b'+', b'q', ..]) => "\x1bP0+r\x1b\\".to_owned(),
        Token::Apc([b'G', keys @ ..]) if keys.split(|byte| b",;".contains(byte)).any(|key| key == b"a=q") => {
            String::new()
        }
        _ => return None,
    };
    Some((Kind::Optional, answer))
}
