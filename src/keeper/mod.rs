//! The processes that stand between the authority and a program.
//!
//! The [`spawner`] forks a [`worker`] for each launch. The worker forks the seat's [`init`], makes
//! what only root can make, drops privilege, and goes on as the seat's keeper in [`serve`].
#![forbid(unsafe_code)]

mod after_end;
mod client;
mod display;
mod gateway;
mod init;
mod input;
mod log;
mod notifier;
mod plan;
mod program;
mod receipt;
mod serve;
mod signs;
pub mod spawner;
mod start;
mod streams;
mod sweeper;
mod worker;

pub use init::Ends;
pub use notifier::Notification;
pub use plan::{Order, Plan, Report, Spawn, USERDB};
pub use receipt::read as read_receipt;
pub use streams::set_size;
pub use sweeper::Sweep;
