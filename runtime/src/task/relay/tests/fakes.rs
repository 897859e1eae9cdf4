//! A queue, an outbox and a broker in memory, on the public connector API alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lockgate_connector::{
    AnyPlugin, Completion, Connector, Demand, Destination, Error, Event, Kind, Message, OptionSpec, Options, Outcome,
    Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext, SinkRecord, Source, SourceBatch,
    SourceConnector, SourceContext, Tenure, async_trait,
};
use lockgate_messaging::names;
use serde_json::json;

const BATCH: usize = 10;

/// By the name of their connector.
static WORLDS: Mutex<BTreeMap<String, Shared>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct World {
    /// They are the numbers below this.
    pub messages: usize,
    pub padding: usize,
    pub unreadable: Option<usize>,
    /// A message's id is its number, unless this gives it another's.
    pub repeats: BTreeMap<usize, usize>,
    /// By destination, which for a queue is "".
    pub readers: BTreeMap<String, Reader>,
    pub brokers: BTreeMap<String, Broker>,
}

#[derive(Default)]
pub struct Reader {
    pub opened: usize,
    pub destination: Option<Destination>,
    pub demand: Option<Arc<dyn Demand>>,
    pub tenure: Option<Arc<dyn Tenure>>,
    pub polled: usize,
    pub acknowledged: BTreeSet<usize>,
    pub refused: BTreeMap<usize, String>,
}

#[derive(Default)]
pub struct Broker {
    pub opened: usize,
    pub records: Vec<SinkRecord>,
    /// It is down while it has this many.
    pub down_at: Option<usize>,
    /// Being down is a fault that no waiting mends.
    pub is_misconfigured: bool,
    pub refuses: Option<usize>,
    pub has_consumers: bool,
}

impl Broker {
    fn reach(&self) -> Result<()> {
        let fault = if self.is_misconfigured { Error::Fatal } else { Error::Transient };
        if self.down_at == Some(self.records.len()) { Err(fault("it is down".to_owned())) } else { Ok(()) }
    }

    pub fn numbers(&self) -> Vec<usize> {
        self.records.iter().map(number).collect()
    }
}

fn number(record: &SinkRecord) -> usize {
    str::from_utf8(record.payload().unwrap()).unwrap().trim().parse().unwrap()
}

impl World {
    pub fn broker(&mut self, name: &str) -> &mut Broker {
        self.brokers.entry(name.to_owned()).or_default()
    }

    pub fn reader(&mut self, name: &str) -> &mut Reader {
        self.readers.entry(name.to_owned()).or_default()
    }
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn named(name: &str) -> Self {
        WORLDS.lock().unwrap().entry(name.to_owned()).or_default().clone()
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }
}

pub fn plugins() -> Vec<AnyPlugin> {
    let source = |class, configure| Plugin { class, role: Role::Source, options: Vec::new(), configure }.into();
    let broker = |options: &Options| {
        let (world, name) = options.text("name").split_once('/').unwrap_or((options.text("name"), ""));
        Connector::Sink(Arc::new(Link { world: world.to_owned(), name: name.to_owned() }))
    };
    let options = vec![OptionSpec::new("pin", Kind::Secret, ""), OptionSpec::new("confirm", Kind::Bool, "")];
    let own = vec![
        source("Queue", |_| Connector::Source(Arc::new(Upstream { is_outbox: false }))),
        source("Outbox", |_| Connector::Source(Arc::new(Upstream { is_outbox: true }))),
        Plugin { class: "Broker", role: Role::Sink, options, configure: broker }.into(),
    ];
    [own, lockgate_transforms::plugins()].concat()
}

struct Upstream {
    is_outbox: bool,
}

