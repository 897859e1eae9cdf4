//! On a real server, what a user of the binary cannot bring about at will: a consumer that takes
//! nothing, confirms nothing, or goes away.

use lockgate_connector::Error;
use lockgate_tests::{Database, Postgres, PostgresOptions, eventually};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::connection::TlsSettings;

const PACING: Pacing = Pacing { buffer_bytes: 64 << 10, socket_bytes: 64 << 10, pause: Duration::from_millis(2) };
/// More than every buffer between the sender and the consumer holds.
const BACKLOG: &str = "insert into notes select repeat('x', 10000) from generate_series(1, 2000)";

async fn database(tls: bool) -> (Database, Settings) {
    let options = PostgresOptions { settings: &[("wal_sender_timeout", "4s")], tls, auth: None };
    let database = Postgres::start(options).await.database().await;
    database.execute("create table notes (body text); create publication notes for table notes").await;
    database.execute("select pg_create_logical_replication_slot('notes', 'pgoutput')").await;
    let settings = Settings {
        host: "127.0.0.1".to_owned(),
        port: database.server().port(),
        user: "postgres".to_owned(),
        password: None,
        dbname: database.name().to_owned(),
        tls: TlsSettings::default(),
        application_name: "test".to_owned(),
    };
    (database, settings)
}

async fn stream(settings: &Settings) -> WalStream {
    let start = "START_REPLICATION SLOT notes LOGICAL 0/0 (proto_version '1', publication_names 'notes')";
    Connection::open(settings).await.unwrap().stream(start, PACING).await.unwrap()
}

/// Reads through the next commit. Gives the sizes of its inserts, and its position.
async fn transaction(wal: &mut WalStream) -> (Vec<usize>, u64) {
    let mut inserts = Vec::new();
    loop {
        for frame in wal.next().await.unwrap() {
            match frame.unwrap() {
                Frame::Data { payload, .. } if payload[0] == b'I' => inserts.push(payload.len()),
                Frame::Data { payload, lsn } if payload[0] == b'C' => return (inserts, lsn),
                _ => {}
            }
        }
    }
}

async fn ending(wal: &mut WalStream) -> Error {
    loop {
        if let Err(error) = wal.next().await {
            return error;
        }
    }
}

async fn confirmed(database: &Database) -> u64 {
    database.value("select confirmed_flush_lsn - '0/0' from pg_replication_slots").await.parse().unwrap()
}

#[tokio::test]
async fn a_stalled_consumer_outlasts_the_senders_time_out_and_loses_nothing() {
    let (database, settings) = database(true).await;
    let mut wal = stream(&settings).await;
    database.execute(&format!("{BACKLOG}; insert into notes values (repeat('y', 9000000))")).await;
    let outlasted = "pg_stat_replication where reply_time > backend_start + '6s'";
    eventually("a late status update", async || database.count(outlasted).await == 1).await;
    assert_eq!(database.count("pg_stat_activity where wait_event = 'WalSenderWriteData'").await, 1);

    let (inserts, commit) = transaction(&mut wal).await;
    assert_eq!((inserts.len(), inserts[2000] - inserts[0]), (2001, 9_000_000 - 10_000));
    assert!(confirmed(&database).await < commit);
    wal.feedback().confirm(commit);
    drop(wal);
    eventually("the sender to end", async || database.count("pg_replication_slots where active").await == 0).await;
    assert_eq!(confirmed(&database).await, commit);
}

#[tokio::test]
async fn the_server_can_stop_while_nothing_is_confirmed_or_even_read() {
    let (database, settings) = database(false).await;
    let start = confirmed(&database).await;
    for sql in ["insert into notes values ('one')", BACKLOG] {
        let mut wal = stream(&settings).await;
        database.execute(sql).await;
        database.server().stop().await;
        assert!(matches!(ending(&mut wal).await, Error::Transient(_)));
        database.server().start_again().await;
        assert_eq!(confirmed(&database).await, start);
    }
}

#[tokio::test]
async fn a_peer_that_falls_silent_is_an_outage() {
    let (database, settings) = database(false).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relayed = Settings { port: relay.local_addr().unwrap().port(), ..settings.clone() };
    let mut forwarding = Box::pin(async {
        let mut client = relay.accept().await.unwrap().0;
        let mut server = TcpStream::connect(("127.0.0.1", settings.port)).await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    });
    let mut wal = tokio::select! {
        wal = stream(&relayed) => wal,
        outcome = &mut forwarding => panic!("the relay ended: {outcome:?}"),
    };
    // The relay is no longer polled, so its sockets stay open and say nothing.
    let error = ending(&mut wal).await;
    assert!(matches!(&error, Error::Transient(text) if text.contains("silent")), "{error}");
    drop(database);
}

#[tokio::test]
async fn a_refused_query_leaves_the_connection_usable() {
    let (database, mut settings) = database(false).await;
    settings.host = database.value("show unix_socket_directories").await;
    let mut connection = Connection::open(&settings).await.unwrap();
    let error = connection.query("select missing()").await.unwrap_err();
    assert!(matches!(&error, Error::Fatal(text) if text.contains("Hint: ")), "{error}");
    assert_eq!(connection.query("select 'é', null").await.unwrap(), [[Some("é".to_owned()), None]]);

    let mut wal = stream(&settings).await;
    database.execute(BACKLOG).await;
    assert_eq!(transaction(&mut wal).await.0.len(), 2000);
    while wal.next().await.unwrap().more {}
}
