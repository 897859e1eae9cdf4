//! The MongoDB sink, configured as mongo-kafka's is.
//!
//! `route` turns each record into a `write` on a collection, and `apply` sends a collection's writes.
//! Offsets are the consumer group's, so after a crash the last records come again and meet a target
//! that is ahead of them. Every write is made so that the documents then end up the same.

mod apply;
mod description;
mod identity;
mod options;
mod raw;
mod route;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_connector::{
    Completion, Connector, Error, Options, Outcome, Overwrites, Plugin, Result, Role, Sink, SinkBatch, SinkConnector,
    SinkContext, SinkRecord, SinkTopic,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use crate::connection::Connection;
use apply::{Deployment, Targets};
use options::{Reading, SinkOptions};
use route::{Origins, Router};
use write::Write;

const COLLECTIONS_AT_ONCE: usize = 4;

pub fn plugin() -> Plugin {
    Plugin {
        class: "com.mongodb.kafka.connect.MongoSinkConnector",
        role: Role::Sink,
        options: options::specs(),
        configure,
    }
}

fn configure(options: &Options) -> Connector {
    let connection = Connection::read(options, "connection.uri");
    Connector::Sink(Arc::new(MongoConnector { connection, options: Arc::new(SinkOptions::read(options)) }))
}

struct MongoConnector {
    connection: Connection,
    options: Arc<SinkOptions>,
}

#[async_trait]
impl SinkConnector for MongoConnector {
    async fn check(&self) -> Result<()> {
        apply::write_concern(&self.connection.connect().await?).map(drop)
    }

    /// A task empties a collection only if it knows all that was written there.
    fn shares_work(&self) -> bool {
        !self.options.truncates()
    }

    fn target_of(&self, topic: &SinkTopic) -> Option<String> {
        self.options.of(&topic.name).mapper.only(topic).map(|namespace| format!("collection {namespace}"))
    }

    fn overwrites(&self, topic: &SinkTopic) -> Overwrites {
        let goes_by_key = match &self.options.of(&topic.name).reading {
            Reading::Values(shaping) => topic.contract.is_some() && shaping.takes_contract_key(),
            Reading::Events(handler) => handler.goes_by_key(),
        };
        if goes_by_key { Overwrites::SameKey } else { Overwrites::Anything }
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let deployment = Deployment::open(self.connection.connect().await?, &context).await?;
        let origins = Origins::read(context.memos)?;
        let (options, targets) = (self.options.clone(), Targets::new(deployment));
        let router = Router::new(options.clone(), context.log_id, origins);
        let writer = Writer { router, options, targets, minds_replay: false };
        Ok(Box::new(MongoSink { writer: Arc::new(Mutex::new(writer)), writing: None }))
    }
}

struct MongoSink {
    writer: Arc<Mutex<Writer>>,
    writing: Option<AbortHandle>,
}

#[async_trait]
impl Sink for MongoSink {
    fn minds_replay(&mut self) -> bool {
        self.writer.try_lock().is_ok_and(|mut writer| std::mem::take(&mut writer.minds_replay))
    }

    fn take_memo(&mut self) -> Option<serde_json::Value> {
        self.writer.try_lock().ok()?.router.origins.take_memo()
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let mut writer = self.writer.clone().lock_owned().await;
        let task = tokio::spawn(async move { writer.write(&batch.records).await });
        self.writing = Some(task.abort_handle());
        Ok(Box::pin(async { task.await.map_err(|error| Error::Fatal(format!("the write was cut short: {error}")))? }))
    }
}

impl Drop for MongoSink {
    fn drop(&mut self) {
        if let Some(writing) = &self.writing {
            writing.abort();
        }
    }
}

struct Writer {
    options: Arc<SinkOptions>,
    router: Router,
    targets: Targets,
    /// A replay of what was written lately, after later records, could be refused or change another document.
    minds_replay: bool,
}

impl Writer {
    async fn write(&mut self, records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
        let (groups, stop) = self.router.route(records);
        let targets: Vec<_> = groups.iter().map(|group| self.targets.of(&group.namespace, &group.options)).collect();
        let jobs: Vec<_> =
            targets.iter().zip(&groups).map(|(target, group)| apply::apply(target, &group.writes, records)).collect();
        let mut undelivered: Vec<_> = stream::iter(jobs).buffer_unordered(COLLECTIONS_AT_ONCE).try_concat().await?;
        self.minds_replay |= targets.iter().any(|target| target.keeps_order())
            || groups.iter().flat_map(|group| &group.writes).any(Write::minds_replay);
        undelivered.sort_by_key(|(record, _)| *record);
        // A key change makes two writes of one record.
        undelivered.dedup_by_key(|(record, _)| *record);
        if let Some((first, error)) = stop {
            // A record's fault counts only once all before it are settled.
            let outcome = match error {
                _ if !undelivered.is_empty() => Outcome::Retry,
                Error::Record(cause) => Outcome::Refused(cause),
                error => return Err(error.context(place(&records[first]))),
            };
            undelivered.push((first, outcome));
            undelivered.extend((first + 1..records.len()).map(|record| (record, Outcome::Retry)));
        }
        for (record, outcome) in &undelivered {
            let record = &records[*record];
            if let Outcome::Refused(cause) = outcome
                && self.options.of(&record.topic.name).is_strict
            {
                let advice = "For a dead letter instead, remove the mongo.errors.tolerance or topic override of none";
                return Err(Error::Fatal(format!("{}: {cause}. {advice}", place(record))));
            }
        }
        self.router.plain_deletes.forget_settled(records, &undelivered);
        Ok(undelivered)
    }
}

fn place(record: &SinkRecord) -> String {
    format!("topic {}, partition {}, offset {}", record.topic.original, record.partition, record.offset)
}
