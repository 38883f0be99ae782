//! What a program says of its own state, with OSC 7501.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::scan::Token;
use crate::model::{Activity, Report};

const LONGEST_MESSAGE: usize = 512;

fn field<'a>(body: &'a [u8], name: &str) -> Option<&'a [u8]> {
    body.split(|&byte| byte == b':').find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

fn message(encoded: &[u8]) -> Option<String> {
    let bytes = STANDARD_NO_PAD.decode(encoded.split(|&byte| byte == b'=').next()?).ok()?;
    Some(String::from_utf8_lossy(&bytes).chars().take(LONGEST_MESSAGE).collect())
}

/// Returns whether `token` was a report.
#[inline]
pub fn observe(report: &mut Option<Report>, token: Token<'_>) -> bool {
    match token {
        // One with an `id` is about a part of the program's work.
        Token::Osc(7501, body) if field(body, "id").is_none() => {
            let activity = match field(body, "state") {
                Some(b"working") => Some(Activity::Working),
                Some(b"idle") => Some(Activity::Idle),
                Some(b"blocked") => Some(Activity::Blocked),
                Some(b"done" | b"error") => Some(Activity::Done),
                Some(b"clear") => None,
                _ => return false,
            };
            *report = activity.map(|activity| Report { activity, message: field(body, "msg").and_then(message) });
            true
        }
        // A shell's prompt, or a reset: the program that reported is gone.
        Token::Osc(133, [b'A', ..]) | Token::Escape(b"c") => {
            report.take_if(|report| report.activity != Activity::Done);
            false
        }
        _ => false,
    }
}
