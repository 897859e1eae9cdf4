//! Writes records that a sink has passed as dead letters to its target after all, while its tasks are stopped.
//!
//! What must hold: the sink's offsets stay where they are. So each write has one record, since a sink that refuses
//! part of a batch stores the offsets of the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Error, Outcome, Result, Share, Sink, SinkBatch, SinkRecord, SinkTopic};
use lockgate_log::{Record, Search};
use lockgate_transforms::Contract;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::context_of;
use super::decoding::{Decoding, topic_as_read};
use super::handlers::HandlerSink;
use super::newer::Newer;
use crate::config::{Configured, Inside, Job, SinkJob};
use crate::task::host::Contained;
use crate::task::task_state::MEMOS;
use crate::task::{LogResult, Services, apart};
use crate::worker::store;

/// For opening the target, for one write, and for one look into a topic.
const PATIENCE: Duration = Duration::from_secs(20);
/// For reading what the sink was given since the letters.
const CHECKING_TIME: Duration = Duration::from_secs(15);

pub struct Candidate {
    /// At the place where the sink read it.
    pub record: Record,
    /// The letter of a misfit has none, so it must come from the topic.
    pub lacks_value: bool,
}

pub enum Plan {
    Write(SinkRecord),
    /// Writing it could do harm.
    Hold(String),
    /// It cannot be written.
    Unfit(String),
}

pub struct Resender(Arc<Opened>);

struct Opened {
    services: Services,
    configured: Arc<Configured>,
    job: SinkJob,
    contracts: Vec<Arc<Contract>>,
    sink: Mutex<Contained<dyn Sink>>,
}

async fn in_time<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let silent = |_| Error::Transient(format!("the target did not answer within {PATIENCE:?}"));
    timeout(PATIENCE, apart(work)).await.map_err(silent)?
}

impl Resender {
    /// It fences the sink's tasks, where the sink can.
    pub async fn open(
        services: &Services,
        configured: &Arc<Configured>,
        contracts: Vec<Arc<Contract>>,
    ) -> Result<Self> {
        let Job::Sink(job) = &configured.job else {
            return Err(Error::Fatal(format!("{} is no sink", configured.name)));
        };
        let services = Services { log: configured.view_of(&services.log), ..services.clone() };
        let sink: Contained<dyn Sink> = match &job.inside {
            Some(Inside::Handler(name)) => {
                (Box::new(HandlerSink::open(&services.handlers, name)?) as Box<dyn Sink>).into()
            }
            Some(Inside::Log { .. }) => return Err(Error::Fatal("only its task can write to the log".to_owned())),
            None => {
                let context = context_of(&*services.log, &configured.name, Share::WHOLE).await?;
                let hosted = job.connector.clone();
                in_time(async move { hosted.open(context).await.map(Contained::from) }).await?
            }
        };
        let sink = Mutex::new(sink);
        Ok(Self(Arc::new(Opened { services, configured: configured.clone(), job: job.clone(), contracts, sink })))
    }

    /// One for each candidate. They come topic by topic, oldest first, and are to be written in that order.
    pub async fn plan(&self, candidates: Vec<Candidate>, force: bool) -> Result<Vec<Plan>> {
        let opened = self.0.clone();
        apart(async move {
            let (mut plans, deadline) = (Vec::new(), Instant::now() + CHECKING_TIME);
            for of_topic in candidates.chunk_by(|a, b| a.record.topic == b.record.topic) {
                plans.extend(opened.plan_topic(of_topic, (!force).then_some(deadline)).await?);
            }
            Ok(plans)
        })
        .await
    }

    /// Gives the reason if it was not written. After an error it may have been.
    pub async fn write(&self, record: SinkRecord) -> Result<Option<String>> {
        let opened = self.0.clone();
        in_time(async move {
            let mut sink = opened.sink.lock().await;
            let batch = SinkBatch { records: [record].into(), offsets: sink.stored_offsets().unwrap_or_default() };
            let undelivered = sink.write(batch).await?.await?;
            if let Some(memo) = sink.take_memo() {
                store::save(&*opened.services.log, &MEMOS.key(&opened.configured.name, 0), &memo).await?;
            }
            Ok(undelivered.into_iter().next().map(|(_, outcome)| match outcome {
                Outcome::Refused(cause) => cause,
                Outcome::Retry => "the target takes no records for now".to_owned(),
            }))
        })
        .await
    }
}

impl Opened {
    /// With no `deadline`, nothing is held.
    async fn plan_topic(&self, candidates: &[Candidate], deadline: Option<Instant>) -> Result<Vec<Plan>> {
        let (log, name) = (&*self.services.log, &candidates[0].record.topic);
        let search = Search::open(log, name, PATIENCE).await.for_task()?;
        let Some(topic) = topic_as_read(&self.job, &self.contracts, name, search.watermarks.len().max(1)) else {
            let gone = || Plan::Unfit(format!("{} no longer reads {name}", self.configured.name));
            return Ok(candidates.iter().map(|_| gone()).collect());
        };
        let mut decoding = Decoding::new(&self.configured, &self.contracts, &self.services.registry);
        let mut plans = Vec::new();
        for candidate in candidates {
            plans.push(decode(candidate, &search, &mut decoding, &topic).await?);
        }
        let Some(deadline) = deadline else { return Ok(plans) };
        let stored = self.sink.lock().await.stored_offsets();
        let positions = match stored {
            Some(stored) => stored,
            None => log.group_offsets(&self.configured.group, &[name.to_string()]).await.for_task()?,
        };
        let mut newer = Newer::new(search.places_of(&positions));
        let mut watched = BTreeSet::new();
        for (index, (candidate, plan)) in candidates.iter().zip(&plans).enumerate() {
            if let Plan::Write(record) = plan {
                newer.watch(candidate, record, self.job.connector.overwrites(&record.topic));
                watched.insert(index);
            }
        }
        let holds = newer.holds(&search, &mut decoding, &topic, deadline).await?;
        for (index, reason) in watched.into_iter().zip(holds).filter_map(|(index, hold)| Some((index, hold?))) {
            plans[index] = Plan::Hold(reason);
        }
        Ok(plans)
    }
}

/// As the sink's config has it now.
async fn decode(
    Candidate { record, lacks_value }: &Candidate,
    search: &Search<'_>,
    decoding: &mut Decoding<'_>,
    topic: &Arc<SinkTopic>,
) -> Result<Plan> {
    let mut original = Some(record.clone());
    if *lacks_value {
        let partition = usize::try_from(record.partition).ok().filter(|it| *it < search.watermarks.len());
        let found = match partition {
            Some(partition) => search.page(partition, record.offset..record.offset + 1, 1).await.for_task()?.0.pop(),
            None => None,
        };
        original = found.filter(|found| found.key == record.key);
    }
    let Some(original) = original else {
        return Ok(Plan::Unfit(format!("it holds no value, and its record is no longer in {}", record.topic)));
    };
    Ok(match decoding.record(&original, topic).await {
        Ok(Ok(Some(record))) => Plan::Write(record),
        Ok(Ok(None)) => Plan::Unfit("the sink's contract or transforms now leave it out".to_owned()),
        Ok(Err(misfit)) => Plan::Unfit(misfit.to_string()),
        Err((_, Error::Record(cause))) => Plan::Unfit(cause),
        Err((_, fault)) => return Err(fault),
    })
}
