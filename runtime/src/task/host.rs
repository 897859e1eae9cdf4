//! Keeps a connector that blocks, spins or panics from harming any other, or the API.
//!
//! Each task, and each question that the API puts to a connector, has a thread to itself. All of them share
//! one runtime for sockets, timers and what they spawn, and the API has another. A runtime for each task
//! would cost several threads more, and the pooled connections and spawned writes of shared services would
//! hang or end with whichever task had started them.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lockgate_connector::{Backlog, Error, Needs, Result, SinkConnector, SinkContext, SinkOffsets, SourceConnector};
use lockgate_schemas::Table;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

pub const BUG: &str = "the connector or Lockgate has a bug; the worker's log has the details";
/// Beyond one for each core, so that some are left when what a connector has spawned blocks.
const SPARE_WORKERS: usize = 2;
/// More than a system allows: nothing may wait for a thread behind one that hangs.
const MAX_THREADS: usize = 1 << 20;
const NUDGE_INTERVAL: Duration = Duration::from_millis(250);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(std::thread::available_parallelism().map_or(1, usize::from) + SPARE_WORKERS)
        .max_blocking_threads(MAX_THREADS)
        .thread_name("connector")
        .enable_all()
        .build()
        .expect("the system has room for a runtime");
    // A worker that blocks while the others sleep leaves sockets and timers unwatched, until one is woken.
    runtime.spawn_blocking(|| {
        loop {
            std::thread::sleep(NUDGE_INTERVAL);
            tokio::spawn(async {});
        }
    });
    runtime
});

/// Dropping it drops the work, as soon as that leaves its thread free.
pub struct Thread<T> {
    handle: JoinHandle<Option<T>>,
    _abandon: DropGuard,
}

impl<T> Thread<T> {
    /// Fails if the work has panicked.
    pub async fn outcome(self) -> Result<T> {
        self.handle.await.ok().flatten().ok_or_else(|| Error::Fatal(BUG.to_owned()))
    }
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Thread<T> {
    let (abandoned, work) = (CancellationToken::new(), Box::pin(work));
    let guard = abandoned.clone().drop_guard();
    let unless_abandoned = async move {
        tokio::select! {
            biased;
            () = abandoned.cancelled() => None,
            outcome = work => Some(outcome),
        }
    };
    Thread { handle: RUNTIME.spawn_blocking(|| Handle::current().block_on(unless_abandoned)), _abandon: guard }
}

/// Has a connector do something for the API.
pub async fn apart<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    spawn(work).outcome().await?
}

/// A configured connector. The methods below take the place of its own, and it is dropped off the caller's thread.
pub struct Hosted<T: ?Sized + Send + Sync + 'static>(Option<Arc<T>>);

impl<T: ?Sized + Send + Sync> From<Arc<T>> for Hosted<T> {
    fn from(connector: Arc<T>) -> Self {
        Self(Some(connector))
    }
}

impl<T: ?Sized + Send + Sync> Clone for Hosted<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized + Send + Sync> Deref for Hosted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().expect("taken only on drop")
    }
}

impl<T: ?Sized + Send + Sync> Drop for Hosted<T> {
    /// Any clone may turn out to be the last.
    fn drop(&mut self) {
        let connector = self.0.take();
        RUNTIME.spawn_blocking(move || drop(connector));
    }
}

impl Hosted<dyn SourceConnector> {
    pub async fn check(&self, needs: &Needs) -> Result<()> {
        let (own, needs) = (self.clone(), needs.clone());
        spawn(async move { SourceConnector::check(&*own, &needs).await }).outcome().await?
    }

    pub async fn describe(&self) -> Result<Vec<Arc<Table>>> {
        let own = self.clone();
        spawn(async move { SourceConnector::describe(&*own).await }).outcome().await?
    }

    pub async fn backlog(&self) -> Option<Backlog> {
        let own = self.clone();
        spawn(async move { SourceConnector::backlog(&*own).await }).outcome().await.ok()?
    }

    pub async fn estimated_rows(&self, needs: &Needs) -> Result<BTreeMap<String, u64>> {
        let (own, needs) = (self.clone(), needs.clone());
        spawn(async move { SourceConnector::estimated_rows(&*own, &needs).await }).outcome().await?
    }
}

impl Hosted<dyn SinkConnector> {
    pub async fn check(&self) -> Result<()> {
        let own = self.clone();
        spawn(async move { SinkConnector::check(&*own).await }).outcome().await?
    }

    pub async fn stored_offsets(&self, context: SinkContext) -> Result<Option<SinkOffsets>> {
        let own = self.clone();
        spawn(async move { SinkConnector::stored_offsets(&*own, context).await }).outcome().await?
    }

    pub async fn replace_offsets(
        &self,
        context: SinkContext,
        old: Option<SinkOffsets>,
        new: SinkOffsets,
    ) -> Result<()> {
        let own = self.clone();
        spawn(async move { SinkConnector::replace_offsets(&*own, context, old, new).await }).outcome().await?
    }
}

/// A running source, sink or transform. One that has panicked while it held a lock is likely to panic again when it is
/// dropped, and a panic that escapes a drop during unwinding ends the process.
pub struct Contained<T: ?Sized>(Option<Box<T>>);

impl<T: ?Sized> From<Box<T>> for Contained<T> {
    fn from(running: Box<T>) -> Self {
        Self(Some(running))
    }
}

impl<T: ?Sized> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().expect("it has not ended")
    }
}

impl<T: ?Sized> DerefMut for Contained<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_deref_mut().expect("it has not ended")
    }
}

impl<T: ?Sized> Contained<T> {
    /// Drops it now, before its successor is opened. Nothing more may be asked of it.
    pub fn end(&mut self) {
        let running = self.0.take();
        // The panic hook has logged it.
        let _ = catch_unwind(AssertUnwindSafe(move || drop(running)));
    }
}

impl<T: ?Sized> Drop for Contained<T> {
    fn drop(&mut self) {
        self.end();
    }
}
