//! The bare limits: what Postgres and Kafka do for clients that do no work of their own.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use lockgate_log::RecordBuffer;
use lockgate_tests::Kafka;
use postgres_protocol::message::frontend;

use super::runs::Phase;
use super::workload::{PUBLICATION, Workload};
use crate::producer::{Span, send, writer_for};
use crate::timing::Timing;

const SOCKET_BYTES: usize = 64 << 10;
const BUFFER_BYTES: usize = 4 << 20;
/// A smaller read has emptied the socket.
const DRAIN_BYTES: usize = 32 << 10;
const PAUSE: Duration = Duration::from_millis(20);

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
