//! The bare consumer: librdkafka, discarding what it reads.

use std::time::{Duration, Instant};

use lockgate_tests::Kafka;
use rdkafka::message::BorrowedMessage;

/// The time from the first record of a topic to the last. It must have exactly `records`, all committed.
pub async fn discard(kafka: &Kafka, topic: &str, records: u64) -> Duration {
    let note = move |(count, ends): &mut (u64, Vec<Instant>), _: &BorrowedMessage<'_>| {
        *count += 1;
        if *count == 1 || *count == records {
            ends.push(Instant::now());
        }
    };
    let (count, ends) = kafka.fold_committed(topic, (0_u64, Vec::<Instant>::new()), note).await;
    assert_eq!(count, records, "{topic} has lost or repeated records");
    ends[1] - ends[0]
}
