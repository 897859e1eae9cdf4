//! One queue's channel. Tags mean something only on the channel that gave them, so they never leave its lane but to
//! come back to it, and a lane never outlives its channel.

use std::future::pending;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicNackOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};
use lockgate_connector::{Error, Message, Result};
use lockgate_messaging::now_ms;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, sleep_until};

use super::renewal::Renewal;
use super::running::Shared;
use super::settings::Feed;
use super::window::Window;
use crate::message::{Incoming, deliveries_before};

/// What a message takes beside its body and its headers, here and in the client.
const MESSAGE_OVERHEAD: usize = 400;
const HEADER_OVERHEAD: usize = 64;
/// A message that was not delivered comes back no sooner. Mostly the task has stopped by then.
const BEFORE_REQUEUE: Duration = Duration::from_secs(1);

pub struct Arrival {
    pub lane: usize,
    pub tag: u64,
    pub message: Message,
}

/// Tags of one lane, each list in order.
#[derive(Default)]
pub struct Settlement {
    pub done: Vec<u64>,
    pub undelivered: Vec<u64>,
}

pub struct Lane {
    pub index: usize,
    pub feed: Feed,
    pub channel: Channel,
    pub window: Window,
    pub settlements: mpsc::UnboundedReceiver<Settlement>,
    /// With `when.consumers`.
    pub gate: Option<watch::Receiver<bool>>,
}

struct Subscription {
    consumer: Consumer,
    /// Of the queue's marker, if it follows consumers.
    marker: Option<Consumer>,
}

/// What a lane waits for beside its queue.
type Errands<'a> = FuturesUnordered<BoxFuture<'a, Errand>>;

enum Errand {
    Requeue(Vec<u64>),
    Renewed(Box<Delivery>, Result<()>),
}

impl Lane {
    /// Runs until it fails, or it is stopped and has passed on every settlement.
    pub async fn run(mut self, shared: &Shared) -> Result<()> {
        let (fault, mut errands) = (shared.session.broker.fault(), Errands::new());
        let (mut subscription, stopped) = (None, shared.stop.cancelled());
        tokio::pin!(stopped);
        loop {
            self.adjust(shared, &mut subscription, &mut errands).await?;
            let next = async {
                let Some(Subscription { consumer, .. }) = &mut subscription else { return pending().await };
                consumer.next().await
            };
            let gate_moved = async {
                let Some(gate) = &mut self.gate else { return pending().await };
                gate.changed().await
            };
            let probe_ends = self.window.probe();
            let settled = async {
                if let Some(end) = probe_ends {
                    sleep_until(end).await;
                }
                self.settlements.recv().await
            };
            tokio::select! {
                biased;
                Some(first) = settled => self.settle(first, &mut errands).await.map_err(&fault)?,
                () = &mut stopped => return self.settle(Settlement::default(), &mut errands).await.map_err(&fault),
                Ok(()) = gate_moved => {}
                Some(errand) = errands.next() => self.finish(shared, errand).await.map_err(&fault)?,
                delivery = next => {
                    let cancelled = || self.outage(shared, "it was deleted, or its node is down");
                    self.take(shared, delivery.ok_or_else(cancelled)?.map_err(&fault)?, &mut errands)?;
                }
            }
        }
    }

    fn outage(&self, shared: &Shared, cause: &str) -> Error {
        Error::Transient(format!("{} has stopped delivering {}: {cause}", shared.session.broker, self.feed.queue))
    }

