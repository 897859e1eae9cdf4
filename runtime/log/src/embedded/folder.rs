//! The data folder: its lock, and the database's layout and version.

use std::fs::{DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use crate::{Error, Result};

const FORMAT_VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"LkGt");
const MAX_WAL_BYTES: u64 = 64 << 20;

const TABLES: &str = "
    CREATE TABLE identity (id TEXT NOT NULL) STRICT;
    CREATE TABLE topics (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        config TEXT NOT NULL,
        start_offset INTEGER NOT NULL DEFAULT 0,
        end_offset INTEGER NOT NULL DEFAULT 0,
        size INTEGER NOT NULL DEFAULT 0,
        compacted_to INTEGER NOT NULL DEFAULT 0,
        compacted_size INTEGER NOT NULL DEFAULT 0,
        newest_tombstone_ms INTEGER
    ) STRICT;
    CREATE TABLE batches (
        id INTEGER PRIMARY KEY,
        topic INTEGER NOT NULL,
        last_offset INTEGER NOT NULL,
        timestamp_ms INTEGER NOT NULL,
        size INTEGER NOT NULL,
        records BLOB NOT NULL
    ) STRICT;
    CREATE INDEX batches_in_order ON batches (topic, last_offset, timestamp_ms, size);
    CREATE TABLE source_offsets (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    CREATE TABLE readers (name TEXT PRIMARY KEY, patterns TEXT NOT NULL) STRICT;
    CREATE TABLE reader_offsets (
        reader TEXT NOT NULL,
        topic INTEGER NOT NULL,
        next_offset INTEGER NOT NULL,
        PRIMARY KEY (reader, topic)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE claim_starts (
        reader TEXT NOT NULL,
        topic INTEGER NOT NULL,
        since_ms INTEGER NOT NULL,
        PRIMARY KEY (reader, topic)
    ) STRICT, WITHOUT ROWID;
";

/// A data folder that this process alone uses.
pub(super) struct Folder {
    database: PathBuf,
    wal: PathBuf,
    lock: File,
}

impl Folder {
    pub fn lock(dir: &Path) -> Result<Self> {
        let unusable = |error| Error::Fatal(format!("cannot use the data folder {}: {error}", dir.display()));
        let private_file =
            |path: &Path| OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(unusable);
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(unusable)?;
        // An absolute path also keeps SQLite from reading a folder named `file:…` as a URI.
        let absolute = dir.canonicalize().map_err(unusable)?;
        let lock = private_file(&absolute.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Fatal(format!(
                "the data folder {} is in use by another worker: stop that one, or choose another --data-dir",
                dir.display()
            )),
            TryLockError::Error(error) => unusable(error),
        })?;
        let folder = Self { database: absolute.join("log.sqlite"), wal: absolute.join("log.sqlite-wal"), lock };
        // SQLite gives its other files the permissions of this one.
        private_file(&folder.database)?;
        // They hold secrets, and a copy or a restore may have opened them to others.
        for file in [&folder.database, &folder.wal] {
            if file.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
                && let Err(error) = std::fs::set_permissions(file, Permissions::from_mode(0o600))
            {
                tracing::warn!(
                    "others can read the secrets in {}, and that cannot be changed: {error}",
                    file.display()
                );
            }
        }
        Ok(folder)
    }

    /// The one connection that writes. It lays out a new database, and refuses a foreign or newer one.
    pub fn open_for_writing(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.database)?;
        let number = |query| connection.query_one(query, [], |row| row.get::<_, i32>(0));
        let (application, version) = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
        let is_new = number("SELECT count(*) FROM sqlite_schema")? == 0;
        let path = self.database.display();
        if !is_new && application != APPLICATION_ID {
            return Err(Error::Fatal(format!("{path} is not a Lockgate log: choose another --data-dir")));
        }
        if version > FORMAT_VERSION {
            return Err(Error::Fatal(format!(
                "{path} has format version {version}, and this Lockgate reads up to {FORMAT_VERSION}: upgrade Lockgate"
            )));
        }
        connection.set_prepared_statement_cache_capacity(32);
        connection.execute_batch(&format!(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA journal_size_limit = {MAX_WAL_BYTES}"
        ))?;
        if is_new {
            let transaction = connection.transaction()?;
            transaction.execute_batch(TABLES)?;
            transaction.execute("INSERT INTO identity VALUES (?)", [uuid::Uuid::new_v4().to_string()])?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
            transaction.commit()?;
        }
        Ok(connection)
    }

    pub fn open_for_reading(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.database, flags)?;
        // Each batch is read once, so a larger cache would only hold memory.
        connection.execute_batch("PRAGMA cache_size = -256")?;
        Ok(connection)
    }

    /// SQLite's own checkpoints give way to readers, so busy ones could let the WAL grow without
    /// end. This one waits for them.
    pub fn bound_wal(&self, connection: &Connection) {
        if self.wal.metadata().is_ok_and(|wal| wal.len() > MAX_WAL_BYTES)
            && let Err(error) = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        {
            tracing::warn!("cannot checkpoint the embedded log: {error}");
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing the file is not enough while a child that is being spawned shares it.
        let _ = self.lock.unlock();
    }
}
