//! Sends a batch in lanes: each lane's records one at a time, and several lanes at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lockgate_connector::{
    Completion, Connector, Error, Outcome, Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext,
    SinkRecord, async_trait,
};
use lockgate_messaging::Tally;
use tokio::time::{Instant, sleep, sleep_until};

use crate::endpoint::Endpoint;
use crate::options::{SPECS, Settings};
use crate::reply::Failure;

/// Before each further attempt. After them the sink is opened again, and the status tells of the outage.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
/// A longer `Retry-After` is waited out as an outage.
const LONGEST_QUIET_WAIT: Duration = Duration::from_secs(5);

pub fn plugin() -> Plugin {
    Plugin {
        class: "WebhookSink",
        role: Role::Sink,
        options: SPECS.to_vec(),
        configure: |options| {
            Connector::Sink(Arc::new(Webhook { settings: Arc::new(Settings::read(options)), respite: Arc::default() }))
        },
    }
}

struct Webhook {
    settings: Arc<Settings>,
    respite: Arc<Mutex<Respite>>,
}

/// Until when the endpoint has asked to be left alone, and what it said. It outlasts a sink that is opened again.
type Respite = Option<(Instant, String)>;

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
        let endpoint = Endpoint { settings: self.settings.clone(), client: self.settings.client()?, context };
        Ok(Box::new(Sender { endpoint: Arc::new(endpoint), respite: self.respite.clone() }))
    }
}

#[derive(Clone)]
struct Sender {
    endpoint: Arc<Endpoint>,
    respite: Arc<Mutex<Respite>>,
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
    fn respite(&self) -> MutexGuard<'_, Respite> {
        self.respite.lock().expect("nothing panics while it holds the respite")
    }

    async fn deliver(self, batch: SinkBatch) -> Result<Vec<(usize, Outcome)>> {
        let (settings, records) = (&self.endpoint.settings, &batch.records);
        // No record from here on sets out. Requests under way are awaited, so that none overtakes a later attempt.
        let halt = AtomicUsize::new(records.len());
        let lanes = stream::iter(lanes_of(records, settings.keeps_order)).map(|lane| self.run(lane, records, &halt));
        let lanes: Vec<_> = lanes.buffer_unordered(settings.max_in_flight).collect().await;
        let mut tally = Tally::new(records.len());
        lanes.into_iter().flatten().for_each(|(index, result)| tally.note(index, result));
        tally.finish(None)
    }

    async fn run(&self, lane: Vec<usize>, records: &[SinkRecord], halt: &AtomicUsize) -> Vec<(usize, Result<()>)> {
        let mut results = Vec::new();
        for index in lane {
            if index >= halt.load(Ordering::Relaxed) {
                break;
            }
            let result = self.send(&records[index]).await;
            if let Err(error) = &result {
                halt.fetch_min(if matches!(error, Error::Record(_)) { index } else { 0 }, Ordering::Relaxed);
            }
            results.push((index, result));
        }
        results
    }

    async fn send(&self, record: &SinkRecord) -> Result<()> {
        let mut pauses = PAUSES.into_iter();
        loop {
            self.wait_out_respite().await?;
            match self.endpoint.send(record).await {
                Ok(()) => return Ok(()),
                Err(Failure::Refused(cause)) => return Err(Error::Record(cause)),
                Err(Failure::Misconfigured(cause)) => return Err(Error::Fatal(cause)),
                Err(Failure::Outage(cause, wait)) => {
                    if let Some(wait) = wait {
                        let said = format!("{cause}, and asks for a pause of {} s", wait.as_secs());
                        let mut respite = self.respite();
                        *respite = respite.take().max(Some((Instant::now() + wait, said)));
                    }
                    sleep(pauses.next().ok_or(Error::Transient(cause))?).await;
                }
            }
        }
    }

    async fn wait_out_respite(&self) -> Result<()> {
        let respite = self.respite().clone();
        match respite {
            Some((until, said)) if until > Instant::now() + LONGEST_QUIET_WAIT => return Err(Error::Transient(said)),
            Some((until, _)) if until > Instant::now() => sleep_until(until).await,
            _ => {}
        }
        Ok(())
    }
}
