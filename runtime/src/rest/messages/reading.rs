//! What has been read ahead for a consumer. It is only a cache: each pull starts from the consumer's stored place.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lockgate_log::{Error, Log, Offsets, ReadFrom, Reader, Record};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::consumer::{Consumer, topic_id};
use crate::config::scrub;
use crate::rest::reply::Reply;

const BUFFER_BYTES: usize = 2 << 20;
const IDLE_TIME: Duration = Duration::from_secs(60);

/// By consumer id. A consumer's pulls and acknowledgements take turns at its lock.
#[derive(Default)]
pub struct Readings(std::sync::Mutex<HashMap<String, Weak<Mutex<Reading>>>>);

#[derive(Default)]
pub struct Reading {
    feed: Option<Feed>,
    /// What was pulled last is not given out again before then, unless it is acknowledged.
    pub lease: Option<(Instant, Offsets)>,
}

struct Feed {
    reader: Box<dyn Reader>,
    /// `ahead` has every record from here to where the reader stands.
    from: Offsets,
    ahead: VecDeque<Record>,
}

impl Readings {
    pub fn of(&self, consumer: &Consumer) -> Arc<Mutex<Reading>> {
        let mut readings = self.0.lock().expect("nothing panics while it holds the readings");
        if let Some(reading) = readings.get(&consumer.id).and_then(Weak::upgrade) {
            return reading;
        }
        let reading = Arc::default();
        readings.retain(|_, reading| reading.strong_count() > 0);
        readings.insert(consumer.id.clone(), Arc::downgrade(&reading));
        tokio::spawn(keep_while_used(Arc::clone(&reading)));
        reading
    }
}

/// A busy consumer that is caught between two calls merely opens a new reader.
async fn keep_while_used(reading: Arc<Mutex<Reading>>) {
    loop {
        sleep(IDLE_TIME).await;
        if Arc::strong_count(&reading) == 1 && !reading.lock().await.is_leased() {
            return;
        }
    }
}

impl Reading {
    pub fn is_leased(&self) -> bool {
        self.lease.as_ref().is_some_and(|(until, _)| Instant::now() < *until)
    }

    pub async fn is_behind(&mut self, log: &dyn Log, topic: &str) -> Reply<bool> {
        let positions = self.feed.as_ref().map(|feed| feed.reader.positions()).unwrap_or_default();
        Ok(positions.values().zip(log.watermarks(topic).await?).any(|(position, marks)| *position < marks.end))
    }

    /// Up to `most` messages from the first that is not acknowledged, each with the offsets that pass it.
    pub async fn next(
        &mut self,
        log: &dyn Log,
        consumer: &Consumer,
        most: usize,
        wait: Duration,
    ) -> Reply<Vec<(Record, Offsets)>> {
        if consumer.topic_id.is_some() && topic_id(log, &consumer.topic).await? != consumer.topic_id {
            return Err(consumer.cannot_go_on("its topic was deleted"));
        }
        let stuck = |error| match error {
            Error::Fatal(cause) => consumer.cannot_go_on(&scrub(&cause)),
            outage => outage.into(),
        };
        let place = consumer.place(log).await?;
        let partitions = log.recent_topics().await?.get(&*consumer.topic).copied().unwrap_or(1);
        // It is taken out, so that an error or a caller who hangs up drops the reader.
        let mut feed = match self.feed.take().filter(|feed| feed.serves(&place, partitions)) {
            Some(feed) => feed,
            None => Feed::open(log, consumer, &place, partitions).await.map_err(stuck)?,
        };
        feed.ahead.retain(|record| place.get(&partition_of(record)).is_none_or(|next| record.offset >= *next));
        feed.from.extend(place);
        if feed.ahead.is_empty() {
            feed.ahead.extend(feed.reader.poll(wait).await.map_err(stuck)?);
        }
        let mut positions = feed.reader.positions();
        positions.retain(|partition, offset| feed.from.get(partition) < Some(offset));
        let mut passed = Offsets::new();
        let mut messages = Vec::new();
        for record in feed.ahead.iter().take(most) {
            passed.insert(partition_of(record), record.offset + 1);
            messages.push((record.clone(), passed.clone()));
        }
        // Kafka's transaction markers are passed too. A place before one would seem to have lost it to retention.
        if messages.len() == feed.ahead.len() {
            match messages.last_mut() {
                Some((_, passed)) => *passed = positions,
                None if !positions.is_empty() => consumer.advance(log, positions).await?,
                None => {}
            }
        }
        self.feed = Some(feed);
        Ok(messages)
    }
}

fn partition_of(record: &Record) -> (Arc<str>, i32) {
    (record.topic.clone(), record.partition)
}

impl Feed {
    async fn open(log: &dyn Log, consumer: &Consumer, place: &Offsets, partitions: usize) -> Result<Self, Error> {
        let start = |partition| {
            let partition = (consumer.topic.clone(), partition as i32);
            let from = place.get(&partition).map_or(ReadFrom::Start, |offset| ReadFrom::Offset(*offset));
            (partition, from)
        };
        let reader = log.reader(&(0..partitions).map(start).collect(), BUFFER_BYTES).await?;
        Ok(Self { from: reader.positions(), reader, ahead: VecDeque::new() })
    }

    /// Not if the place has gone back, or another worker has taken it beyond the reader.
    fn serves(&self, place: &Offsets, partitions: usize) -> bool {
        let positions = self.reader.positions();
        let is_within = |(partition, next)| (self.from.get(partition)..=positions.get(partition)).contains(&Some(next));
        positions.len() == partitions && place.iter().all(is_within)
    }
}
