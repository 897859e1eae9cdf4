//! A task's right to run on this worker.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result};
use lockgate_failpoints::{failpoint, fencing_is_off};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::cluster::{Call, Unanswered};
use super::{Worker, store};

/// How old a task's knowledge that it is placed here may be when it begins a write.
pub const LEASE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Lease {
    worker: Weak<Worker>,
    run: u64,
    recalled: CancellationToken,
    /// Set at the recall. Until then the leader is still waiting for the task to end.
    expires_at: Arc<OnceLock<Instant>>,
}

impl Lease {
    pub(super) fn new(worker: &Worker, run: u64) -> Self {
        Self { worker: worker.this.clone(), run, recalled: CancellationToken::new(), expires_at: Arc::default() }
    }

    /// For a task that a test starts by itself.
    #[cfg(test)]
    pub fn placed(worker: &Worker, connector: &str) -> Self {
        let slots = vec![super::placement::Slot::default()];
        worker.edit(|catalog| _ = Arc::make_mut(&mut catalog.placement).tasks.insert(connector.to_owned(), slots));
        Self::new(worker, 0)
    }

    pub(super) fn recall(&self, worker: &Worker) {
        _ = self.expires_at.set(self.expiry(worker));
        self.recalled.cancel();
    }

    /// No successor starts before this.
    pub(super) fn expiry(&self, worker: &Worker) -> Instant {
        // It is read first, since it moves on past a recall.
        let renewed = worker.up_to_date_at().map_or_else(Instant::now, |at| at + LEASE_TIME);
        self.expires_at.get().copied().unwrap_or(renewed)
    }

    pub(super) fn is_recalled(&self) -> bool {
        self.recalled.is_cancelled()
    }

    pub(super) async fn recalled(&self) {
        self.recalled.cancelled().await;
    }

    /// Fails unless the task was still placed here at some time during this call.
    pub async fn confirm(&self) -> Result<()> {
        self.renew(Duration::ZERO).await
    }

    /// The same, as of at most [`LEASE_TIME`] ago. It costs nothing while the worker is in touch with Kafka.
    pub async fn check(&self) -> Result<()> {
        self.renew(LEASE_TIME).await
    }

    /// Whether a task that is ending may still say where it stands: nobody else can have taken its place.
    pub async fn may_wind_up(&self) -> bool {
        let is_placed = !self.is_recalled() && self.check().await.is_ok();
        is_placed || self.expires_at.get().is_some_and(|expiry| Instant::now() < *expiry)
    }

    async fn renew(&self, tolerated_age: Duration) -> Result<()> {
        if fencing_is_off() {
            return Ok(());
        }
        let worker = self.worker()?;
        if worker.cluster.is_some() && worker.up_to_date_at().is_none_or(|at| at.elapsed() >= tolerated_age) {
            worker.apart(|worker| async move { worker.catch_up().await }).await?;
        }
        if self.is_recalled() { Err(Error::Transient(Unanswered::Recalled.to_string())) } else { Ok(()) }
    }

    /// Stores a note of the task's in the worker's state, unless the task has been recalled.
    pub async fn save(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.save_under([key.to_owned()], value).await
    }

    /// The same note under each of `keys`, in one write.
    pub async fn save_under(&self, keys: impl IntoIterator<Item = String>, value: &impl Serialize) -> Result<()> {
        let call = Call::PutState { run: self.run, keys: keys.into_iter().collect(), text: store::to_text(value) };
        failpoint!("state.write.before");
        self.worker()?.apart(|worker| async move { worker.delegate(call).await }).await?;
        failpoint!("state.write.after");
        Ok(())
    }

    /// Whether any contract, also one of another connector, keeps its records in `topic`.
    pub fn is_contract_topic(&self, topic: &str) -> Result<bool> {
        Ok(self
            .worker()?
            .catalog()
            .contracts
            .values()
            .any(|contract| contract.materialize() && contract.topic() == topic))
    }

    pub(super) fn worker(&self) -> Result<Arc<Worker>> {
        self.worker.upgrade().ok_or_else(|| Error::Transient("the worker is shutting down".to_owned()))
    }
}
