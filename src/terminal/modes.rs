//! What a program has switched on in its terminal: how to switch it on in another, and off again.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::scan::{Csi, ESC, Token, number, sequence};

pub const CURSOR_KEYS: u16 = 1;
pub const ORIGIN: u16 = 6;
pub const AUTOWRAP: u16 = 7;
pub const CURSOR_VISIBLE: u16 = 25;
pub const MARGINS: u16 = 69;
pub const BRACKETED_PASTE: u16 = 2004;
/// The screen counts each character's width, and sends no report of its size. A program that asks is
/// told so; these are followed only to be undone.
pub const NOT_OFFERED: [u16; 2] = [2027, 2048];
const KEYPAD: u16 = 66;
const SYNCHRONIZED: u16 = 2026;

/// A terminal is in one of these at most.
const MOUSE_TRACKING: [u16; 4] = [9, 1000, 1002, 1003];

/// The private modes that are followed. All but two are off at first.
const PRIVATE: [u16; 24] = [
    AUTOWRAP,
    CURSOR_VISIBLE,
    CURSOR_KEYS,
    5, // reverse video
    ORIGIN,
    12, // blinking cursor
    45, // reverse wrap
    KEYPAD,
    MARGINS,
    MOUSE_TRACKING[0],
    MOUSE_TRACKING[1],
    MOUSE_TRACKING[2],
    MOUSE_TRACKING[3],
    1004, // focus reports
    1005, // mouse reports in UTF-8
    1015, // in urxvt's form
    1006, // in SGR form
    1016, // in pixels
    1007, // the wheel as arrow keys
    BRACKETED_PASTE,
    SYNCHRONIZED,
    NOT_OFFERED[0], // grapheme clusters
    2031,           // reports of the colour scheme
    NOT_OFFERED[1], // reports of the size
];
const ON_AT_FIRST: u32 = 0b11;

const DEEPEST_STACK: usize = 16;
const LONGEST_TITLE: usize = 256;
const LONGEST_COLOR: usize = 64;

/// A colour that a program can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Palette(u16),
    /// The foreground, the background or the cursor: 10, 11 or 12.
    Dynamic(u16),
}

impl Slot {
    /// The slots that an OSC names, each with its colour or a `?`.
    pub fn named(command: u16, body: &[u8]) -> Vec<(Self, &[u8])> {
        let fields: Vec<_> = body.split(|&byte| byte == b';').collect();
        match command {
            4 => fields.chunks_exact(2).map(|pair| (Self::Palette(number(pair[0]).min(255)), pair[1])).collect(),
            10..=12 => (command..=12).map(Self::Dynamic).zip(fields).collect(),
            _ => Vec::new(),
        }
    }

    pub fn sequence(self, color: &str, terminator: &str) -> String {
        match self {
            Self::Palette(index) => format!("\x1b]4;{index};{color}{terminator}"),
            Self::Dynamic(command) => format!("\x1b]{command};{color}{terminator}"),
        }
    }
}

/// The flags of the kitty keyboard protocol, for one screen.
#[derive(Clone, Debug, Default, PartialEq)]
struct KeyboardStack {
    bottom: u16,
    pushed: Vec<u16>,
}

/// What drawing may have left behind. A [`super::screen::Screen`] has the details.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Traces {
    pen: bool,
    link: bool,
    character_set: bool,
    region: bool,
    tab_stops: bool,
    status: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Modes {
    /// A bit for each of [`PRIVATE`] that is not as it was at first.
    switched: u32,
    inserts: bool,
    feeds_return: bool,
    alternate: bool,
    keyboard: [KeyboardStack; 2],
    other_keys: u16,
    cursor_shape: u16,
    title: Option<String>,
    saved_titles: Vec<Option<String>>,
    colors: BTreeMap<Slot, String>,
    traces: Traces,
}

#[inline]
fn bit(mode: u16) -> u32 {
    PRIVATE.iter().position(|&known| known == mode).map_or(0, |place| 1 << place)
}

/// Text that is safe inside a sequence of ours.
fn cleaned(text: &[u8], most: usize) -> String {
    String::from_utf8_lossy(text).chars().filter(|character| !character.is_control()).take(most).collect()
}

impl Modes {
    #[inline]
    pub fn is_set(&self, mode: u16) -> bool {
        (self.switched ^ ON_AT_FIRST) & bit(mode) != 0
    }

    /// `None` for a mode that is not followed.
    pub fn private(&self, mode: u16) -> Option<bool> {
        match mode {
            47 | 1047 | 1049 => Some(self.alternate),
            _ => (bit(mode) != 0).then(|| self.is_set(mode)),
        }
    }

    pub fn inserts(&self) -> bool {
        self.inserts
    }

    pub fn feeds_return(&self) -> bool {
        self.feeds_return
    }

    pub fn is_alternate(&self) -> bool {
        self.alternate
    }

