//! `HandlerSink`: hands each record to code of the application that embeds the worker.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use lockgate_connector::{Completion, Error, Outcome, Result, Sink, SinkBatch, SinkRecord, async_trait};
use lockgate_messaging::Metadata;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

/// A message or a change, as a handler gets it from any source.
#[derive(Debug, Clone, PartialEq)]
pub struct Received {
    pub topic: Arc<str>,
    pub key: Option<Bytes>,
    /// A message's own bytes, or else JSON. `None` is a delete.
    pub payload: Option<Bytes>,
    /// In milliseconds since 1970.
    pub timestamp_ms: i64,
    /// Its id, by which a repeat can be told, and its headers.
    pub metadata: Metadata,
}

/// Why a handler has not taken a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Declined {
    /// An outage: the message is offered again after a pause, for as long as it takes.
    Later(String),
    /// The message itself is at fault. It stops the task, becomes a dead letter, or costs an outbox an attempt.
    Refused(String),
}

#[derive(Clone)]
struct Handler {
    handle: Arc<dyn Fn(Received) -> BoxFuture<'static, Result<(), Declined>> + Send + Sync>,
    /// The application's own, where its code expects to run.
    runtime: Handle,
}

#[derive(Default)]
pub struct Handlers(Mutex<HashMap<String, Handler>>);

impl Handlers {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Handler>> {
        self.0.lock().expect("nothing panics while it holds the handlers")
    }

    pub fn subscribe<F>(&self, name: &str, runtime: Handle, handle: impl Fn(Received) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), Declined>> + Send + 'static,
    {
        let handler = Handler { handle: Arc::new(move |received| Box::pin(handle(received))), runtime };
        self.all().insert(name.to_owned(), handler);
    }

    fn named(&self, name: &str) -> Result<Handler> {
        let missing = || Error::Transient(format!("the application on this worker has subscribed no handler {name}"));
        self.all().get(name).cloned().ok_or_else(missing)
    }
}

pub struct HandlerSink {
    handlers: Arc<Handlers>,
    name: String,
}

impl HandlerSink {
    pub fn open(handlers: &Arc<Handlers>, name: &str) -> Result<Self> {
        handlers.named(name).map(|_| Self { handlers: handlers.clone(), name: name.to_owned() })
    }
}

fn received(record: &SinkRecord) -> Received {
    Received {
        topic: record.topic.name.clone(),
        key: record.key_bytes().cloned(),
        payload: record.payload().cloned(),
        timestamp_ms: record.timestamp_ms,
        metadata: Metadata::from_headers(&record.headers),
    }
}

#[async_trait]
impl Sink for HandlerSink {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let (Handler { handle, runtime }, name) = (self.handlers.named(&self.name)?, self.name.clone());
        let one_by_one = async move {
            for (index, record) in batch.records.iter().enumerate() {
                match handle(received(record)).await {
                    Ok(()) => {}
                    Err(Declined::Refused(cause)) => return Ok(batch.refuse(index, cause)),
                    Err(Declined::Later(cause)) if index == 0 => return Err(Error::Transient(cause)),
                    // Those before it are not offered again.
                    Err(Declined::Later(_)) => {
                        return Ok((index..batch.records.len()).map(|later| (later, Outcome::Retry)).collect());
                    }
                }
            }
            Ok(Vec::new())
        };
        // Dropping the set ends the calls.
        let mut calls = JoinSet::new();
        calls.spawn_on(one_by_one, &runtime);
        Ok(Box::pin(async move {
            let ended = calls.join_next().await.expect("one was spawned");
            ended.map_err(|error| Error::Fatal(format!("handler {name} has not returned: {error}")))?
        }))
    }
}
