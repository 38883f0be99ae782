//! A seat's screen at one moment.

use serde::{Deserialize, Serialize};

use super::Size;

/// Counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub row: u16,
    pub column: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    #[serde(flatten)]
    pub size: Size,
    pub cursor: Position,
    pub cursor_visible: bool,
    pub alternate: bool,
    pub title: Option<String>,
    /// The last `seat send`, for an ended seat's screen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<jiff::Timestamp>,
    /// One for each row.
    pub lines: Vec<String>,
    /// Whether each row's text goes on in the next.
    pub wraps: Vec<bool>,
    /// The lines with their colours and links.
    pub ansi: Vec<String>,
}

impl Picture {
    /// The text, with wrapped rows joined.
    pub fn text(&self) -> String {
        self.lines
            .iter()
            .zip(&self.wraps)
            .flat_map(|(line, &wraps)| [line.as_str(), if wraps { "" } else { "\n" }])
            .collect()
    }
}
