//! The point after each mutation, where the host tests break an install. No release build has it.

use crate::model::Result;

#[cfg(not(all(feature = "host-tests", debug_assertions)))]
pub fn after(_mutation: &str) -> Result<()> {
    Ok(())
}

/// `SEAT_FAULT` is `fail`, `kill` or `stop`, a colon, and the mutation's number or the end of its name.
#[cfg(all(feature = "host-tests", debug_assertions))]
pub fn after(mutation: &str) -> Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    use crate::model::{Code, Context, Error};

    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let (number, fault) = (COUNT.fetch_add(1, Ordering::Relaxed), std::env::var("SEAT_FAULT").unwrap_or_default());
    let is_due = |at: &str| at.parse().map_or(mutation.ends_with(at), |at: usize| at == number);
    let Some((kind, _)) = fault.split_once(':').filter(|(_, at)| is_due(at)) else { return Ok(()) };
    eprintln!("a fault was injected after: {mutation}");
    match kind {
        "kill" => kill_process(getpid(), Signal::KILL).context("kill"),
        "stop" => kill_process(getpid(), Signal::STOP).context("stop"),
        _ => Err(Error::new(Code::System, "an injected failure")),
    }
}
