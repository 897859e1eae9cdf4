//! Gathers what the keepers have taken into batches, and tells them each message's fate.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lockgate_connector::{Demand, Error, Event, Message, Outcome, Result, Source, SourceBatch, async_trait};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::keeper::{Fate, Keeper};
use super::{LeasedQueue, Leasing};

/// How long dropping a source waits for its last deletions and releases, since the process may end right after.
const PARTING: Duration = Duration::from_secs(2);

impl Leasing {
    pub(super) fn start(
        self,
        queues: Vec<impl LeasedQueue>,
        buffer_bytes: usize,
        demand: Option<Arc<dyn Demand>>,
    ) -> Leased {
        let (arrived, arrivals) = unbounded_channel();
        let (busy, parted) = std::sync::mpsc::channel();
        let buffer = Arc::new(Buffer { bytes: AtomicUsize::new(0), limit: buffer_bytes });
        let (mut keepers, mut fates) = (JoinSet::new(), Vec::new());
        for (index, queue) in queues.into_iter().enumerate() {
            let (sender, receiver) = unbounded_channel();
            let outlet = Outlet { queue: index, arrived: arrived.clone(), buffer: buffer.clone() };
            keepers.spawn(Keeper::new(queue, self, demand.clone(), outlet).run(receiver, busy.clone()));
            fates.push(sender);
        }
        Leased { arrivals, next: None, buffer, fates, keepers, parted }
    }
}

/// What has been taken and not yet polled.
struct Buffer {
    bytes: AtomicUsize,
    limit: usize,
}

struct Arrival {
    queue: usize,
    number: u64,
    bytes: usize,
    event: Event,
}

/// A keeper's way to the source.
pub struct Outlet {
    queue: usize,
    arrived: UnboundedSender<Result<Arrival>>,
    buffer: Arc<Buffer>,
}

impl Outlet {
    pub fn has_room(&self) -> bool {
        self.buffer.bytes.load(Ordering::Relaxed) < self.buffer.limit
    }

    pub fn pass(&self, number: u64, message: Message, unreadable: Option<String>) {
        let parts = [&message.key, &message.value].into_iter().chain(message.headers.iter().map(|(_, value)| value));
        let bytes = parts.flatten().map(|part| part.len()).sum();
        let event = match unreadable {
            Some(cause) => Event::Unreadable(Box::new(message), cause),
            None => Event::Message(message),
        };
        self.buffer.bytes.fetch_add(bytes, Ordering::Relaxed);
        let _ = self.arrived.send(Ok(Arrival { queue: self.queue, number, bytes, event }));
    }

    pub fn fail(&self, error: Error) {
        let _ = self.arrived.send(Err(error));
    }
}

pub struct Leased {
    arrivals: UnboundedReceiver<Result<Arrival>>,
    /// What could not join the last batch.
    next: Option<Result<Arrival>>,
    buffer: Arc<Buffer>,
    /// To each queue's keeper.
    fates: Vec<UnboundedSender<Fate>>,
    keepers: JoinSet<()>,
    /// Closes when no keeper has anything left that is worth waiting for.
    parted: std::sync::mpsc::Receiver<()>,
}

#[async_trait]
impl Source for Leased {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let first = match self.next.take() {
            Some(first) => first,
            None => tokio::select! {
                Some(first) = self.arrivals.recv() => first,
                _ = self.keepers.join_next() => Err(Error::Fatal("the source has a bug; see the worker's log".into())),
            },
        };
        let mut arrivals = vec![first?];
        while let Ok(next) = self.arrivals.try_recv() {
            match next {
                Ok(arrival) if matches!(arrival.event, Event::Message(_)) => arrivals.push(arrival),
                other => {
                    self.next = Some(other);
                    break;
                }
            }
        }
        self.buffer.bytes.fetch_sub(arrivals.iter().map(|arrival| arrival.bytes).sum(), Ordering::Relaxed);
        let (tickets, events): (Vec<_>, _) =
            arrivals.into_iter().map(|it| ((self.fates[it.queue].clone(), it.number), it.event)).unzip();
        let receipt = move |undelivered: &[(usize, Outcome)]| {
            // A refused message has its dead letter by now.
            let mut again = vec![false; tickets.len()];
            undelivered.iter().for_each(|(index, outcome)| again[*index] = *outcome == Outcome::Retry);
            for ((keeper, number), again) in tickets.into_iter().zip(again) {
                let _ = keeper.send(if again { Fate::Release(number) } else { Fate::Delete(number) });
            }
        };
        Ok(Some(SourceBatch { events, receipt: Some(Box::new(receipt)), ..SourceBatch::default() }))
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        self.keepers.detach_all();
        for keeper in &self.fates {
            let _ = keeper.send(Fate::Part);
        }
        let _ = self.parted.recv_timeout(PARTING);
    }
}
