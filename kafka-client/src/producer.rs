//! A producer with a bounded queue, in transactions if it has a transactional id.
//!
//! Only failed deliveries are reported, so a delivered record costs no event.
//!
//! librdkafka sends to a partition only when nothing is in flight to it, and its broker thread spins
//! meanwhile if queued records are overdue, as all are during a flush (`rd_kafka_toppar_producer_serve`).
//! So we wait for the queue by watching it, and flush only in short nudges.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr, RDKafkaType};

use crate::RecordView;
use crate::client::{Client, SILENT_WAIT, TopicHandle, millis};
use crate::common::now_ms;
use crate::failure::{Failure, Outcome, check, check_owned};
use crate::settings::Properties;

/// How long a step may make no headway before it counts as an outage.
const STALL: Duration = Duration::from_secs(30);
const ABORT_WAIT: Duration = Duration::from_secs(3);
/// A failed delivery holds up an abort until its report is served, which happens this often.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
const WATCH_INTERVAL: Duration = Duration::from_micros(500);
/// A queue that has stopped moving is watched ever less often, so that an outage costs no CPU.
const SLOWEST_WATCH: Duration = Duration::from_millis(100);
const NUDGE: Duration = Duration::from_millis(1);
const NUDGE_INTERVAL: Duration = Duration::from_millis(8);
/// So small a queue leaves in one request, and nothing spins behind it.
const SMALL_QUEUE_BYTES: usize = 256 << 10;
const SHORTEST_SETTLING: Duration = Duration::from_millis(1);
const LONGEST_SETTLING: Duration = Duration::from_millis(10);

/// What librdkafka holds for a queued record besides its bytes. It is more than the wire takes.
const RECORD_OVERHEAD: usize = 256;
const HEADER_OVERHEAD: usize = 96;
const ANY_PARTITION: i32 = -1;

pub fn weight(record: &RecordView<'_>) -> usize {
    record.size() + RECORD_OVERHEAD + record.headers().len() * HEADER_OVERHEAD
}

pub struct Producer {
    pub client: Client,
    /// Once set, it ends the wait for the queue.
    pub is_abandoned: Arc<AtomicBool>,
    is_transactional: bool,
    /// When the open transaction began.
    began: Option<Instant>,
    /// About when the brokers will have written the last commit's markers. They refuse a transaction that begins
    /// sooner, and librdkafka then waits a fixed 20 ms.
    settled_at: Instant,
    pub(crate) queue_bytes: usize,
    /// Bounds on the weight of the queue and of any record in it. librdkafka's own limit leaves out
    /// keys and headers, and never takes a record that is larger than the limit.
    queued_at_most: usize,
    heaviest: usize,
}

impl Producer {
    /// Fences earlier producers with the same transactional id, and settles their transactions.
    pub fn start(properties: Properties, queue_bytes: usize) -> Outcome<Self> {
        let is_transactional = properties.contains_key("transactional.id");
        let client = Client::new(RDKafkaType::RD_KAFKA_PRODUCER, properties)?;
        // Without a connection, librdkafka puts off the search for the coordinator by half a second.
        client.reach(SILENT_WAIT)?;
        let producer = Self {
            client,
            is_abandoned: Arc::default(),
            is_transactional,
            began: None,
            settled_at: Instant::now(),
            queue_bytes,
            queued_at_most: 0,
            heaviest: 0,
        };
        if !is_transactional {
            return Ok(producer);
        }
        // SAFETY: the client is live, and the error is ours.
        let started = unsafe { check_owned(sys::rd_kafka_init_transactions(producer.client.get(), millis(STALL))) };
        started.map_err(|failure| producer.explain(failure))?;
        Ok(producer)
    }

    pub fn transaction_age(&self) -> Option<Duration> {
        self.began.map(|began| began.elapsed())
    }

    /// Finds the cause behind an error such as "wrong state" or "purged".
    pub fn explain(&self, failure: Failure) -> Failure {
        let delivery = self.client.serve_events().err().filter(|_| !failure.is_permanent());
        self.client.fatal_failure().unwrap_or_else(|| self.client.explain(delivery.unwrap_or(failure)))
    }

