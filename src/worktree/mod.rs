//! Checkouts: making one for a seat, importing its branch, and clearing old ones away.
//!
//! This runs as the owner. git never runs in a git folder that a seat may have written, except to
//! read and write refs; all else happens in a [`shadow`] of it.
#![forbid(unsafe_code)]

mod checkout;
mod create;
mod files;
mod furnish;
mod git;
mod harvest;
mod import;
mod land;
mod merged;
pub mod reap;
mod remote;
mod repository;
mod restore;
mod salvage;
mod shadow;
pub mod survey;

pub use checkout::Checkout;
pub use create::{Wanted, foresee, prepare};
pub use harvest::read_mail;
pub use land::{Merged, some_of};
pub use repository::Repository;
pub use salvage::Salvage;
