//! Reads the pending events in order with one query, and meanwhile marks each batch as sent with one statement.

use futures_util::{Stream, StreamExt};
use lockgate_tests::{Database, MongoDatabase, Outbox};
use mongodb::IndexModel;
use mongodb::bson::{RawDocumentBuf, doc};
use mongodb::options::{Hint, WriteConcern};

use super::postgres::connect;
use super::{timed, total};
use crate::timing::Timing;

/// The default of `batch.size`.
const EVENTS_A_MARK: usize = 1000;
/// With two, the server never waits for the client.
const MARKS_AT_ONCE: usize = 2;
const PENDING: &str = "select id::text, topic, key, body::text, metadata::text, created_at from outbox
    where status = 'PENDING' and processed_brokers = '{}' and failed_brokers = '{}' order by seq";
const MARK: &str = "update outbox set status = 'SENT', sent_at = now(), processed_brokers = '{log}'
    where id = any ($1::text[]::uuid[])";

pub async fn relay(outbox: &Outbox, count: u64) -> Timing {
    let timing = match outbox {
        Outbox::Postgres(database) => in_postgres(database, count).await,
        Outbox::Mongo(database) => in_mongo(database, count).await,
    };
    assert_eq!(outbox.count("SENT").await, count);
    timing
}

async fn mark_all<F: Future<Output = u64>>(ids: impl Stream<Item = String>, mark: impl FnMut(Vec<String>) -> F) -> u64 {
    total(ids.chunks(EVENTS_A_MARK).map(mark), MARKS_AT_ONCE).await
}

async fn in_postgres(database: &Database, count: u64) -> Timing {
    let (reader, writer) = (connect(database).await, connect(database).await);
    let statement = writer.prepare(MARK).await.expect("a statement");
    let mark = async |ids: Vec<String>| writer.execute(&statement, &[&ids]).await.expect("the rows are marked");
    timed(count, async {
        let rows = reader.query_raw(PENDING, std::iter::empty::<i32>()).await.expect("the rows");
        mark_all(rows.map(|row| row.expect("a row").get::<_, String>(0)), mark).await
    })
    .await
}

async fn in_mongo(database: &MongoDatabase, count: u64) -> Timing {
    let events = database.collection::<RawDocumentBuf>("outbox");
    // The source's index, which it too makes before its clock starts.
    let keys = doc! {"notification.status": 1, "notification.waitingFor": 1, "createdAt": 1};
    events.create_index(IndexModel::builder().keys(keys.clone()).build()).await.expect("an index");
    let mark = async |ids: Vec<String>| {
        let sent = doc! {
            "$set": {"notification.status": "SENT", "notification.processedBrokers": ["log"]},
            "$currentDate": {"notification.sentAt": true},
        };
        let update = events.update_many(doc! {"_id": {"$in": ids}}, sent).write_concern(WriteConcern::majority());
        update.await.expect("the events are marked").modified_count
    };
    timed(count, async {
        let find = events.find(doc! {"notification.status": "PENDING", "notification.waitingFor": null});
        let find = find.sort(doc! {"createdAt": 1}).hint(Hint::Keys(keys)).batch_size(EVENTS_A_MARK as u32);
        let cursor = find.await.expect("a cursor");
        let ids = cursor.map(|event| event.expect("an event").get_str("_id").expect("an id of text").to_owned());
        mark_all(ids, mark).await
    })
    .await
}
