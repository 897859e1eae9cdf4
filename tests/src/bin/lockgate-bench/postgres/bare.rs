//! The bare limits: what Postgres and Kafka do for clients that do no work of their own.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use lockgate_log::{KafkaOptions, RecordBuffer, TopicSpec, Writer, WriterOptions};
use lockgate_tests::{Kafka, unique};
use postgres_protocol::message::frontend;
use rdkafka::message::{Headers, Message};

use super::runs::Phase;
use super::workload::{PUBLICATION, Workload};
use crate::timing::{Timing, delete_topics};

const SOCKET_BYTES: usize = 64 << 10;
const BUFFER_BYTES: usize = 4 << 20;
/// A smaller read has emptied the socket.
const DRAIN_BYTES: usize = 32 << 10;
const PAUSE: Duration = Duration::from_millis(20);
const TRANSACTION_TIME: Duration = Duration::from_millis(500);
const PRODUCER_BYTES: usize = 8 << 20;
const RECORDS_A_BUFFER: usize = 1000;

/// When the first row moved, and the last.
type Span = (Instant, Instant);

pub async fn run(
    kafka: &Kafka,
    orders: &Workload,
    read: Option<Phase>,
    produce: Option<Arc<[RecordBuffer]>>,
) -> Timing {
    let producer = match produce {
        Some(records) => Some((writer_for(kafka, &records).await, records)),
        None => None,
    };
    let slot = orders.new_run(read.unwrap_or(Phase::Snapshot)).await;
    let (port, database, rows) = (orders.database.server().port(), orders.database.name(), orders.rows);
    let spans: Vec<Span> = std::thread::scope(|scope| {
        let slot = &slot;
        let reader = read.map(|phase| scope.spawn(move || discard(port, database, slot, phase, rows)));
        let producer = producer.map(|(writer, records)| scope.spawn(move || send(writer, &records)));
        reader.into_iter().chain(producer).map(|thread| thread.join().expect("a bare client works")).collect()
    });
    orders.end_run(&slot).await;
    let (first, last) = (spans.iter().map(|span| span.0).min(), spans.iter().map(|span| span.1).max());
    Timing::bare(rows, last.zip(first).map(|(last, first)| last - first).expect("something ran"))
}

/// Reads `rows` rows and only counts them.
fn discard(port: u16, database: &str, slot: &str, phase: Phase, rows: u64) -> Span {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).expect("Postgres answers");
    let mut request = BytesMut::new();
    let login = [("user", "postgres"), ("database", database), ("replication", "database")];
    frontend::startup_message(login, &mut request).expect("a valid login");
    let command = match phase {
        Phase::Stream => {
            socket2::SockRef::from(&socket).set_recv_buffer_size(SOCKET_BYTES).expect("a socket option");
            format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 (proto_version '1', publication_names '{PUBLICATION}')")
        }
        Phase::Snapshot => "COPY orders TO STDOUT".to_owned(),
    };
    frontend::query(&command, &mut request).expect("a valid query");
    socket.write_all(&request).expect("Postgres listens");

    let (mut buffer, mut filled, mut counted, mut first) = (vec![0; BUFFER_BYTES], 0, 0, None);
    while counted < rows {
        let read = socket.read(&mut buffer[filled..]).expect("Postgres sends");
        assert!(read > 0, "Postgres hung up after {counted} rows");
        filled += read;
        let mut rest = &buffer[..filled];
        while let Some((&[tag, a, b, c, d], after)) = rest.split_first_chunk()
            && let Some((body, next)) = after.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize - 4)
        {
            assert!(tag != b'E', "{}", String::from_utf8_lossy(body));
            // In the stream a row is an insert, update or delete, after the 25 bytes that start all WAL data.
            counted += u64::from(
                tag == b'd' && (phase == Phase::Snapshot || matches!(body.get(25), Some(b'I' | b'U' | b'D'))),
            );
            rest = next;
        }
        let unfinished = filled - rest.len()..filled;
        filled = unfinished.len();
        buffer.copy_within(unfinished, 0);
        first = first.or((counted > 0).then(Instant::now));
        if phase == Phase::Stream && counted < rows && (read < DRAIN_BYTES || is_empty(&socket)) {
            std::thread::sleep(PAUSE);
        }
    }
    (first.expect("there were rows"), Instant::now())
}

fn is_empty(socket: &TcpStream) -> bool {
    socket.set_nonblocking(true).expect("a socket option");
    let empty = socket.peek(&mut [0]).is_err();
    socket.set_nonblocking(false).expect("a socket option");
    empty
}

/// librdkafka through its cheapest calls, which is how the worker's own writer uses it.
async fn writer_for(kafka: &Kafka, records: &[RecordBuffer]) -> Box<dyn Writer> {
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

fn send(mut writer: Box<dyn Writer>, records: &[RecordBuffer]) -> Span {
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

/// Takes what Lockgate wrote out of `topics`, to be sent again to new ones.
pub async fn read_back(kafka: &Kafka, topics: &[String]) -> Arc<[RecordBuffer]> {
    let mut buffers: Vec<RecordBuffer> = Vec::new();
    for topic in topics {
        let copy = Arc::<str>::from(format!("{topic}.bare"));
        let keep = move |(buffers, count): &mut (Vec<RecordBuffer>, usize),
                         message: &rdkafka::message::BorrowedMessage| {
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
    delete_topics(kafka, topics).await;
    buffers.into()
}
