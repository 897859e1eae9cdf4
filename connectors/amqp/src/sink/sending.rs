//! Sends a batch in rounds: many transfers without waiting, then their outcomes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fe2o3_amqp::link::SendError;
use fe2o3_amqp::link::delivery::DeliveryFut;
use fe2o3_amqp::types::messaging::{Outcome as Verdict, Rejected};
use fe2o3_amqp::{Sendable, Sender};
use futures_util::FutureExt;
use lockgate_connector::{Completion, Demand, Outcome, Result, Sink, SinkBatch, SinkRecord, async_trait};
use lockgate_messaging::Metadata;

use super::Settings;
use super::demand::Advisories;
use crate::broker::Broker;
use crate::connection::{Connection, unique_name};
use crate::fault::{Cause, Fault};
use crate::message::{message_of, now_ms};

/// RabbitMQ allows a session 256.
const MAX_LINKS: usize = 200;
/// A full queue is waited for here, where it is known which records it has. After that the whole batch is repeated.
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const BUSY_PAUSE: Duration = Duration::from_millis(100);

type Transfer = DeliveryFut<Result<Verdict, SendError>>;

pub struct Sending {
    settings: Arc<Settings>,
    connection: Connection,
    /// By the name of the queue or topic.
    links: HashMap<String, Sender>,
    advisories: Option<Arc<Advisories>>,
    expired: usize,
}

/// Why a record is not known to be delivered.
enum Failure {
    Refused(String),
    /// The broker does not take it now, and the link lives on.
    Busy(Fault),
    /// The link has ended, maybe over another record.
    Broken(Fault),
}

impl Sending {
    pub async fn open(settings: Arc<Settings>) -> Result<Self> {
        let connection = Connection::open(&settings.endpoint, &unique_name()).await?;
        let advisories = (settings.endpoint.broker == Broker::ActiveMq).then(|| Arc::new(Advisories::new(&settings)));
        Ok(Self { settings, connection, links: HashMap::new(), advisories, expired: 0 })
    }

    /// `None` for a record that has expired.
    async fn transfer(&mut self, record: &SinkRecord) -> Result<Option<Transfer>, Failure> {
        let (settings, topic) = (&*self.settings, &*record.topic.name);
        let (content, style) = ((record.key_bytes(), record.payload()), (settings.endpoint.broker, settings.body));
        let message = message_of(content, Metadata::from_headers(&record.headers), style, now_ms());
        let Some(message) = message.map_err(Failure::Refused)? else {
            self.expired += 1;
            return Ok(None);
        };
        let name = settings.name.fill(topic);
        let link = match self.links.get_mut(&*name) {
            Some(link) => link,
            None => {
                let target = settings.target(topic).map_err(Failure::Refused)?;
                let link =
                    self.connection.sender(target, settings.max_bytes).await.map_err(|fault| match fault.cause {
                        Cause::Missing | Cause::Unfit => Failure::Refused(fault.text),
                        Cause::Outage | Cause::Forbidden => Failure::Broken(fault),
                    })?;
                self.links.entry(name.into_owned()).or_insert(link)
            }
        };
        link.send_batchable(Sendable::builder().message(message).build()).await.map(Some).map_err(|error| match error {
            SendError::MessageSizeExceeded(too) => Failure::Refused(format!(
                "the message has {} bytes, and the broker or max.message.bytes allows {}",
                too.size, too.max_size
            )),
            SendError::MessageEncodeError => Failure::Refused(error.to_string()),
            error => Failure::Broken(error.into()),
        })
    }

    async fn outcome(&mut self, record: &SinkRecord, transfer: Transfer) -> Result<(), Failure> {
        let link = self.links.get_mut(&*self.settings.name.fill(&record.topic.name)).expect("kept for the round");
        // The library leaves a transfer waiting when its link is only detached.
        tokio::select! {
            biased;
            verdict = transfer => judge(verdict),
            error = link.on_detach() => Err(Failure::Broken(error.into())),
        }
    }

