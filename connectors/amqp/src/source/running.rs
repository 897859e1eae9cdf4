//! An open source: a task for each link, whose messages `poll` gathers into batches.

use std::sync::{Arc, mpsc as blocking};
use std::time::Duration;

use futures_util::future::join_all;
use lockgate_connector::{Error, Event, Outcome, Result, Source, SourceBatch, SourceContext, async_trait};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Origin;
use super::reader::{Arrival, Reader, Settlement, Shared};
use crate::broker::Broker;
use crate::connection::Connection;

const MAX_BATCH: usize = 1000;
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Running {
    /// Credit bounds it.
    arrivals: mpsc::UnboundedReceiver<Result<Arrival>>,
    /// By [`Arrival::reader`].
    settlements: Arc<[mpsc::UnboundedSender<Vec<Settlement>>]>,
    /// It comes after the messages that were before it.
    failure: Option<Error>,
    stop: CancellationToken,
    closed: blocking::Receiver<()>,
}

impl Running {
    pub async fn start(
        connection: Connection,
        broker: Broker,
        origins: &[Origin],
        context: &SourceContext,
    ) -> Result<Self> {
        let (stop, (sender, arrivals)) = (CancellationToken::new(), mpsc::unbounded_channel());
        let demand = context.demand.clone();
        let shared = Arc::new(Shared { connection, broker, arrivals: sender, demand, stop: stop.clone() });
        let mut readers = Vec::new();
        for (index, origin) in origins.iter().enumerate() {
            readers.push(Reader::attach(&shared, index, origin, context.buffer_bytes / origins.len()).await?);
        }
        let (settlements, tasks): (Vec<_>, Vec<_>) = readers.into_iter().map(Reader::spawn).unzip();
        let (is_open, closed) = blocking::channel();
        tokio::spawn(async move {
            let watch = async |task: tokio::task::JoinHandle<()>| {
                if task.await.is_err() {
                    let bug = Error::Fatal("the AMQP client has failed; the worker's log has the details".to_owned());
                    let _ = shared.arrivals.send(Err(bug));
                }
            };
            join_all(tasks.into_iter().map(watch)).await;
            shared.connection.close().await;
            drop(is_open);
        });
        Ok(Self { arrivals, settlements: settlements.into(), failure: None, stop, closed })
    }
}

#[async_trait]
impl Source for Running {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let lost = || Err(Error::Transient("the connection to the broker was lost".to_owned()));
        let mut next = Some(self.arrivals.recv().await.unwrap_or_else(lost)?);
        let (mut events, mut tokens) = (Vec::new(), Vec::new());
        while let Some(Arrival { reader, message, token }) = next.take() {
            events.push(Event::Message(message));
            tokens.push((reader, Settlement { token, is_accepted: true }));
            if events.len() < MAX_BATCH {
                next = self.arrivals.try_recv().ok().and_then(|next| next.map_err(|it| self.failure = Some(it)).ok());
            }
        }
        let settlements = self.settlements.clone();
        let receipt = move |undelivered: &[(usize, Outcome)]| {
            // A refused message is in the dead-letter topic by now.
            for (index, _) in undelivered.iter().filter(|(_, outcome)| *outcome == Outcome::Retry) {
                tokens[*index].1.is_accepted = false;
            }
            let mut by_reader: Vec<_> = settlements.iter().map(|_| Vec::new()).collect();
            tokens.into_iter().for_each(|(reader, settlement)| by_reader[reader].push(settlement));
            for (reader, settled) in settlements.iter().zip(by_reader).filter(|(_, settled)| !settled.is_empty()) {
                // If the link is gone, the broker delivers them again.
                let _ = reader.send(settled);
            }
        };
        let more = !self.arrivals.is_empty();
        Ok(Some(SourceBatch { events, offset: None, receipt: Some(Box::new(receipt)), more }))
    }
}

impl Drop for Running {
    /// Waits for the last receipts to reach the broker, and for it to take back the rest: otherwise the next source
    /// would get later messages first. A task has its thread to itself.
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.closed.recv_timeout(CLOSE_PATIENCE);
    }
}
