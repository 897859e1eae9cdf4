//! Reads given partitions from given offsets, outside any consumer group.
//!
//! A position passes a record only in the poll that returns it, and passes a transaction's marker
//! or aborted records only when all that comes before them has been returned.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr, RDKafkaType};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};
use tokio::sync::Notify;

use crate::admin::{End, REQUEST_WAIT};
use crate::brokers::Brokers;
use crate::client::{Client, Event, Owned, SILENT_WAIT, TopicHandle};
use crate::common::{first_offset, no_such_topic, out_of_range};
use crate::failure::{Failure, Outcome, check, text};
use crate::{Error, Offsets, ReadFrom, Record, RecordBuffer, Result};

/// How long a broker holds a fetch that finds nothing. A new record ends that wait at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Once the queue has been full, a partition with records may wait for a fetch of idle ones.
    Eager,
    Calm,
}

pub struct Consumer {
    /// By the address of the handle, which is how a message names its topic.
    topics: HashMap<usize, (Arc<str>, TopicHandle)>,
    /// The partitions that are being fetched, in the order of `positions`.
    assignment: TopicPartitionList,
    client: Client,
    brokers: Arc<Brokers>,
    pub positions: Offsets,
    pub pace: Pace,
    /// Notified when a poll has something to do.
    pub arrivals: Arc<Notify>,
    poll_bytes: usize,
    /// Records were dropped with it, so the consumer cannot go on.
    failure: Option<Error>,
}

type PartitionEnd = ((Arc<str>, i32), i64);

/// The records of one poll, with their bytes in one buffer.
#[derive(Default)]
struct Gathered {
    buffer: RecordBuffer,
    /// The offset and the timestamp of each record.
    places: Vec<(i64, i64)>,
}

impl Consumer {
    pub fn open(
        brokers: Arc<Brokers>,
        from: &BTreeMap<(Arc<str>, i32), ReadFrom>,
        buffer_bytes: usize,
    ) -> Result<Self> {
        let (mut positions, mut watermarks) = (Offsets::new(), BTreeMap::new());
        for ((topic, partition), from) in from {
            if !watermarks.contains_key(topic) {
                watermarks.insert(topic, brokers.expected_watermarks(topic, End::Written)?);
            }
            if watermarks[topic].is_empty() {
                return Err(no_such_topic(topic));
            }
            positions.insert((topic.clone(), *partition), first_offset(topic, *partition, *from, &watermarks[topic])?);
        }
        Self::open_at(brokers, positions, buffer_bytes)
    }

    pub fn open_at(brokers: Arc<Brokers>, positions: Offsets, buffer_bytes: usize) -> Result<Self> {
        let pace = if positions.len() > 1 { Pace::Eager } else { Pace::Calm };
        Self::open_paced(brokers, positions, buffer_bytes, pace)
    }

    /// A consumer that goes on where this one stands.
    pub fn again(&self, pace: Pace) -> Result<Self> {
        self.failure.clone().map_or(Ok(()), Err)?;
        Self::open_paced(self.brokers.clone(), self.positions.clone(), 2 * self.poll_bytes, pace)
    }

