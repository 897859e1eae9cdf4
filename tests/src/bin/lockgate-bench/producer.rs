//! The bare producer: librdkafka with its records ready in memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_log::{KafkaOptions, RecordBuffer, TopicSpec, Writer, WriterOptions};
use lockgate_tests::{Kafka, unique};
use rdkafka::message::{BorrowedMessage, Headers, Message};

use crate::timing::delete_topics;

const TRANSACTION_TIME: Duration = Duration::from_millis(500);
const PRODUCER_BYTES: usize = 8 << 20;
/// For topics that were not written in short turns.
pub const LONG_TURN: usize = 1000;

/// When the first row moved, and the last.
pub type Span = (Instant, Instant);

/// librdkafka through its cheapest calls, which is how the worker's own writer uses it.
pub async fn writer_for(kafka: &Kafka, records: &[RecordBuffer]) -> Box<dyn Writer> {
    let bootstrap_servers = kafka.bootstrap_servers().to_owned();
    let options = KafkaOptions { bootstrap_servers, group_id: unique("bare"), settings: Default::default() };
    let log = lockgate_log::open_kafka(options).await.expect("the broker answers");
    let options = WriterOptions { buffer_bytes: PRODUCER_BYTES, producer: Default::default() };
    let writer = log.writer("producer", options).await.expect("a producer");
    for topic in records[0].topics() {
        log.ensure_topic(topic, &TopicSpec::default()).await.expect("a topic");
        writer.max_record_bytes(topic).expect("the producer knows the topic");
    }
    writer
}

pub fn send(mut writer: Box<dyn Writer>, records: &[RecordBuffer]) -> Span {
    let (first, mut began) = (Instant::now(), Instant::now());
    for buffer in records {
        writer.append(buffer).expect("the broker takes records");
        if began.elapsed() >= TRANSACTION_TIME {
            writer.commit(None).expect("a commit");
            began = Instant::now();
        }
    }
    writer.commit(None).expect("a commit");
    (first, Instant::now())
}

/// Takes the records out of `topics`, to be sent again to new ones.
pub async fn read_back(kafka: &Kafka, topics: &[String], turn: usize) -> Arc<[RecordBuffer]> {
    let records = read(kafka, topics, turn).await;
    delete_topics(kafka, topics).await;
    records
}

/// The records of `topics`, each addressed to its topic's name with `.bare` added. A buffer has the next `turn`
/// records of every topic.
pub async fn read(kafka: &Kafka, topics: &[String], turn: usize) -> Arc<[RecordBuffer]> {
    let mut copies: HashMap<String, (Arc<str>, usize)> =
        topics.iter().map(|topic| (topic.clone(), (Arc::from(format!("{topic}.bare")), 0))).collect();
    let keep = move |buffers: &mut Vec<RecordBuffer>, message: &BorrowedMessage| {
        let (copy, count) = copies.get_mut(message.topic()).expect("a topic that was asked for");
        let index = *count / turn;
        buffers.resize_with(buffers.len().max(index + 1), RecordBuffer::default);
        let buffer = &mut buffers[index];
        for header in message.headers().into_iter().flat_map(Headers::iter) {
            buffer.push_header(header.key.as_bytes(), header.value);
        }
        let [key, value] = [message.key(), message.payload()].map(|bytes| bytes.map(|bytes| buffer.store(bytes)));
        buffer.push(copy, None, key, value);
        *count += 1;
    };
    kafka.fold_topics(topics, Vec::new(), keep).await.into()
}
