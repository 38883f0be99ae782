//! An owner's tasks, in SQLite. Each change is one transaction, and is on the disk when it returns.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::{Phase, Task};
use crate::config::tasks_folder;
use crate::model::{Code, Context, Error, Result};

const FORMAT: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL) STRICT;
    CREATE TABLE checks (
        repository BLOB NOT NULL, tree TEXT NOT NULL, command TEXT NOT NULL, failure TEXT,
        UNIQUE (repository, tree, command)
    ) STRICT;
    PRAGMA user_version = 1;";
const KEPT_CHECKS: u32 = 10_000;
const FILE: &str = "tasks.sqlite";

pub struct Store {
    connection: Connection,
    folder: PathBuf,
}

impl Store {
    pub const MOST_TASKS: usize = 20_000;

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(Code::System, format!("cannot use {}: {cause}", self.folder.join(FILE).display()))
    }

    /// `None` if no task was ever added.
    pub fn open_if_there() -> Result<Option<Self>> {
        tasks_folder().filter(|folder| folder.join(FILE).exists()).map(|folder| Self::open_in(&folder)).transpose()
    }

    pub fn open() -> Result<Self> {
        Self::open_in(&tasks_folder().ok_or_else(|| Error::new(Code::BadPath, "you have no home folder"))?)
    }

    fn open_in(folder: &Path) -> Result<Self> {
        let cannot = || format!("cannot open {}", folder.join(FILE).display());
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(cannot)?;
        let connection = Connection::open(folder.join(FILE)).map_err(std::io::Error::other).with_context(cannot)?;
        let store = Self { connection, folder: folder.to_owned() };
        let format = || store.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let prepared = store.connection.busy_timeout(Duration::from_secs(30)).and_then(|()| format());
        match prepared.map_err(|cause| store.failure(cause))? {
            0 => store.change(|| {
                let made =
                    format().and_then(|now| if now == 0 { store.connection.execute_batch(SCHEMA) } else { Ok(()) });
                made.map_err(|cause| store.failure(cause))
            })?,
            FORMAT => {}
            _ => return Err(store.failure("it is from a newer release")),
        }
        Ok(store)
    }

    /// Whoever holds this is the one watch that acts.
    pub fn watch_lock(&self) -> PathBuf {
        self.folder.join("watch.lock")
    }

    /// Differs once another process has made a change.
    pub fn version(&self) -> Result<i64> {
        self.connection.pragma_query_value(None, "data_version", |row| row.get(0)).map_err(|cause| self.failure(cause))
    }

    /// Runs `act` with nobody else changing anything, and keeps all its changes or none.
    pub fn change<T>(&self, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let (transaction, outcome) = (transaction.map_err(|cause| self.failure(cause))?, act()?);
        transaction.commit().map(|()| outcome).map_err(|cause| self.failure(cause))
    }

    fn select(&self, clause: &str, parameters: impl rusqlite::Params) -> Result<Vec<Task>> {
        let parse = |row: &rusqlite::Row<'_>| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?));
        let statement = self.connection.prepare_cached(&format!("SELECT record FROM tasks {clause}"));
        let read = statement.and_then(|mut statement| statement.query_map(parameters, parse)?.collect());
        let parsed: serde_json::Result<_> = read.map_err(|cause| self.failure(cause))?;
        parsed.map_err(|cause| self.failure(cause))
    }

    /// Oldest first, with the dropped ones that others may still come after.
    pub fn all(&self) -> Result<Vec<Task>> {
        self.select("ORDER BY id", [])
    }

    pub fn get(&self, id: i64) -> Result<Option<Task>> {
        Ok(self.select("WHERE id = ?1", [id])?.pop())
    }

    /// An ID that no task has had.
    pub fn next_id(&self) -> Result<i64> {
        let sql = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'tasks'";
        self.connection.query_row(sql, [], |row| row.get(0)).map_err(|cause| self.failure(cause))
    }

    pub fn put(&self, task: &Task) -> Result<()> {
        let record = serde_json::to_string(task).expect("a task is plain data");
        let statement = self.connection.prepare_cached("REPLACE INTO tasks VALUES (?1, ?2)");
        statement
            .and_then(|mut statement| statement.execute(params![task.id, record]))
            .map(drop)
            .map_err(|cause| self.failure(cause))
    }

    /// Deletes the tasks that were dropped before `cutoff`, unless one that waits comes after them.
    pub fn forget_dropped(&self, cutoff: jiff::Timestamp) -> Result<()> {
        let tasks = self.all()?;
        let awaited: std::collections::HashSet<_> =
            tasks.iter().filter(|task| task.is_open()).flat_map(|task| &task.after).collect();
        let mut old = tasks.iter().filter(|task| {
            matches!(task.phase, Phase::Dropped { at, .. } if at < cutoff) && !awaited.contains(&task.id)
        });
        old.try_for_each(|task| self.connection.execute("DELETE FROM tasks WHERE id = ?1", [task.id]).map(drop))
            .map_err(|cause| self.failure(cause))
    }

    /// `Some(None)` if the check passed on that tree, and `Some` of its output if it failed.
    pub fn checked(&self, task: &Task, tree: &str, command: &str) -> Result<Option<Option<String>>> {
        let sql = "SELECT failure FROM checks WHERE repository = ?1 AND tree = ?2 AND command = ?3";
        let found =
            self.connection.query_row(sql, params![task.repository.as_bytes(), tree, command], |row| row.get(0));
        found.optional().map_err(|cause| self.failure(cause))
    }

    pub fn record_check(&self, task: &Task, tree: &str, command: &str, failure: Option<&str>) -> Result<()> {
        self.connection
            .execute(
                "REPLACE INTO checks VALUES (?1, ?2, ?3, ?4)",
                params![task.repository.as_bytes(), tree, command, failure],
            )
            .and_then(|_| {
                self.connection.execute("DELETE FROM checks WHERE rowid <= last_insert_rowid() - ?1", [KEPT_CHECKS])
            })
            .map(drop)
            .map_err(|cause| self.failure(cause))
    }

    pub fn forget_red_checks(&self, task: &Task) -> Result<()> {
        let sql = "DELETE FROM checks WHERE repository = ?1 AND failure IS NOT NULL";
        self.connection.execute(sql, [task.repository.as_bytes()]).map(drop).map_err(|cause| self.failure(cause))
    }
}