    /// Queues records for one topic, whose weights add up to `weight` and reach `heaviest`.
    pub fn send(&mut self, topic: &TopicHandle, records: &[RecordView<'_>], weight: usize, heaviest: usize) -> Outcome {
        if self.is_transactional && self.began.is_none() {
            std::thread::sleep(self.settled_at.saturating_duration_since(Instant::now()));
            // SAFETY: the client is live, and the error is ours.
            unsafe { check_owned(sys::rd_kafka_begin_transaction(self.client.get())) }?;
            self.began = Some(Instant::now());
        }
        self.make_room(weight)?;
        self.queued_at_most += weight;
        self.heaviest = self.heaviest.max(heaviest);
        if records.iter().all(|record| record.headers().len() == 0 && record.timestamp_ms.is_none()) {
            return send_together(topic, records);
        }
        let now_ms = now_ms();
        records.iter().try_for_each(|record| self.send_alone(topic, record, record.timestamp_ms.unwrap_or(now_ms)))
    }

    fn send_alone(&self, topic: &TopicHandle, record: &RecordView<'_>, timestamp_ms: i64) -> Outcome {
        let ((key, key_size), (value, value_size)) = (raw(record.key), raw(record.value));
        // SAFETY: the arguments have the C types that their tags call for. librdkafka copies the
        // bytes, and takes over the headers unless it fails.
        unsafe {
            let count = record.headers().len();
            let headers = if count == 0 { ptr::null_mut() } else { sys::rd_kafka_headers_new(count) };
            for (name, value) in record.headers() {
                let (value, size) = raw(value);
                sys::rd_kafka_header_add(headers, name.as_ptr().cast(), name.len() as isize, value, size as isize);
            }
            let code = sys::rd_kafka_producev(
                self.client.get(),
                RD_KAFKA_VTYPE_RKT,
                topic.get(),
                RD_KAFKA_VTYPE_PARTITION,
                record.partition.unwrap_or(ANY_PARTITION),
                RD_KAFKA_VTYPE_MSGFLAGS,
                sys::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY,
                key,
                key_size,
                RD_KAFKA_VTYPE_VALUE,
                value,
                value_size,
                RD_KAFKA_VTYPE_TIMESTAMP,
                timestamp_ms,
                RD_KAFKA_VTYPE_HEADERS,
                headers,
                RD_KAFKA_VTYPE_END,
            );
            if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR && !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            check(code)
        }
    }

    /// An empty queue takes any weight.
    fn make_room(&mut self, weight: usize) -> Outcome {
        if self.queued_at_most + weight <= self.queue_bytes {
            return Ok(());
        }
        let room = self.queue_bytes.saturating_sub(weight);
        // Full batches leave by themselves, so a nudge is seldom needed.
        self.wait_until_queue_is_within(room, NUDGE_INTERVAL)
    }

    /// Whether nothing was sent since the queue was last seen empty.
    pub fn is_drained(&self) -> bool {
        self.queued_at_most == 0
    }

    pub fn flush(&mut self) -> Outcome {
        self.wait_until_queue_is_within(0, Duration::ZERO)
    }

    /// Sends what is lingering once the queue has not shrunk for `patience`.
    fn wait_until_queue_is_within(&mut self, limit: usize, patience: Duration) -> Outcome {
        let (mut fewest, mut headway, mut nudge_at) = (usize::MAX, Instant::now(), Instant::now());
        loop {
            // A failed record is counted until its report is served, so the count is taken first.
            // SAFETY: the client is live.
            let queued = unsafe { sys::rd_kafka_outq_len(self.client.get()) } as usize;
            self.client.serve_events()?;
            self.queued_at_most = self.queued_at_most.min(queued.saturating_mul(self.heaviest));
            if queued == 0 {
                self.heaviest = 0;
            }
            if self.queued_at_most <= limit {
                return Ok(());
            }
            if self.is_abandoned.load(Ordering::Relaxed) {
                return Err(Failure::new(Code::PurgeQueue, "the task has ended"));
            }
            if queued < fewest {
                (fewest, headway, nudge_at) = (queued, Instant::now(), Instant::now() + patience);
            } else if headway.elapsed() > STALL {
                return Err(Failure::new(Code::OperationTimedOut, "Kafka has stopped taking records"));
            }
            let pause = (headway.elapsed() / 64).clamp(WATCH_INTERVAL, SLOWEST_WATCH);
            if Instant::now() < nudge_at {
                std::thread::sleep(pause);
                continue;
            }
            // SAFETY: the client is live.
            unsafe { sys::rd_kafka_flush(self.client.get(), millis(NUDGE)) };
            // A nudge is lost on a partition that its transaction has yet to register.
            let is_about_to_leave = self.queued_at_most <= SMALL_QUEUE_BYTES && pause == WATCH_INTERVAL;
            if !is_about_to_leave {
                nudge_at = Instant::now() + NUDGE_INTERVAL.max(4 * pause);
            }
        }
    }

    pub fn commit(&mut self) -> Outcome {
        if self.began.is_none() {
            return Ok(());
        }
        self.flush()?;
        let asked_at = Instant::now();
        // SAFETY: the client is live, and the error is ours.
        unsafe { check_owned(sys::rd_kafka_commit_transaction(self.client.get(), millis(STALL))) }?;
        self.began = None;
        // The answer took one replicated write. The markers take another, and the commit's completion a third.
        self.settled_at = Instant::now() + (2 * asked_at.elapsed()).clamp(SHORTEST_SETTLING, LONGEST_SETTLING);
        self.client.forget_trouble();
        Ok(())
    }
}

impl Drop for Producer {
    /// An open transaction holds back every reader of its topics until it times out, so it is
    /// aborted if that is quick. Otherwise the next producer with this id settles it.
    fn drop(&mut self) {
        let (client, started) = (self.client.get(), Instant::now());
        while self.began.is_some() && started.elapsed() < ABORT_WAIT {
            // SAFETY: the client is live, and the error is ours. An abort that timed out is resumed.
            let aborted = unsafe { check_owned(sys::rd_kafka_abort_transaction(client, millis(REPORT_INTERVAL))) };
            if !aborted.is_err_and(|failure| failure.code == Code::OperationTimedOut) {
                break;
            }
            let _ = self.client.serve_events();
        }
        // SAFETY: the client is live.
        unsafe { sys::rd_kafka_purge(client, sys::RD_KAFKA_PURGE_F_QUEUE | sys::RD_KAFKA_PURGE_F_INFLIGHT) };
        let _ = self.client.serve_events();
    }
}

/// The cheapest way in, which takes no headers and no timestamp.
fn send_together(topic: &TopicHandle, records: &[RecordView<'_>]) -> Outcome {
    let message = |record: &RecordView<'_>| {
        let ((key, key_len), (payload, len)) = (raw(record.key), raw(record.value));
        sys::rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: record.partition.unwrap_or(ANY_PARTITION),
            payload,
            len,
            key,
            key_len,
            offset: 0,
            _private: ptr::null_mut(),
        }
    };
    let mut messages: Vec<_> = records.iter().map(message).collect();
    let flags = sys::RD_KAFKA_MSG_F_COPY | sys::RD_KAFKA_MSG_F_PARTITION;
    // SAFETY: the topic is live, and librdkafka copies the bytes and writes only to `err`.
    unsafe {
        sys::rd_kafka_produce_batch(topic.get(), ANY_PARTITION, flags, messages.as_mut_ptr(), messages.len() as c_int)
    };
    messages.iter().try_for_each(|message| check(message.err))
}

/// A null pointer is a null field; an empty slice's pointer is not null.
fn raw(field: Option<&[u8]>) -> (*mut c_void, usize) {
    field.map_or((ptr::null_mut(), 0), |field| (field.as_ptr().cast_mut().cast(), field.len()))
}