    /// Subscribes, leaves, or changes the prefetch, as the gate and the window ask.
    async fn adjust<'a>(
        &mut self,
        shared: &'a Shared,
        subscription: &mut Option<Subscription>,
        errands: &mut Errands<'a>,
    ) -> Result<()> {
        let is_open = self.gate.as_ref().is_none_or(|gate| *gate.borrow());
        let must_leave = !is_open || self.window.overflows();
        if let Some(old) = subscription.take_if(|_| must_leave || self.window.is_cramped()) {
            // The new one comes first, since a queue may be one that is deleted with its last consumer.
            if !must_leave {
                *subscription = Some(self.subscribe(shared).await?);
            }
            self.leave(shared, old, errands).await?;
        }
        if subscription.is_none() && is_open && self.window.has_room() {
            *subscription = Some(self.subscribe(shared).await?);
        }
        Ok(())
    }

    async fn subscribe(&mut self, shared: &Shared) -> Result<Subscription> {
        let (fault, prefetch) = (shared.session.broker.fault(), self.window.resize());
        // A link that follows consumers yields to the queue's own. A stream refuses any priority, as it should:
        // it would give us only what comes while we are there.
        let mut arguments = FieldTable::default();
        arguments.insert("x-priority".into(), AMQPValue::LongInt(if self.gate.is_some() { -1 } else { 0 }));
        let consume = async |queue: ShortString, no_ack| {
            let options = BasicConsumeOptions { no_ack, ..Default::default() };
            self.channel.basic_consume(queue, "".into(), options, arguments.clone()).await.map_err(&fault)
        };
        self.channel.basic_qos(prefetch, Default::default()).await.map_err(&fault)?;
        let marker = match self.gate {
            Some(_) => Some(consume(shared.session.marker(&self.feed.queue).await?.0, true).await?),
            None => None,
        };
        Ok(Subscription { consumer: consume(self.feed.queue.clone(), false).await?, marker })
    }

    /// What it was given until then is still delivered: giving that back would count against the delivery limit.
    async fn leave<'a>(&mut self, shared: &'a Shared, mut old: Subscription, errands: &mut Errands<'a>) -> Result<()> {
        let fault = shared.session.broker.fault();
        for tag in [Some(old.consumer.tag()), old.marker.as_ref().map(Consumer::tag)].into_iter().flatten() {
            self.channel.basic_cancel(tag, Default::default()).await.map_err(&fault)?;
        }
        while let Some(delivery) = old.consumer.next().await {
            self.take(shared, delivery.map_err(&fault)?, errands)?;
        }
        Ok(())
    }

    fn take<'a>(&mut self, shared: &'a Shared, mut delivery: Delivery, errands: &mut Errands<'a>) -> Result<()> {
        let (tag, incoming) = (delivery.delivery_tag, Incoming::read(&delivery, shared.reads_copies, now_ms()));
        let is_due = |renewal: &&Renewal| deliveries_before(&delivery) >= renewal.after_deliveries;
        let bytes = if let Some(renewal) = shared.renewal.as_ref().filter(is_due) {
            let (queue, bytes) = (self.feed.queue.clone(), delivery.data.len());
            errands.push(Box::pin(async move {
                let outcome = renewal.renew(&queue, incoming, &delivery.data).await;
                Errand::Renewed(Box::new(delivery), outcome)
            }));
            bytes
        } else {
            self.pass_on(shared, &mut delivery, incoming)
        };
        match self.window.hold(tag, MESSAGE_OVERHEAD + bytes) {
            true => Ok(()),
            false => Err(self.outage(shared, "a delivery has gone astray")),
        }
    }

    /// Gives its size.
    fn pass_on(&self, shared: &Shared, delivery: &mut Delivery, Incoming { metadata, key }: Incoming) -> usize {
        let (body, headers) = (std::mem::take(&mut delivery.data), metadata.into_headers());
        let sizes = headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, |value| value.len()));
        let bytes = body.len() + sizes.sum::<usize>() + headers.len() * HEADER_OVERHEAD;
        let message = Message { topic: self.feed.topic.clone(), key, value: Some(body.into()), headers };
        let _ = shared.arrivals.send(Arrival { lane: self.index, tag: delivery.delivery_tag, message });
        bytes
    }

    /// Together with all the settlements that wait.
    async fn settle(&mut self, mut all: Settlement, errands: &mut Errands<'_>) -> lapin::Result<()> {
        while let Ok(Settlement { done, undelivered }) = self.settlements.try_recv() {
            all.done.extend(done);
            all.undelivered.extend(undelivered);
        }
        if !all.undelivered.is_empty() {
            errands.push(Box::pin(async {
                sleep(BEFORE_REQUEUE).await;
                Errand::Requeue(all.undelivered)
            }));
        }
        self.acknowledge(&all.done).await
    }

    async fn acknowledge(&mut self, tags: &[u64]) -> lapin::Result<()> {
        let (leading, others) = tags.split_at(self.window.release(tags));
        for (tag, multiple) in
            leading.last().map(|tag| (tag, true)).into_iter().chain(others.iter().zip(std::iter::repeat(false)))
        {
            self.channel.basic_ack(*tag, BasicAckOptions { multiple }).await?;
        }
        Ok(())
    }

    async fn finish(&mut self, shared: &Shared, errand: Errand) -> lapin::Result<()> {
        match errand {
            Errand::Requeue(tags) => {
                self.window.release(&tags);
                for tag in tags {
                    self.channel.basic_nack(tag, BasicNackOptions { multiple: false, requeue: true }).await?;
                }
            }
            Errand::Renewed(delivery, Ok(())) => {
                shared.note_renewal(&self.feed.queue, None);
                self.acknowledge(&[delivery.delivery_tag]).await?;
            }
            Errand::Renewed(mut delivery, Err(error)) => {
                shared.note_renewal(&self.feed.queue, Some(error));
                let incoming = Incoming::read(&delivery, shared.reads_copies, now_ms());
                self.pass_on(shared, &mut delivery, incoming);
            }
        }
        Ok(())
    }
}
