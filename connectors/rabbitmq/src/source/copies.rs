//! Copying an exchange, through a durable queue of our own that is bound to it.
//!
//! AMQP cannot list bindings, so the offset does: beside its version, it has each queue with `[exchange, keys]` as
//! JSON text. That tells which bindings to undo, and that a queue which is missing was deleted with copies in it.

use std::collections::BTreeMap;
use std::time::Duration;

use lapin::Channel;
use lapin::types::{FieldTable, ShortString};
use lockgate_connector::advice::{RESET_ADVICE, check_offset_format};
use lockgate_connector::{Error, Event, Options, Result, SourceBatch, SourceContext};
use lockgate_messaging::Template;
use serde_json::{Value as Json, json};

use super::settings::{Feed, Settings};
use crate::connection::Session;
use crate::links::digest;
use crate::queues;

const OFFSET_FORMAT: u64 = 1;
const QUEUE_PREFIX: &str = "queue ";
const EVERY_KEY: &str = "#";
const BINDING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Copies {
    /// `None` is every key.
    keys: Option<Vec<ShortString>>,
    queue: Option<Template>,
}

/// By queue, its exchange and keys.
type Bindings = BTreeMap<ShortString, (ShortString, Vec<ShortString>)>;

fn stored_bindings(offset: Option<&Json>) -> Result<Bindings> {
    let Some(offset) = offset else { return Ok(Bindings::new()) };
    check_offset_format(offset, OFFSET_FORMAT)?;
    let read = |(name, bound): (&String, &Json)| {
        Some((queues::name(name.strip_prefix(QUEUE_PREFIX)?).ok()?, serde_json::from_str(bound.as_str()?).ok()?))
    };
    Ok(offset.as_object().into_iter().flatten().filter_map(read).collect())
}

async fn bind_keys(
    channel: &Channel,
    queue: &ShortString,
    exchange: &ShortString,
    keys: &[ShortString],
) -> lapin::Result<()> {
    for key in keys {
        channel
            .queue_bind(queue.clone(), exchange.clone(), key.clone(), Default::default(), FieldTable::default())
            .await?;
    }
    Ok(())
}

impl Copies {
    pub fn read(options: &Options, exchanges: &[Feed]) -> Self {
        let keys = options.list("binding.keys");
        let keys: Vec<_> = keys.into_iter().map(|key| queues::name_in(options, "binding.keys", key)).collect();
        let queue = options.is_set("copy.queue").then(|| Template::read(options, "copy.queue"));
        if let Some(queue) = &queue {
            if queue.fixed().is_some() && exchanges.len() > 1 {
                options.reject("copy.queue", "each exchange needs a queue of its own; put ${topic} in the name");
            }
            for exchange in exchanges {
                queues::name_in(options, "copy.queue", &queue.fill(exchange.queue.as_str()));
            }
        }
        Self { keys: Some(keys).filter(|keys| !keys.is_empty()), queue }
    }

    /// The missing prerequisite.
    pub async fn lacks(&self, session: &Session, exchange: &ShortString) -> Result<Option<String>> {
        let missing = session.lacks_exchange(exchange).await?;
        if missing.is_none() && self.keys.is_none() && session.may_be_direct(exchange).await? {
            return Ok(Some(format!(
                "{exchange} is a direct exchange, which has no key for all, or the user may not ask; set binding.keys \
                 (to {EVERY_KEY} for all of another type)"
            )));
        }
        Ok(missing)
    }

    /// The owner is in a default name, lest namesakes on two workers share a queue and each get only half.
    pub fn feeds(&self, exchanges: &[Feed], context: &SourceContext) -> Vec<Feed> {
        let feed = |Feed { queue: exchange, topic }: &Feed| {
            let queue = match &self.queue {
                Some(template) => template.fill(exchange.as_str()).into_owned().into(),
                None => {
                    let unique = digest(&format!("{}{exchange}", context.tenure.owner()));
                    queues::name(&format!("lockgate.copy.v1.{}.{exchange}.{unique:.8}", context.connector))
                        .unwrap_or_else(|_| format!("lockgate.copy.v1.{unique}").into())
                }
            };
            Feed { queue, topic: topic.clone() }
        };
        exchanges.iter().map(feed).collect()
    }

    fn keys(&self) -> Vec<ShortString> {
        self.keys.clone().unwrap_or_else(|| vec![EVERY_KEY.into()])
    }

    /// An exchange that is deleted takes its bindings along, and the broker tells no consumer. So they are made again
    /// and again. A fault is left for the next start to explain.
    pub async fn stay_bound(&self, session: &Session, exchanges: &[Feed], feeds: &[Feed]) -> Result<()> {
        let (channel, keys) = (session.channel().await?, self.keys());
        loop {
            tokio::time::sleep(BINDING_INTERVAL).await;
            for (exchange, feed) in exchanges.iter().zip(feeds) {
                let bound = bind_keys(&channel, &feed.queue, &exchange.queue, &keys).await;
                bound.map_err(|error| Error::Transient(session.broker.fault()(error).to_string()))?;
            }
        }
    }

    /// Makes and binds the queues. The batch has the offset that says so.
    pub async fn bind(
        &self,
        session: &Session,
        settings: &Settings,
        feeds: &[Feed],
        context: &SourceContext,
    ) -> Result<SourceBatch> {
        let keys = self.keys();
        let (channel, mut before) = (session.channel().await?, stored_bindings(context.offset.as_ref())?);
        let mut now = Bindings::new();
        for (Feed { queue: exchange, .. }, Feed { queue, .. }) in settings.named.iter().zip(feeds) {
            let earlier = before.remove(queue);
            if earlier.is_some() && session.find_queue(queue).await?.is_none() {
                return Err(Error::Fatal(format!(
                    "the queue {queue} was deleted, so copies from {exchange} are missing; to go on without them, \
                     {RESET_ADVICE}"
                )));
            }
            session.make_missing_queue(queue, &settings.arguments).await?;
            bind_keys(&channel, queue, exchange, &keys).await.map_err(session.broker.fault())?;
            let (old_exchange, old_keys) = earlier.unwrap_or_default();
            for key in old_keys.into_iter().filter(|key| old_exchange != *exchange || !keys.contains(key)) {
                let unbind = channel.queue_unbind(queue.clone(), old_exchange.clone(), key, FieldTable::default());
                unbind.await.map_err(session.broker.fault())?;
            }
            now.insert(queue.clone(), (exchange.clone(), keys.clone()));
        }
        // What waits in a queue that is no longer read is not ours to delete.
        let mut warnings = Vec::new();
        for (queue, bound) in before {
            if session.find_queue(&queue).await?.is_some() {
                warnings.push(format!("the queue {queue} still fills from {}, but is not read; delete it", bound.0));
                now.insert(queue, bound);
            }
        }
        let mut offset = json!({"version": OFFSET_FORMAT});
        for (queue, bound) in now {
            offset[format!("{QUEUE_PREFIX}{queue}")] = json!(bound).to_string().into();
        }
        let offset = (context.share.index == 0).then_some(offset);
        Ok(SourceBatch { events: vec![Event::Warnings(warnings)], offset, ..SourceBatch::default() })
    }
}
