//! The record of every seat, in SQLite.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::confine::Credentials;
use crate::model::{Code, Error, Event, Generation, Name, Result, Seat, Spec};

const MOST_EVENTS: i64 = 200_000;

/// One life of a seat. Releases only ever add optional fields to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub seat: Seat,
    pub spec: Spec,
    pub boot_id: String,
    /// Whether this or an earlier generation of the name worked in its private home.
    pub home_was_workplace: bool,
    /// For a launch that waits with no client.
    pub queued: Option<Queued>,
    /// The rights that it was launched with, for its notifications to run with.
    pub credentials: Option<Credentials>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Queued {
    pub priority: i32,
    pub deadline: Timestamp,
    pub bytes: usize,
}

pub struct Ledger {
    connection: Connection,
    path: PathBuf,
}

fn damaged(message: String) -> Error {
    Error::new(Code::LedgerDamaged, message).hint("`seatctl doctor --repair` rebuilds it; seats run on meanwhile")
}

fn newer(path: &Path) -> Error {
    Error::new(Code::System, format!("the ledger {} is from a newer release", path.display()))
        .hint("run that release; the ledger as it was before is beside it, as ledger.sqlite.format-N")
}

/// Reads every page and every record, and changes nothing. Returns how many records there are.
pub fn check(path: &Path) -> Result<usize> {
    if !path.exists() {
        return Ok(0);
    }
    let failed = |cause| failure(path, &cause);
    let ledger = Ledger::open_to_read(path)?;
    let connection = &ledger.connection;
    if !schema::is_usable(connection).map_err(failed)? {
        return Err(newer(path));
    }
    let verdict: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)).map_err(failed)?;
    if verdict != "ok" {
        return Err(damaged(format!("the ledger {} is damaged: {verdict}", path.display())));
    }
    let mut count = 0;
    ledger.scan("", [], |_: Record| count += 1).map(|()| count).map_err(|error| damaged(error.message))
}

