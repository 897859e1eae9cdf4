//! What Postgres takes to store the rows for a client that has them ready.

use std::pin::pin;
use std::time::Instant;

use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use tokio_postgres::types::ToSql;

use super::workload::Workload;
use crate::timing::Timing;

const ROWS_A_STATEMENT: u64 = 10_000;
const ON_CONFLICT: &str = "on conflict (id) do update set note = excluded.note";

/// Set-wise SQL: each statement upserts one array for each column.
pub async fn upsert(orders: &Workload) -> Timing {
    let client = orders.database.connect().await;
    let columns = "select attname, format_type(atttypid, null) from pg_attribute
        where attrelid = 'orders'::regclass and attnum > 0 order by attnum";
    let (mut gathered, mut unnested) = (Vec::new(), Vec::new());
    for (index, column) in orders.database.lines(columns).await.iter().enumerate() {
        let (name, kind) = column.split_once('|').expect("two cells");
        gathered.push(format!("array_agg({name}::text)"));
        unnested.push(format!("unnest(${}::text[])::{kind}", index + 1));
    }
    let batches =
        format!("select {} from orders group by id / {ROWS_A_STATEMENT} order by min(id)", gathered.join(", "));
    let batches = client.query(&batches, &[]).await.expect("the rows");
    let arrays = |row: &tokio_postgres::Row| (0..row.len()).map(|at| row.get(at)).collect();
    let batches: Vec<Vec<Vec<Option<String>>>> = batches.iter().map(arrays).collect();
    timed(orders, async {
        let statement = format!("insert into copy select {} {ON_CONFLICT}", unnested.join(", "));
        let statement = client.prepare(&statement).await.expect("a statement");
        // Two at a time, so that the server never waits for the client.
        let send = async |batch: &Vec<_>| {
            client
                .execute_raw(&statement, batch.iter().map(|array| array as &dyn ToSql).collect::<Vec<_>>())
                .await
                .map(drop)
        };
        let batches = futures_util::stream::iter(batches.iter().map(Ok));
        batches.try_for_each_concurrent(2, send).await.expect("the rows are written");
    })
    .await
}

/// One `COPY` of text, which can neither update a row nor resume.
pub async fn copy(orders: &Workload) -> Timing {
    let client = orders.database.connect().await;
    let rows = client.copy_out("copy orders to stdout").await.expect("the rows");
    let chunks: Vec<_> =
        rows.try_chunks(200).map_ok(|rows| Bytes::from(rows.concat())).try_collect().await.expect("the rows");
    timed(orders, async {
        let mut sink = pin!(client.copy_in("copy copy from stdin").await.expect("a copy"));
        for chunk in chunks {
            sink.send(chunk).await.expect("the rows are taken");
        }
        sink.finish().await.expect("the rows are written");
    })
    .await
}

/// The server has the rows at hand, with nothing to receive or parse.
pub async fn upsert_inside(orders: &Workload) -> Timing {
    timed(orders, orders.database.execute(&format!("insert into copy select * from orders {ON_CONFLICT}"))).await
}

async fn timed(orders: &Workload, write: impl Future<Output = ()>) -> Timing {
    orders.database.execute("create table copy (like orders including all); checkpoint").await;
    let started = Instant::now();
    write.await;
    let timing = Timing::bare(orders.rows, started.elapsed());
    assert_eq!(orders.database.count("copy").await, orders.rows);
    orders.database.execute("drop table copy").await;
    timing
}
