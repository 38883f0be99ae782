//! Cuts a terminal's byte stream into whole tokens, in bounded memory.
//!
//! Each token comes with its place in the stream, so that the stream can be passed on byte for
//! byte with a query left out, and so that a client can join it between two tokens.

use std::borrow::Cow;
use std::ops::Range;

pub const ESC: u8 = 0x1b;
pub const BEL: u8 = 0x07;
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;

/// A longer sequence is passed on as it comes, and not understood.
const LONGEST: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    /// No control codes, and no character cut short. It need not be valid UTF-8.
    Text(&'a [u8]),
    Control(u8),
    /// Any run of text, colours, and control codes that leave no mode changed. Only from [`Scanner::of_flows`].
    Flow(&'a [u8]),
    /// What follows the `ESC`.
    Escape(&'a [u8]),
    Csi(Csi<'a>),
    /// An operating system command: its number, and what follows the semicolon.
    Osc(u16, &'a [u8]),
    Dcs(&'a [u8]),
    Apc(&'a [u8]),
    Other,
}

/// `ESC [`, an optional marker such as `?`, parameters, an optional intermediate, and a last byte.
#[derive(Clone, Copy, Debug)]
pub struct Csi<'a> {
    pub marker: Option<u8>,
    pub parameters: &'a [u8],
    pub intermediate: Option<u8>,
    pub last: u8,
}

/// The number that `digits` start with, or 0.
pub fn number(digits: &[u8]) -> u16 {
    let digits = digits.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |sum: u16, digit| sum.saturating_mul(10).saturating_add(u16::from(digit - b'0')))
}

impl<'a> Csi<'a> {
    pub fn fields(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.parameters.split(|&byte| byte == b';')
    }

    pub fn numbers(&self) -> impl Iterator<Item = u16> + use<'a> {
        self.fields().map(number)
    }

    /// A parameter that is left out is 0.
    pub fn get(&self, index: usize) -> u16 {
        self.numbers().nth(index).unwrap_or(0)
    }

    /// A parameter that is left out, or 0, is 1.
    pub fn count(&self, index: usize) -> usize {
        self.get(index).max(1).into()
    }

    pub fn form(&self) -> (Option<u8>, Option<u8>, u8) {
        (self.marker, self.intermediate, self.last)
    }
}

/// Looks at 16 bytes at a time, in a form that the compiler turns into vector instructions.
#[inline(always)]
fn first_control(bytes: &[u8]) -> Option<usize> {
    let (blocks, rest) = bytes.as_chunks::<16>();
    let in_blocks = blocks.iter().enumerate().find_map(|(index, block)| {
        let found = u128::from_le_bytes(block.map(|byte| u8::from(byte < 0x20) | u8::from(byte == 0x7f)));
        (found != 0).then(|| 16 * index + found.trailing_zeros() as usize / 8)
    });
    in_blocks.or_else(|| Some(16 * blocks.len() + rest.iter().position(u8::is_ascii_control)?))
}

/// The length without a last character that is cut short.
fn whole_length(bytes: &[u8]) -> usize {
    let is_cut_short = |&at: &usize| bytes[at].leading_ones() as usize > (bytes.len() - at).max(1);
    let last_start = (0..bytes.len()).rev().take(3).find(|&at| bytes[at].leading_ones() != 1);
    last_start.filter(is_cut_short).unwrap_or(bytes.len())
}

#[inline(always)]
fn text(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    let length = first_control(bytes).unwrap_or_else(|| whole_length(bytes));
    (length > 0).then(|| (Token::Text(&bytes[..length]), length))
}

fn flow(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    let ends_it = |&at: &usize| {
        let [ESC, b'[', rest @ ..] = &bytes[at..bytes.len().min(at + LONGEST)] else { return true };
        rest.iter().find(|byte| !matches!(byte, b'0'..=b';')) != Some(&b'm')
    };
    let length =
        memchr::memchr3_iter(ESC, SHIFT_OUT, SHIFT_IN, bytes).find(ends_it).unwrap_or_else(|| whole_length(bytes));
    (length > 0).then(|| (Token::Flow(&bytes[..length]), length))
}

#[inline(always)]
fn control_sequence(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    let end = 2 + bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte))?;
    let (body, last) = (&bytes[2..end], bytes[end]);
    if !(0x40..0x7f).contains(&last) {
        return Some((Token::Other, end));
    }
    let marker = body.first().copied().filter(|&byte| byte >= b'<');
    let intermediate = body.last().copied().filter(|&byte| byte < b'0');
    let parameters = &body[usize::from(marker.is_some())..body.len() - usize::from(intermediate.is_some())];
    Some((Token::Csi(Csi { marker, parameters, intermediate, last }), end + 1))
}

fn is_string(kind: u8) -> bool {
    matches!(kind, b']' | b'P' | b'_' | b'^' | b'X' | b'k')
}

fn string_end(kind: u8, bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|&byte| matches!(byte, ESC | CAN | SUB) || (byte == BEL && kind == b']'))
}

