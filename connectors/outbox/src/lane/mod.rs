//! One destination's way through the outbox. It runs beside `poll`, so it keeps its lease behind a slow broker, and
//! still notes what was confirmed once the source is dropped.

mod sending;
mod writing;

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Destination, Error, Event, Result, Source, SourceBatch, SourceContext, async_trait};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::connector::{CaughtUp, Shared};
use crate::lease::{Claim, Tenancy};
use crate::store::{Readiness, Store};
use sending::Sender;

/// How long the last write may take after the source is dropped.
const GRACE: Duration = Duration::from_secs(5);
/// Where the database announces nothing.
const QUICK_POLL_INTERVAL: Duration = Duration::from_millis(25);
const SETTLE_INTERVAL: Duration = Duration::from_secs(5);
/// Settling may read the whole backlog, so it rests for this many times as long as it took.
const SETTLE_REST: u32 = 50;

/// It holds one round, since the next waits for its receipt, and warnings, which come only when they change.
type Batches = mpsc::UnboundedSender<SourceBatch>;

struct Lane<S> {
    store: S,
    shared: Arc<Shared>,
    to: Destination,
    tenancy: Tenancy,
    batches: Batches,
    news: Notify,
    poll_interval: Duration,
    window_bytes: usize,
    warnings: Vec<String>,
}

struct LaneSource {
    batches: mpsc::UnboundedReceiver<SourceBatch>,
    task: JoinHandle<Result<()>>,
}

pub fn start(store: impl Store, shared: Arc<Shared>, to: Destination, context: SourceContext) -> Box<dyn Source> {
    let (sender, batches) = mpsc::unbounded_channel();
    let task = tokio::spawn(async move {
        let overdue = async {
            sender.closed().await;
            sleep(GRACE).await;
        };
        tokio::select! {
            end = run(store, shared.clone(), to, context, sender.clone()) => end.map_err(|error| shared.about(error)),
            () = overdue => Ok(()),
        }
    });
    Box::new(LaneSource { batches, task })
}

#[async_trait]
impl Source for LaneSource {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        if let Some(batch) = self.batches.recv().await {
            return Ok(Some(batch));
        }
        (&mut self.task).await.map_err(|bug| Error::Fatal(format!("the outbox's reader broke off: {bug}")))??;
        Err(Error::Transient("a batch of the outbox was left unfinished".to_owned()))
    }
}

fn warn(batches: &Batches, warnings: Vec<String>) {
    let _ = batches.send(SourceBatch { events: vec![Event::Warnings(warnings)], ..SourceBatch::default() });
}

async fn run(
    mut store: impl Store,
    shared: Arc<Shared>,
    to: Destination,
    context: SourceContext,
    batches: Batches,
) -> Result<()> {
    let claim = Claim { holder: &shared.holder, tenure: &*context.tenure, to: &to, time: shared.settings.lease };
    let ready = async {
        let guards = (shared.turn_of(&to.name).await, shared.at_work.read().await);
        let tenancy = claim.wait(&store, |note| warn(&batches, vec![note])).await?;
        Ok::<_, Error>((store.prepare().await?, tenancy, guards))
    };
    let (Readiness { announces, warnings }, tenancy, (mut caught_up, at_work)) = tokio::select! {
        biased;
        () = batches.closed() => return Ok(()),
        ready = ready => ready?,
    };
    warn(&batches, warnings.clone());
    let poll_interval = shared.settings.poll_interval.min(if announces { Duration::MAX } else { QUICK_POLL_INTERVAL });
    // The lanes share the budget, and a body is held both as it was read and as JSON.
    let window_bytes = context.buffer_bytes / to.all.len().max(2);
    let (shared, news) = (shared.clone(), Notify::new());
    let lane = Lane { store, shared, to, tenancy, batches, news, poll_interval, window_bytes, warnings };
    tokio::select! {
        end = lane.deliver(&mut caught_up) => end?,
        fault = lane.tenancy.keep(&lane.store) => return fault,
        fault = lane.listen(), if announces => return fault,
    }
    drop(at_work);
    match lane.shared.at_work.try_write() {
        Ok(_alone) => lane.tenancy.give_up(&lane.store).await,
        Err(_) => Ok(()),
    }
}

impl<S: Store> Lane<S> {
    /// Once it has succeeded, none of its writes is under way.
    async fn deliver(&self, caught_up: &mut CaughtUp) -> Result<()> {
        let fence = self.tenancy.fence(&self.store).await?;
        // A lane is opened again and again during an outage, and need not read the backlog each time.
        let is_first = *caught_up != Some(fence.epoch);
        if is_first {
            self.store.catch_up(&self.to, &fence).await?;
            *caught_up = Some(fence.epoch);
        }
        let ((journal, writer), ended) = (writing::journal(), Notify::new());
        let sending = async { Sender::new(self, journal).run().await.map(|()| ended.notify_one()) };
        let first_rest = if is_first { Duration::ZERO } else { SETTLE_INTERVAL };
        tokio::try_join!(sending, writer.run(self), self.keep_settling(first_rest, &ended)).map(drop)
    }

    /// For events that waited only for a destination that is gone, or were edited by hand.
    async fn keep_settling(&self, mut rest: Duration, ended: &Notify) -> Result<()> {
        while timeout(rest, ended.notified()).await.is_err() {
            let start = Instant::now();
            self.store.settle(&self.to, &self.tenancy.fence(&self.store).await?).await?;
            rest = SETTLE_INTERVAL.max(start.elapsed() * SETTLE_REST);
        }
        Ok(())
    }

    async fn listen(&self) -> Result<()> {
        loop {
            self.store.announced().await?;
            self.news.notify_one();
        }
    }
}
