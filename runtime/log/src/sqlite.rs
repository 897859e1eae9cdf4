//! What the embedded log and the scratch tables share.

use rusqlite::{Connection, ErrorCode};

use crate::{Error, Result};

/// A private database in an unlinked temporary file, for sets of keys that may outgrow memory.
/// It stays in one transaction, so pages reach the disk only when its 8 MB cache is full.
pub(crate) fn scratch(tables: &str) -> Result<Connection> {
    let connection = Connection::open("")?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; BEGIN")?;
    connection.execute_batch(tables)?;
    Ok(connection)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Transient(
                "the disk is full: free some space for the data folder and for temporary files (TMPDIR)".into(),
            ),
            Some(
                ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::OutOfMemory,
            ) => Self::Transient(format!("cannot use the data folder or a temporary file: {error}")),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Fatal(format!("the embedded log is damaged ({error}): restore the data folder from a backup"))
            }
            _ => Self::Fatal(format!("SQLite failed: {error}")),
        }
    }
}