fn string(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    let end = 2 + string_end(bytes[1], &bytes[2..])?;
    let length = match bytes[end] {
        BEL => end + 1,
        ESC if *bytes.get(end + 1)? == b'\\' => end + 2,
        _ => return Some((Token::Other, end)),
    };
    let body = &bytes[2..end];
    let token = match bytes[1] {
        b']' if body.first().is_some_and(u8::is_ascii_digit) => {
            Token::Osc(number(body), body.splitn(2, |&byte| byte == b';').nth(1).unwrap_or_default())
        }
        b'P' => Token::Dcs(body),
        b'_' => Token::Apc(body),
        _ => Token::Other,
    };
    Some((token, length))
}

/// The sequence that `bytes` start with, and its length, if all of it is there.
#[inline(always)]
pub fn sequence(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    match *bytes.get(1)? {
        b'[' => control_sequence(bytes),
        kind if is_string(kind) => string(bytes),
        _ => {
            let end = 1 + bytes[1..].iter().position(|byte| !(0x20..0x30).contains(byte))?;
            let is_whole = (0x30..0x7f).contains(&bytes[end]);
            Some(if is_whole { (Token::Escape(&bytes[1..=end]), end + 1) } else { (Token::Other, end) })
        }
    }
}

#[derive(Default)]
pub struct Scanner {
    /// The start of a token.
    pending: Vec<u8>,
    /// The kind of the string that is being passed on as it comes.
    overlong: Option<u8>,
    gives_flows: bool,
}

impl Scanner {
    /// One for a reader that can pass over most of what programs print.
    pub fn of_flows() -> Self {
        Self { gives_flows: true, ..Self::default() }
    }

    /// Visits each token that `bytes` complete. Returns those tokens' bytes, which the ranges index.
    pub fn feed<'a>(&mut self, bytes: &'a [u8], mut visit: impl FnMut(Token<'_>, Range<usize>)) -> Cow<'a, [u8]> {
        let mut stream = Cow::Borrowed(bytes);
        if !self.pending.is_empty() {
            stream = [&self.pending, bytes].concat().into();
        }
        let mut at = 0;
        while let Some((token, length)) = self.next(&stream[at..]) {
            visit(token, at..at + length);
            at += length;
        }
        self.pending.clear();
        self.pending.extend_from_slice(&stream[at..]);
        match &mut stream {
            Cow::Borrowed(whole) => *whole = &whole[..at],
            Cow::Owned(whole) => whole.truncate(at),
        }
        stream
    }

    #[inline(always)]
    fn next<'a>(&mut self, bytes: &'a [u8]) -> Option<(Token<'a>, usize)> {
        let &first = bytes.first()?;
        if let Some(kind) = self.overlong {
            let end = string_end(kind, bytes);
            self.overlong.take_if(|_| end.is_some());
            return Some((Token::Other, end.unwrap_or(bytes.len())));
        }
        if self.gives_flows
            && let Some(flow) = flow(bytes)
        {
            return Some(flow);
        }
        match first {
            ESC => sequence(&bytes[..bytes.len().min(LONGEST)]).or_else(|| {
                bytes.get(LONGEST - 1)?;
                self.overlong = Some(bytes[1]).filter(|&kind| is_string(kind));
                // The last byte may be the start of the terminator.
                Some((Token::Other, LONGEST - 1))
            }),
            _ if first.is_ascii_control() => Some((Token::Control(first), 1)),
            _ => text(bytes),
        }
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    pub fn is_inside_a_sequence(&self) -> bool {
        self.overlong.is_some() || self.pending.first() == Some(&ESC)
    }

    /// What makes a terminal that joins the stream here pass over the rest of an overlong string.
    pub fn lead_in(&self) -> &'static str {
        match self.overlong {
            Some(b']') => "\x1b]65535;",
            Some(_) => "\x1b^",
            None => "",
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_string_that_never_ends_is_passed_on_and_not_kept() {
        let mut scanner = Scanner::default();
        let mut passed = scanner.feed(b"\x1b]52;c;", |_, _| {}).len();
        for _ in 0..1000 {
            passed += scanner.feed(&[b'x'; 1000], |token, _| assert!(matches!(token, Token::Other))).len();
            assert!(scanner.pending.len() < LONGEST);
        }
        assert_eq!(passed, 7 + 1_000_000);
        let mut text = Vec::new();
        scanner.feed(b"\x07after", |token, _| {
            if let Token::Text(bytes) = token {
                text.extend_from_slice(bytes);
            }
        });
        assert_eq!(text, b"after");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_byte_is_passed_on_once_and_in_order(pieces: Vec<Vec<u8>>) {
            let mut scanner = Scanner::default();
            let mut passed: Vec<u8> = pieces.iter().flat_map(|piece| scanner.feed(piece, |_, _| {}).into_owned()).collect();
            passed.extend(scanner.pending);
            prop_assert_eq!(passed, pieces.concat());
        }
    }
}
