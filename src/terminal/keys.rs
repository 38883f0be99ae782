//! Keys by name and pasted text, as the bytes that a terminal in the program's modes would send.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::modes::{BRACKETED_PASTE, CURSOR_KEYS, Modes};

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;
const MODIFIERS: [(&[&str], u8); 3] = [(&["shift", "s"], SHIFT), (&["alt", "meta", "m"], ALT), (&["ctrl", "c"], CTRL)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    Char(char),
    /// `ESC [ 1 ; modifiers LETTER`, or a shorter form.
    Letter(char),
    /// `ESC [ NUMBER ; modifiers ~`.
    Tilde(u8),
}

const NAMES: [(&[&str], Base); 27] = [
    (&["enter", "return"], Base::Char('\r')),
    (&["tab"], Base::Char('\t')),
    (&["escape", "esc"], Base::Char('\x1b')),
    (&["backspace", "bspace"], Base::Char('\x7f')),
    (&["space"], Base::Char(' ')),
    (&["up"], Base::Letter('A')),
    (&["down"], Base::Letter('B')),
    (&["right"], Base::Letter('C')),
    (&["left"], Base::Letter('D')),
    (&["home"], Base::Letter('H')),
    (&["end"], Base::Letter('F')),
    (&["insert"], Base::Tilde(2)),
    (&["delete", "del"], Base::Tilde(3)),
    (&["pageup", "page-up", "pgup"], Base::Tilde(5)),
    (&["pagedown", "page-down", "pgdn"], Base::Tilde(6)),
    (&["f1"], Base::Letter('P')),
    (&["f2"], Base::Letter('Q')),
    (&["f3"], Base::Letter('R')),
    (&["f4"], Base::Letter('S')),
    (&["f5"], Base::Tilde(15)),
    (&["f6"], Base::Tilde(17)),
    (&["f7"], Base::Tilde(18)),
    (&["f8"], Base::Tilde(19)),
    (&["f9"], Base::Tilde(20)),
    (&["f10"], Base::Tilde(21)),
    (&["f11"], Base::Tilde(23)),
    (&["f12"], Base::Tilde(24)),
];

/// On the wire a key is its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    name: String,
    base: Base,
    modifiers: u8,
}

impl FromStr for Key {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        fn look_up<T: Copy>(table: &[(&[&str], T)], word: &str) -> Option<T> {
            Some(table.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(word)))?.1)
        }
        let (mut rest, mut modifiers) = (name, 0);
        while let Some((word, after)) = rest.split_once(['-', '+'])
            && let Some(modifier) = look_up(&MODIFIERS, word)
        {
            (rest, modifiers) = (after, modifiers | modifier);
        }
        let character = rest.parse::<char>().ok().filter(|character| !character.is_control());
        let character = character.map(|typed| if modifiers & CTRL == 0 { typed } else { typed.to_ascii_lowercase() });
        let base = character.map(Base::Char).or_else(|| look_up(&NAMES, rest)).ok_or_else(|| {
            let names: Vec<_> = NAMES.iter().map(|(names, _)| names[0]).take_while(|name| *name != "f1").collect();
            format!("a key is one character, f1 to f12, or {}, after any of ctrl-, alt- and shift-", names.join(", "))
        })?;
        Ok(Self { name: name.to_owned(), base, modifiers })
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.name
    }
}

impl Key {
    pub fn enter() -> Self {
        "enter".parse().expect("it is in the table")
    }

    pub fn encode(&self, modes: &Modes) -> String {
        let (code, is_kitty) = (self.modifiers + 1, modes.keyboard_flags() != 0);
        match (self.base, self.modifiers) {
            // Its usual form would read as a report of the cursor's place.
            (Base::Letter('R'), _) if is_kitty => Self { base: Base::Tilde(13), ..self.clone() }.encode(modes),
            (Base::Letter(letter), 0) if !is_kitty && (letter >= 'P' || modes.is_set(CURSOR_KEYS)) => {
                format!("\x1bO{letter}")
            }
            (Base::Letter(letter), 0) => format!("\x1b[{letter}"),
            (Base::Letter(letter), _) => format!("\x1b[1;{code}{letter}"),
            (Base::Tilde(number), 0) => format!("\x1b[{number}~"),
            (Base::Tilde(number), _) => format!("\x1b[{number};{code}~"),
            (Base::Char(character), _) => self.encode_character(character, modes),
        }
    }

