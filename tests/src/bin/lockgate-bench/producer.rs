//! The bare producer: librdkafka with its records ready in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_log::{KafkaOptions, RecordBuffer, TopicSpec, Writer, WriterOptions};
use lockgate_tests::{Kafka, unique};
use rdkafka::message::{BorrowedMessage, Headers, Message};

use crate::timing::delete_topics;

const TRANSACTION_TIME: Duration = Duration::from_millis(500);
const PRODUCER_BYTES: usize = 8 << 20;
const RECORDS_A_BUFFER: usize = 1000;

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
pub async fn read_back(kafka: &Kafka, topics: &[String]) -> Arc<[RecordBuffer]> {
    let records = read(kafka, topics).await;
    delete_topics(kafka, topics).await;
    records
}

/// The records of `topics`, each addressed to its topic's name with `.bare` added.
pub async fn read(kafka: &Kafka, topics: &[String]) -> Arc<[RecordBuffer]> {
    let mut buffers: Vec<RecordBuffer> = Vec::new();
    for topic in topics {
        let copy = Arc::<str>::from(format!("{topic}.bare"));
        let keep = move |(buffers, count): &mut (Vec<RecordBuffer>, usize), message: &BorrowedMessage| {
            let index = *count / RECORDS_A_BUFFER;
            buffers.resize_with(buffers.len().max(index + 1), RecordBuffer::default);
            let buffer = &mut buffers[index];
            for header in message.headers().into_iter().flat_map(Headers::iter) {
                buffer.push_header(header.key.as_bytes(), header.value);
            }
            let [key, value] = [message.key(), message.payload()].map(|bytes| bytes.map(|bytes| buffer.store(bytes)));
            buffer.push(&copy, None, key, value);
            *count += 1;
        };
        buffers = kafka.fold_committed(topic, (buffers, 0), keep).await.0;
    }
    buffers.into()
}
