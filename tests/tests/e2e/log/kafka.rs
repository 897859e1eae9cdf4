//! What only Kafka has: partitions, a group id that two workers may share, and a network.

use std::fs;
use std::path::Path;
use std::process::Command;

use lockgate_tests::{KafkaOptions as BrokerOptions, run};
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::{Offset, TopicPartitionList};

use super::both::noise;
use super::*;

/// The partition that the Java client gives a key: MurmurHash2 with its seed, less the sign bit.
fn java_partition(key: &[u8], partitions: u32) -> i32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ (mixed >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    (((hash ^ (hash >> 15)) & 0x7fff_ffff) % partitions) as i32
}

#[tokio::test]
async fn keys_land_where_the_java_client_puts_them() {
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let topic = new_topic(log, 7, &[]).await;
    let mut writer = writer(log, "w").await;
    for with_header in [false, true] {
        let mut buffer = RecordBuffer::default();
        for length in 0..100 {
            if with_header {
                buffer.push_header(b"", None);
            }
            push(&mut buffer, &topic, Some(&noise(length, length as u64)), None);
        }
        buffer.push(&topic, Some(5), None, None);
        write(&mut *writer, &buffer, "1").unwrap();
    }
    let read = read_all(log, &topic).await;
    assert_eq!(read.len(), 202);
    for record in read {
        assert_eq!(record.partition, record.key.as_ref().map_or(5, |key| java_partition(key, 7)), "{record:?}");
    }
    let mut beyond = RecordBuffer::default();
    beyond.push(&topic, Some(7), None, None);
    assert_fatal(writer.append(&beyond), "partition 7");
}

#[tokio::test]
async fn a_term_fences_the_one_before_and_its_writes_are_news_to_others() {
    let home = Home::new(LogKind::Kafka).await;
    let first = &*home.open().await;
    first.put_state("key", Some("first")).await.unwrap();
    let second = &*home.open().await;
    assert!(matches!(first.put_state("key", Some("late")).await, Err(Error::Transient(_))));
    assert_eq!(second.load_state("").await.unwrap(), map(&[("key", "first")]));
    second.put_state("key", Some("second")).await.unwrap();

    let [deposed, leader] = [first, second].map(|log| log.shared().unwrap());
    deposed.catch_up().await.unwrap();
    assert!(leader.leads() && !deposed.leads() && !leader.has_news(|key| key == "key"));
    assert_eq!(deposed.take_news(|key| key == "key"), [("key".to_owned(), Some("second".to_owned()))].into());
}

#[tokio::test]
async fn internal_topics_are_ours_alone() {
    let kafka = Kafka::shared().await;
    for (suffix, partitions, policy, complaint) in [
        ("state", 1, "delete", "cleanup.policy=delete"),
        ("state", 2, "compact", "exactly one partition"),
        ("offsets", 1, "compact", "did not write"),
    ] {
        let options = new_group(&kafka, &[]);
        let topic = format!("{}-{suffix}", options.group_id);
        kafka.create_topic(&topic, partitions, &[("cleanup.policy", policy)]).await;
        kafka.produce(&topic, [(Some("theirs"), Some("1"))]).await;
        assert_fatal(open_kafka(options).await, complaint);
        assert_eq!(kafka.read_committed(&topic).await.len(), 1);
    }

    let options = new_group(&kafka, &[]);
    let state = format!("{}-state", options.group_id);
    let log = open_kafka(options).await.unwrap();
    assert_fatal(log.ensure_topic(&state, &TopicSpec::default()).await, "internal");
    assert!(!log.topics().await.unwrap().keys().any(|name| *name == state || name.starts_with("__")));
}

#[tokio::test]
async fn a_reader_misses_nothing_when_it_calms_down_or_wakes_up() {
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let topic = new_topic(log, 2, &[]).await;
    let from = [0, 1].map(|partition| ((topic.clone(), partition), ReadFrom::Start)).into();
    let (mut reader, mut writer) = (log.reader(&from, BUFFER_BYTES).await.unwrap(), writer(log, "w").await);
    write(&mut *writer, &records(&topic, "first=1"), "1").unwrap();
    let mut read = reader.poll(Duration::from_secs(60)).await.unwrap();
    assert_eq!(reader.poll(Duration::from_secs(11)).await.unwrap(), []);
    let backlog = Vec::from_iter((0..5000).map(|key| format!("{key}=1"))).join(" ");
    write(&mut *writer, &records(&topic, &backlog), "2").unwrap();
    while read.len() < 5001 {
        let polled = reader.poll(Duration::from_secs(60)).await.unwrap();
        assert!(!polled.is_empty(), "it stalled after {} records", read.len());
        read.extend(polled);
    }
    let mut all = read_all(log, &topic).await;
    [&mut read, &mut all].into_iter().for_each(|records| records.sort_by_key(|record| record.partition));
    assert!(read == all);
}

