//! What waits for a connector, also for one that is not running: WAL, a queue's messages, a sink's unread records.
//!
//! Each look costs a connection to someone's server, so answers are kept for a while and few are sought at once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lockgate_log::{Search, now_ms};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Refusal, Worker};
use crate::config::{Configured, Job, SinkJob, scrub};
use crate::task::topic_patterns;

const LOOKS_AT_ONCE: usize = 4;
const LOOK_TIME: Duration = Duration::from_secs(10);
const READ_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Serialize, utoipa::ToSchema)]
pub struct Backlog {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<u64>,
    /// The age of a sink's oldest unread record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<f64>,
}

type Look = Shared<BoxFuture<'static, (Backlog, Instant)>>;

pub struct Backlogs {
    /// The latest look for each connector, and what the one before it found.
    known: Mutex<BTreeMap<String, (Look, Backlog)>>,
    turns: Semaphore,
}

impl Default for Backlogs {
    fn default() -> Self {
        Self { known: Mutex::default(), turns: Semaphore::new(LOOKS_AT_ONCE) }
    }
}

impl Backlogs {
    fn known(&self) -> MutexGuard<'_, BTreeMap<String, (Look, Backlog)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Worker {
    /// No older than `age`, unless finding out takes longer than `patience`. Empty if nobody can tell.
    pub async fn backlog_of(&self, connector: &Arc<Configured>, age: Duration, patience: Duration) -> Backlog {
        let (look, earlier) = self.look_at(connector, age);
        timeout(patience, look).await.map_or(earlier, |(found, _)| found)
    }

    fn look_at(&self, connector: &Arc<Configured>, age: Duration) -> (Look, Backlog) {
        let (mut known, catalog) = (self.backlogs.known(), self.catalog());
        if known.len() > catalog.connectors.len() {
            known.retain(|name, _| catalog.connectors.contains_key(name));
        }
        let earlier = match known.get(&connector.name).map(|latest| (latest, latest.0.peek())) {
            Some((_, Some((found, at)))) if at.elapsed() >= age => found.clone(),
            Some((latest, _)) => return latest.clone(),
            None => Backlog::default(),
        };
        let (worker, configured) = (self.shared(), connector.clone());
        let look = async move {
            let _turn = worker.backlogs.turns.acquire().await;
            let found = timeout(LOOK_TIME, worker.find_backlog(&configured)).await;
            (found.ok().flatten().unwrap_or_default(), Instant::now())
        };
        let latest = (look.boxed().shared(), earlier);
        // It goes on when its caller has lost patience.
        tokio::spawn(latest.0.clone());
        known.insert(connector.name.clone(), latest.clone());
        latest
    }

    async fn find_backlog(&self, connector: &Configured) -> Option<Backlog> {
        match &connector.job {
            Job::Source(job) => {
                let lockgate_connector::Backlog { note, bytes, messages } = job.connector.backlog().await?;
                Some(Backlog { note: Some(scrub(&note)), bytes, messages, lag_seconds: None })
            }
            Job::Sink(job) => self.unread_by(connector, job).await.ok(),
        }
    }

    async fn unread_by(&self, sink: &Configured, job: &SinkJob) -> Result<Backlog, Refusal> {
        let log = &*self.services.log;
        let patterns = topic_patterns(job, &self.catalog().contracts_of(sink));
        let wanted = regex::RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{pattern})$")));
        let wanted = wanted.map_err(|error| Refusal::Failed(error.to_string()))?;
        let topics: Vec<String> = log.recent_topics().await?.keys().filter(|it| wanted.is_match(it)).cloned().collect();
        let offsets = log.group_offsets(&sink.group, &topics).await?;
        let (mut unread, mut oldest_ms) = (0, now_ms());
        for topic in &topics {
            let search = Search::open(log, topic, READ_PATIENCE).await?;
            let places = search.places_of(&offsets);
            let count = search.count_from(&places).await;
            if count > 0 {
                let first = search.first_records(&places).await.unwrap_or_default();
                oldest_ms = first.iter().flatten().map(|record| record.timestamp_ms).fold(oldest_ms, i64::min);
                unread += count as u64;
            }
        }
        let lag_seconds = if unread == 0 { 0.0 } else { (now_ms() - oldest_ms) as f64 / 1000.0 };
        let note = Some(format!("{unread} records are unread"));
        Ok(Backlog { note, bytes: None, messages: Some(unread), lag_seconds: Some(lag_seconds) })
    }
}