    fn open_paced(brokers: Arc<Brokers>, positions: Offsets, buffer_bytes: usize, pace: Pace) -> Result<Self> {
        let mut properties = brokers.settings.consumer(buffer_bytes);
        properties.entry("fetch.wait.max.ms").or_insert(if pace == Pace::Eager { "100" } else { "1000" }.to_owned());
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties);
        let client = client.map_err(|failure| failure.into_error("start a Kafka consumer"))?;
        let mut consumer = Self {
            topics: HashMap::new(),
            assignment: TopicPartitionList::new(),
            arrivals: client.announce_events(),
            pace,
            client,
            brokers,
            positions,
            poll_bytes: buffer_bytes / 2,
            failure: None,
        };
        consumer.start().map_err(|failure| consumer.error(failure))?;
        Ok(consumer)
    }

    fn start(&mut self) -> Outcome {
        for (name, _) in self.positions.keys() {
            let handle = self.client.topic(name)?;
            self.topics.insert(handle.get() as usize, (name.clone(), handle));
        }
        self.client.reach(SILENT_WAIT)?;
        self.client.refresh_topics(REQUEST_WAIT)?;
        for ((name, partition), offset) in &self.positions {
            let topic = self.client.topic(name)?;
            // SAFETY: the topic and the queue are live, and `drop` stops what is started here.
            unsafe {
                if sys::rd_kafka_consume_start_queue(topic.get(), *partition, *offset, self.client.events.get()) != 0 {
                    check(sys::rd_kafka_last_error())?;
                }
            }
            self.assignment.add_partition(name, *partition);
        }
        Ok(())
    }

    /// Whether a poll would only wait.
    pub fn is_idle(&self) -> bool {
        self.failure.is_none() && self.client.events.is_empty()
    }

    pub fn poll(&mut self, wait: Duration) -> Result<Vec<Record>> {
        match &self.failure {
            Some(error) => Err(error.clone()),
            None => self.gather(wait).inspect_err(|error| self.failure = Some(error.clone())),
        }
    }

    fn gather(&mut self, wait: Duration) -> Result<Vec<Record>> {
        let (mut gathered, started) = (Gathered::default(), Instant::now());
        let mut ends = Vec::new();
        loop {
            let count = gathered.places.len();
            if count > 0 && gathered.buffer.data.len() + count * size_of::<Record>() >= self.poll_bytes {
                break;
            }
            let wait = if count > 0 { Duration::ZERO } else { wait.saturating_sub(started.elapsed()) };
            let Some(event) = self.client.events.next(wait) else { break };
            match event.kind() {
                sys::RD_KAFKA_EVENT_FETCH => {
                    self.take_record(&event, &mut gathered).map_err(|failure| self.error(failure))?
                }
                sys::RD_KAFKA_EVENT_ERROR => ends.extend(self.take_error(&event)?),
                _ => self.client.note(&event),
            }
        }
        self.advance(ends).map_err(|failure| self.error(failure))?;
        Ok(gathered.buffer.into_records(gathered.places))
    }

    fn take_record(&self, event: &Event, gathered: &mut Gathered) -> Outcome {
        let buffer = &mut gathered.buffer;
        // SAFETY: a fetch event has one message, whose bytes and headers live as long as it does.
        unsafe {
            let Some(message) = sys::rd_kafka_event_message_next(event.get()).as_ref() else { return Ok(()) };
            check(message.err)?;
            let mut headers = ptr::null_mut();
            match sys::rd_kafka_message_headers(message, &mut headers) {
                RDKafkaRespErr::RD_KAFKA_RESP_ERR__NOENT => {}
                code => {
                    check(code)?;
                    for index in 0..sys::rd_kafka_header_cnt(headers) {
                        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
                        check(sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))?;
                        buffer.push_header(CStr::from_ptr(name).to_bytes(), field(value, size));
                    }
                }
            }
            let key = field(message.key, message.key_len).map(|key| buffer.store(key));
            let value = field(message.payload, message.len).map(|value| buffer.store(value));
            let (topic, _) = &self.topics[&(message.rkt as usize)];
            buffer.push(topic, Some(message.partition), key, value);
            gathered.places.push((message.offset, sys::rd_kafka_message_timestamp(message, ptr::null_mut())));
        }
        Ok(())
    }

    /// Returns the end of a partition, if the event only says that it was reached.
    fn take_error(&self, event: &Event) -> Result<Option<PartitionEnd>> {
        let Err(failure) = event.outcome() else { return Ok(None) };
        // SAFETY: the event is live, and the partition that it may give is ours.
        let place = unsafe {
            Owned::new(sys::rd_kafka_event_topic_partition(event.get()), sys::rd_kafka_topic_partition_destroy)
                .map(|place| (text((*place.get()).topic), (*place.get()).partition, (*place.get()).offset))
        };
        match (failure.code, place) {
            (Code::PartitionEOF, Ok((topic, partition, offset))) => Ok(Some(((topic.into(), partition), offset))),
            (Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation, Ok((topic, partition, offset))) => {
                let marks = self.brokers.expected_watermarks(&topic, End::Written)?;
                let marks = marks.get(partition as usize).ok_or_else(|| no_such_topic(&topic))?;
                Err(out_of_range(&topic, partition, offset, *marks))
            }
            (_, Ok((topic, ..))) => Err(failure.into_error(format_args!("read topic `{topic}`"))),
            // This is also said when the last idle connection is closed, so it is put to the test.
            (Code::AllBrokersDown, Err(_)) => {
                self.client.refresh_topics(REQUEST_WAIT / 2).map_err(|failure| self.error(failure))?;
                self.client.forget_trouble();
                Ok(None)
            }
            (_, Err(_)) => {
                self.client.note(event);
                Ok(None)
            }
        }
    }

    /// The client's own positions pass markers; `ends` also pass gaps that compaction left at the end.
    fn advance(&mut self, ends: Vec<PartitionEnd>) -> Outcome {
        // SAFETY: the client and the list are live.
        check(unsafe { sys::rd_kafka_position(self.client.get(), self.assignment.ptr()) })?;
        for (position, partition) in self.positions.values_mut().zip(self.assignment.elements()) {
            if let Offset::Offset(offset) = partition.offset() {
                *position = offset.max(*position);
            }
        }
        for (partition, end) in ends {
            self.positions.entry(partition).and_modify(|position| *position = end.max(*position));
        }
        Ok(())
    }

    fn error(&self, failure: Failure) -> Error {
        self.client.explain(failure).into_error("read from Kafka")
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        for partition in self.assignment.elements() {
            if let Ok(topic) = self.client.topic(partition.topic()) {
                // SAFETY: the topic is live, and this partition was started.
                unsafe { sys::rd_kafka_consume_stop(topic.get(), partition.partition()) };
            }
        }
        // Queued messages hold references to their partitions.
        let _ = self.client.serve_events();
    }
}

/// # Safety
/// `pointer` is null, or points to `size` bytes that outlive the slice.
unsafe fn field<'a>(pointer: *const c_void, size: usize) -> Option<&'a [u8]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), size) })
}
