//! A named consumer of one topic: an entry in the worker's state, and a consumer group that holds its place.

use std::fmt::Write;
use std::sync::Arc;

use lockgate_log::{Log, Offsets};
use serde::{Deserialize, Serialize};

use crate::rest::reply::Reply;
use crate::worker::{Refusal, store};

const PREFIX: &str = "consumers/";

#[derive(Clone, Serialize, Deserialize)]
pub struct Consumer {
    pub topic: Arc<str>,
    pub name: String,
    /// Tells its receipts from all others, those of an earlier consumer of its name too.
    pub id: String,
    /// Offsets mean nothing in a later topic of the same name.
    pub topic_id: Option<String>,
}

/// With an end, so that no key is the start of another.
fn key_of(topic: &str, name: &str) -> String {
    format!("{PREFIX}{topic}/{name}/")
}

pub async fn topic_id(log: &dyn Log, topic: &str) -> Reply<Option<String>> {
    Ok(log.topic_ids(&[topic.to_owned()]).await?.remove(topic))
}

impl Consumer {
    pub async fn all(log: &dyn Log) -> Reply<Vec<Self>> {
        Ok(store::load(log, PREFIX).await?.into_values().collect())
    }

    pub async fn find(log: &dyn Log, topic: &str, name: &str) -> Reply<Option<Self>> {
        Ok(store::load(log, &key_of(topic, name)).await?.remove(""))
    }

    pub async fn named(log: &dyn Log, topic: &str, name: &str) -> Reply<Self> {
        let missing = || Refusal::NotFound(format!("Topic {topic} has no consumer {name}; make it with PUT"));
        Self::find(log, topic, name).await?.ok_or_else(missing)
    }

    /// It reads as the consumer's route, since a full log names the group that is behind.
    pub fn group(&self, log: &dyn Log) -> String {
        format!("{}/topics/{}/consumers/{}", log.group(), self.topic, self.name)
    }

    /// The entry comes first and goes last, so that nothing is ever kept for a consumer that is not listed.
    pub async fn save(&self, log: &dyn Log) -> Reply<()> {
        store::save(log, &key_of(&self.topic, &self.name), self).await?;
        Ok(log.register_reader(&self.group(log), &[regex::escape(&self.topic)]).await?)
    }

    pub async fn remove(&self, log: &dyn Log) -> Reply<()> {
        log.register_reader(&self.group(log), &[]).await?;
        log.delete_group_offsets(&self.group(log)).await?;
        Ok(log.put_state(&key_of(&self.topic, &self.name), None).await?)
    }

    /// All before these offsets is acknowledged.
    pub async fn place(&self, log: &dyn Log) -> Reply<Offsets> {
        Ok(log.group_offsets(&self.group(log), &[self.topic.to_string()]).await?)
    }

    /// Only ever forwards, so that a late or repeated acknowledgement does no harm.
    pub async fn advance(&self, log: &dyn Log, mut to: Offsets) -> Reply<()> {
        let place = self.place(log).await?;
        to.retain(|partition, offset| place.get(partition) < Some(offset));
        Ok(log.commit_group_offsets(&self.group(log), &to).await?)
    }

    /// It holds the offsets themselves, so it is good after a restart and on any worker.
    pub fn receipt(&self, offsets: &Offsets) -> String {
        let mut receipt = self.id.clone();
        for ((_, partition), offset) in offsets {
            write!(receipt, ".{partition}-{offset}").expect("writing to memory cannot fail");
        }
        receipt
    }

    pub fn offsets_in(&self, receipt: &str) -> Option<Offsets> {
        let place = |part: &str| {
            let (partition, offset) = part.split_once('-')?;
            Some(((self.topic.clone(), partition.parse().ok()?), offset.parse().ok()?))
        };
        receipt.strip_prefix(&self.id)?.strip_prefix('.')?.split('.').map(place).collect()
    }

    pub fn cannot_go_on(&self, cause: &str) -> Refusal {
        let Self { topic, name, .. } = self;
        Refusal::Conflict(format!("Consumer {name} of {topic} cannot go on; delete it and make it again: {cause}"))
    }
}
