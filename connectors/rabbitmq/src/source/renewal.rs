//! Keeps a quorum queue's delivery limit from dropping a message for faults of ours.
//!
//! The queue counts a failed delivery for every message that we hold whenever our connection ends, and by default
//! drops a message at the 21st. No client can lift that limit. So shortly before it, the message is published again
//! to its queue as a new one, and the old one is acknowledged once that is confirmed. It loses its place, not its life.

use std::sync::Arc;
use std::time::Duration;

use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{Channel, Confirmation};
use lockgate_connector::{Error, Result};
use lockgate_messaging::now_ms;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::connection::{Broker, Session};
use crate::message::{self, Incoming};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Renewal {
    pub after_deliveries: i64,
    broker: Arc<Broker>,
    /// A connection of its own, since the broker reads no acknowledgements from one that it has blocked.
    way: OnceCell<(Session, Channel)>,
}

impl Renewal {
    pub fn new(broker: Arc<Broker>, after_deliveries: i64) -> Self {
        Self { after_deliveries, broker, way: OnceCell::new() }
    }

    pub async fn renew(&self, queue: &ShortString, incoming: Incoming, body: &[u8]) -> Result<()> {
        let late = |_| Error::Transient(format!("{} has not confirmed it", self.broker));
        timeout(PATIENCE, self.publish(queue, incoming, body)).await.map_err(late)?
    }

    async fn publish(&self, queue: &ShortString, Incoming { metadata, key }: Incoming, body: &[u8]) -> Result<()> {
        let properties = message::properties(metadata, key.as_deref(), false, now_ms()).map_err(Error::Record)?;
        let open = async || {
            let session = self.broker.connect("renewing messages").await?;
            session.confirming_channel().await.map(|channel| (session, channel))
        };
        let (_, channel) = self.way.get_or_try_init(open).await?;
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let confirmed =
            async { channel.basic_publish("".into(), queue.clone(), mandatory, body, properties).await?.await };
        match confirmed.await.map_err(self.broker.fault())? {
            Confirmation::Ack(None) => Ok(()),
            _ => Err(Error::Transient("the queue does not take it".to_owned())),
        }
    }
}
