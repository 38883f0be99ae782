//! `seatctl report`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cli::output;
use crate::cli::session::Session;
use crate::model::{Bytes, Moment, Result, Span, Tally, printable};
use crate::protocol::api::{AskReport, ReportReply, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Of the seats that have ended since: a duration such as 7d, or a time such as "2027-01-31 09:00"
    #[arg(long, value_name = "WHEN", default_value = "7d")]
    since: Moment,
}

fn row(tally: &Tally) -> Vec<String> {
    let time = |millis: u64| Span(Duration::from_millis(millis)).to_string();
    let counted = |counts: &BTreeMap<String, u64>| {
        let each: Vec<_> = counts.iter().map(|(what, count)| format!("{} {count}", printable(what))).collect();
        if each.is_empty() { "-".to_owned() } else { each.join(", ") }
    };
    vec![
        printable(&tally.owner),
        tally.runs.to_string(),
        time(tally.run_msec),
        time(tally.cpu_msec),
        tally.memory_peak_bytes.map_or("-".to_owned(), |bytes| Bytes(bytes).to_string()),
        format!("{}, longest {}", tally.waits, time(tally.longest_wait_msec)),
        counted(&tally.limit_hits),
        counted(&tally.failures),
    ]
}

pub fn run(session: &mut Session, args: &Args) -> Result<()> {
    let ReportReply { owners } = session.client.call(&Request::Report(AskReport { since: args.since.0 }))?.parameters;
    if session.json {
        return output::json(&owners);
    }
    output::table(&["OWNER", "RUNS", "TIME", "CPU", "PEAK", "WAITS", "LIMIT HITS", "FAILURES"], owners.iter().map(row))
}
