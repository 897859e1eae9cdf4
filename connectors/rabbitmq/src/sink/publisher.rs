//! Sends a batch without waiting between messages, and then learns what has become of each.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{Channel, Confirmation};
use lockgate_connector::{Error, Outcome, Result, SinkRecord};
use tokio::time::sleep;

use super::target::{Outgoing, Target};
use super::{Blocked, returns};
use crate::connection::{Broker, Session, reply_text};
use crate::message::now_ms;

const BLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(200);
const AFTER_NACK: Duration = Duration::from_millis(50);
/// A queue that is full for no longer is only being read slowly.
const NACK_PATIENCE: Duration = Duration::from_secs(2);
/// No broker's limit is taken to be below it.
const SMALL_MESSAGE_BYTES: usize = 1024;
const MAX_KNOWN_QUEUES: usize = 10_000;

pub struct Publisher {
    session: Arc<Session>,
    channel: Channel,
    target: Arc<Target>,
    blocked: Blocked,
    /// Queues that were found or made.
    known: HashSet<ShortString>,
    largest_taken: usize,
    /// The broker tells it only by closing the channel on a larger message.
    size_limit: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Taken,
    Returned,
    /// A queue is full, or has no leader.
    Rejected,
}

pub fn blockage(broker: &Broker) -> Error {
    Error::Transient(format!("{broker} blocks publishers, since it is short of memory or disk"))
}

/// From "message size 20 is larger than configured max size 10".
fn size_limit_in(error: &lapin::Error) -> Option<usize> {
    reply_text(error).split_once("message size ")?.1.split_once("max size ")?.1.parse().ok()
}

impl Publisher {
    pub async fn open(session: Session, target: Arc<Target>, blocked: Blocked) -> Result<Self> {
        Ok(Self {
            channel: session.confirming_channel().await?,
            session: Arc::new(session),
            target,
            blocked,
            known: HashSet::new(),
            largest_taken: SMALL_MESSAGE_BYTES,
            size_limit: usize::MAX,
        })
    }

