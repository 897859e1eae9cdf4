//! Reads a collection's documents outside any capture.

use std::sync::Arc;

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt, iter, try_unfold};
use lockgate_connector::Error;
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::{Change, Position, SnapshotMark};
use mongodb::bson::rawdoc;

use super::capture::Collection;
use super::cursor::{Fault, Freshness, Result, Stride};
use super::server::Server;

const REPLY_BYTES: usize = 1 << 20;

/// Up to `limit` from all over the collection, or all of it.
pub(super) async fn documents(
    server: &Server,
    topic: &str,
    limit: Option<usize>,
) -> Result<BoxStream<'static, lockgate_connector::Result<Change>>> {
    let found = server.list().await?.collections.into_iter().find(|found| server.scope.topic(&found.name) == topic);
    let found = found.ok_or_else(|| Error::Fatal(format!("no captured collection has the topic {topic}")))?;
    let name = &found.name;
    server.scope.settings.dialect.admits_contracts(&name.database, &name.collection)?;
    let stride = Stride::measure(server, name, REPLY_BYTES).await?;
    let stage = limit.map(|limit| rawdoc! { "$sample": { "size": i64::try_from(limit).unwrap_or(i64::MAX) } });
    let cursor = server.aggregate(name, stage.as_slice(), Freshness::After(0), stride.documents()).await?;
    let replies = try_unfold(Some(cursor), |cursor| async move {
        let Some(mut cursor) = cursor else { return Ok::<_, Fault>(None) };
        let reply = cursor.next().await?;
        Ok(Some((iter(reply.documents.into_iter().map(Ok::<_, Fault>)), (!reply.is_last).then_some(cursor))))
    });
    let table = server.scope.table(name, found.images);
    let (collection, now) = (Collection { table, has_contract: true, read_floor: Arc::default() }, now_us());
    let change = move |document| collection.existing(document, Position::default(), now, SnapshotMark::Within);
    Ok(replies.try_flatten().map(move |document| document.and_then(&change).map_err(|fault| fault.error)).boxed())
}
