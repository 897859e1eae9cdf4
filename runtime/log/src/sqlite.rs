//! What the embedded log and the scratch tables share.

use rusqlite::Connection;

use crate::Result;

/// A private database in an unlinked temporary file, for sets of keys that may outgrow memory.
/// It stays in one transaction, so pages reach the disk only when its 8 MB cache is full.
pub(crate) fn scratch(tables: &str) -> Result<Connection> {
    let connection = Connection::open("")?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; BEGIN")?;
    connection.execute_batch(tables)?;
    Ok(connection)
}
