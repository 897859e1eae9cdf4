//! The connection that reads chunks, in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result};

use super::window::joined;
use crate::source::catalog::{Catalog, TableInfo};
use crate::source::copy::{Rows, Stride};
use crate::source::keyset::{Cursor, Keyset, select_list};
use crate::source::scope::Scope;
use crate::source::task::now_us;
use crate::source::visibility::Seen;

pub(super) struct Chunk {
    pub table: TableInfo,
    /// Each starts with its key's columns.
    pub rows: Rows,
    pub key_width: usize,
    pub keys: Vec<String>,
    /// `None` at the table's end.
    pub next: Option<Cursor>,
    pub timestamp_us: i64,
}

pub(super) struct Reader {
    catalog: Catalog,
    /// The last snapshot that a point was found for, and that point.
    last_point: Option<(Seen, u64)>,
}

impl Reader {
    pub async fn connect(scope: Arc<Scope>) -> Result<Self> {
        Ok(Self { catalog: Catalog::connect(scope).await?, last_point: None })
    }

    /// What other connections can see now.
    pub async fn seen(&self) -> Result<Seen> {
        Seen::current(&self.catalog).await
    }

    /// The rows after `cursor`; `None` if the table no longer goes by that topic.
    pub async fn chunk(
        &self,
        topic: &str,
        oid: u32,
        cursor: Option<&Cursor>,
        stride: &mut Stride,
    ) -> Result<Option<Chunk>> {
        let catalog = &self.catalog;
        loop {
            let Some(table) = catalog.table(oid).await?.filter(|table| table.topic == topic) else { return Ok(None) };
            // The read takes its snapshot after the lock, so no rewrite can hide rows from it.
            let locked = catalog.execute(&format!("BEGIN READ ONLY; {}", table.lock_statement())).await;
            if locked.is_err() {
                catalog.execute("ROLLBACK").await?;
            }
            if catalog.table(oid).await?.as_ref() == Some(&table) {
                locked?;
                let chunk = self.read(table, cursor, stride).await?;
                catalog.execute("COMMIT").await?;
                return Ok(Some(chunk));
            }
            catalog.execute("ROLLBACK").await?;
        }
    }

    async fn read(&self, table: TableInfo, cursor: Option<&Cursor>, stride: &mut Stride) -> Result<Chunk> {
        let keyless = || Error::Fatal(format!("{table} has no key to page by; add a primary key"));
        let key = Keyset::of(&table).ok_or_else(keyless)?;
        let (limit, key_width) = (stride.rows, key.columns.len());
        let order: Vec<String> = (1..=key_width).map(|place| place.to_string()).collect();
        let select = format!(
            "SELECT {}, {} FROM {} WHERE {} ORDER BY {} LIMIT {limit}",
            key.list(),
            select_list(&table),
            table.rows(),
            key.range(cursor.filter(|cursor| key.fits(cursor)), None),
            order.join(", "),
        );
        // On a table without statistics the planner may sort all the rest of it for each chunk.
        self.catalog.execute(&format!("{}; SET LOCAL enable_sort = off", key.search_path_statement())).await?;
        let (rows, all) = stride.read(&self.catalog.session, &select, limit).await?;
        let (mut walk, mut last) = (rows.clone(), Vec::new());
        let mut keys = Vec::with_capacity(rows.count);
        for _ in 0..rows.count {
            last = walk.key(key_width);
            keys.push(joined(&last));
            walk.skip_rest();
        }
        let next = (!all || rows.count == limit).then(|| key.cursor(last));
        Ok(Chunk { table, rows, key_width, keys, next, timestamp_us: now_us() })
    }

    /// A WAL position that is past every commit visible now, and that the stream will soon reach.
    ///
    /// The stream ends where the WAL is flushed, and an asynchronous commit is visible before that,
    /// for up to three times `wal_writer_delay`. The end of the WAL would not do: what an open
    /// transaction, or our own read, has written may stay unflushed for many seconds. So if nothing
    /// has committed since an `earlier` moment, that one serves.
    pub async fn point(&mut self, earlier: Seen) -> Result<u64> {
        let now = self.seen().await?;
        let seen = if earlier.has_same_transactions(&now) { earlier } else { now };
        if let Some((_, point)) = self.last_point.as_ref().filter(|(last, _)| last.has_same_transactions(&seen)) {
            return Ok(*point);
        }
        let query = "
            SELECT json_build_array((pg_current_wal_flush_lsn() - '0/0')::int8,
                (1000 * extract(epoch FROM current_setting('wal_writer_delay')::interval))::int8)::text";
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            let (flushed, delay_ms): (u64, u64) = self.catalog.document(query, &[]).await?;
            if flushed >= seen.until || waited > Duration::from_millis(3 * delay_ms) {
                let point = flushed.min(seen.until);
                self.last_point = Some((seen, point));
                return Ok(point);
            }
            tokio::time::sleep((waited / 4).max(Duration::from_millis(2))).await;
        }
    }
}
