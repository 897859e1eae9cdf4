//! The connection that reads chunks, in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, Selection};
use lockgate_debezium::envelope::now_us;

use super::window::joined;
use crate::connection::{classify, quote_identifier};
use crate::source::catalog::Catalog;
use crate::source::copy::{Rows, Stride};
use crate::source::keyset::{Cursor, Keyset, join, operand, select_list};
use crate::source::partial::{self, Portion};
use crate::source::scope::Scope;
use crate::source::table_info::TableInfo;
use crate::source::visibility::Seen;

/// The rows of one chunk.
pub(super) struct Wanted {
    pub topic: String,
    pub oid: u32,
    /// They come after this.
    pub cursor: Option<Cursor>,
    pub max_rows: usize,
    pub selection: Option<Selection>,
}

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

    /// `None` if the table no longer goes by that topic.
    pub async fn chunk(&self, wanted: &Wanted, stride: &mut Stride) -> Result<Option<Chunk>> {
        let (catalog, oid, topic) = (&self.catalog, wanted.oid, wanted.topic.as_str());
        loop {
            let Some(table) = catalog.table(oid).await?.filter(|table| table.topic == topic) else { return Ok(None) };
            // The read takes its snapshot after the lock, so no rewrite can hide rows from it.
            let locked = catalog.execute(&format!("BEGIN READ ONLY; {}", table.lock_statement())).await;
            if locked.is_err() {
                catalog.execute("ROLLBACK").await?;
            }
            if catalog.table(oid).await?.as_ref() == Some(&table) {
                locked?;
                let filter = self.filter(&table, wanted);
                let chunk = self.read(table, filter, wanted, stride).await;
                // This also undoes any setting that a filter has changed.
                catalog.execute("ROLLBACK").await?;
                // The connection holds and the table was locked, so it is the filter that is at fault.
                let blame = |error: Error| match filter {
                    Some(_) => Error::Fatal(error.to_string()),
                    None => error,
                };
                return chunk.map(Some).map_err(blame);
            }
            catalog.execute("ROLLBACK").await?;
        }
    }

    /// A table that was captured late gets what the snapshot would have read of it.
    fn filter<'a>(&'a self, table: &TableInfo, wanted: &'a Wanted) -> Option<&'a str> {
        match (&wanted.selection, self.catalog.config().portions.of(table)) {
            (Some(selection), _) => selection.filter.as_deref(),
            (None, Portion::All) => None,
            (None, Portion::Nothing) => Some("false"),
            (None, Portion::Chosen(query)) => Some(query),
        }
    }

    async fn read(
        &self,
        table: TableInfo,
        filter: Option<&str>,
        wanted: &Wanted,
        stride: &mut Stride,
    ) -> Result<Chunk> {
        let keyless = || Error::Fatal(format!("{table} has no key to page by; add a primary key"));
        let key = Keyset::of(&table).ok_or_else(keyless)?;
        if wanted.selection.is_some() && table.is_keyless(&self.catalog.scope) {
            return Err(Error::Fatal(format!("{table} has no primary key, so its rows would count twice; add one")));
        }
        let condition = self.prepare(&table, &key, filter).await?;
        let (limit, key_width) = (stride.rows.min(wanted.max_rows), key.columns.len());
        let order: Vec<String> = (1..=key_width).map(|place| place.to_string()).collect();
        let select = format!(
            "SELECT {}, {} FROM {} WHERE {}{condition} ORDER BY {} LIMIT {limit}",
            key.list(),
            select_list(&table),
            table.rows(),
            key.range(wanted.cursor.as_ref().filter(|cursor| key.fits(cursor)), None),
            order.join(", "),
        );
        // A filter can make the server quote any value, as by a cast that fails.
        let hush = |error: Error| match filter.and(self.catalog.config().special_columns.masks.secrets().next()) {
            Some(_) => Error::Fatal(
                "the filter failed on a row; the server's log has the cause, which may quote a masked value".to_owned(),
            ),
            None => error,
        };
        let (rows, all) = stride.read(&self.catalog.session, &select, limit).await.map_err(hush)?;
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

    /// Sets up the transaction, which is read-only, and gives what `filter` adds to a `WHERE`.
    async fn prepare(&self, table: &TableInfo, key: &Keyset<'_>, filter: Option<&str>) -> Result<String> {
        let search_path = key.search_path_statement();
        let Some(filter) = filter else {
            // On a table without statistics the planner may sort all the rest of it for each chunk.
            self.catalog.execute(&format!("{search_path}; SET LOCAL enable_sort = off")).await?;
            return Ok(String::new());
        };
        self.catalog.execute(&format!("{search_path}, {}, public", quote_identifier(&table.namespace))).await?;
        let first_word =
            filter.trim_start().split(|character: char| !character.is_alphanumeric() && character != '_').next();
        if first_word.is_some_and(|word| word.eq_ignore_ascii_case("select") || word.eq_ignore_ascii_case("with")) {
            // Only the keys are taken from it, so that it cannot put a masked value in another column.
            let keys = join(key.columns.iter().map(|column| format!("chosen.{}", operand(column))));
            let chosen = partial::as_table(&self.catalog, filter).await?;
            return Ok(format!(" AND ({}) IN (SELECT {keys} FROM {chosen})", key.list()));
        }
        // The server prepares only single statements. Text that parses without brackets round it
        // cannot close them, and so cannot reach the COPY outside, whose target could be a file.
        let bare = self.catalog.session.prepare(&format!("SELECT FROM {} WHERE {filter}\n", table.rows())).await;
        bare.map_err(|error| classify(error).context("the filter must be one SQL condition"))?;
        Ok(format!(" AND ({filter}\n)"))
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
