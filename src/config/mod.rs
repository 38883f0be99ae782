//! Settings, and where seat keeps things.
#![forbid(unsafe_code)]

mod places;
mod settings;

pub use places::{Mode, Places, owner_settings_file};
pub use settings::{Access, Settings, UidRange};
