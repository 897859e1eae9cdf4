//! The topics that a connector has written or read since they were last reset.
//!
//! Each has a state key of its own, so that tasks on several workers never write over each other. A
//! reset removes them and then changes a stamp, by which running tasks know to store theirs again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockgate_connector::Result;
use lockgate_log::{Log, now_ms};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::{Assignment, LogResult};
use crate::worker::{Lease, store};

const INTERVAL: Duration = Duration::from_millis(500);
/// Keeps a call to the leader small.
const STORED_AT_ONCE: usize = 500;

fn prefix(kind: &str, connector: &str) -> String {
    format!("{kind}/{}/", connector.replace('%', "%25").replace('/', "%2F"))
}

fn topics_prefix(connector: &str) -> String {
    prefix("topics", connector)
}

fn stamp_key(connector: &str) -> String {
    prefix("topic-resets", connector)
}

pub async fn used_topics(log: &dyn Log, connector: &str) -> Result<BTreeSet<String>> {
    Ok(store::load::<()>(log, &topics_prefix(connector)).await?.into_keys().collect())
}

pub async fn reset_used_topics(log: &dyn Log, connector: &str, is_deleted: bool) -> Result<()> {
    let keys = log.load_state(&topics_prefix(connector)).await.for_task()?.into_keys();
    log.put_states(keys.map(|key| (key, None)).collect()).await.for_task()?;
    let stamp = stamp_key(connector);
    match is_deleted {
        false => store::save(log, &stamp, &now_ms()).await,
        true if log.load_state(&stamp).await.for_task()?.is_empty() => Ok(()),
        true => log.put_state(&stamp, None).await.for_task(),
    }
}

/// Stores them in the background, so that no record waits for that.
pub struct TopicTracker {
    recent: Arc<Recent>,
    _keeper: JoinSet<()>,
}

#[derive(Default)]
struct Recent {
    topics: Mutex<BTreeSet<Arc<str>>>,
    noted: Notify,
}

impl Recent {
    fn add<'a>(&self, topics: impl IntoIterator<Item = &'a Arc<str>>) {
        let mut recent = self.topics.lock().expect("nothing panics under it");
        recent.extend(topics.into_iter().cloned());
        if !recent.is_empty() {
            self.noted.notify_one();
        }
    }
}

impl TopicTracker {
    pub fn start(assignment: &Assignment) -> Self {
        let (recent, mut keeper) = (Arc::<Recent>::default(), JoinSet::new());
        keeper.spawn(keep(
            assignment.services.log.clone(),
            assignment.lease.clone(),
            assignment.configured.name.clone(),
            recent.clone(),
        ));
        Self { recent, _keeper: keeper }
    }

    pub fn note<'a>(&self, topics: impl IntoIterator<Item = &'a Arc<str>>) {
        self.recent.add(topics);
    }
}

async fn keep(log: Arc<dyn Log>, lease: Lease, connector: String, recent: Arc<Recent>) {
    let (mut loaded_at, mut stored) = (None, BTreeSet::new());
    loop {
        recent.noted.notified().await;
        let topics = std::mem::take(&mut *recent.topics.lock().expect("nothing panics under it"));
        let store = async {
            let stamp = Some(log.load_state(&stamp_key(&connector)).await.for_task()?);
            if stamp != loaded_at {
                (stored, loaded_at) = (used_topics(&*log, &connector).await?, stamp);
            }
            let new: Vec<_> = topics.iter().filter(|topic| !stored.contains(&***topic)).collect();
            for some in new.chunks(STORED_AT_ONCE) {
                lease.save_under(some.iter().map(|topic| topics_prefix(&connector) + topic), &()).await?;
                stored.extend(some.iter().map(|topic| topic.to_string()));
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = store.await {
            tracing::debug!("the topics of {connector} are not stored yet: {error}");
            recent.add(&topics);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
