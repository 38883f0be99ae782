//! Settings, and where seat keeps things.
#![forbid(unsafe_code)]

mod admission;
pub mod edit;
mod places;
mod profile;
mod repository;
mod settings;
mod tasks;

pub use admission::{Admission, host_memory};
pub use places::{Places, owner_settings_file, tasks_folder, worktrees_folder};
pub use profile::Profile;
pub use repository::RepositorySettings;
pub use settings::{Access, Settings, UidRange};
pub use tasks::TaskSettings;
