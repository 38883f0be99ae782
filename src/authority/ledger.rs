//! The record of every seat, in SQLite.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Error, Event, Generation, Name, Result, Seat, Spec};

/// Each entry takes the format from its position to the next. Entries are never edited.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE seats (
        id         INTEGER PRIMARY KEY,
        generation TEXT NOT NULL UNIQUE,
        owner      INTEGER NOT NULL,
        name       TEXT NOT NULL,
        key        TEXT,
        ended_at   INTEGER,
        record     TEXT NOT NULL
    ) STRICT;
    CREATE INDEX seats_by_name ON seats (owner, name);
    CREATE INDEX seats_by_key ON seats (owner, key) WHERE key IS NOT NULL;
    CREATE INDEX seats_alive ON seats (id) WHERE ended_at IS NULL;
    CREATE TABLE events (
        id     INTEGER PRIMARY KEY,
        at     INTEGER NOT NULL,
        owner  INTEGER,
        record TEXT NOT NULL
    ) STRICT;
"];

const MOST_EVENTS: u32 = 50_000;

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

fn failure(path: &Path, cause: &rusqlite::Error) -> Error {
    let message = format!("cannot use the ledger {}: {cause}", path.display());
    let is_full = rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_bavail == 0);
    match cause.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => Error::disk_full(message),
        Some(rusqlite::ErrorCode::SystemIoFailure | rusqlite::ErrorCode::CannotOpen) if is_full => {
            Error::disk_full(message)
        }
        _ => Error::new(Code::System, message),
    }
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| failure(path, &cause);
        let mut connection = Connection::open(path).map_err(failed)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
        let pending = MIGRATIONS.get(version as usize..).ok_or_else(|| {
            Error::new(Code::System, format!("the ledger {} is from a newer release", path.display()))
                .hint("run that release")
        })?;
        // A commit survives a crash of the authority at once, and a power cut from the next `sync`.
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;")
            .and_then(|()| connection.busy_timeout(Duration::from_secs(2)))
            .map_err(failed)?;
        for (migration, next) in pending.iter().zip(version + 1..) {
            let transaction = connection.transaction().map_err(failed)?;
            transaction
                .execute_batch(migration)
                .and_then(|()| transaction.pragma_update(None, "user_version", next))
                .map_err(failed)?;
            transaction.commit().map_err(failed)?;
        }
        Ok(Self { connection, path: path.to_owned() })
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

    fn query<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let parse = |row: &rusqlite::Row<'_>| {
            serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(|cause| {
                rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, cause.into())
            })
        };
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.query_map(parameters, parse)?.collect())
            .map_err(|cause| failure(&self.path, &cause))
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        let seat = &record.seat;
        // A launch that failed gives up its key, so that it can be tried again.
        let key = seat.key.as_ref().filter(|_| seat.state != crate::model::State::Failed);
        self.execute(
            "INSERT INTO seats (generation, owner, name, key, ended_at, record) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (generation) DO UPDATE SET key = ?4, ended_at = ?5, record = ?6",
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

    pub fn add_event(&self, event: &Event) -> Result<()> {
        let record = serde_json::to_string(event).expect("an event is plain data");
        self.execute(
            "INSERT INTO events (at, owner, record) VALUES (?1, ?2, ?3)",
            params![event.at.as_millisecond(), event.owner_uid, record],
        )?;
        self.execute(
            "DELETE FROM events WHERE id <= ?1 - ?2",
            params![self.connection.last_insert_rowid(), MOST_EVENTS],
        )
    }

    pub fn events(&self, owner: Option<u32>, since: Timestamp) -> Result<Vec<Event>> {
        self.query(
            "SELECT json_set(record, '$.cursor', id) FROM events
             WHERE (?1 IS NULL OR owner IS NULL OR owner = ?1) AND at >= ?2 ORDER BY id",
            params![owner, since.as_millisecond()],
        )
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

    pub fn all(&self, owner: Option<u32>) -> Result<Vec<Record>> {
        self.select("WHERE ?1 IS NULL OR owner = ?1 ORDER BY id", [owner])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_from_a_newer_release_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger.sqlite");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
        let before = std::fs::read(&path).unwrap();
        assert!(Ledger::open(&path).is_err_and(|error| error.message.contains("newer release")));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
