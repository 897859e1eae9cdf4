//! Sends a batch in rounds: many transfers without waiting, then their outcomes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fe2o3_amqp::link::SendError;
use fe2o3_amqp::link::delivery::DeliveryFut;
use fe2o3_amqp::types::messaging::{Outcome as Verdict, Rejected};
use fe2o3_amqp::{Sendable, Sender};
use futures_util::FutureExt;
use lockgate_connector::{Completion, Demand, Error, Outcome, Result, Sink, SinkBatch, SinkRecord, async_trait};
use lockgate_messaging::{Metadata, now_ms};

use super::Settings;
use super::demand::Advisories;
use super::window::Window;
use crate::broker::{Broker, MAX_LINKS, Node};
use crate::connection::{Connection, unique_name};
use crate::fault::{Cause, Fault};
use crate::message::message_of;

/// How long a queue that takes nothing is tried before that counts as an outage.
const BUSY_PATIENCE: Duration = Duration::from_secs(3);
const BUSY_PAUSE: Duration = Duration::from_millis(100);

type Transfer = DeliveryFut<Result<Verdict, SendError>>;

pub struct Sending {
    settings: Arc<Settings>,
    connection: Connection,
    /// By the name of the queue or topic.
    links: HashMap<String, Sender>,
    advisories: Option<Arc<Advisories>>,
    window: Window,
    expired: usize,
    /// What ended the last write part-way. An error there would have had the whole batch sent again.
    fault: Option<Error>,
}

/// Why a record is not known to be delivered.
enum Failure {
    Refused(String),
    /// The broker does not take it now, and the link lives on.
    Busy(Fault),
    /// The link has ended, maybe over another record.
    Broken(Fault),
    /// Every record would fare the same, and waiting does not help.
    Fatal(Fault),
}

impl Sending {
    pub async fn open(settings: Arc<Settings>) -> Result<Self> {
        let connection = Connection::open(&settings.endpoint, &unique_name()).await?;
        let advisories = (settings.endpoint.broker == Broker::ActiveMq).then(|| Arc::new(Advisories::new(&settings)));
        Ok(Self {
            settings,
            connection,
            links: HashMap::new(),
            advisories,
            window: Window::default(),
            expired: 0,
            fault: None,
        })
    }

    async fn reconnect(&mut self) -> Result<()> {
        self.links.clear();
        self.connection = Connection::open(&self.settings.endpoint, &unique_name()).await?;
        Ok(())
    }

    /// A broker may end the session over a link that it refuses, and then every later link meets the same error. So
    /// nothing may be under way, and a refusal counts only on a new connection.
    async fn attach(&mut self, topic: &str) -> Result<Sender, Failure> {
        let target = self.settings.target(topic).map_err(Failure::Refused)?;
        let mut is_new = false;
        loop {
            let fault = match self.connection.sender(target.clone(), self.settings.max_bytes).await {
                Ok(link) => return Ok(link),
                Err(fault) if matches!(fault.cause, Cause::Missing | Cause::Unfit) => fault,
                Err(fault) => return Err(Failure::Broken(fault)),
            };
            self.reconnect().await.map_err(|error| Failure::Broken(Fault::outage(error)))?;
            if std::mem::replace(&mut is_new, true) {
                let is_only = self.settings.name.fixed().is_some();
                return Err(if is_only { Failure::Fatal(fault) } else { Failure::Refused(fault.text) });
            }
        }
    }

    fn has_link(&self, record: &SinkRecord) -> bool {
        self.links.contains_key(&*self.settings.name.fill(&record.topic.name))
    }

    fn link(&mut self, record: &SinkRecord) -> &mut Sender {
        self.links.get_mut(&*self.settings.name.fill(&record.topic.name)).expect("it is kept for the round")
    }

    /// `None` for a record that has expired.
    async fn transfer(&mut self, record: &SinkRecord) -> Result<Option<Transfer>, Failure> {
        let (content, topic) = ((record.key_bytes(), record.payload()), &*record.topic.name);
        let style = (self.settings.endpoint.broker, self.settings.body);
        let message = message_of(content, Metadata::from_headers(&record.headers), style, now_ms());
        let Some(message) = message.map_err(Failure::Refused)? else {
            self.expired += 1;
            return Ok(None);
        };
        if !self.has_link(record) {
            if self.links.len() >= MAX_LINKS {
                self.links.clear();
            }
            let link = self.attach(topic).await?;
            self.links.insert(self.settings.name.fill(topic).into_owned(), link);
        }
        let link = self.link(record);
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
        let (settings, link) = (self.settings.clone(), self.link(record));
        // The library leaves a transfer waiting when its link is only detached.
        tokio::select! {
            biased;
            verdict = transfer => judge(verdict, &settings),
            error = link.on_detach() => Err(Failure::Broken(error.into())),
        }
    }

