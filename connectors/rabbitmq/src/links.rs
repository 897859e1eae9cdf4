//! Tells a queue's own consumers from links that follow them (`when.consumers`).
//!
//! AMQP gives only a count of consumers. So for as long as such a link consumes a queue, it also consumes that
//! queue's marker, an empty queue beside it. The difference of the two counts is the queue's own consumers.

use lapin::types::{AMQPValue, FieldTable, ShortString};
use lockgate_connector::Result;
use uuid::Uuid;

use crate::connection::Session;
use crate::queues;

/// Links of different releases must agree on it, so the number changes with what a marker means.
const MARKER_PREFIX: &str = "lockgate.links.v1.";
/// The broker removes a marker that has been unused for so long.
const MARKER_EXPIRY_MS: i64 = 60_000;

/// Stands for a name that has no room.
pub fn digest(text: &str) -> String {
    Uuid::new_v3(&Uuid::nil(), text.as_bytes()).simple().to_string()
}

impl Session {
    /// Makes it if it is missing, and gives its name and the count of links.
    pub async fn marker(&self, queue: &ShortString) -> Result<(ShortString, u32)> {
        let name = queues::name(&format!("{MARKER_PREFIX}{queue}"))
            .unwrap_or_else(|_| format!("{MARKER_PREFIX}{}", digest(queue.as_str())).into());
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
        arguments.insert("x-expires".into(), AMQPValue::LongLongInt(MARKER_EXPIRY_MS));
        let links = self.make_queue(&name, arguments).await?.consumer_count();
        Ok((name, links))
    }

    /// The counts are not of one moment, so it can be wrong just as a link comes or goes.
    pub async fn has_own_consumers(&self, queue: &ShortString) -> Result<bool> {
        let all = self.find_queue(queue).await?.map_or(0, |queue| queue.consumer_count());
        Ok(all > 0 && all > self.marker(queue).await?.1)
    }
}