    pub async fn write(&mut self, records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
        let (session, blocked) = (self.session.clone(), self.blocked.clone());
        let until_blocked = async {
            while !session.status().blocked() {
                sleep(BLOCK_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            undelivered = self.deliver(records) => undelivered,
            () = until_blocked => {
                *blocked.lock().expect("nothing panics with it") = Some(session.clone());
                Err(blockage(&session.broker))
            }
        }
    }

    /// Nothing more is sent after a refusal, though what was sent beside a returned message may have arrived.
    async fn deliver(&mut self, records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
        let (mut pending, mut refused): (VecDeque<_>, _) = ((0..records.len()).collect(), Vec::new());
        let (started, mut run_length, mut any_taken) = (Instant::now(), records.len(), false);
        while !pending.is_empty() && refused.is_empty() {
            let run = match self.next_run(records, &mut pending, run_length) {
                Ok(run) => run,
                Err(refusal) => {
                    refused.push(refusal);
                    break;
                }
            };
            let messages: Vec<_> = run.iter().map(|(_, message)| message).collect();
            self.make_queues(&messages).await?;
            let mut again = Vec::new();
            for ((index, message), answer) in run.iter().zip(self.send(&messages).await?) {
                match answer {
                    Answer::Taken => any_taken = true,
                    Answer::Returned if self.target.declares.is_none() => {
                        refused.push((*index, message.address.leads_nowhere()));
                    }
                    Answer::Returned | Answer::Rejected => {
                        self.known.remove(&message.address.routing_key);
                        again.push(*index);
                    }
                }
            }
            again.iter().rev().for_each(|index| pending.push_front(*index));
            // One at a time, so that no more overtake.
            run_length = if again.is_empty() { run_length.saturating_mul(2) } else { 1 };
            if let Some(first) = again.first() {
                // An error would have the whole batch offered again, so a queue with room for only its start would
                // get that start for ever. With a part taken it waits here, and the task's status tells of that.
                if !any_taken && started.elapsed() > NACK_PATIENCE {
                    let (broker, topic) = (&self.session.broker, &records[*first].topic.name);
                    let cause = "a queue is full, or has lost its leader";
                    return Err(Error::Transient(format!("{broker} rejects the messages of {topic}: {cause}")));
                }
                sleep(AFTER_NACK).await;
            }
        }
        let refused = refused.into_iter().map(|(index, cause)| (index, Outcome::Refused(cause)));
        let mut undelivered: Vec<_> = refused.chain(pending.into_iter().map(|index| (index, Outcome::Retry))).collect();
        undelivered.sort_by_key(|(index, _)| *index);
        Ok(undelivered)
    }

    /// Takes what can be sent together, or else a refusal. A message that is larger than any before it begins a run:
    /// if the broker closes the channel on it, it then drops all the rest, and no earlier message is left in doubt.
    fn next_run(
        &self,
        records: &[SinkRecord],
        pending: &mut VecDeque<usize>,
        length: usize,
    ) -> Result<Vec<(usize, Outgoing)>, (usize, String)> {
        let (now_ms, frame_max) = (now_ms(), self.session.configuration().frame_max() as usize);
        let (mut run, mut largest) = (Vec::new(), self.largest_taken);
        while let Some(&index) = pending.front().filter(|_| run.len() < length) {
            let (size, limit) = (records[index].payload().map_or(0, |body| body.len()), self.size_limit);
            let prepared = match size > limit {
                true => Err(format!("it has {size} bytes, and the broker's max_message_size is {limit}")),
                false => self.target.outgoing(&records[index], frame_max, now_ms),
            };
            if !run.is_empty() && (prepared.is_err() || size > largest) {
                break;
            }
            pending.pop_front();
            if let Some(message) = prepared.map_err(|cause| (index, cause))? {
                largest = largest.max(size);
                run.push((index, message));
            }
        }
        Ok(run)
    }

    async fn make_queues(&mut self, messages: &[&Outgoing]) -> Result<()> {
        let Some(arguments) = &self.target.declares else { return Ok(()) };
        if self.known.len() > MAX_KNOWN_QUEUES {
            self.known.clear();
        }
        for queue in messages.iter().map(|message| &message.address.routing_key) {
            if !self.known.contains(queue) {
                self.session.make_missing_queue(queue, arguments).await?;
                self.known.insert(queue.clone());
            }
        }
        Ok(())
    }

    async fn send(&mut self, messages: &[&Outgoing]) -> Result<Vec<Answer>> {
        let confirmations = match self.publish(messages).await {
            Ok(confirmations) => confirmations,
            Err(error) => {
                self.size_limit = size_limit_in(&error).ok_or_else(|| self.session.broker.fault()(error))?;
                self.channel = self.session.confirming_channel().await?;
                return Ok(vec![Answer::Rejected; messages.len()]);
            }
        };
        self.largest_taken = messages.iter().map(|message| message.body.len()).fold(self.largest_taken, usize::max);
        let acked: Vec<_> = confirmations.iter().map(Confirmation::is_ack).collect();
        let back: Vec<_> = confirmations.into_iter().filter_map(|it| Some(it.take_message()?.delivery)).collect();
        let answer = |(acked, returned)| match (acked, returned) {
            (false, _) => Answer::Rejected,
            (true, true) => Answer::Returned,
            (true, false) => Answer::Taken,
        };
        Ok(acked.into_iter().zip(returns::find(messages, &back)).map(answer).collect())
    }

    /// The client queues a message when its future is first polled, and the join polls them in order.
    async fn publish(&self, messages: &[&Outgoing]) -> lapin::Result<Vec<Confirmation>> {
        let options = BasicPublishOptions { mandatory: !self.target.drops_unroutable, immediate: false };
        let mut sends = Vec::with_capacity(messages.len());
        for Outgoing { address, properties, body } in messages {
            let (exchange, routing_key) = (address.exchange.clone(), address.routing_key.clone());
            sends.push(async move {
                self.channel.basic_publish(exchange, routing_key, options, body, properties.clone()).await?.await
            });
        }
        try_join_all(sends).await
    }
}
