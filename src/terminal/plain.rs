//! Output as plain lines: what was written over is gone, and so is every control code but the tab.

use unicode_width::UnicodeWidthChar;

use super::scan::{Csi, Scanner, Token};

/// A longer line is given out in pieces.
const LONGEST_LINE: usize = 16 << 10;
const WIDEST_MOVE: usize = 1000;

/// Stands for the right half of a wide character.
const TAIL: char = char::MAX;

#[derive(Default)]
pub struct Plain {
    scanner: Scanner,
    line: Line,
}

#[derive(Default)]
struct Line {
    /// All of the line, in place of `text`, while it is only ASCII that was appended. Most lines are.
    simple: String,
    text: Vec<char>,
    column: usize,
    /// The start of the line as it was when [`Plain::flush`] gave that out.
    given: Vec<char>,
}

impl Plain {
    /// Appends each line that `bytes` finish.
    pub fn feed(&mut self, bytes: &[u8], out: &mut String) {
        self.scanner.feed(bytes, |token, _| self.line.apply(token, out));
    }

    /// The line that is not finished.
    pub fn unfinished(&self) -> String {
        self.line.simple.chars().chain(self.line.text.iter().copied().filter(|&shown| shown != TAIL)).collect()
    }

    /// Appends what is new of the unfinished line. Unless this is the `last` call, a line that has
    /// been written over waits for its end.
    pub fn flush(&mut self, last: bool, out: &mut String) {
        self.line.spell_out();
        if last || self.line.text.starts_with(&self.line.given) {
            self.line.give(out);
            self.line.given.clone_from(&self.line.text);
        }
    }
}

impl Line {
    fn spell_out(&mut self) {
        self.text.extend(self.simple.drain(..));
    }

    fn give(&mut self, out: &mut String) {
        let rest = self.text.strip_prefix(&self.given[..]).unwrap_or_else(|| {
            out.push('\n');
            &self.text
        });
        out.extend(rest.iter().filter(|&&shown| shown != TAIL));
    }

    fn finish(&mut self, end: &str, out: &mut String) {
        self.give(out);
        out.push_str(&self.simple);
        out.push_str(end);
        self.simple.clear();
        self.text.clear();
        self.given.clear();
        self.column = 0;
    }

    fn write(&mut self, character: char, out: &mut String) {
        self.spell_out();
        if self.column >= LONGEST_LINE {
            self.finish("", out);
        }
        match self.text.get_mut(self.column) {
            Some(slot) => *slot = character,
            None => {
                self.text.resize(self.column, ' ');
                self.text.push(character);
            }
        }
        self.column += 1;
    }

    fn apply(&mut self, token: Token<'_>, out: &mut String) {
        let appends = self.text.is_empty()
            && self.given.is_empty()
            && self.column == self.simple.len()
            && self.column < LONGEST_LINE;
        match token {
            Token::Text(text) if appends && text.is_ascii() => {
                self.simple += str::from_utf8(text).unwrap_or_default();
                self.column = self.simple.len();
            }
            Token::Text(text) => {
                let text = String::from_utf8_lossy(text);
                for (shown, width) in text.chars().filter_map(|shown| Some((shown, shown.width()?))) {
                    [shown, TAIL].into_iter().take(width.max(1)).for_each(|half| self.write(half, out));
                }
            }
            Token::Control(b'\t') => self.write('\t', out),
            Token::Control(b'\n') | Token::Escape(b"D" | b"E") => self.finish("\n", out),
            Token::Control(b'\r') => self.column = 0,
            Token::Control(b'\x08') => self.column = self.column.saturating_sub(1),
            Token::Csi(Csi { last: b'm', .. }) => {}
            Token::Csi(csi @ Csi { marker: None, intermediate: None, .. }) => self.control_sequence(csi, out),
            _ => {}
        }
    }

    fn control_sequence(&mut self, csi: Csi<'_>, out: &mut String) {
        self.spell_out();
        let count = || csi.count(0).min(WIDEST_MOVE);
        let (column, length) = (self.column, self.text.len());
        let ahead = |count: usize| column.min(length)..(column + count).min(length);
        match csi.last {
            b'C' => self.column += count(),
            b'D' => self.column = self.column.saturating_sub(count()),
            b'G' => self.column = count() - 1,
            b'P' => drop(self.text.drain(ahead(count()))),
            b'X' => self.text[ahead(count())].fill(' '),
            b'@' if length < LONGEST_LINE => drop(self.text.splice(ahead(0), vec![' '; count()])),
            b'K' if csi.get(0) == 0 => self.text.truncate(self.column),
            b'K' if csi.get(0) == 2 => self.text.clear(),
            // A full-screen program has no lines, so each place that it writes to becomes one.
            b'A' | b'B' | b'E' | b'F' | b'H' | b'd' | b'f' => {
                self.finish(if self.text.is_empty() && self.given.is_empty() { "" } else { "\n" }, out);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(pieces: &[impl AsRef<[u8]>]) -> String {
        let (mut plain, mut out) = (Plain::default(), String::new());
        for piece in pieces {
            plain.feed(piece.as_ref(), &mut out);
            plain.flush(false, &mut out);
        }
        plain.flush(true, &mut out);
        out
    }

    #[test]
    fn lines_read_as_they_were_shown() {
        for (printed, read) in [
            (&["\x1b[1;31mred\x1b[m\r\n\x1b]0;title\x07\tend"][..], "red\n\tend"),
            (&["10%\r55%\r\x1b[Kok\r\n"], "ok\n"),
            (&["one\x1b[1Ctwo\x1b[5;1Hthree"], "one two\nthree"),
            (&["echo keep-this\r\x1b[5C\x1b[5P\x1b[2@XY\n"], "echo XYthis\n"),
            (&["日本語\x08\x08\x1b[K!"], "日本!"),
            (&["$ ", "ls", "\r\n"], "$ ls\n"),
            (&["10%", "\r55%", "\r99%\n"], "10%\n99%\n"),
        ] {
            assert_eq!(plain(printed), read);
        }
    }

    #[test]
    fn a_line_of_any_length_is_whole() {
        let line = "é".repeat(3 * LONGEST_LINE) + "\n";
        assert_eq!(plain(&[&line.replace('\n', "\r\n")]), line);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_control_code_gets_through(pieces: Vec<Vec<u8>>) {
            prop_assert!(!plain(&pieces).contains(|shown: char| shown.is_control() && !"\t\n".contains(shown)));
        }
    }
}