    /// Sends up to `limit` of `pending`, and no further than the first that cannot be sent. Returns how many it took,
    /// and the failures in order.
    async fn round(
        &mut self,
        records: &[SinkRecord],
        pending: &mut VecDeque<usize>,
        limit: usize,
    ) -> (usize, Vec<(usize, Failure)>) {
        if self.links.len() >= MAX_LINKS {
            self.links.clear();
        }
        let (before, mut transfers, mut unsent) = (pending.len(), Vec::new(), None);
        while before - pending.len() < limit
            && unsent.is_none()
            && self.links.len() < MAX_LINKS
            && let Some(index) = pending.pop_front()
        {
            match self.transfer(&records[index]).await {
                Ok(transfer) => transfers.extend(transfer.map(|transfer| (index, transfer))),
                Err(failure) => unsent = Some((index, failure)),
            }
        }
        let broken = |failure: &Failure| if let Failure::Broken(fault) = failure { Some(fault.clone()) } else { None };
        let (mut failures, mut end) = (Vec::new(), unsent.as_ref().and_then(|(_, failure)| broken(failure)));
        for (index, transfer) in transfers {
            let outcome = match &end {
                None => self.outcome(&records[index], transfer).await,
                Some(fault) => transfer.now_or_never().map_or_else(|| Err(Failure::Broken(fault.clone())), judge),
            };
            if let Err(failure) = outcome {
                end = end.or_else(|| broken(&failure));
                failures.push((index, failure));
            }
        }
        failures.extend(unsent);
        (before - pending.len(), failures)
    }

    async fn send(&mut self, records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
        let mut pending: VecDeque<_> = (0..records.len()).collect();
        let (mut limit, mut progress_at) = (records.len(), Instant::now());
        while !pending.is_empty() {
            let (taken, failures) = self.round(records, &mut pending, limit).await;
            if failures.len() < taken {
                progress_at = Instant::now();
            }
            limit = if failures.is_empty() { limit.saturating_mul(2) } else { 1 };
            let (mut undelivered, mut is_broken) = (Vec::new(), false);
            for (index, failure) in failures {
                let label = self.settings.label(&records[index].topic.name);
                is_broken |= matches!(failure, Failure::Broken(_));
                let outcome = match failure {
                    Failure::Refused(cause) => Outcome::Refused(format!("{label}: {cause}")),
                    Failure::Busy(_) if progress_at.elapsed() < BUSY_PATIENCE => Outcome::Retry,
                    // Which message the broker ended the link over is known only once one is sent alone.
                    Failure::Broken(fault) if fault.cause == Cause::Unfit => match taken {
                        1 => Outcome::Refused(fault.about(label).text),
                        _ => Outcome::Retry,
                    },
                    // A queue that is gone for good is refused by the next link.
                    Failure::Broken(fault) if fault.cause == Cause::Missing => {
                        return Err(Fault::outage(fault.text).about(label).into());
                    }
                    Failure::Busy(fault) | Failure::Broken(fault) => return Err(fault.about(label).into()),
                };
                undelivered.push((index, outcome));
            }
            if is_broken {
                self.links.clear();
                self.connection = Connection::open(&self.settings.endpoint, &unique_name()).await?;
            }
            match undelivered.first() {
                None => {}
                Some((_, Outcome::Refused(_))) => {
                    undelivered.extend(pending.into_iter().map(|index| (index, Outcome::Retry)));
                    return Ok(undelivered);
                }
                // A refusal behind it is met again in its turn.
                Some((_, Outcome::Retry)) => {
                    undelivered.into_iter().rev().for_each(|(index, _)| pending.push_front(index));
                    tokio::time::sleep(BUSY_PAUSE).await;
                }
            }
        }
        Ok(Vec::new())
    }
}

fn judge(verdict: Result<Verdict, SendError>) -> Result<(), Failure> {
    match verdict.map_err(|error| Failure::Broken(error.into()))? {
        Verdict::Accepted(_) => Ok(()),
        Verdict::Rejected(Rejected { error: Some(error) }) => Err(match Fault::from(error) {
            Fault { cause: Cause::Unfit | Cause::Missing, text } => Failure::Refused(text),
            fault @ Fault { cause: Cause::Forbidden, .. } => Failure::Broken(fault),
            fault => Failure::Busy(fault),
        }),
        Verdict::Rejected(_) => Err(Failure::Busy(Fault::outage("the broker rejects messages; the queue may be full"))),
        _ => {
            Err(Failure::Busy(Fault::outage("the broker hands messages back; on RabbitMQ, no queue is bound for them")))
        }
    }
}

#[async_trait]
impl Sink for Sending {
    fn minds_replay(&mut self) -> bool {
        true
    }

    fn demand(&self) -> Option<Arc<dyn Demand>> {
        Some(self.advisories.clone()?)
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let undelivered = self.send(&batch.records).await;
        if self.expired > 0 {
            tracing::info!("{} messages had expired, and were not sent", std::mem::take(&mut self.expired));
        }
        Ok(Box::pin(std::future::ready(undelivered)))
    }
}
