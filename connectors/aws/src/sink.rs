//! What the SQS and SNS sinks share: all but their requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use lockgate_connector::{
    Completion, Connector, Error, OptionSpec, Options, Result, Sink, SinkBatch, SinkConnector, SinkContext, SinkRecord,
    async_trait,
};
use lockgate_messaging::{Metadata, Tally, Template, fatal};

use crate::body::Encoding;
use crate::connection::{self, Connection};
use crate::entry::{Entry, Target, Writer};
use crate::fault::Fault;
use crate::plan::{self, Request};

/// After this a target's size limit and subscriptions are looked up again.
const TARGET_TIME: Duration = Duration::from_secs(30);
const MAX_TARGETS: usize = 10_000;

/// The entries that an answer names, by their place in the request.
pub type Answer = Vec<(String, Result<(), Fault>)>;

#[async_trait]
pub trait Service: Send + Sync + 'static {
    type Settings: Copy + Send + Sync;

    fn new(config: &SdkConfig, settings: Self::Settings) -> Self;

    /// [`Error::Record`] if nothing of that name can take a message.
    async fn find(&self, name: &str) -> Result<Target>;

    /// As `find`, but changes nothing.
    async fn check(&self, name: &str) -> Result<()>;

    async fn send(&self, target: &Target, entries: &[&Entry]) -> Result<Answer, Fault>;
}

pub fn options(own: &[OptionSpec]) -> Vec<OptionSpec> {
    [own, &connection::OPTIONS, &[Encoding::OPTION, Tally::MAX_REQUESTS]].concat()
}

pub fn configure<S: Service>(options: &Options, name: Template, settings: S::Settings) -> Connector {
    Connector::Sink(Arc::new(Configured::<S> {
        connection: Connection::read(options),
        name,
        settings,
        encoding: Encoding::read(options),
        width: options.int(Tally::MAX_REQUESTS.name) as usize,
    }))
}

struct Configured<S: Service> {
    connection: Connection,
    name: Template,
    settings: S::Settings,
    encoding: Encoding,
    width: usize,
}

#[async_trait]
impl<S: Service> SinkConnector for Configured<S> {
    async fn check(&self) -> Result<()> {
        let Some(name) = self.name.fixed() else { return Ok(()) };
        S::new(&self.connection.load().await, self.settings).check(name).await.map_err(fatal)
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Running {
            service: Arc::new(S::new(&self.connection.load().await, self.settings)),
            name: self.name.clone(),
            writer: Writer { encoding: self.encoding, log_id: context.log_id },
            width: self.width,
            targets: HashMap::new(),
        }))
    }
}

struct Running<S> {
    service: Arc<S>,
    name: Template,
    writer: Writer,
    width: usize,
    targets: HashMap<String, (Instant, Arc<Target>)>,
}

impl<S: Service> Running<S> {
    async fn target(&mut self, topic: &str) -> Result<Arc<Target>> {
        let name = self.name.fill(topic);
        if let Some((_, target)) = self.targets.get(&*name).filter(|(found, _)| found.elapsed() < TARGET_TIME) {
            return Ok(target.clone());
        }
        if self.name.fixed().is_none() && topic.contains(['/', ':']) {
            return Err(Error::Record(format!(
                "the topic {topic} cannot be part of the name of a queue or an SNS topic"
            )));
        }
        let found = self.service.find(&name).await;
        let target = Arc::new(if self.name.fixed().is_some() { found.map_err(fatal) } else { found }?);
        if self.targets.len() >= MAX_TARGETS {
            self.targets.clear();
        }
        self.targets.insert(name.into_owned(), (Instant::now(), target.clone()));
        Ok(target)
    }

    /// `None` if it has expired.
    async fn entry(&mut self, index: usize, record: &SinkRecord) -> Result<Option<Entry>> {
        let metadata = Metadata::from_headers(&record.headers);
        if metadata.has_expired() {
            return Ok(None);
        }
        let target = self.target(&record.topic.name).await?;
        self.writer.entry(index, record, metadata, target).map(Some).map_err(Error::Record)
    }
}

#[async_trait]
impl<S: Service> Sink for Running<S> {
    fn minds_replay(&mut self) -> bool {
        true
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let (mut tally, mut entries, mut stop) = (Tally::new(batch.records.len()), Vec::new(), None);
        for (index, record) in batch.records.iter().enumerate() {
            match self.entry(index, record).await {
                Ok(Some(entry)) => entries.push(entry),
                Ok(None) => tally.note_expired(index),
                Err(error) => {
                    stop = Some((index, error));
                    break;
                }
            }
        }
        let (service, width) = (self.service.clone(), self.width);
        Ok(Box::pin(async move {
            for round in plan::rounds(&entries) {
                let requests: Vec<_> = round.into_iter().map(|request| deliver(&*service, request)).collect();
                tally.run(requests, width).await;
            }
            tally.finish(stop)
        }))
    }
}

/// One bad message can fail a whole request. Each is then sent alone, to find it.
async fn deliver(service: &impl Service, request: Request<'_>) -> Vec<(usize, Result<()>)> {
    let target = &request[0].target;
    let results = match send(service, &request).await {
        Ok(results) => results,
        Err(fault) if fault.is_of_the_message() && request.len() > 1 => {
            let mut results = Vec::new();
            for entry in &request {
                results.push(send(service, &[entry]).await.and_then(|mut results| results.remove(0)));
            }
            results
        }
        Err(fault) => vec![Err(fault); request.len()],
    };
    let error = |fault: Fault| match fault.is_missing() {
        true => Error::Transient(format!("{} has been deleted", target.shown)),
        false => fault.error_of_one(&format!("sending to {}", target.shown)),
    };
    request.iter().zip(results).map(|(entry, result)| (entry.index, result.map_err(error))).collect()
}

/// Each entry's result. Only one that the answer names as sent has arrived.
async fn send(service: &impl Service, entries: &[&Entry]) -> Result<Vec<Result<(), Fault>>, Fault> {
    let mut results = vec![Err(Fault::unanswered_entry()); entries.len()];
    for (id, result) in service.send(&entries[0].target, entries).await? {
        if let Some(slot) = id.parse().ok().and_then(|place: usize| results.get_mut(place)) {
            *slot = result;
        }
    }
    Ok(results)
}
