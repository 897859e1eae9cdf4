use std::sync::Arc;

use lockgate_connector::{Demand, Result, async_trait};
use tokio::sync::Mutex;

use super::target::Target;
use crate::connection::{Broker, Session};

/// It asks on a connection of its own, since the broker may block or hold back one that publishes.
pub struct Consumers {
    broker: Arc<Broker>,
    target: Arc<Target>,
    session: Mutex<Option<Session>>,
}

impl Consumers {
    pub fn new(broker: Arc<Broker>, target: Arc<Target>) -> Self {
        Self { broker, target, session: Mutex::default() }
    }
}

impl std::fmt::Debug for Consumers {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the consumers of {}", self.broker)
    }
}

#[async_trait]
impl Demand for Consumers {
    async fn has_consumers(&self, topic: &str) -> Result<bool> {
        let Ok(queue) = self.target.address(topic, None) else { return Ok(false) };
        let mut kept = self.session.lock().await;
        let session = match kept.take().filter(|session| session.status().connected()) {
            Some(session) => session,
            None => self.broker.connect("looking for consumers").await?,
        };
        kept.insert(session).has_own_consumers(&queue.routing_key).await
    }
}
