//! Sends a batch without waiting between messages, and then learns what has become of each.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{Channel, Confirmation};
use lockgate_connector::{Error, Outcome, Result, SinkRecord};
use lockgate_messaging::{Tally, now_ms};
use tokio::time::sleep;

use super::target::{Outgoing, Target};
use super::{Blocked, returns};
use crate::connection::{Broker, Session, is_missing, reply_text};

const BLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// The pause doubles, since each attempt gives the other queues behind an exchange one more copy.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Until then a full queue is only being read slowly. After that it is an outage.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// No broker's limit is taken to be below it.
const SMALL_MESSAGE_BYTES: usize = 1024;
const MAX_KNOWN_NAMES: usize = 10_000;

pub struct Publisher {
    session: Arc<Session>,
    channel: Channel,
    target: Arc<Target>,
    blocked: Blocked,
    /// The queues, or the exchanges, that were found or made.
    known: HashSet<ShortString>,
    frame_max: usize,
    largest_taken: usize,
    /// The broker tells it only by closing the channel on a larger message.
    size_limit: usize,
    /// How many are sent together. It starts at one, in case the last publisher ended at a full queue, and doubles.
    run_length: usize,
    /// The one that has ended it. Confirms may still be due, and would take the returns of later messages.
    fault: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Taken,
    Returned,
    /// A queue is full, or is down.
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
            frame_max: session.configuration().frame_max() as usize,
            session: Arc::new(session),
            target,
            blocked,
            known: HashSet::new(),
            largest_taken: SMALL_MESSAGE_BYTES,
            size_limit: usize::MAX,
            run_length: 1,
            fault: None,
        })
    }

    pub async fn write(&mut self, records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let (session, blocked, mut tally) = (self.session.clone(), self.blocked.clone(), Tally::new(records.len()));
        let until_blocked = async {
            while !session.status().blocked() {
                sleep(BLOCK_CHECK_INTERVAL).await;
            }
        };
        self.fault = tokio::select! {
            biased;
            delivered = self.deliver(records, &mut tally) => delivered.err(),
            () = until_blocked => {
                *blocked.lock().expect("nothing panics with it") = Some(session.clone());
                Some(blockage(&session.broker))
            }
        };
        tally.finish(self.fault.clone().map(|fault| (0, fault)))
    }

    /// Nothing more is sent after a refusal, though what was sent beside a returned message may have arrived.
    async fn deliver(&mut self, records: &[SinkRecord], tally: &mut Tally) -> Result<()> {
        let (mut pending, mut pause): (VecDeque<_>, _) = ((0..records.len()).collect(), FIRST_PAUSE);
        while !pending.is_empty() && tally.is_clean() {
            let run = self.next_run(records, &mut pending, tally).await?;
            let (messages, mut again): (Vec<_>, _) = (run.iter().map(|(_, message)| message).collect(), Vec::new());
            for ((index, message), answer) in run.iter().zip(self.send(&messages).await?) {
                match answer {
                    Answer::Taken => {
                        tally.note(*index, Ok(()));
                        pause = FIRST_PAUSE;
                    }
                    Answer::Returned if self.target.declares.is_none() => {
                        tally.note(*index, Err(Error::Record(message.address.leads_nowhere())));
                    }
                    Answer::Returned | Answer::Rejected => {
                        self.known.remove(&message.address.routing_key);
                        again.push(*index);
                    }
                }
            }
            // One at a time, so that no more overtake.
            self.run_length = if again.is_empty() { self.run_length.max(2 * run.len()) } else { 1 };
            if let Some(first) = again.first() {
                if pause > LONGEST_PAUSE {
                    let (broker, topic) = (&self.session.broker, &records[*first].topic.name);
                    let cause = "a queue is full, or is down";
                    return Err(Error::Transient(format!("{broker} rejects the messages of {topic}: {cause}")));
                }
                again.iter().rev().for_each(|index| pending.push_front(*index));
                sleep(pause).await;
                pause *= 2;
            }
        }
        Ok(())
    }

    /// Takes what can be sent together, or else notes one refusal.
    ///
    /// A message that is larger than any before it begins a run: if the broker closes the channel on it, it then drops
    /// all the rest, and no earlier message is left in doubt.
    async fn next_run(
        &mut self,
        records: &[SinkRecord],
        pending: &mut VecDeque<usize>,
        tally: &mut Tally,
    ) -> Result<Vec<(usize, Outgoing)>> {
        let (length, mut largest, now_ms) = (self.run_length.min(pending.len()), self.largest_taken, now_ms());
        let mut run = Vec::with_capacity(length);
        while let Some(&index) = pending.front().filter(|_| run.len() < length && tally.is_clean()) {
            match self.prepare(&records[index], now_ms).await {
                Ok(message) if run.is_empty() || message.body.len() <= largest => {
                    largest = largest.max(message.body.len());
                    run.push((index, message));
                }
                Err(refusal @ Error::Record(_)) if run.is_empty() => tally.note(index, Err(refusal)),
                Ok(_) | Err(Error::Record(_)) => break,
                Err(fault) => return Err(fault),
            }
            pending.pop_front();
        }
        Ok(run)
    }

    async fn prepare(&mut self, record: &SinkRecord, now_ms: i64) -> Result<Outgoing> {
        let message = self.target.outgoing(record, self.frame_max, now_ms).map_err(Error::Record)?;
        let (size, limit, address) = (message.body.len(), self.size_limit, &message.address);
        if size > limit {
            return Err(Error::Record(format!("it has {size} bytes, and the broker's max_message_size is {limit}")));
        }
        let name = match self.target.declares {
            Some(_) => &address.routing_key,
            None if self.target.has_many_exchanges() => &address.exchange,
            None => return Ok(message),
        };
        if !self.known.contains(name) {
            self.find_or_make(name).await?;
        }
        Ok(message)
    }

    /// The broker would close the channel on a message to a missing exchange, and leave earlier ones in doubt.
    async fn find_or_make(&mut self, name: &ShortString) -> Result<()> {
        if let Some(arguments) = &self.target.declares {
            self.session.make_missing_queue(name, arguments).await?;
        } else if let Some(cause) = self.session.lacks_exchange(name).await? {
            return Err(Error::Record(cause));
        }
        if self.known.len() >= MAX_KNOWN_NAMES {
            self.known.clear();
        }
        self.known.insert(name.clone());
        Ok(())
    }

    async fn send(&mut self, messages: &[&Outgoing]) -> Result<Vec<Answer>> {
        let confirmations = match self.publish(messages).await {
            Ok(confirmations) => confirmations,
            // The next publisher finds that out before it sends, and refuses only that exchange's messages.
            Err(error) if is_missing(&error) && self.target.has_many_exchanges() => {
                return Err(Error::Transient(format!("{}: an exchange was deleted", self.session.broker)));
            }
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
            sends.push(self.channel.basic_publish(exchange, routing_key, options, body, properties.clone()));
        }
        let sent = self.session.in_bulk(try_join_all(sends)).await;
        // One wake-up for all. And if the broker has closed the channel, only this error is sure to tell why.
        self.channel.wait_for_confirms().await?;
        let mut confirmations = Vec::with_capacity(messages.len());
        for confirmation in sent? {
            confirmations.push(confirmation.await?);
        }
        Ok(confirmations)
    }
}
