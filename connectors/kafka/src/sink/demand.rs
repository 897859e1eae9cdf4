//! A topic has consumers while a member of some group holds one of its partitions.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Demand, Result, async_trait};
use lockgate_kafka_client::Brokers;
use lockgate_kafka_client::client::Detached;
use lockgate_messaging::Template;
use tokio::sync::Mutex;

use crate::cluster::blocking;

/// Every group has to be described, so one answer serves for all topics, and for this long.
const MAX_AGE: Duration = Duration::from_secs(2);

pub struct Consumers {
    brokers: Detached<Brokers>,
    topic: Template,
    in_use: Mutex<Option<(Instant, BTreeSet<String>)>>,
}

impl Consumers {
    pub fn new(brokers: Arc<Brokers>, topic: Template) -> Self {
        Self { brokers: Detached::sharing(brokers), topic, in_use: Mutex::default() }
    }
}

impl fmt::Debug for Consumers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Consumers").field("topic", &self.topic).finish_non_exhaustive()
    }
}

#[async_trait]
impl Demand for Consumers {
    async fn has_consumers(&self, topic: &str) -> Result<bool> {
        let mut in_use = self.in_use.lock().await;
        if in_use.as_ref().is_none_or(|(asked, _)| asked.elapsed() > MAX_AGE) {
            let brokers = self.brokers.get().clone();
            let topics = blocking(move || brokers.topics_in_use()).await?;
            *in_use = Some((Instant::now(), topics));
        }
        Ok(in_use.as_ref().is_some_and(|(_, topics)| topics.contains(&*self.topic.fill(topic))))
    }
}
