//! Finds the detach key in what a person types, in whichever form the program asked keys to take.

use std::time::Duration;

use crate::model::ControlKey;

const ESCAPE: u8 = 0x1b;
const LONGEST_SEQUENCE: usize = 40;

pub struct DetachWatch {
    key: ControlKey,
    /// The escape sequence that is being typed.
    sequence: Vec<u8>,
    /// How much of it has been let through already.
    released: usize,
    in_paste: bool,
}

impl DetachWatch {
    pub fn new(key: ControlKey) -> Self {
        Self { key, sequence: Vec::new(), released: 0, in_paste: false }
    }

    /// Appends to `passed` what the program should get. Returns true at the detach key, and drops
    /// that and all after it.
    pub fn feed(&mut self, typed: &[u8], passed: &mut Vec<u8>) -> bool {
        for &byte in typed {
            let continues = match self.sequence.len() {
                0 | LONGEST_SEQUENCE => false,
                1 => byte == b'[',
                _ => (0x30..=0x7e).contains(&byte),
            };
            if continues {
                self.sequence.push(byte);
                if self.sequence.len() == 2 || byte < 0x40 {
                    continue;
                }
                match &self.sequence[2..] {
                    b"200~" => self.in_paste = true,
                    b"201~" => self.in_paste = false,
                    body if !self.in_paste && self.is_key(body) => return true,
                    _ => {}
                }
            }
            self.release(passed);
            self.sequence.clear();
            self.released = 0;
            match byte {
                _ if continues => {}
                ESCAPE => self.sequence.push(byte),
                _ if byte == self.key.byte() && !self.in_paste => return true,
                _ => passed.push(byte),
            }
        }
        false
    }

    /// How long to wait for the rest of a sequence before calling [`Self::release`]. The Escape key
    /// looks like the start of one, so that gets little.
    pub fn patience(&self) -> Option<Duration> {
        (self.released < self.sequence.len())
            .then(|| Duration::from_millis(if self.sequence.len() > 2 { 500 } else { 10 }))
    }

    /// Lets through what was held back. The key is still found if the rest comes later.
    pub fn release(&mut self, passed: &mut Vec<u8>) {
        passed.extend_from_slice(&self.sequence[self.released..]);
        self.released = self.sequence.len();
    }

    /// `body` is a control sequence after its `ESC [`.
    fn is_key(&self, body: &[u8]) -> bool {
        const CTRL: u32 = 4;
        const SHIFT_AND_LOCKS: u32 = 1 | 64 | 128;
        const RELEASE: u32 = 3;
        let Some((last, parameters)) = body.split_last() else { return false };
        let fields: Vec<Vec<u32>> = String::from_utf8_lossy(parameters)
            .split(';')
            .map(|field| field.split(':').map(|number| number.parse().unwrap_or(0)).collect())
            .collect();
        let (codes, modifiers) = match (last, &fields[..]) {
            (b'u', [codes, modifiers, ..]) => (codes, modifiers),
            (b'~', [marker, modifiers, codes]) if marker[..] == [27] => (codes, modifiers),
            _ => return false,
        };
        modifiers[0].saturating_sub(1) & !SHIFT_AND_LOCKS == CTRL
            && modifiers.get(1) != Some(&RELEASE)
            && codes.iter().any(|&code| self.key.is_typed_as(code))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn watch(pieces: &[&[u8]]) -> (bool, Vec<u8>) {
        let (mut watch, mut passed) = (DetachWatch::new(ControlKey::default()), Vec::new());
        let detached = pieces.iter().any(|piece| watch.feed(piece, &mut passed));
        if !detached {
            watch.release(&mut passed);
        }
        (detached, passed)
    }

    const FORMS: [&[u8]; 6] =
        [b"\x1e", b"\x1b[54;5u", b"\x1b[54:94;6u", b"\x1b[54;134:1u", b"\x1b[27;6;94~", b"\x1b[27;5;54~"];

    #[test]
    fn every_form_of_the_key_detaches_wherever_it_is_split() {
        for form in FORMS {
            for split in 0..form.len() {
                assert_eq!(watch(&[b"ab", &form[..split], &form[split..], b"cd"]), (true, b"ab".to_vec()), "{form:?}");
            }
        }
    }

    #[test]
    fn no_form_detaches_inside_a_paste() {
        let paste = [b"\x1b[200~", &FORMS.concat()[..], b"\x1b[201~"].concat();
        assert_eq!(watch(&[&paste]), (false, paste.clone()));
        assert_eq!(watch(&[&paste, b"\x1e"]), (true, paste));
    }

    #[test]
    fn similar_keys_do_not_detach() {
        for key in
            [&b"\x1b[54u"[..], b"\x1b[54;2u", b"\x1b[54;7u", b"\x1b[54;5:3u", b"\x1b[55;5u", b"\x1b[15;5~", b"\x1b[?5u"]
        {
            assert_eq!(watch(&[key]), (false, key.to_vec()));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn all_else_passes_unchanged(pieces in prop::collection::vec("[\x1b\\[0-3;:u~Aé]{0,30}", 0..8)) {
            let pieces: Vec<_> = pieces.iter().map(String::as_bytes).collect();
            prop_assert_eq!(watch(&pieces), (false, pieces.concat()));
        }
    }
}
