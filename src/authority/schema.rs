//! The ledger's format, and moving between its versions.
//!
//! A migration adds, and takes nothing away, so that the release before it can go on using the
//! ledger after a rollback. It says so in its row of `formats`.

use std::path::Path;

use rusqlite::Connection;

/// Each entry takes the format from its position to the next. Entries are never edited.
const MIGRATIONS: &[&str] = &[
    "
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
    ",
    "
    CREATE TABLE formats (version INTEGER PRIMARY KEY, oldest_reader INTEGER NOT NULL) STRICT;
    INSERT INTO formats VALUES (2, 2);
    CREATE INDEX seats_by_age ON seats (owner, id, ended_at) WHERE ended_at IS NOT NULL;
    ",
];

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Whether this release can use the ledger without harming it. Asking changes nothing.
pub fn is_usable(connection: &Connection) -> rusqlite::Result<bool> {
    let (version, own) = (version(connection)?, MIGRATIONS.len() as u32);
    let oldest_reader = || {
        connection.query_row("SELECT oldest_reader FROM formats WHERE version = ?1", [version], |row| row.get(0)).ok()
    };
    Ok(version <= own || oldest_reader().is_some_and(|oldest: u32| oldest <= own))
}

/// Brings the ledger up to date in one commit, once it has a backup beside it.
pub fn migrate(connection: &mut Connection, path: &Path) -> rusqlite::Result<()> {
    let version = version(connection)?;
    let Some(pending @ [_, ..]) = MIGRATIONS.get(version as usize..) else { return Ok(()) };
    if version > 0 {
        let backup = path.with_added_extension(format!("format-{version}"));
        let _ = std::fs::remove_file(&backup);
        connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [backup.as_os_str().as_encoded_bytes()])?;
    }
    let transaction = connection.transaction()?;
    pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use super::super::ledger::Ledger;
    use super::*;

    fn ledger_with(sql: &str) -> (tempfile::TempDir, std::path::PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger.sqlite");
        Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        (folder, path)
    }

    #[test]
    fn a_newer_ledger_that_does_not_admit_this_release_is_refused_and_left_as_it_is() {
        for formats in ["", "INSERT INTO formats VALUES (999, 999);"] {
            let (_folder, path) = ledger_with(&format!("{} {formats} PRAGMA user_version = 999", MIGRATIONS.concat()));
            let before = std::fs::read(&path).unwrap();
            assert!(Ledger::open(&path).is_err_and(|error| error.message.contains("newer release")));
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }

    #[test]
    fn a_ledger_of_each_earlier_format_is_backed_up_and_then_migrated() {
        for old in 1..MIGRATIONS.len() {
            let row = "INSERT INTO events (at, record) VALUES (1, 'kept');";
            let (_folder, path) =
                ledger_with(&format!("{} {row} PRAGMA user_version = {old}", MIGRATIONS[..old].concat()));
            drop(Ledger::open(&path).unwrap());
            for (file, format) in [(path.with_added_extension(format!("format-{old}")), old), (path, MIGRATIONS.len())]
            {
                let connection = Connection::open(file).unwrap();
                assert_eq!(version(&connection), Ok(format as u32));
                assert_eq!(
                    connection.query_row("SELECT record FROM events", [], |row| row.get(0)),
                    Ok("kept".to_owned())
                );
            }
        }
    }
}