#[async_trait]
impl SourceConnector for Upstream {
    fn partition(&self) -> serde_json::Value {
        json!({})
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn tracks_destinations(&self) -> bool {
        self.is_outbox
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let name = context.destination.as_ref().map(|it| it.name.clone()).unwrap_or_default();
        let world = Shared::named(&context.connector);
        {
            let mut world = world.lock();
            let reader = world.reader(&name);
            reader.opened += 1;
            (reader.destination, reader.demand) = (context.destination.clone(), context.demand.clone());
            reader.tenure = Some(context.tenure.clone());
        }
        Ok(Box::new(Consumer { world, name, context, held: Arc::default() }))
    }
}

struct Consumer {
    world: Shared,
    name: String,
    context: SourceContext,
    held: Arc<Mutex<BTreeSet<usize>>>,
}

impl Consumer {
    fn take(&self) -> Option<SourceBatch> {
        let (mut world, mut held) = (self.world.lock(), self.held.lock().unwrap());
        let World { messages, padding, unreadable, .. } = *world;
        let repeats = world.repeats.clone();
        let (reader, share) = (world.reader(&self.name), self.context.share);
        let is_free =
            |n: &usize| !held.contains(n) && !reader.acknowledged.contains(n) && !reader.refused.contains_key(n);
        let taken: Vec<_> = (share.index..messages).step_by(share.count).filter(is_free).take(BATCH).collect();
        // An outbox has one batch under way, to keep its order.
        if taken.is_empty() || (self.context.destination.is_some() && !held.is_empty()) {
            return None;
        }
        held.extend(&taken);
        reader.polled += taken.len();
        let event = |number: &usize| {
            let value = Some(format!("{number}{}", " ".repeat(padding)).into());
            let id = repeats.get(number).unwrap_or(number).to_string();
            let headers = [("colour", "red"), (names::ID, &id), (names::EXPIRES, "7")];
            let headers = headers.map(|(name, value)| (name.to_owned(), Some(value.to_owned().into()))).into();
            let message = Message { topic: "the numbers".into(), key: Some("k".into()), value, headers };
            match unreadable == Some(*number) {
                true => Event::Unreadable(Box::new(message), "it is garbled".to_owned()),
                false => Event::Message(message),
            }
        };
        let events = taken.iter().map(event).collect();
        let offset = (share.count > 1).then(|| json!({"last": taken.last()}));
        let (world, name, held) = (self.world.clone(), self.name.clone(), self.held.clone());
        let receipt = move |undelivered: &[(usize, Outcome)]| {
            let mut world = world.lock();
            for (index, number) in taken.into_iter().enumerate() {
                match undelivered.iter().find(|(event, _)| *event == index) {
                    None => _ = world.reader(&name).acknowledged.insert(number),
                    Some((_, Outcome::Refused(cause))) => _ = world.reader(&name).refused.insert(number, cause.clone()),
                    Some((_, Outcome::Retry)) => {}
                }
                held.lock().unwrap().remove(&number);
            }
        };
        Some(SourceBatch { events, offset, receipt: Some(Box::new(receipt)), more: true })
    }
}

#[async_trait]
impl Source for Consumer {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        loop {
            match self.take() {
                Some(batch) => return Ok(Some(batch)),
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }
}

#[derive(Debug, Clone)]
struct Link {
    world: String,
    name: String,
}

impl Link {
    fn with<T>(&self, work: impl FnOnce(&mut Broker) -> T) -> T {
        work(Shared::named(&self.world).lock().broker(&self.name))
    }
}

#[async_trait]
impl SinkConnector for Link {
    async fn check(&self) -> Result<()> {
        if self.name == "missing" { Err(Error::Fatal("there is no such queue".to_owned())) } else { Ok(()) }
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, _: SinkContext) -> Result<Box<dyn Sink>> {
        self.with(|broker| broker.reach().map(|()| broker.opened += 1))?;
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Demand for Link {
    async fn has_consumers(&self, _: &str) -> Result<bool> {
        self.with(|broker| broker.reach().map(|()| broker.has_consumers))
    }
}

#[async_trait]
impl Sink for Link {
    fn demand(&self) -> Option<Arc<dyn Demand>> {
        Some(Arc::new(self.clone()))
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let undelivered = self.with(|broker| {
            broker.reach()?;
            for (index, record) in batch.records.iter().enumerate() {
                if broker.reach().is_err() {
                    return Ok((index..batch.records.len()).map(|later| (later, Outcome::Retry)).collect());
                } else if broker.refuses.is_some_and(|refused| refused == number(record)) {
                    return Ok(batch.refuse(index, "it is too large".to_owned()));
                }
                broker.records.push(record.clone());
            }
            Ok(Vec::new())
        });
        Ok(Box::pin(async { undelivered }))
    }
}
