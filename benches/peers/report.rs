//! Taking turns, and printing the figures.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::Run;

/// A name, and a way to take one measurement.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> f64);

pub fn milliseconds(act: impl FnOnce()) -> f64 {
    let start = Instant::now();
    act();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn time(mut command: Command) -> f64 {
    milliseconds(|| drop(command.succeeds()))
}

/// Measures each contender in turn, with `gap` of rest before each, and prints each median as a
/// ratio to the first contender's. The first round only warms up.
pub fn compare(title: &str, rounds: usize, gap: Duration, contenders: &mut [Contender<'_>]) {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for ((_, measure), samples) in contenders.iter_mut().zip(&mut samples) {
            // A fixed gap would keep each contender in step with the kernel's tick.
            std::thread::sleep(gap + gap.mul_f64((round * 37 % 100) as f64 / 1000.0));
            samples.extend(Some(measure()).filter(|_| round > 0));
        }
    }
    samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    println!("\n{title}, {rounds} rounds\n{:44} {:>10} {:>10} {:>8}", "", "median", "p95", "ratio");
    for ((name, _), own) in contenders.iter().zip(&samples) {
        let median = own[rounds / 2];
        println!("{name:44} {median:10.2} {:10.2} {:8.2}", own[rounds * 95 / 100], median / samples[0][rounds / 2]);
    }
}
