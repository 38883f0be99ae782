//! Rebuilding the ledger, at the doctor's word.
//!
//! A keeper is its owner's to command, so its word cannot say whose UID a seat has. Each living
//! seat's record therefore has a copy in the runtime folder, which only the authority can write.

use std::fs;

use jiff::Timestamp;

use super::ledger::{Ledger, Record};
use crate::config::Places;
use crate::durable;
use crate::model::{Context, Event, Result};

pub fn keep_copy(places: &Places, record: &Record) {
    let json = serde_json::to_vec(record).expect("a record is plain data");
    let _ = fs::write(places.record_copy(&record.seat.generation), json);
}

fn copies(places: &Places) -> impl Iterator<Item = Record> {
    let files = fs::read_dir(places.record_copies()).into_iter().flatten().flatten();
    files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok())
}

/// Returns what was done, if a rebuild was asked for. One that is cut short is done again.
pub fn if_asked(places: &Places) -> Result<Option<String>> {
    if !places.rebuild_marker().exists() {
        return Ok(None);
    }
    let (path, cannot) = (places.ledger(), || "cannot rebuild the ledger".to_owned());
    let work = tempfile::tempdir_in(places.trash()).with_context(cannot)?;
    let parked = path.with_added_extension(Timestamp::now().strftime("parked-%Y%m%dT%H%M%S%.3fZ").to_string());
    // SQLite changes a file that it opens, so it gets a copy.
    let (damaged, new) = (work.path().join("old"), work.path().join("new"));
    let with = |file: &std::path::Path, suffix: &str| {
        [file.as_os_str(), suffix.as_ref()].into_iter().collect::<std::ffi::OsString>()
    };
    for suffix in ["", "-wal"].into_iter().filter(|suffix| fs::metadata(with(&path, suffix)).is_ok()) {
        fs::copy(with(&path, suffix), with(&damaged, suffix))
            .and_then(|_| fs::hard_link(with(&path, suffix), with(&parked, suffix)))
            .with_context(cannot)?;
    }

    let mut records = Ledger::salvage(&damaged);
    let salvaged = records.len();
    let has_ended: std::collections::HashSet<_> = records
        .iter()
        .filter(|record| record.seat.state.has_ended())
        .map(|record| record.seat.generation.clone())
        .collect();
    records.extend(copies(places).filter(|copy| !has_ended.contains(&copy.seat.generation)));
    let living = records.len() - salvaged;
    records.sort_by_key(|record| record.seat.created_at);
    let ledger = Ledger::open(&new)?;
    ledger.together(|| records.iter().try_for_each(|record| ledger.save(record)))?;
    ledger.start_events_anew(&Event::new("ledger-parked", None, format!("the old ledger is {}", parked.display())))?;
    // Closing the last connection leaves the whole ledger in one file.
    drop(ledger);

    for suffix in ["-wal", "-shm"] {
        let _ = fs::remove_file(with(&path, suffix));
    }
    fs::rename(&new, &path)
        .and_then(|()| durable::sync_name(&path))
        .and_then(|()| fs::remove_file(places.rebuild_marker()))
        .with_context(cannot)?;
    Ok(Some(format!(
        "from {salvaged} readable records and {living} living seats; the old file is {}",
        parked.display()
    )))
}