    pub fn keyboard_flags(&self) -> u16 {
        let stack = &self.keyboard[usize::from(self.alternate)];
        *stack.pushed.last().unwrap_or(&stack.bottom)
    }

    /// xterm's modifyOtherKeys.
    pub fn other_keys(&self) -> u16 {
        self.other_keys
    }

    pub fn cursor_shape(&self) -> u16 {
        self.cursor_shape
    }

    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    pub fn color(&self, slot: Slot) -> Option<&str> {
        self.colors.get(&slot).map(String::as_str)
    }

    pub fn observe(&mut self, token: Token<'_>) {
        match token {
            Token::Flow(flow) => {
                let last_colour = memchr::memrchr(ESC, flow).and_then(|at| sequence(&flow[at..]));
                last_colour.into_iter().for_each(|(token, _)| self.observe(token));
            }
            Token::Csi(Csi { marker: None, last: b'm', parameters, .. }) => {
                self.traces.pen = !matches!(parameters, b"" | b"0" | b"00");
            }
            Token::Csi(csi) => self.control_sequence(csi),
            Token::Control(b'\x0e') | Token::Escape([b'(' | b')', b'0']) => self.traces.character_set = true,
            Token::Escape(b"H") => self.traces.tab_stops = true,
            Token::Escape(b"8") => self.traces.pen = true,
            Token::Escape(&[keypad @ (b'=' | b'>')]) => self.switch(KEYPAD, keypad == b'='),
            Token::Escape(b"c") => *self = Self { saved_titles: self.saved_titles.split_off(0), ..Self::default() },
            Token::Osc(command, body) => self.command(command, body),
            _ => {}
        }
    }

    fn switch(&mut self, mode: u16, on: bool) {
        if matches!(mode, 47 | 1047 | 1049) && on != self.alternate {
            (self.alternate, self.keyboard[1], self.traces.pen) = (on, KeyboardStack::default(), true);
        }
        if MOUSE_TRACKING.contains(&mode) {
            MOUSE_TRACKING.into_iter().for_each(|mode| self.switched &= !bit(mode));
        }
        if on != self.is_set(mode) {
            self.switched ^= bit(mode);
        }
    }

    fn control_sequence(&mut self, csi: Csi<'_>) {
        let keyboard = &mut self.keyboard[usize::from(self.alternate)];
        match csi.form() {
            (Some(b'?'), None, last @ (b'h' | b'l')) => csi.numbers().for_each(|mode| self.switch(mode, last == b'h')),
            (None, None, last @ (b'h' | b'l')) => csi.numbers().for_each(|mode| match mode {
                4 => self.inserts = last == b'h',
                20 => self.feeds_return = last == b'h',
                _ => {}
            }),
            (Some(b'>'), None, b'u') => {
                keyboard.pushed.drain(..keyboard.pushed.len().saturating_sub(DEEPEST_STACK - 1));
                keyboard.pushed.push(csi.get(0));
            }
            (Some(b'<'), None, b'u') => match keyboard.pushed.len().checked_sub(csi.count(0)) {
                Some(left) => keyboard.pushed.truncate(left),
                None => *keyboard = KeyboardStack::default(),
            },
            (Some(b'='), None, b'u') => {
                let flags = keyboard.pushed.last_mut().unwrap_or(&mut keyboard.bottom);
                *flags = match csi.get(1) {
                    2 => *flags | csi.get(0),
                    3 => *flags & !csi.get(0),
                    _ => csi.get(0),
                };
            }
            (Some(b'>'), None, b'm' | b'n') if csi.get(0) == 4 || csi.parameters.is_empty() => {
                self.other_keys = csi.get(1);
            }
            (None, Some(b' '), b'q') => self.cursor_shape = csi.get(0),
            (None, Some(b'!'), b'p') => {
                let reset = [AUTOWRAP, CURSOR_VISIBLE, CURSOR_KEYS, ORIGIN, KEYPAD, MARGINS];
                reset.into_iter().for_each(|mode| self.switched &= !bit(mode));
                self.inserts = false;
            }
            (None, None, b'r') => self.traces.region = !csi.parameters.is_empty(),
            (None, None, b'g') => self.traces.tab_stops = true,
            (None, None, b't') if csi.get(0) == 22 && self.saved_titles.len() < DEEPEST_STACK => {
                self.saved_titles.push(self.title.clone());
            }
            (None, None, b't') if csi.get(0) == 23 => self.title = self.saved_titles.pop().unwrap_or(self.title.take()),
            _ => {}
        }
    }

    fn command(&mut self, command: u16, body: &[u8]) {
        match command {
            0 | 2 => self.title = Some(cleaned(body, LONGEST_TITLE)),
            4 | 10..=12 => {
                let set = Slot::named(command, body).into_iter().filter(|(_, color)| *color != b"?");
                self.colors.extend(set.map(|(slot, color)| (slot, cleaned(color, LONGEST_COLOR))));
            }
            8 => self.traces.link = !body.ends_with(b";"),
            104 if body.is_empty() => self.colors.retain(|slot, _| matches!(slot, Slot::Dynamic(_))),
            104 => body
                .split(|&byte| byte == b';')
                .for_each(|index| drop(self.colors.remove(&Slot::Palette(number(index))))),
            110..=112 => drop(self.colors.remove(&Slot::Dynamic(command - 100))),
            7501 => self.traces.status = true,
            _ => {}
        }
    }

