//! Takes in what other workers have written.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lockgate_connector::{Error, Result};
use lockgate_registry::{Registry, Standstill};
use tokio::time::{sleep, timeout};

use super::calls::Progress;
use super::{Call, Cluster};
use crate::worker::{Catalog, Control, Worker};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
const CATCH_UP_TIME: Duration = Duration::from_secs(15);
/// How long a read waits for Kafka before it asks the other workers instead.
const KAFKA_PATIENCE: Duration = Duration::from_secs(1);

/// What a worker keeps in memory, and only a leader's own decision may change.
pub(super) fn is_governed(key: &str) -> bool {
    Catalog::stores(key) || Registry::stores(key)
}

impl Worker {
    /// Takes in all that was written before this call.
    pub async fn catch_up(&self) -> Result<()> {
        let (Some(cluster), began) = (&self.cluster, Instant::now()) else { return Ok(()) };
        self.absorb_after(cluster, cluster.state.catch_up()).await?;
        let mut up_to_date_at = cluster.up_to_date_at.lock().expect("only assigned to");
        *up_to_date_at = Some(began).max(*up_to_date_at);
        Ok(())
    }

    /// For a task, whose connector could block its thread while it held the worker's locks.
    pub(in crate::worker) async fn apart<T, F>(&self, work: impl FnOnce(Arc<Self>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = tokio::spawn(work(self.shared())).await;
        outcome.map_err(|error| Error::Transient(format!("a call to the cluster was interrupted: {error}")))?
    }

    /// Takes in at least what a worker at `position` has read.
    pub(super) async fn reach(&self, position: i64) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        self.absorb_after(cluster, cluster.state.reach(position)).await
    }

    async fn absorb_after(
        &self,
        cluster: &Cluster,
        read: impl Future<Output = lockgate_log::Result<()>>,
    ) -> Result<()> {
        let absorb = async {
            read.await.map_err(|error| Error::Transient(error.to_string()))?;
            let has_news = {
                // While it is free, no news has been taken without being applied.
                let _absorbing = cluster.absorbing.lock().await;
                cluster.state.has_news(is_governed)
            };
            if has_news {
                let (control, standstill) = (self.control().await, self.services.registry.standstill().await);
                control.absorb(cluster, &standstill).await;
            }
            cluster.fault.borrow().clone().map_or(Ok(()), |fault| Err(Error::Transient(fault)))
        };
        let late = |_| Error::Transient("Kafka does not give the workers' latest state".to_owned());
        timeout(CATCH_UP_TIME, absorb).await.map_err(late)?
    }

    /// This worker has all that was written before then.
    pub(in crate::worker) fn up_to_date_at(&self) -> Option<Instant> {
        match &self.cluster {
            Some(cluster) => *cluster.up_to_date_at.lock().expect("only assigned to"),
            None => Some(Instant::now()),
        }
    }

    /// Like [`Self::catch_up`], but without Kafka it is enough that no other worker knows more.
    pub async fn catch_up_for_reading(&self) -> Result<()> {
        let nobody_is_ahead = async {
            loop {
                sleep(KAFKA_PATIENCE).await;
                let ask = async |peer: String| self.call_briefly::<Progress>(&peer, Call::Progress).await;
                let (answers, own) = (join_all(self.peers().into_iter().map(ask)).await, self.position());
                if answers.into_iter().all(|answer| answer.is_ok_and(|theirs| theirs.position <= own)) {
                    return self.reach(own).await;
                }
            }
        };
        let caught_up = async {
            let outcome = self.catch_up().await;
            if outcome.is_err() {
                sleep(2 * KAFKA_PATIENCE).await;
            }
            outcome
        };
        tokio::select! {
            outcome = caught_up => outcome,
            outcome = nobody_is_ahead => outcome,
        }
    }

    /// Takes in news as it comes, and keeps the tasks' leases fresh.
    pub(super) async fn follow(&self, cluster: &Cluster) -> Infallible {
        let absorb = async {
            let mut absorbed = 0;
            loop {
                let outcome = cluster.state.reach(absorbed + 1).await;
                absorbed = cluster.state.position();
                // Tasks read their own keys when they need them.
                cluster.state.take_news(|key| !is_governed(key));
                if let Err(error) = &outcome {
                    tracing::error!("cannot follow the workers' state: {error}");
                    sleep(CATCH_UP_TIME).await;
                }
                _ = self.reach(absorbed).await;
            }
        };
        let renew = async {
            loop {
                _ = self.catch_up().await;
                sleep(RENEWAL_INTERVAL).await;
            }
        };
        tokio::select! {
            never = absorb => never,
            never = renew => never,
        }
    }
}

impl Control<'_> {
    /// A worker that cannot read an entry has to end: it would go on with a state that no other has.
    pub(super) async fn absorb(&self, cluster: &Cluster, standstill: &Standstill) {
        let (worker, _placing, _absorbing) =
            (self.worker, self.worker.placing.lock().await, cluster.absorbing.lock().await);
        let (schemas, rest) =
            cluster.state.take_news(is_governed).into_iter().partition(|(key, _)| Registry::stores(key));
        let mut catalog = Catalog::clone(&worker.catalog());
        match standstill.take_in(schemas).and_then(|()| catalog.take_in(rest, &worker.configurer)) {
            Ok(()) => worker.edit(|current| *current = catalog),
            Err(error) => _ = cluster.fault.send_replace(Some(error.to_string())),
        }
        worker.follow_placement();
    }
}
