//! Sends a batch in lanes: each lane's records one at a time, and several lanes at once.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lockgate_connector::{
    Completion, Connector, Error, Outcome, Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext,
    SinkRecord, async_trait,
};
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use crate::endpoint::Endpoint;
use crate::options::{SPECS, Settings};
use crate::reply::Failure;

/// Before each further attempt. After them the task starts again, and its status tells of the outage.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
/// A longer `Retry-After` is waited out by starting again.
const LONGEST_QUIET_WAIT: Duration = Duration::from_secs(5);

pub fn plugin() -> Plugin {
    Plugin {
        class: "WebhookSink",
        role: Role::Sink,
        options: SPECS.to_vec(),
        configure: |options| {
            Connector::Sink(Arc::new(Webhook { settings: Arc::new(Settings::read(options)), memory: Arc::default() }))
        },
    }
}

struct Webhook {
    settings: Arc<Settings>,
    memory: Arc<Mutex<Memory>>,
}

/// What outlasts an outage, though not the worker.
#[derive(Default)]
struct Memory {
    /// Until when the endpoint has asked to be left alone, and what it said.
    respite: Option<(Instant, String)>,
    /// What arrived of batches that broke off. They are read again whole, and a long one would never get through.
    delivered: HashSet<Uuid>,
}

#[async_trait]
impl SinkConnector for Webhook {
    async fn check(&self) -> Result<()> {
        self.settings.client().map(drop)
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let endpoint =
            Endpoint { settings: self.settings.clone(), client: self.settings.client()?, log_id: context.log_id };
        Ok(Box::new(Sender { endpoint: Arc::new(endpoint), memory: self.memory.clone() }))
    }
}

#[derive(Clone)]
struct Sender {
    endpoint: Arc<Endpoint>,
    memory: Arc<Mutex<Memory>>,
}

#[async_trait]
impl Sink for Sender {
    fn minds_replay(&mut self) -> bool {
        true
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        Ok(Box::pin(self.clone().deliver(batch)))
    }
}

/// The indexes of the records, grouped by what must stay in order.
fn lanes_of(records: &[SinkRecord], keeps_order: bool) -> Vec<Vec<usize>> {
    let (mut lanes, mut lane_of_key) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, record) in records.iter().enumerate() {
        let key = (&record.topic.original, record.key_bytes());
        let lane = if keeps_order { *lane_of_key.entry(key).or_insert(lanes.len()) } else { lanes.len() };
        match lanes.get_mut(lane) {
            Some(lane) => lane.push(index),
            None => lanes.push(vec![index]),
        }
    }
    lanes
}

impl Sender {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("nothing panics while it holds the memory")
    }

    async fn deliver(self, batch: SinkBatch) -> Result<Vec<(usize, Outcome)>> {
        let (settings, records) = (&self.endpoint.settings, &batch.records);
        // No record from here on sets out. Requests under way are awaited, so that none overtakes a later attempt.
        let halt = AtomicUsize::new(records.len());
        let lanes = stream::iter(lanes_of(records, settings.keeps_order)).map(|lane| self.run(lane, &batch, &halt));
        let lanes: Vec<_> = lanes.buffer_unordered(settings.max_in_flight).collect().await;
        let mut undelivered = lanes.into_iter().collect::<Result<Vec<_>>>()?.concat();
        undelivered.sort_by_key(|(index, _)| *index);
        let mut memory = self.memory();
        for identity in records.iter().filter_map(|record| self.identity_of(record, &batch)) {
            memory.delivered.remove(&identity);
        }
        Ok(undelivered)
    }

    /// A relay's batch has no offsets, and its records no lasting place.
    fn identity_of(&self, record: &SinkRecord, batch: &SinkBatch) -> Option<Uuid> {
        (!batch.offsets.is_empty()).then(|| self.endpoint.identity_of(record))
    }

    async fn run(&self, lane: Vec<usize>, batch: &SinkBatch, halt: &AtomicUsize) -> Result<Vec<(usize, Outcome)>> {
        let mut undelivered = Vec::new();
        for index in lane {
            if index >= halt.load(Ordering::Relaxed) {
                undelivered.push((index, Outcome::Retry));
                continue;
            }
            let record = &batch.records[index];
            match self.send(record, self.identity_of(record, batch)).await {
                Ok(()) => {}
                Err(Error::Record(cause)) => {
                    halt.fetch_min(index, Ordering::Relaxed);
                    undelivered.push((index, Outcome::Refused(cause)));
                }
                Err(error) => {
                    halt.store(0, Ordering::Relaxed);
                    return Err(error);
                }
            }
        }
        Ok(undelivered)
    }

    async fn send(&self, record: &SinkRecord, identity: Option<Uuid>) -> Result<()> {
        if identity.is_some_and(|identity| self.memory().delivered.contains(&identity)) {
            return Ok(());
        }
        let (sent_as, mut pauses) = (identity.unwrap_or_else(Uuid::new_v4), PAUSES.into_iter());
        loop {
            self.wait_out_respite().await?;
            match self.endpoint.send(record, sent_as).await {
                Ok(()) => break,
                Err(Failure::Refused(cause)) => return Err(Error::Record(cause)),
                Err(Failure::Misconfigured(cause)) => return Err(Error::Fatal(cause)),
                Err(Failure::Outage(cause, wait)) => {
                    if let Some(wait) = wait {
                        let said = format!("{cause}, and asks for a pause of {} s", wait.as_secs());
                        let respite = &mut self.memory().respite;
                        *respite = respite.take().max(Some((Instant::now() + wait, said)));
                    }
                    sleep(pauses.next().ok_or(Error::Transient(cause))?).await;
                }
            }
        }
        self.memory().delivered.extend(identity);
        Ok(())
    }

    async fn wait_out_respite(&self) -> Result<()> {
        let respite = self.memory().respite.clone();
        match respite {
            Some((until, said)) if until > Instant::now() + LONGEST_QUIET_WAIT => return Err(Error::Transient(said)),
            Some((until, _)) if until > Instant::now() => sleep_until(until).await,
            _ => {}
        }
        Ok(())
    }
}
