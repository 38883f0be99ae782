//! seat beside its peers, interleaved in one run. `benches/run` runs this in the test host.

mod calls;
mod launch;
mod network;
mod queue;
mod report;
mod scale;
#[allow(dead_code, unused_imports, reason = "the host tests use the rest")]
#[path = "../../tests/host/support/mod.rs"]
mod support;
mod tasks;
mod terminal;
mod worktree;

const BENCHMARKS: &[(&str, fn())] = &[
    ("launch", launch::first_output),
    ("commands", launch::commands),
    ("burst", scale::burst),
    ("events", scale::events),
    ("tasks", tasks::sweep),
    ("proxy", network::proxy),
    ("remote", network::remote),
    ("crowd", scale::crowd),
    ("flood", terminal::flood),
    ("gigabyte", terminal::gigabyte),
    ("echo", terminal::echo),
    ("idle", terminal::idle),
    ("scripting", terminal::scripting),
    ("worktree", worktree::make_and_sweep),
    ("queue", queue::join),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    for (name, benchmark) in
        BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name))
    {
        if wanted.len() == 1 {
            support::install();
            benchmark();
        } else {
            // A heap that one benchmark has grown would slow every fork of the next.
            assert!(std::process::Command::new("/proc/self/exe").arg(name).status().unwrap().success());
        }
    }
}