    fn encode_character(&self, character: char, modes: &Modes) -> String {
        const DISAMBIGUATE: u16 = 1;
        const ALL_AS_SEQUENCES: u16 = 8;
        const WITH_TEXT: u16 = 16;
        let (flags, number, code) = (modes.keyboard_flags(), u32::from(character), self.modifiers + 1);
        let is_text = !character.is_control() && self.modifiers & !SHIFT == 0;
        let is_ambiguous = !is_text && (self.modifiers != 0 || character == '\x1b');
        if flags & ALL_AS_SEQUENCES != 0 || (flags & DISAMBIGUATE != 0 && is_ambiguous) {
            // The number is always the unshifted key's.
            let held = self.modifiers | if character.is_ascii_uppercase() { SHIFT } else { 0 };
            let text = if held & SHIFT == 0 { character } else { character.to_ascii_uppercase() };
            return match (u32::from(character.to_ascii_lowercase()), held + 1) {
                (key, code) if is_text && flags & WITH_TEXT != 0 => format!("\x1b[{key};{code};{}u", u32::from(text)),
                (key, 1) => format!("\x1b[{key}u"),
                (key, code) => format!("\x1b[{key};{code}u"),
            };
        }
        let control = |code: u8| char::from(code).to_string();
        let plain = match (character, self.modifiers & !ALT) {
            (_, 0) => character.to_string(),
            ('\t', SHIFT) => "\x1b[Z".to_owned(),
            ('a'..='z', SHIFT) => character.to_ascii_uppercase().to_string(),
            (' ' | '@' | '['..='_' | 'a'..='z', CTRL) => control(character as u8 & 0x1f),
            _ if modes.other_keys() != 0 && !is_text => return format!("\x1b[27;{code};{number}~"),
            ('a'..='z', _) => control(character as u8 & 0x1f),
            ('2', CTRL) => control(0),
            ('3'..='7', CTRL) => control(character as u8 - b'3' + 0x1b),
            ('/', CTRL) => control(0x1f),
            ('8' | '?', CTRL) => control(0x7f),
            ('\x7f', CTRL) => control(0x08),
            _ => character.to_string(),
        };
        if self.modifiers & ALT == 0 { plain } else { format!("\x1b{plain}") }
    }
}

/// Text stays text: it cannot end its own paste.
pub fn paste(text: &[u8], modes: &Modes) -> Vec<u8> {
    const END: &[u8] = b"\x1b[201~";
    if !modes.is_set(BRACKETED_PASTE) {
        return text.to_vec();
    }
    let mut pasted = [b"\x1b[200~", text, END].concat();
    for at in memchr::memmem::find_iter(text, END) {
        pasted[END.len() + at] = b'^';
    }
    pasted
}

#[cfg(test)]
mod tests {
    use super::super::scan::Scanner;
    use super::*;

    fn modes(printed: &str) -> Modes {
        let mut modes = Modes::default();
        Scanner::default().feed(printed.as_bytes(), |token, _| modes.observe(token));
        modes
    }

    #[test]
    fn keys_take_the_form_that_the_program_asked_for() {
        for (name, printed, sent) in [
            ("Enter", "", "\r"),
            ("enter", "\x1b[>1u", "\r"),
            ("enter", "\x1b[>9u", "\x1b[13u"),
            ("shift-enter", "\x1b[>1u", "\x1b[13;2u"),
            ("shift-enter", "\x1b[>4;2m", "\x1b[27;2;13~"),
            ("C-c", "", "\x03"),
            ("Ctrl+C", "\x1b[>1u", "\x1b[99;5u"),
            ("esc", "\x1b[>1u\x1b[<u", "\x1b"),
            ("up", "", "\x1b[A"),
            ("up", "\x1b[?1h", "\x1bOA"),
            ("ctrl-alt-left", "", "\x1b[1;7D"),
            ("shift-tab", "", "\x1b[Z"),
            ("alt--", "", "\x1b-"),
            ("ctrl-/", "", "\x1f"),
            ("ctrl-6", "", "\x1e"),
            ("ctrl-backspace", "", "\x08"),
            ("ctrl-shift-a", "", "\x01"),
            ("shift-f3", "\x1b[>1u", "\x1b[13;2~"),
            ("alt-A", "\x1b[>1u", "\x1b[97;4u"),
            ("A", "\x1b[>25u", "\x1b[97;2;65u"),
            ("page-up", "", "\x1b[5~"),
            ("é", "\x1b[>1u", "é"),
        ] {
            assert_eq!(name.parse::<Key>().unwrap().encode(&modes(printed)), sent, "{name}");
        }
    }

    #[test]
    fn what_is_not_a_key_is_refused() {
        for name in ["", "ctrl-", "hello", "hyper-a", "\x1b", "f13"] {
            assert!(name.parse::<Key>().is_err(), "{name:?}");
        }
    }

    #[test]
    fn text_cannot_end_its_own_paste() {
        assert_eq!(paste(b"a\x1b[201~b", &modes("\x1b[?2004h")), b"\x1b[200~a^[201~b\x1b[201~");
    }
}
