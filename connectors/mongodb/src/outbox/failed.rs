//! Lists the `FAILED` events, and sends them again.

use futures_util::TryStreamExt;
use lockgate_connector::{FailedEvent, Result};
use lockgate_schemas::Bson as Raw;
use lockgate_schemas::bson::read_option_json;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Uuid, doc};

use super::event::{field, id_of, parsed, text_of, unreadable};
use super::notification::{PROCESSED, REASONS, STATUS, list};
use super::store::MongoStore;
use crate::connection::classify;

/// Each `_id` that is printed as `text`.
fn ids_named(text: &str) -> impl Iterator<Item = Bson> {
    let json = read_option_json(text).ok().filter(|id| text_of(id).is_ok_and(|printed| printed == text));
    // These would be conditions, and are no ids.
    let is_id = |id: &Bson| match id {
        Bson::Document(id) => !id.keys().any(|name| name.starts_with('$')),
        id => !matches!(id, Bson::RegularExpression(_) | Bson::Array(_) | Bson::Undefined),
    };
    let json = json.and_then(|id| parsed(&id).ok()).filter(is_id);
    let (object_id, uuid) = (ObjectId::parse_str(text).ok(), Uuid::parse_str(text).ok());
    [Some(text.into()), object_id.map(Bson::from), uuid.map(Bson::from), json].into_iter().flatten()
}

fn failed_event(document: &Raw) -> Result<FailedEvent> {
    let texts = |name| {
        let Some(list) = field(document, name)? else { return Ok(Vec::new()) };
        list.elements()?.map(|item| text_of(&item?.1)).collect()
    };
    Ok(FailedEvent {
        id: id_of(document)?.1,
        topic: field(document, "topic").map_err(unreadable)?.and_then(|topic| topic.as_str().map(str::to_owned)),
        processed: texts("processed").map_err(unreadable)?,
        reasons: texts("reasons").map_err(unreadable)?,
    })
}

impl MongoStore {
    pub(super) async fn list_failed(&self, after: Option<&str>, limit: usize) -> Result<Vec<FailedEvent>> {
        let mut filter = doc! {STATUS: "FAILED"};
        if let Some(text) = after {
            // Only the event itself tells the type of its id. An expression, unlike a query, compares across types.
            let named = self.events.find_one(doc! {"_id": {"$in": ids_named(text).collect::<Vec<_>>()}});
            let last = match named.projection(doc! {"_id": 1}).await.map_err(classify)? {
                Some(event) => parsed(&id_of(&event.into())?.0).map_err(unreadable)?,
                None => ids_named(text).last().unwrap_or_default(),
            };
            filter.insert("$expr", doc! {"$gt": ["$_id", {"$literal": last}]});
        }
        let shown = doc! {"topic": 1, "processed": list(PROCESSED), "reasons": list(REASONS)};
        let found = self.events.find(filter).sort(doc! {"_id": 1}).limit(limit as i64).projection(shown);
        let found: Vec<_> = found.await.map_err(classify)?.try_collect().await.map_err(classify)?;
        found.into_iter().map(|document| failed_event(&document.into())).collect()
    }

    pub(super) async fn make_pending(&self, ids: Option<&[String]>) -> Result<u64> {
        let mut filter = doc! {STATUS: "FAILED"};
        if let Some(ids) = ids {
            filter.insert("_id", doc! {"$in": ids.iter().flat_map(|id| ids_named(id)).collect::<Vec<_>>()});
        }
        Ok(self.events.update_many(filter, doc! {"$set": {STATUS: "PENDING"}}).await.map_err(classify)?.modified_count)
    }
}