#[tokio::test]
async fn shared_listings_show_this_workers_changes_at_once_and_others_soon() {
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let (ours, theirs) = (new_topic(log, 1, &[]).await.to_string(), unique("topic"));
    let names = [ours.clone()];
    let id = log.topic_ids(&names).await.unwrap()[&ours].clone();
    assert!(log.recent_topics().await.unwrap().contains_key(&ours));
    log.delete_topic(&ours).await.unwrap();
    assert!(!log.recent_topics().await.unwrap().contains_key(&ours));
    log.ensure_topic(&ours, &TopicSpec::default()).await.unwrap();
    assert_ne!(log.topic_ids(&names).await.unwrap()[&ours], id);
    Kafka::shared().await.create_topic(&theirs, 1, &[]).await;
    eventually("the new topic", async || log.recent_topics().await.unwrap().contains_key(&theirs)).await;
}

#[tokio::test]
async fn a_worker_that_creates_no_topics_waits_for_them() {
    let kafka = Kafka::shared().await;
    let never = new_group(&kafka, &[("internal.topics.automatic.creation.enable", "false")]);
    assert_fatal(open_kafka(never).await, "create it with one partition");
    let (log, topic) =
        (open_kafka(new_group(&kafka, &[("topic.creation.enable", "false")])).await.unwrap(), unique("t"));
    let missing = log.ensure_topic(&topic, &TopicSpec::default()).await;
    assert!(matches!(&missing, Err(Error::Transient(text)) if text.contains("create it")), "{missing:?}");
    kafka.create_topic(&topic, 1, &[]).await;
    log.ensure_topic(&topic, &TopicSpec::default()).await.unwrap();
}

#[tokio::test]
async fn a_record_that_the_broker_refuses_fails_the_commit() {
    let kafka = Kafka::shared().await;
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let (topic, other) = (new_topic(log, 1, &[]).await, new_topic(log, 1, &[]).await);
    let mut writer = writer(log, "w").await;
    write(&mut *writer, &records(&topic, "a=1"), "1").unwrap();
    let shrink = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("max.message.bytes", "100");
    kafka.admin().alter_configs([&shrink], &AdminOptions::new()).await.unwrap();
    eventually("the new limit", async || log.topic_config(&topic).await.unwrap()["max.message.bytes"] == "100").await;

    let mut buffer = records(&other, "lost=1");
    push(&mut buffer, &topic, None, Some(&noise(5000, 0)));
    let refusal = format!("`{topic}` did not take a record: Broker: Message size too large");
    assert_fatal(write(&mut *writer, &buffer, "2"), &refusal);
    drop(writer);
    assert_eq!(source_offset(log).await.as_deref(), Some("1"));
    assert_eq!(read_all(log, &other).await, []);
}

#[tokio::test]
async fn a_transaction_that_the_broker_times_out_is_transient() {
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let topic = new_topic(log, 1, &[]).await;
    let mut late = log.writer("w", writer_options(&[("transaction.timeout.ms", "5000")])).await.unwrap();
    late.append(&records(&topic, "lost=1")).unwrap();
    eventually("the record and the broker's abort marker", async || ends(log, &topic).await == [2]).await;
    let committed = late.commit(Some(("source", Some("1"))));
    assert!(matches!(committed, Err(Error::Transient(_))), "{committed:?}");
    assert_eq!(source_offset(log).await, None);
    assert_eq!(read_all(log, &topic).await, []);
}

#[tokio::test]
async fn a_reader_that_retention_overtakes_stops() {
    let kafka = Kafka::shared().await;
    let log = &*Home::new(LogKind::Kafka).await.open().await;
    let topic = new_topic(log, 1, &[]).await;
    let mut buffer = RecordBuffer::default();
    (0..40).for_each(|seed| push(&mut buffer, &topic, None, Some(&noise(100_000, seed))));
    write(&mut *writer(log, "w").await, &buffer, "1").unwrap();

    let mut reader = log.reader(&[((topic.clone(), 0), ReadFrom::Start)].into(), BUFFER_BYTES).await.unwrap();
    let mut doomed = TopicPartitionList::new();
    doomed.add_partition_offset(&topic, 0, Offset::Offset(39)).unwrap();
    kafka.admin().delete_records(&doomed, &AdminOptions::new()).await.unwrap();
    let stopped = loop {
        match reader.poll(Duration::from_secs(60)).await {
            Ok(polled) => assert!(polled.last().is_some_and(|last| last.offset < 39), "it jumped or stalled"),
            stopped => break stopped,
        }
    };
    assert_fatal(stopped, "deleted before they were read");
}

