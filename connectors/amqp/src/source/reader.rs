//! One receiving link. It never rejects a message or reports a failed delivery, so no broker takes one for poison.

use std::sync::Arc;
use std::time::Duration;

use fe2o3_amqp::link::RecvError;
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::types::messaging::Body;
use fe2o3_amqp::{Delivery, Receiver};
use lockgate_connector::{Demand, Error, Message, Result};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

use super::credit::Credit;
use super::locks::Locks;
use super::{Origin, redelivery};
use crate::broker::Broker;
use crate::connection::{Connection, answer, unique_name};
use crate::fault::Fault;
use crate::message::{Encoded, annotation, record_of};

const TICK: Duration = Duration::from_millis(500);
const MAX_HELD: usize = 8192;
/// Each is locked, and the locks are renewed in one request.
const MAX_HELD_OF_SERVICE_BUS: usize = 200;
/// What a message costs beside its bytes.
const OVERHEAD_BYTES: usize = 256;

pub struct Shared {
    pub connection: Connection,
    pub broker: Broker,
    pub arrivals: mpsc::UnboundedSender<Result<Arrival>>,
    pub demand: Option<Arc<dyn Demand>>,
    pub stop: CancellationToken,
}

pub struct Arrival {
    pub reader: usize,
    pub message: Message,
    pub token: Token,
}

pub struct Token {
    delivery: DeliveryInfo,
    bytes: usize,
}

pub struct Settlement {
    pub token: Token,
    /// Otherwise it is released.
    pub is_accepted: bool,
}

pub struct Reader {
    shared: Arc<Shared>,
    index: usize,
    origin: Origin,
    /// `None` while nobody wants the messages.
    link: Option<Receiver>,
    credit: Credit,
    locks: Option<Locks>,
}

impl Drop for Reader {
    /// A link that is dropped closes, and that would delete its durable subscription with all that waits in it.
    fn drop(&mut self) {
        if self.link.is_some() {
            self.shared.connection.cut();
        }
    }
}

impl Reader {
    pub async fn attach(shared: &Arc<Shared>, index: usize, origin: &Origin, budget_bytes: usize) -> Result<Self> {
        let locks = (shared.broker == Broker::ServiceBus).then(|| Locks::new(origin.address()));
        let credit = Credit::new(budget_bytes, if locks.is_some() { MAX_HELD_OF_SERVICE_BUS } else { MAX_HELD });
        let mut reader = Self { shared: shared.clone(), index, origin: origin.clone(), link: None, credit, locks };
        reader.link = Some(reader.new_link().await.map_err(|fault| fault.about(&origin.label))?);
        Ok(reader)
    }

    async fn new_link(&self) -> Result<Receiver, Fault> {
        let name = self.origin.subscription.clone().unwrap_or_else(unique_name);
        self.shared.connection.receiver(&name, self.origin.terminus.clone()).await
    }

    /// Unlike closing, this leaves a durable subscription in place.
    async fn detach(&mut self) -> Result<(), Fault> {
        let Some(link) = self.link.take() else { return Ok(()) };
        answer(async { link.detach().await.map(drop).map_err(|(_, error)| error) }).await
    }

