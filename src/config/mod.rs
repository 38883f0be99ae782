//! Settings, and where seat keeps things.
#![forbid(unsafe_code)]

mod admission;
pub mod edit;
mod places;
mod settings;

pub use admission::{Admission, host_memory};
pub use places::{Mode, Places, owner_settings_file};
pub use settings::{Access, Settings, UidRange};
