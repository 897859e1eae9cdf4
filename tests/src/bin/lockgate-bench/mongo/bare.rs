//! The bare limits: what MongoDB does for clients that do no work of their own.

use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_tests::MongoDatabase;
use mongodb::bson::{RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::raw_batch_cursor::RawBatchCursor;

use super::documents::{ORDERS, Workload};
use crate::timing::Timing;

/// With two, the server never waits for the client.
const WRITES_AT_ONCE: usize = 2;

pub async fn stream(orders: &Workload) -> Timing {
    let (collection, started) = (orders.database.documents(ORDERS), Instant::now());
    let cursor = collection.aggregate([doc! {"$changeStream": {"startAtOperationTime": orders.start}}]).batch().await;
    discard(cursor.expect("a change stream"), orders.count(), started).await
}

pub async fn find(orders: &Workload) -> Timing {
    let (collection, started) = (orders.database.documents(ORDERS), Instant::now());
    discard(collection.find(doc! {}).batch().await.expect("a cursor"), orders.count(), started).await
}

async fn discard(mut cursor: RawBatchCursor, count: u64, started: Instant) -> Timing {
    let mut counted = 0;
    while counted < count {
        let batch = cursor.try_next().await.expect("MongoDB sends").expect("there are more documents");
        counted += batch.doc_slices().expect("a batch").into_iter().count() as u64;
    }
    Timing::bare(count, started.elapsed())
}

/// Ordered upserts by `_id`, in commands that are made before the clock starts.
pub async fn upsert(orders: &Workload, target: &MongoDatabase) -> Timing {
    let statement = |document: &RawDocumentBuf| {
        rawdoc! {"q": {"_id": document.get_object_id("_id").expect("an order's id")}, "u": document.clone(), "upsert": true}
    };
    let command = |some: &[RawDocumentBuf]| rawdoc! {"update": ORDERS, "updates": some.iter().map(statement).collect::<RawArrayBuf>()};
    let commands: Vec<_> = orders.documents.chunks(orders.batch() as usize).map(command).collect();
    let started = Instant::now();
    let send = async |command| drop(target.run_raw_command(command).await.expect("MongoDB takes the upserts"));
    stream::iter(commands).for_each_concurrent(WRITES_AT_ONCE, send).await;
    Timing::bare(orders.count(), started.elapsed())
}
