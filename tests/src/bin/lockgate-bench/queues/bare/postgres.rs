//! Fills and empties the queue table that the sink has made, with a transaction for each batch.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use lockgate_tests::Database;
use tokio_postgres::Client;

use super::{SINK_BATCH, messages, timed};
use crate::timing::Timing;

/// So that no run passes over the dead rows of the one before.
const CLEAR: &str = "truncate lockgate_queue";
const ADD: &str = "copy lockgate_queue (queue, key, payload, message_id) from stdin";
/// As many as the source takes at once.
const TAKE: &str = "delete from lockgate_queue where id = any (array(
    select id from lockgate_queue where queue = 'queue' order by priority desc, id limit 2000 for update skip locked))
    returning *";

/// It keeps to the indexes as the connectors do, since a table that was just filled has no statistics.
pub async fn connect(database: &Database) -> Client {
    let client = database.connect().await;
    let settings = "set enable_seqscan = off; set enable_bitmapscan = off; set jit = off";
    client.batch_execute(settings).await.expect("the planner's settings");
    client
}

pub async fn there_and_back(database: &Database, count: u64) -> [Timing; 2] {
    let mut client = connect(database).await;
    database.execute(CLEAR).await;
    let timings = [add(&client, count).await, take(&mut client, count).await];
    database.execute(CLEAR).await;
    timings
}

async fn add(client: &Client, count: u64) -> Timing {
    let rows: Vec<String> = messages(count).map(|(key, payload)| format!("queue\t{key}\t{payload}\t\\N\n")).collect();
    let batches: Vec<Bytes> = rows.chunks(SINK_BATCH).map(|rows| Bytes::from(rows.concat())).collect();
    let statement = client.prepare(ADD).await.expect("a statement");
    timed(count, async {
        let mut added = 0_u64;
        for batch in batches {
            let mut sink = pin!(client.copy_in::<_, Bytes>(&statement).await.expect("a copy"));
            sink.feed(batch).await.expect("the rows are taken");
            added += sink.finish().await.expect("the rows are written");
        }
        added
    })
    .await
}

/// A batch is committed only once its rows have arrived, so a crash loses none.
async fn take(client: &mut Client, count: u64) -> Timing {
    let statement = client.prepare(TAKE).await.expect("a statement");
    timed(count, async {
        let mut taken = 0_u64;
        loop {
            let transaction = client.transaction().await.expect("a transaction");
            let rows = transaction.query(&statement, &[]).await.expect("the rows");
            transaction.commit().await.expect("a commit");
            if rows.is_empty() {
                break taken;
            }
            taken += rows.len() as u64;
        }
    })
    .await
}
