//! `AzureQueueSink`.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{
    Completion, Connector, Error, Kind, OptionSpec, Options, Plugin, Result, Role, Sink, SinkBatch, SinkConnector,
    SinkContext, SinkRecord, async_trait,
};
use lockgate_messaging::{Metadata, Tally, Template, fatal};

use crate::account::{self, Account, Service};
use crate::body::{Content, Form};
use crate::queue::{Queue, check_name};

const MAX_QUEUES: usize = 10_000;

pub fn plugin() -> Plugin {
    let queue = OptionSpec::new("queue", Kind::Text, "The queue. `${topic}` stands for a record's topic.");
    let own = [queue.default(Template::SAME_AS_TOPIC), Tally::MAX_REQUESTS];
    let options = [&own[..], &account::OPTIONS, &Form::OPTIONS].concat();
    Plugin { class: "AzureQueueSink", role: Role::Sink, options, configure }
}

fn configure(options: &Options) -> Connector {
    let name = Template::read(options, "queue");
    if let Err(fault) = check_name(&name.fill("abc")) {
        options.reject("queue", fault);
    }
    let width = options.int(Tally::MAX_REQUESTS.name) as usize;
    Connector::Sink(Arc::new(Configured { account: Account::read(options), name, form: Form::read(options), width }))
}

struct Configured {
    account: Account,
    name: Template,
    form: Form,
    width: usize,
}

#[async_trait]
impl SinkConnector for Configured {
    async fn check(&self) -> Result<()> {
        let Some(name) = self.name.fixed() else { return Ok(()) };
        self.account.connect()?.queue(name).map_err(fatal)?.check(self.account.declare).await.map_err(fatal)
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, _context: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Running {
            service: self.account.connect()?,
            name: self.name.clone(),
            form: self.form,
            width: self.width,
            declare: self.account.declare,
            queues: HashMap::new(),
        }))
    }
}

struct Running {
    service: Service,
    name: Template,
    form: Form,
    width: usize,
    declare: bool,
    queues: HashMap<String, Arc<Queue>>,
}

struct Outgoing {
    queue: Arc<Queue>,
    text: String,
    seconds_to_live: Option<i32>,
}

impl Running {
    async fn queue(&mut self, topic: &str) -> Result<Arc<Queue>> {
        let name = self.name.fill(topic);
        if let Some(queue) = self.queues.get(&*name) {
            return Ok(queue.clone());
        }
        let blame = |error| if self.name.fixed().is_some() { fatal(error) } else { error };
        let queue = Arc::new(self.service.queue(&name).map_err(blame)?);
        queue.ensure(self.declare).await.map_err(blame)?;
        if self.queues.len() >= MAX_QUEUES {
            self.queues.clear();
        }
        self.queues.insert(name.into_owned(), queue.clone());
        Ok(queue)
    }

    /// `None` if it has expired.
    async fn prepare(&mut self, record: &SinkRecord) -> Result<Option<Outgoing>> {
        let metadata = Metadata::from_headers(&record.headers);
        let seconds_to_live = match metadata.ms_left() {
            Some(..=0) => return Ok(None),
            left => left.and_then(|left| left.unsigned_abs().div_ceil(1000).try_into().ok()),
        };
        let queue = self.queue(&record.topic.name).await?;
        let content = Content { key: record.key_bytes().cloned(), payload: record.payload().cloned(), metadata };
        let text = self.form.encode(content).map_err(|cause| Error::Record(format!("{}: {cause}", queue.shown)))?;
        Ok(Some(Outgoing { queue, text, seconds_to_live }))
    }
}

async fn send((index, message): (usize, Outgoing)) -> [(usize, Result<()>); 1] {
    [(index, message.queue.send(&message.text, message.seconds_to_live).await)]
}

#[async_trait]
impl Sink for Running {
    fn minds_replay(&mut self) -> bool {
        true
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let (mut tally, mut messages, mut stop) = (Tally::new(batch.records.len()), Vec::new(), None);
        for (index, record) in batch.records.iter().enumerate() {
            match self.prepare(record).await {
                Ok(Some(message)) => messages.push((index, message)),
                Ok(None) => tally.note_expired(index),
                Err(error) => {
                    stop = Some((index, error));
                    break;
                }
            }
        }
        let width = self.width;
        Ok(Box::pin(async move {
            tally.run(messages.into_iter().map(send), width).await;
            tally.finish(stop)
        }))
    }
}
