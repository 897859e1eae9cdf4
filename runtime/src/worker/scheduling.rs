//! The leader's changes to the placement: it recalls tasks, waits for them to end, and places them again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lockgate_failpoints::failpoint;
use lockgate_log::WriterOptions;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::catalog::{PLACEMENT_KEY, configure};
use super::cluster::{Call, Unanswered};
use super::lease::LEASE_TIME;
use super::placement::Placement;
use super::{Control, Refusal, Worker, store};
use crate::config::Job;
use crate::task;

/// By then a recalled task begins no write, even on a worker that does not answer.
const RECALL_TIME: Duration = LEASE_TIME.saturating_add(Duration::from_millis(500));
const FENCE_TIME: Duration = Duration::from_secs(5);

impl Worker {
    /// Call it only while holding `placing`.
    async fn change_placement(&self, change: impl FnOnce(&mut Placement)) -> Result<(), Refusal> {
        let before = self.catalog().placement.clone();
        let mut placement = Placement::clone(&before);
        change(&mut placement);
        if placement == *before {
            return Ok(());
        }
        if self.cluster.is_some() {
            failpoint!("placement.write.before");
            self.services.log.put_state(PLACEMENT_KEY, Some(&store::to_text(&placement))).await?;
            failpoint!("placement.write.after");
        }
        self.edit(|catalog| catalog.placement = Arc::new(placement));
        self.follow_placement();
        Ok(())
    }

    async fn place(&self) -> Result<(), Refusal> {
        // A connector is held for as long as it changes, so the catalog is read after the holds.
        let (held, catalog) = (self.held().clone(), self.catalog());
        let counts = catalog.connectors.iter().map(|(name, entry)| (name, entry.task_count()));
        let counts = counts.filter(|(_, count)| *count > 0).collect();
        self.change_placement(|placement| placement.place(&counts, &held)).await
    }

    /// Waits for the recalled tasks of the connectors that are `wanted`. Returns those that may still run.
    async fn await_recalled(&self, wanted: impl Fn(&String) -> bool) -> BTreeSet<String> {
        let (placement, deadline) = (self.catalog().placement.clone(), Instant::now() + RECALL_TIME);
        let mut by_worker = BTreeMap::<&String, Vec<String>>::new();
        for (name, _, slot) in placement.slots().filter(|(name, _, slot)| slot.recalled && wanted(name)) {
            by_worker.entry(&slot.worker).or_default().push(name.clone());
        }
        let placement = &placement;
        let unconfirmed = async |(worker, connectors): (&String, Vec<String>)| {
            let call = Call::AwaitEnds { after: self.position(), connectors: connectors.clone() };
            match timeout_at(deadline, self.call::<()>(worker, call)).await {
                Ok(Ok(())) => return Vec::new(),
                Ok(Err(Unanswered::Unreached(_))) if !placement.workers.contains(worker) => {}
                _ => sleep_until(deadline).await,
            }
            connectors
        };
        join_all(by_worker.into_iter().map(unconfirmed)).await.into_iter().flatten().collect()
    }

    /// Spreads the tasks over `workers`, under this one's lead.
    pub(super) async fn rebalance(&self, workers: BTreeSet<String>) -> Result<(), Refusal> {
        let _placing = self.placing.lock().await;
        self.change_placement(|placement| {
            if (&placement.leader, &placement.workers) != (&self.url, &workers) && self.cluster.is_some() {
                tracing::info!("leading {}", Vec::from_iter(workers.iter().map(|url| super::id_of(url))).join(", "));
            }
            if placement.key.is_empty() {
                placement.key = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat();
            }
            (placement.leader, placement.workers) = (self.url.clone(), workers);
            placement.recall_misplaced();
        })
        .await?;
        self.await_recalled(|name| !self.held().contains(name)).await;
        self.place().await
    }
}

impl Control<'_> {
    /// Stops all of a connector's tasks until [`Self::restart`], or until this control is given up.
    pub(super) async fn stop_task(&mut self, name: &str) -> Result<(), Refusal> {
        self.hold(&BTreeSet::from([name.to_owned()]), |_| true).await
    }

    /// A source that does not confirm its end in time is fenced, so none of these writes to the log on return.
    pub(super) async fn hold(
        &mut self,
        names: &BTreeSet<String>,
        tasks: impl Fn(usize) -> bool,
    ) -> Result<(), Refusal> {
        let (worker, _placing) = (self.worker, self.worker.placing.lock().await);
        worker.held().extend(names.iter().cloned());
        worker.change_placement(|placement| names.iter().for_each(|name| placement.recall(name, &tasks))).await?;
        let (unconfirmed, catalog) = (worker.await_recalled(|name| names.contains(name)).await, worker.catalog());
        let sources = catalog.configured().filter(|it| it.source().is_some() && unconfirmed.contains(&it.name));
        let all: Vec<_> = sources.flat_map(|source| (0..source.tasks).map(move |index| (source, index))).collect();
        for (source, index) in all {
            if !tasks(index) {
                continue;
            }
            let (name, services) = (&source.name, &worker.services);
            let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: source.producer.clone() };
            let stuck = |_| Refusal::Unavailable(format!("The task of {name} does not stop, and cannot be fenced now"));
            let fence = timeout(FENCE_TIME, services.log.writer(&task::task_writer_name(name, index), options)).await;
            let writer = fence.map_err(stuck)??;
            tokio::task::spawn_blocking(move || drop(writer));
        }
        Ok(())
    }

    /// Lets the connectors that are held run as the catalog has them now.
    pub(super) async fn release(&mut self) -> Result<(), Refusal> {
        let names = self.worker.held().clone();
        let claimed = self.claim_topics(&names).await;
        let _placing = self.worker.placing.lock().await;
        self.worker.held().clear();
        self.worker.place().await.and(claimed)
    }

    /// A sink claims its topics even while it is paused or stopped.
    pub(super) async fn claim_topics(&self, names: &BTreeSet<String>) -> Result<(), Refusal> {
        let catalog = self.worker.catalog();
        for name in names {
            let claim = match catalog.connectors.get(name).map(|entry| &entry.configured) {
                Some(Ok(configured)) => match &configured.job {
                    Job::Sink(job) => task::topic_patterns(job, &catalog.contracts_of(configured)),
                    Job::Source(_) => Vec::new(),
                },
                Some(Err(_)) => continue,
                None => Vec::new(),
            };
            self.worker.services.log.register_reader(&task::group_of(name), &claim).await?;
        }
        Ok(())
    }

    /// Its tasks go on from their stored offsets.
    pub async fn restart(&mut self, name: &str) -> Result<(), Refusal> {
        self.restart_tasks(name, |_| true).await
    }

    pub async fn restart_tasks(&mut self, name: &str, tasks: impl Fn(usize) -> bool) -> Result<(), Refusal> {
        let mut entry = self.worker.catalog().connector(name)?.clone();
        // A secret may have changed, and with it whether the config is valid.
        entry.configured = configure(&self.worker.configurer, &entry.stored.config);
        self.hold(&BTreeSet::from([name.to_owned()]), tasks).await?;
        self.worker.edit(|catalog| _ = catalog.connectors.insert(name.to_owned(), entry));
        self.release().await
    }
}