    pub fn spawn(mut self) -> (mpsc::UnboundedSender<Vec<Settlement>>, JoinHandle<()>) {
        let (sender, mut settlements) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let shared = self.shared.clone();
            if let Some(Err(error)) = shared.stop.run_until_cancelled(self.run(&mut settlements)).await {
                let _ = shared.arrivals.send(Err(error.context(&self.origin.label)));
                shared.stop.cancelled().await;
            }
            // What fails from here on is only delivered again.
            while let Ok(settled) = settlements.try_recv() {
                let _ = self.settle(settled).await;
            }
            let _ = self.detach().await;
        });
        (sender, task)
    }

    async fn is_wanted(&self) -> Result<bool> {
        match &self.shared.demand {
            Some(demand) => demand.has_consumers(&self.origin.topic).await,
            None => Ok(true),
        }
    }

    async fn run(&mut self, settlements: &mut mpsc::UnboundedReceiver<Vec<Settlement>>) -> Result<()> {
        let has_chores = self.shared.demand.is_some() || self.locks.is_some();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_wanted = self.is_wanted().await?;
        loop {
            // Credit cannot be taken back safely, so the link goes.
            if !is_wanted && self.credit.holds_nothing() {
                self.detach().await?;
                while !self.is_wanted().await? {
                    sleep(TICK).await;
                }
                is_wanted = true;
            }
            let link = match &mut self.link {
                Some(link) => link,
                None => {
                    self.link = Some(self.new_link().await?);
                    continue;
                }
            };
            if let Some(credit) = self.credit.raise(link.credit()).filter(|_| is_wanted) {
                link.set_credit(credit).await.map_err(Fault::from)?;
            }
            tokio::select! {
                Some(settled) = settlements.recv() => self.settle(settled).await?,
                delivery = link.recv() => self.pass_on(delivery).await?,
                _ = ticks.tick(), if has_chores => {
                    if let Some(locks) = &mut self.locks {
                        locks.renew_if_due(&self.shared.connection, link.name()).await;
                    }
                    is_wanted = self.is_wanted().await?;
                }
            }
        }
    }

    async fn pass_on(&mut self, delivery: Result<Delivery<Body<Encoded>>, RecvError>) -> Result<()> {
        // The library keeps no bytes of such a message, so a dead letter would lose it.
        let unreadable = |cause| {
            Error::Fatal(format!("the next message cannot be read ({cause}); move it away with the broker's tools"))
        };
        let (delivery, message) = match delivery {
            Ok(delivery) => delivery.into_parts(),
            Err(RecvError::MessageDecode(error)) => return Err(unreadable(error.source)),
            Err(error) => return Err(Fault::from(error).into()),
        };
        let Shared { connection, broker, arrivals, .. } = &*self.shared;
        // Nothing else tells a stream from a queue.
        if *broker == Broker::RabbitMq && annotation(&message, "x-stream-offset").is_some() {
            return Err(Error::Fatal(
                "its messages come from a stream, which keeps no place for a reader, so a restart would skip some; \
                 read a classic or a quorum queue, with RabbitMqSource if it holds copies from a stream"
                    .to_owned(),
            ));
        }
        if *broker == Broker::RabbitMq
            && redelivery::is_near_limit(&message)
            && redelivery::queue_anew(connection, &self.origin, &message).await
            && let Some(link) = &self.link
        {
            return Ok(link.accept(delivery).await.map_err(Fault::from)?);
        }
        let message = record_of(message, &self.origin.topic, *broker).map_err(unreadable)?;
        let length = |bytes: &Option<bytes::Bytes>| bytes.as_ref().map_or(0, bytes::Bytes::len);
        let headers: usize = message.headers.iter().map(|(name, value)| name.len() + length(value)).sum();
        let bytes = OVERHEAD_BYTES + length(&message.key) + length(&message.value) + headers;
        self.credit.arrived(bytes);
        if let Some(locks) = &mut self.locks {
            locks.hold(delivery.delivery_tag());
        }
        let _ = arrivals.send(Ok(Arrival { reader: self.index, message, token: Token { delivery, bytes } }));
        Ok(())
    }

    async fn settle(&mut self, settled: Vec<Settlement>) -> Result<(), Fault> {
        let Some(link) = &self.link else { return Ok(()) };
        let (mut accepted, mut released) = (Vec::with_capacity(settled.len()), Vec::new());
        for Settlement { token, is_accepted } in settled {
            self.credit.settled(token.bytes, is_accepted);
            if let Some(locks) = &mut self.locks {
                locks.forget(token.delivery.delivery_tag());
            }
            if is_accepted { &mut accepted } else { &mut released }.push(token.delivery);
        }
        link.accept_all(accepted).await?;
        Ok(link.release_all(released).await?)
    }
}
