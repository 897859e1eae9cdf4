//! A running source: one connection, whose lanes run apart from `poll`, so that receipts take effect at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use lapin::types::ShortString;
use lockgate_connector::{Error, Event, Outcome, Receipt, Result, Source, SourceBatch, SourceContext, async_trait};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::gate;
use super::lane::{Arrival, Lane, Settlement};
use super::renewal::Renewal;
use super::settings::{Feed, Settings};
use super::window::Window;
use crate::connection::{CLOSE_PATIENCE, Session};

/// A fraction of the largest prefetch, so that one batch arrives while another is delivered.
const BATCH_MESSAGES: usize = 1024;
/// Between batches that are not full. Each batch wakes several threads and costs the broker an acknowledgement.
const BATCH_INTERVAL: Duration = Duration::from_millis(1);
const TIME_FOR_OTHER_LANES: Duration = Duration::from_secs(3);

/// What all lanes use.
pub struct Shared {
    pub session: Session,
    pub reads_copies: bool,
    pub renewal: Option<Renewal>,
    /// The lanes' windows bound it.
    pub arrivals: mpsc::UnboundedSender<Arrival>,
    pub stop: CancellationToken,
    /// Whether a renewal, and a failed one, have been logged.
    noted: [AtomicBool; 2],
}

impl Shared {
    /// A start costs a delivery to each message that the other lanes were handed. Were they cut off at once, a quorum
    /// queue would drop the same few when their deliveries are used up, and then the next.
    async fn run(&self, lane: Lane, has_others: bool) -> Result<()> {
        let ended = lane.run(self).await;
        if matches!(ended, Err(Error::Transient(_))) && has_others && self.session.status().connected() {
            self.stop.run_until_cancelled(sleep(TIME_FOR_OTHER_LANES)).await;
        }
        ended
    }

    pub fn note_renewal(&self, queue: &ShortString, failure: Option<Error>) {
        if self.noted[usize::from(failure.is_some())].swap(true, Ordering::Relaxed) {
            return;
        }
        let near = format!("messages of {queue} are near a quorum queue's delivery limit");
        match failure {
            None => tracing::warn!("{near}; they go to its end as new ones"),
            Some(error) => tracing::error!("{near} and cannot be renewed ({error}); set its delivery-limit to -1"),
        }
    }
}

pub struct Running {
    first: Option<SourceBatch>,
    arrivals: mpsc::UnboundedReceiver<Arrival>,
    next_batch_at: Instant,
    settlers: Arc<[mpsc::UnboundedSender<Settlement>]>,
    failure: oneshot::Receiver<Error>,
    stop: CancellationToken,
    lanes: AbortHandle,
    /// Its sender goes once the connection is closed.
    closed: std::sync::mpsc::Receiver<()>,
}

impl Running {
    pub async fn start(
        session: Session,
        settings: &Settings,
        feeds: &[Feed],
        context: &SourceContext,
        first: Option<SourceBatch>,
    ) -> Result<Self> {
        let demand = context.demand.clone().filter(|_| settings.follows_consumers);
        let (mut lanes, mut settlers, mut gates) = (Vec::new(), Vec::new(), Vec::new());
        for (index, feed) in feeds.iter().enumerate() {
            let ((settler, settlements), (keeper, gate)) = (mpsc::unbounded_channel(), watch::channel(false));
            let window = Window::new(context.buffer_bytes / feeds.len(), settings.prefetch);
            let (channel, gate) = (session.channel().await?, demand.is_some().then_some(gate));
            lanes.push(Lane { index, feed: feed.clone(), channel, window, settlements, gate });
            settlers.push(settler);
            gates.push((feed.clone(), keeper));
        }
        let ((sender, arrivals), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let shared = Shared {
            session,
            reads_copies: settings.copies.is_some(),
            renewal: settings.renews_after.map(|count| Renewal::new(settings.broker.clone(), count)),
            arrivals: sender,
            stop: stop.clone(),
            noted: Default::default(),
        };
        let ((fail, failure), (open, closed)) = (oneshot::channel(), std::sync::mpsc::channel());
        let (copies, exchanges, feeds) = (settings.copies.clone(), settings.named.clone(), feeds.to_vec());
        let run = async move {
            let stay_bound = async {
                let Some(copies) = &copies else { return Ok(()) };
                shared
                    .stop
                    .run_until_cancelled(copies.stay_bound(&shared.session, &exchanges, &feeds))
                    .await
                    .unwrap_or(Ok(()))
            };
            let keep_gates = async {
                let Some(demand) = &demand else { return Ok(()) };
                shared.stop.run_until_cancelled(gate::keep(&shared.session, &**demand, &gates)).await.unwrap_or(Ok(()))
            };
            let running: Vec<_> = lanes.into_iter().map(|lane| shared.run(lane, feeds.len() > 1)).collect();
            if let Err(error) = tokio::try_join!(try_join_all(running), keep_gates, stay_bound) {
                let _ = fail.send(error);
            }
            shared.session.close().await;
            drop(open);
        };
        let lanes = tokio::spawn(run.in_current_span()).abort_handle();
        Ok(Self {
            first,
            arrivals,
            next_batch_at: Instant::now(),
            settlers: settlers.into(),
            failure,
            stop,
            lanes,
            closed,
        })
    }

    /// A refused message has become a dead letter, so it is done with too.
    fn receipt(&self, tags: Vec<(usize, u64)>) -> Receipt {
        let settlers = self.settlers.clone();
        Box::new(move |outcomes| {
            let mut is_done = vec![true; tags.len()];
            outcomes.iter().for_each(|(index, outcome)| is_done[*index] = *outcome != Outcome::Retry);
            let mut settlements = BTreeMap::<usize, Settlement>::new();
            for ((lane, tag), is_done) in tags.into_iter().zip(is_done) {
                let Settlement { done, undelivered } = settlements.entry(lane).or_default();
                if is_done { done } else { undelivered }.push(tag);
            }
            for (lane, settlement) in settlements {
                let _ = settlers[lane].send(settlement);
            }
        })
    }
}

#[async_trait]
impl Source for Running {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        if self.arrivals.len() < BATCH_MESSAGES && Instant::now() < self.next_batch_at {
            sleep_until(self.next_batch_at).await;
        }
        let mut arrivals = Vec::new();
        tokio::select! {
            // The broker has taken back what a closed channel left here.
            biased;
            error = &mut self.failure => {
                return Err(error.unwrap_or_else(|_| Error::Fatal("the RabbitMQ source has a bug; see the log".to_owned())));
            }
            _ = self.arrivals.recv_many(&mut arrivals, BATCH_MESSAGES) => {}
        }
        self.next_batch_at = Instant::now() + BATCH_INTERVAL;
        let (tags, events) = arrivals.into_iter().map(|it| ((it.lane, it.tag), Event::Message(it.message))).unzip();
        Ok(Some(SourceBatch {
            events,
            offset: None,
            receipt: Some(self.receipt(tags)),
            more: !self.arrivals.is_empty(),
        }))
    }
}

impl Drop for Running {
    /// It waits, on the task's own thread, so that the last acknowledgements are not lost with the process, and so that
    /// a successor finds what was not acknowledged back at the head of its queue.
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.closed.recv_timeout(CLOSE_PATIENCE);
        self.lanes.abort();
    }
}