fn failure(path: &Path, cause: &rusqlite::Error) -> Error {
    let message = format!("cannot use the ledger {}: {cause}", path.display());
    let is_full = rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_bavail == 0);
    match cause.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => Error::disk_full(message),
        Some(rusqlite::ErrorCode::SystemIoFailure | rusqlite::ErrorCode::CannotOpen) if is_full => {
            Error::disk_full(message)
        }
        Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => damaged(message),
        None if matches!(cause, rusqlite::Error::FromSqlConversionFailure(..)) => damaged(message),
        _ => Error::new(Code::System, message),
    }
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| failure(path, &cause);
        let mut connection = Connection::open(path).map_err(failed)?;
        if !schema::is_usable(&connection).map_err(failed)? {
            return Err(newer(path));
        }
        // A commit survives a crash of the authority at once, and a power cut from the next `sync`.
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;")
            .and_then(|()| connection.busy_timeout(Duration::from_secs(2)))
            .map_err(failed)?;
        schema::migrate(&mut connection, path).map_err(failed)?;
        Ok(Self { connection, path: path.to_owned() })
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        let opened = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self { connection: opened.map_err(|cause| failure(path, &cause))?, path: path.to_owned() })
    }

    /// Whatever can still be read of a damaged ledger. Damage ends a scan, so each row is sought apart.
    pub fn salvage(path: &Path) -> Vec<Record> {
        const MOST_ROWS: i64 = 1 << 20;
        let Ok(connection) = Connection::open(path) else { return Vec::new() };
        // A file that was cut short is read as far as it goes.
        let _ = connection.pragma_update(None, "writable_schema", true);
        let ledger = Self { connection, path: path.to_owned() };
        let end = |sql| ledger.connection.query_row(sql, [], |row| row.get::<_, i64>(0)).ok();
        let (first, last) = match (end("SELECT min(id) FROM seats"), end("SELECT max(id) FROM seats")) {
            (None, None) => return Vec::new(),
            (first, last) => (first.or(last.map(|last| last - MOST_ROWS)).unwrap_or(0).max(0), last),
        };
        let ids = first..=last.unwrap_or(i64::MAX).min(first.saturating_add(MOST_ROWS));
        ids.flat_map(|id| ledger.select("WHERE id = ?1", [id]).unwrap_or_default()).collect()
    }

    /// Work that puts every commit so far on the disk. It blocks, and has a connection of its own.
    pub fn sync(&self) -> impl FnOnce() -> Result<()> + Send + use<> {
        let path = self.path.clone();
        move || {
            let checkpoint =
                |connection: Connection| connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            Connection::open(&path).and_then(checkpoint).map_err(|cause| failure(&path, &cause))
        }
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        let executed = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(parameters));
        executed.map(drop).map_err(|cause| failure(&self.path, &cause))
    }

    fn select(&self, clauses: &str, parameters: impl Params) -> Result<Vec<Record>> {
        self.query(&format!("SELECT record FROM seats {clauses}"), parameters)
    }

    fn scan<T: DeserializeOwned>(&self, clauses: &str, parameters: impl Params, take: impl FnMut(T)) -> Result<()> {
        self.visit(&format!("SELECT record FROM seats {clauses}"), parameters, take)
    }

    fn query<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.visit(sql, parameters, |one| all.push(one)).map(|()| all)
    }

    fn visit<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params, mut take: impl FnMut(T)) -> Result<()> {
        let parse = |row: &rusqlite::Row<'_>| {
            serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(|cause| {
                rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, cause.into())
            })
        };
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.query_map(parameters, parse)?.try_for_each(|one| one.map(&mut take)))
            .map_err(|cause| failure(&self.path, &cause))
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        let seat = &record.seat;
        // A launch that failed gives up its key, so that it can be tried again.
        let key = seat.key.as_ref().filter(|_| seat.state != crate::model::State::Failed);
        // Patching keeps the fields that only a newer release knows.
        self.execute(
            "INSERT INTO seats (generation, owner, name, key, ended_at, record) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (generation) DO UPDATE SET key = ?4, ended_at = ?5, record = json_patch(record, ?6)",
            params![
                seat.generation.as_str(),
                seat.owner_uid,
                seat.name.as_str(),
                key,
                seat.ended_at.map(Timestamp::as_millisecond),
                serde_json::to_string(record).expect("a record is plain data"),
            ],
        )
    }

    /// Returns its cursor.
    pub fn add_event(&self, event: &Event) -> Result<i64> {
        let record = serde_json::to_string(event).expect("an event is plain data");
        self.execute(
            "INSERT INTO events (at, owner, record) VALUES (?1, ?2, ?3)",
            params![event.at.as_millisecond(), event.owner_uid, record],
        )?;
        let cursor = self.connection.last_insert_rowid();
        if cursor % 256 == 0 {
            self.execute("DELETE FROM events WHERE id <= ?1", [cursor - MOST_EVENTS])?;
        }
        Ok(cursor)
    }

    /// The cursors before the oldest event that is kept, and of the newest.
    pub fn event_span(&self) -> Result<(i64, i64)> {
        let sql = "SELECT json_array(coalesce((SELECT min(id) FROM events) - 1, 0), coalesce((SELECT max(id) FROM events), 0))";
        Ok(self.query(sql, [])?.pop().unwrap_or_default())
    }

    pub fn events(&self, owner: Option<u32>, after: i64, since: Timestamp, most: u32) -> Result<Vec<Event>> {
        self.query(
            "SELECT json_set(record, '$.cursor', id) FROM events
             WHERE id > ?2 AND (?1 IS NULL OR owner IS NULL OR owner = ?1) AND at >= ?3 ORDER BY id LIMIT ?4",
            params![owner, after, since.as_millisecond(), most],
        )
    }

    /// Makes the cursors of a new ledger start above any that an earlier one gave out.
    pub fn start_events_anew(&self, event: &Event) -> Result<()> {
        self.add_event(event).and_then(|_| self.execute("UPDATE events SET id = ?1", [event.at.as_microsecond()]))
    }

    pub fn delete(&self, generation: &Generation) -> Result<()> {
        self.execute("DELETE FROM seats WHERE generation = ?1", [generation.as_str()])
    }

    /// Makes the changes that `act` makes in one commit.
    pub fn together(&self, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let transaction = self.connection.unchecked_transaction().map_err(|cause| failure(&self.path, &cause))?;
        act()?;
        transaction.commit().map_err(|cause| failure(&self.path, &cause))
    }

    pub fn by_generation(&self, generation: &Generation) -> Result<Option<Record>> {
        Ok(self.select("WHERE generation = ?1", [generation.as_str()])?.pop())
    }

    pub fn by_key(&self, owner: u32, key: &str) -> Result<Option<Record>> {
        Ok(self.select("WHERE owner = ?1 AND key = ?2 ORDER BY id DESC LIMIT 1", params![owner, key])?.pop())
    }

    pub fn newest(&self, owner: u32, name: &Name) -> Result<Option<Record>> {
        Ok(self.select("WHERE owner = ?1 AND name = ?2 ORDER BY id DESC LIMIT 1", params![owner, name.as_str()])?.pop())
    }

    pub fn generations(&self, owner: u32, name: &Name) -> Result<Vec<Record>> {
        self.select("WHERE owner = ?1 AND name = ?2", params![owner, name.as_str()])
    }

    pub fn alive(&self) -> Result<Vec<Record>> {
        self.select("WHERE ended_at IS NULL ORDER BY id", [])
    }

    /// Oldest first: every seat, or those that have ended since a time.
    pub fn each(&self, owner: Option<u32>, ended_since: Option<Timestamp>, mut take: impl FnMut(Seat)) -> Result<()> {
        #[derive(Deserialize)]
        struct OnlySeat {
            seat: Seat,
        }
        let clauses = "WHERE (?1 IS NULL OR owner = ?1) AND (?2 IS NULL OR ended_at >= ?2) ORDER BY id";
        self.scan(clauses, params![owner, ended_since.map(Timestamp::as_millisecond)], |only: OnlySeat| take(only.seat))
    }

    pub fn last(&self) -> Result<Option<Record>> {
        Ok(self.select("ORDER BY id DESC LIMIT 1", [])?.pop())
    }

    /// Seats that ended before `cutoff`, or that are not among their owner's newest `most`.
    pub fn expired(&self, cutoff: Timestamp, most: u32) -> Result<Vec<Record>> {
        self.select(
            "WHERE id IN (
                SELECT id FROM (
                    SELECT id, ended_at, row_number() OVER (PARTITION BY owner ORDER BY id DESC) AS place
                    FROM seats WHERE ended_at IS NOT NULL
                ) WHERE ended_at < ?1 OR place > ?2
             ) ORDER BY id",
            params![cutoff.as_millisecond(), most],
        )
    }
}
