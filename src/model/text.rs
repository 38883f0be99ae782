//! Text on its way to a person's terminal.

use serde::Serialize;

/// Spells out whatever a terminal would act on instead of showing.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn seats(count: impl Into<u64>) -> String {
    match count.into() {
        1 => "1 seat".to_owned(),
        count => format!("{count} seats"),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// An enum's variant as the wire spells it, so that people and scripts see the same word.
pub fn word(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(word)) => word,
        _ => unreachable!("only variants without fields are words"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_are_spelt_out_and_letters_are_not() {
        assert_eq!(printable("é\x1b[2J\u{9b}\n\u{202e}界"), "é\\u{1b}[2J\\u{9b}\\n\\u{202e}界");
    }
}
