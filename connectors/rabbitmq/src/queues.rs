//! Looking for queues and exchanges, and making queues. A refusal closes its channel, so each question has its own.

use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString, is_sendable_short_string};
use lapin::{ExchangeKind, Queue};
use lockgate_connector::{Kind, OptionSpec, Options, Result};

use crate::connection::{Session, is_forbidden, is_missing, reply_text};

pub const DECLARE: OptionSpec =
    OptionSpec::new("declare", Kind::Bool, "Whether a missing queue is made, as a durable one.").default("false");
pub const QUEUE_TYPE: OptionSpec = OptionSpec::new(
    "queue.type",
    Kind::Choice(&["classic", "quorum"]),
    "The type of the queues that it makes. By default, the virtual host decides.",
);

/// The name of a queue or an exchange, or a routing key.
pub fn name(text: &str) -> Result<ShortString, String> {
    match is_sendable_short_string(text) {
        true => Ok(text.into()),
        false => Err(format!("RabbitMQ takes no name or key with a NUL or over 255 bytes, as \"{text:.40}…\" is")),
    }
}

pub fn name_in(options: &Options, option: &str, text: &str) -> ShortString {
    name(text).map_err(|why| options.reject(option, why)).unwrap_or_default()
}

/// The arguments of the queues that a connector makes.
pub fn arguments(options: &Options) -> FieldTable {
    let mut arguments = FieldTable::default();
    if let Some(kind) = options.get(QUEUE_TYPE.name) {
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    }
    arguments
}

impl Session {
    fn unless_missing<T>(&self, found: lapin::Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if is_missing(&error) => Ok(None),
            found => found.map(Some).map_err(self.broker.fault()),
        }
    }

    pub async fn find_queue(&self, queue: &ShortString) -> Result<Option<Queue>> {
        self.unless_missing(self.look_for(queue).await?)
    }

    async fn look_for(&self, queue: &ShortString) -> Result<lapin::Result<Queue>> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(self.channel().await?.queue_declare(queue.clone(), passive, FieldTable::default()).await)
    }

    pub async fn make_queue(&self, queue: &ShortString, arguments: FieldTable) -> Result<Queue> {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel().await?.queue_declare(queue.clone(), durable, arguments).await.map_err(self.broker.fault())
    }

    /// One that exists keeps its arguments, whatever they are.
    pub async fn make_missing_queue(&self, queue: &ShortString, arguments: &FieldTable) -> Result<()> {
        if self.find_queue(queue).await?.is_none() {
            self.make_queue(queue, arguments.clone()).await?;
        }
        Ok(())
    }

    /// As a missing prerequisite. Newer brokers tell only a user with some permission on the queue, which a publisher
    /// need not have.
    pub async fn lacks_queue(&self, queue: &ShortString) -> Result<Option<String>> {
        let fault = || format!("{} has no queue {queue}; declare it, or set declare=true", self.broker);
        match self.look_for(queue).await? {
            Err(error) if is_forbidden(&error) => Ok(None),
            found => Ok(self.unless_missing(found)?.is_none().then(fault)),
        }
    }

    /// As a missing prerequisite.
    pub async fn lacks_exchange(&self, exchange: &ShortString) -> Result<Option<String>> {
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let found = self.unless_missing(self.declare_direct(exchange, passive).await?)?;
        Ok(found.is_none().then(|| format!("{} has no exchange {exchange}; declare it", self.broker)))
    }

    /// For an exchange that exists. The broker tells its type only by objecting to another, which it does before
    /// any other objection, and only to a user who may configure it. True where it does not tell.
    pub async fn may_be_direct(&self, exchange: &ShortString) -> Result<bool> {
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let objects_to_more = |text: &str| text.contains("inequivalent arg") && !text.contains("arg 'type'");
        Ok(self
            .declare_direct(exchange, durable)
            .await?
            .err()
            .is_none_or(|error| is_forbidden(&error) || objects_to_more(reply_text(&error))))
    }

    async fn declare_direct(&self, name: &ShortString, options: ExchangeDeclareOptions) -> Result<lapin::Result<()>> {
        let channel = self.channel().await?;
        Ok(channel.exchange_declare(name.clone(), ExchangeKind::Direct, options, FieldTable::default()).await)
    }
}
