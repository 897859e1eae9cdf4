//! Reads a table's rows outside any capture: with no slot and no publication.

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt, iter, try_unfold};
use lockgate_connector::{Error, Result};
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::{Change, Position, SnapshotMark};

use super::catalog::Catalog;
use super::copy::Copy;
use super::keyset::select_list;
use super::shape::Shapes;

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

pub(super) async fn rows(
    catalog: Catalog,
    topic: &str,
    limit: Option<usize>,
) -> Result<BoxStream<'static, Result<Change>>> {
    let table = catalog.used_tables().await?.tables.into_iter().find(|table| table.topic == topic);
    let table = table.ok_or_else(|| Error::Fatal(format!("no captured table has the topic {topic}")))?;
    let shape = Shapes::load(&catalog).await?.of_table(&catalog, &table).await?;
    catalog.execute(&format!("BEGIN READ ONLY; {}", table.lock_statement())).await?;
    if catalog.table(table.oid).await?.as_ref() != Some(&table) {
        return Err(Error::Transient(format!("{table} was altered as the read began")));
    }
    let limit = limit.map_or_else(|| "ALL".to_owned(), |rows| rows.to_string());
    let select = format!("SELECT {} FROM {} LIMIT {limit}", select_list(&table), table.rows());
    let copy = Copy::start(&catalog.session, &select).await?;
    // The catalog goes along, since its connection ends with it.
    let batches = try_unfold((copy, shape, catalog), |(mut copy, shape, catalog)| async move {
        if copy.finished {
            return Ok::<_, Error>(None);
        }
        let (mut rows, now) = (copy.gather(BATCH_ROWS, BATCH_BYTES).await?, now_us());
        let count = rows.count;
        let read = |_| Ok(shape.read_row(&mut rows, Position::default(), now, SnapshotMark::Within));
        let changes: Vec<Result<Change>> = (0..count).map(read).collect();
        Ok(Some((iter(changes), (copy, shape, catalog))))
    });
    Ok(batches.try_flatten().boxed())
}
