//! Installing, upgrading and removing seat, each as a transaction.
//!
//! A version is a read-only folder named by the hash of its manifest. Commands and units are links
//! that lead through the link `active`, so one rename switches all of them.

#![forbid(unsafe_code)]

mod archive;
mod checked;
mod disk;
mod fault;
#[path = "../../installer/files.rs"]
mod files;
mod layout;
mod service;
mod switch;
mod transaction;
mod tree;
mod versions;

pub use archive::unpack;
pub use files::Derived;
pub use layout::{Layout, PACKAGED_PROGRAM, is_packaged};
pub use service::Systemctl;
pub use transaction::Installer;
pub use tree::Tree;
pub use versions::Version;