    /// Writes each switched mode as it is now, or as it was at first.
    fn write_private(&self, as_now: bool, out: &mut String) {
        for mode in PRIVATE.into_iter().filter(|&mode| self.switched & bit(mode) != 0) {
            let _ = match (mode, self.is_set(mode) == as_now) {
                // A paint must show at once.
                (SYNCHRONIZED, true) => Ok(()),
                (KEYPAD, on) => write!(out, "\x1b{}", if on { '=' } else { '>' }),
                (_, on) => write!(out, "\x1b[?{mode}{}", if on { 'h' } else { 'l' }),
            };
        }
    }

    /// What gives the main or the alternate screen of a fresh terminal its keyboard flags.
    pub fn restore_keyboard(&self, alternate: bool) -> String {
        let stack = &self.keyboard[usize::from(alternate)];
        let bottom = (stack.bottom != 0).then(|| format!("\x1b[={};1u", stack.bottom));
        bottom.into_iter().chain(stack.pushed.iter().map(|flags| format!("\x1b[>{flags}u"))).collect()
    }

    /// What gives a fresh terminal all the rest.
    pub fn restore(&self) -> String {
        let mut out = String::new();
        self.write_private(true, &mut out);
        out.extend(self.inserts.then_some("\x1b[4h"));
        out.extend(self.feeds_return.then_some("\x1b[20h"));
        out.extend((self.other_keys != 0).then(|| format!("\x1b[>4;{}m", self.other_keys)));
        out.extend((self.cursor_shape != 0).then(|| format!("\x1b[{} q", self.cursor_shape)));
        out.extend(self.colors.iter().map(|(slot, color)| slot.sequence(color, "\x07")));
        let set_title = |title: &Option<String>| title.iter().map(|title| format!("\x1b]2;{title}\x07")).collect();
        out.extend(self.saved_titles.iter().flat_map(|title| [set_title(title), "\x1b[22;0t".to_owned()]));
        out + &set_title(&self.title)
    }

    /// Differs whenever a mode does that a frame does not set for itself.
    pub fn beyond_frames(&self) -> String {
        let in_frames = [AUTOWRAP, CURSOR_VISIBLE, ORIGIN, MARGINS].map(bit).into_iter().sum::<u32>();
        let rest = Self { switched: self.switched & !in_frames, inserts: false, title: None, ..self.clone() };
        format!("{} {} {}", self.alternate, self.keyboard_flags(), rest.restore())
    }

    /// What takes a terminal that has seen the same bytes back to how it was before them.
    pub fn undo(&self) -> String {
        let pop = |stack: &KeyboardStack| {
            let popped = (!stack.pushed.is_empty()).then(|| format!("\x1b[<{}u", stack.pushed.len()));
            popped.unwrap_or_default() + if stack.bottom == 0 { "" } else { "\x1b[=0;1u" }
        };
        let mut out = String::new();
        self.write_private(false, &mut out);
        // Leaving origin mode, and resetting the region, each send the cursor to the top.
        out.extend(self.is_set(ORIGIN).then_some("\x1b[r\x1b[999H"));
        out.extend(self.alternate.then(|| pop(&self.keyboard[1]) + "\x1b[?1049l"));
        out += &pop(&self.keyboard[0]);
        let Traces { pen, link, character_set, region, tab_stops, status } = self.traces;
        let usual_stops = || "\x1b[8C\x1bH".repeat(124);
        out.extend(tab_stops.then(|| format!("\x1b7\x1b[3g\r{}\x1b[g\x1b8", usual_stops())));
        for (is_due, sequence) in [
            (region, "\x1b7\x1b[r\x1b8"),
            // Leaving the alternate screen brings back the pen from before it.
            (pen || self.alternate, "\x1b[m"),
            (link, "\x1b]8;;\x1b\\"),
            (character_set, "\x1b(B\x1b)B\x0f"),
            (status, "\x1b]7501;state=clear\x1b\\"),
            (self.inserts, "\x1b[4l"),
            (self.feeds_return, "\x1b[20l"),
            (self.other_keys != 0, "\x1b[>4;0m"),
            (self.cursor_shape != 0, "\x1b[0 q"),
        ] {
            out.extend(is_due.then_some(sequence));
        }
        out.extend(self.colors.keys().map(|slot| match slot {
            Slot::Palette(index) => format!("\x1b]104;{index}\x07"),
            Slot::Dynamic(command) => format!("\x1b]1{command}\x07"),
        }));
        out + &"\x1b[23;0t".repeat(self.saved_titles.len())
    }
}
