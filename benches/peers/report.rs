//! Taking turns, and printing the figures.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Its multiples spread evenly, and never repeat.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

/// A name, and a way to take one measurement.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> f64);

pub fn milliseconds(act: impl FnOnce()) -> f64 {
    let start = Instant::now();
    act();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn time(mut command: Command) -> f64 {
    let mut ran = None;
    let time = milliseconds(|| ran = command.stdin(Stdio::null()).output().ok());
    assert!(ran.as_ref().is_some_and(|ran| ran.status.success()), "{command:?}: {ran:?}");
    time
}

/// Measures each contender in turn, with about `gap` of rest before each, and prints each median as a
/// ratio to the first contender's. The first round only warms up.
pub fn compare(title: &str, rounds: usize, gap: Duration, contenders: &mut [Contender<'_>]) {
    let mut samples = vec![Vec::new(); contenders.len()];
    let mut shares = (0..).map(|turn: u32| 0.75 + (f64::from(turn) * GOLDEN_RATIO).fract() / 2.0);
    for round in 0..=rounds {
        for ((_, measure), samples) in contenders.iter_mut().zip(&mut samples) {
            // A fixed gap would keep each contender in step with the kernel's periodic work.
            std::thread::sleep(gap.mul_f64(shares.next().unwrap()));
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
