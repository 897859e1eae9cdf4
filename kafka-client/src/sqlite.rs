//! The embedded log's faults. Only the crate that defines [`Error`] may say how they convert.

use rusqlite::ErrorCode;

use crate::Error;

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
