//! An outbox's lease, by the server's clock.

use std::time::Duration;

use lockgate_connector::Result;
use lockgate_outbox::{Fence, Lease};
use mongodb::Collection;
use mongodb::bson::{Bson, Document, bson, deserialize_from_document, doc};
use mongodb::options::ReturnDocument;

use super::event::unreadable;
use crate::connection::{classify, code};

const DUPLICATE_KEY: i32 = 11000;

pub struct Leases {
    pub collection: Collection<Document>,
    pub outbox: String,
}

fn end_of(time: Duration) -> Bson {
    bson!({"$add": ["$$NOW", time.as_millis() as i64]})
}

fn until_ms(lease: &Document) -> i64 {
    lease.get_datetime("until").map_or(0, |until| until.timestamp_millis())
}

impl Leases {
    pub async fn read(&self) -> Result<Option<Lease>> {
        let Some(mut lease) = self.collection.find_one(doc! {"_id": &self.outbox}).await.map_err(classify)? else {
            return Ok(None);
        };
        lease.insert("until_ms", until_ms(&lease));
        deserialize_from_document(lease).map_err(|cause| unreadable(cause).context("its lease"))
    }

    pub async fn take(&self, lease: &Lease, time: Duration, cut_short: bool) -> Result<()> {
        let is_first = lease.epoch == 1;
        let mut filter = doc! {"_id": &self.outbox, "epoch": lease.epoch - 1};
        if !is_first && !cut_short {
            filter.insert("$expr", doc! {"$lt": ["$until", "$$NOW"]});
        }
        let taken = doc! {"$set": {
            "format": lease.format,
            "owner": {"$literal": &lease.owner},
            "holder": {"$literal": &lease.holder},
            "epoch": lease.epoch,
            "destinations": {"$literal": &lease.destinations},
            "until": end_of(time),
        }};
        match self.collection.update_one(filter, vec![taken]).upsert(is_first).await {
            Err(error) if code(&error) != Some(DUPLICATE_KEY) => Err(classify(error)),
            _ => Ok(()),
        }
    }

    pub async fn renew(&self, fence: &Fence, time: Duration) -> Result<Option<i64>> {
        let held = doc! {"_id": &self.outbox, "holder": &fence.holder, "epoch": fence.epoch};
        let until = if time.is_zero() { end_of(time) } else { bson!({"$max": ["$until", end_of(time)]}) };
        let renewed = vec![doc! {"$set": {"until": until}}];
        let lease = self.collection.find_one_and_update(held, renewed).return_document(ReturnDocument::After);
        Ok(lease.await.map_err(classify)?.as_ref().map(until_ms))
    }
}