/// A self-signed certificate for 127.0.0.1, after its key, in one PEM file.
async fn certificate(folder: &Path) -> String {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=broker \
                     -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate";
    let mut openssl = Command::new("openssl");
    openssl.current_dir(folder).args(arguments.split_whitespace());
    run(openssl).await.success();
    let both = ["key", "certificate"].map(|file| fs::read_to_string(folder.join(file)).unwrap()).concat();
    fs::write(folder.join("both.pem"), both).unwrap();
    folder.join("both.pem").display().to_string()
}

/// One test, since it needs a broker of its own.
#[tokio::test]
async fn tls_and_passwords_are_checked_and_an_outage_is_transient() {
    let folder = scratch_folder();
    let pem = certificate(folder.path()).await;
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule required";
    let users = format!(r#"{module} username="app" password="right" user_app="right";"#);
    let tls = [
        ("ssl.keystore.type", "PEM"),
        ("ssl.keystore.location", &pem),
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.location", &pem),
    ];
    let listener = [
        ("listener.security.protocol.map", "CLIENTS:SASL_SSL,CONTROLLER:PLAINTEXT"),
        ("listener.name.clients.ssl.client.auth", "required"),
        ("listener.name.clients.plain.sasl.jaas.config", &users),
        ("sasl.enabled.mechanisms", "PLAIN"),
        ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
    ];
    let settings = [&tls[..], &listener].concat();
    let kafka = Kafka::start(BrokerOptions { settings: &settings, ..BrokerOptions::default() }).await;
    let with_password = |password| {
        let jaas = format!(r#"{module} username="app" password="{password}";"#);
        let sasl = [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "PLAIN"), ("sasl.jaas.config", &jaas)];
        new_group(&kafka, &[&tls[..], &sasl].concat())
    };
    let mut distrustful = with_password("right");
    distrustful.settings.remove("ssl.truststore.location");
    assert!(open_kafka(distrustful).await.is_err_and(|error| error.to_string().contains("certificate verify failed")));
    let refused = open_kafka(with_password("hunter2")).await;
    assert!(refused.as_ref().is_err_and(|error| !error.to_string().contains("hunter2")));
    assert_fatal(refused, "Authentication failed");

    let log = &*open_kafka(with_password("right")).await.unwrap();
    log.shared().unwrap().lead().await.unwrap();
    let topic = new_topic(log, 1, &[]).await;
    let mut before = writer(log, "w").await;
    write(&mut *before, &records(&topic, "a=1"), "1").unwrap();
    let mut reader = log.reader(&[((topic.clone(), 0), ReadFrom::Offset(1))].into(), BUFFER_BYTES).await.unwrap();
    let read_so_far = [((topic.clone(), 0), 1)].into();
    log.commit_group_offsets("readers", &read_so_far).await.unwrap();

    // The first requests are given up while they look for their coordinators. The later one keeps their client
    // alive until those are found.
    kafka.process().signal(libc::SIGSTOP);
    let ask = async |number: u64, after: u64| {
        tokio::time::sleep(Duration::from_secs(after)).await;
        let offsets = async || log.group_offsets(&format!("new-{number}"), &[topic.to_string()]).await;
        assert!(eventually("a new group's offsets", offsets).await.is_empty());
    };
    let thaw = async {
        tokio::time::sleep(Duration::from_millis(6500)).await;
        kafka.process().signal(libc::SIGCONT);
    };
    tokio::join!(futures_util::future::join_all((1..9).map(|number| ask(number, 0))), ask(9, 4), thaw);

    kafka.stop().await;
    let lost = records(&topic, "lost=1");
    let (written, polled, put, opened) = tokio::join!(
        tokio::task::spawn_blocking(move || write(&mut *before, &lost, "2")),
        reader.poll(Duration::from_secs(120)),
        log.put_state("key", Some("lost")),
        open_kafka(with_password("right")),
    );
    for error in [written.unwrap().err(), polled.err(), put.err(), opened.err()] {
        assert!(matches!(&error, Some(Error::Transient(text)) if text.contains("Connection refused")), "{error:?}");
    }

    kafka.start_again().await;
    eventually("a new term", async || log.shared().unwrap().lead().await).await;
    assert_eq!(log.load_state("").await, Ok(map(&[])));
    log.put_state("key", Some("kept")).await.unwrap();
    eventually("the group's coordinator", async || log.commit_group_offsets("readers", &read_so_far).await).await;
    let mut after = writer(log, "w").await;
    assert_eq!(source_offset(log).await.as_deref(), Some("1"));
    write(&mut *after, &records(&topic, "b=1"), "3").unwrap();
    assert_eq!(words(&read_all(log, &topic).await), "a=1 b=1");
}