    /// Sends a window of `pending`, and no further than the first that cannot be sent. Returns how many it took, and
    /// the failures in order.
    async fn round(&mut self, records: &[SinkRecord], pending: &mut VecDeque<usize>) -> (usize, Vec<(usize, Failure)>) {
        let (before, mut transfers, mut unsent) = (pending.len(), Vec::new(), None);
        while before - pending.len() < self.window.size()
            && unsent.is_none()
            && let Some(&index) = pending.front()
            && (transfers.is_empty() || self.has_link(&records[index]))
        {
            pending.pop_front();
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
                Some(fault) => match transfer.now_or_never() {
                    Some(verdict) => judge(verdict, &self.settings),
                    None => Err(Failure::Broken(fault.clone())),
                },
            };
            if let Err(failure) = outcome {
                end = end.or_else(|| broken(&failure));
                failures.push((index, failure));
            }
        }
        failures.extend(unsent);
        (before - pending.len(), failures)
    }

    /// What to do about one failure of a round of `taken` records. `may_wait` is for a queue that is full.
    fn outcome_of(&mut self, failure: Failure, label: String, taken: usize, may_wait: bool) -> Result<Outcome> {
        match failure {
            Failure::Refused(cause) => Ok(Outcome::Refused(format!("{label}: {cause}"))),
            Failure::Busy(_) if may_wait => {
                self.window.hold();
                Ok(Outcome::Retry)
            }
            // Which message the broker ended the link over is known only once one is sent alone.
            Failure::Broken(fault) if fault.cause == Cause::Unfit => {
                Ok(if taken == 1 { Outcome::Refused(fault.about(label).text) } else { Outcome::Retry })
            }
            // A queue that is gone for good is refused by the next link.
            Failure::Broken(fault) if fault.cause == Cause::Missing => {
                Err(Fault::outage(fault.text).about(label).into())
            }
            Failure::Busy(fault) | Failure::Broken(fault) | Failure::Fatal(fault) => Err(fault.about(label).into()),
        }
    }

    /// Goes on until all are delivered, or the first that is not is refused. What is neither stays in `pending`.
    async fn send(
        &mut self,
        records: &[SinkRecord],
        pending: &mut VecDeque<usize>,
    ) -> Result<Option<(usize, Outcome)>> {
        let mut progress_at = Instant::now();
        while !pending.is_empty() {
            let (taken, failures) = self.round(records, pending).await;
            if failures.len() < taken {
                progress_at = Instant::now();
            }
            failures.iter().rev().for_each(|(index, _)| pending.push_front(*index));
            let is_broken = failures.iter().any(|(_, failure)| matches!(failure, Failure::Broken(_)));
            // The others are met again in their turn.
            let Some((index, failure)) = failures.into_iter().next() else {
                self.window.widen(taken);
                continue;
            };
            self.window.narrow();
            let label = self.settings.label(&records[index].topic.name);
            let outcome = self.outcome_of(failure, label, taken, progress_at.elapsed() < BUSY_PATIENCE)?;
            if is_broken {
                self.reconnect().await?;
            }
            if outcome != Outcome::Retry {
                pending.pop_front();
                return Ok(Some((index, outcome)));
            }
            tokio::time::sleep(BUSY_PAUSE).await;
        }
        Ok(None)
    }
}

fn judge(verdict: Result<Verdict, SendError>, settings: &Settings) -> Result<(), Failure> {
    let is_exchange = (settings.endpoint.broker, settings.node) == (Broker::RabbitMq, Node::Topic);
    match verdict.map_err(|error| Failure::Broken(error.into()))? {
        Verdict::Accepted(_) => Ok(()),
        Verdict::Rejected(Rejected { error: Some(error) }) => Err(match Fault::from(error) {
            Fault { cause: Cause::Unfit, text } => Failure::Refused(text),
            fault @ Fault { cause: Cause::Forbidden | Cause::Missing, .. } => Failure::Broken(fault),
            fault => Failure::Busy(fault),
        }),
        Verdict::Rejected(_) => Err(Failure::Busy(Fault::outage("the broker rejects messages; the queue may be full"))),
        Verdict::Released(_) if is_exchange => {
            Err(Failure::Refused("the exchange routes it to no queue; bind one for the empty routing key".to_owned()))
        }
        _ => Err(Failure::Busy(Fault::outage("the broker hands messages back"))),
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
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let mut pending: VecDeque<_> = (0..batch.records.len()).collect();
        let refused = match self.send(&batch.records, &mut pending).await {
            Ok(refused) => refused,
            Err(fault) if pending.len() == batch.records.len() => return Err(fault),
            Err(fault) => {
                self.fault = Some(fault);
                None
            }
        };
        if self.expired > 0 {
            tracing::info!("{} messages had expired, and were not sent", std::mem::take(&mut self.expired));
        }
        let undelivered = refused.into_iter().chain(pending.into_iter().map(|index| (index, Outcome::Retry))).collect();
        Ok(Box::pin(std::future::ready(Ok(undelivered))))
    }
}
