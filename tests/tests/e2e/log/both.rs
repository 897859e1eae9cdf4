//! What holds on both logs.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::FutureExt;
use lockgate_log::{Offsets, StaleKeys};
use lockgate_tests::on_both_logs;

use super::*;

on_both_logs!(
    records_arrive_as_they_were_written,
    a_record_keeps_the_timestamp_that_it_is_given,
    records_and_offset_commit_together_or_not_at_all,
    a_new_writer_fences_the_old,
    a_cancelled_open_does_not_fence_its_successor,
    topics_have_ids_and_the_embedded_log_dates_its_claims,
    everything_survives_reopening,
    a_position_that_the_log_lacks_is_refused,
    bad_topics_are_refused,
    concurrent_writers_keep_their_order_through_small_buffers,
    the_largest_record_is_taken_and_no_larger,
    stale_keys_are_those_last_written_before_the_mark,
);

async fn records_arrive_as_they_were_written(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 1, &[]).await;
    let mut reader = log.reader(&[((topic.clone(), 0), ReadFrom::Start)].into(), BUFFER_BYTES).await.unwrap();
    assert_eq!(reader.poll(Duration::from_millis(10)).await.unwrap(), []);

    let fields: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"\0\xff")];
    let (mut writer, mut expected) = (writer(log, "w").await, Vec::new());
    for headers in [&[][..], &fields] {
        let mut buffer = RecordBuffer::default();
        for (key, value) in fields.into_iter().flat_map(|key| fields.map(|value| (key, value))) {
            for header in headers {
                buffer.push_header(b"same", *header);
            }
            push(&mut buffer, &topic, key, value);
            let headers: Vec<_> = headers.iter().map(|value| (Bytes::from("same"), value.map(Bytes::from))).collect();
            expected.push((key.map(Bytes::from), value.map(Bytes::from), headers));
        }
        writer.append(&buffer).unwrap();
    }
    let waiting = tokio::spawn(async move { reader.poll(Duration::from_secs(3600)).await });
    tokio::task::yield_now().await;
    writer.commit(None).unwrap();
    eventually("the commit to wake the reader", async || waiting.is_finished()).await;
    assert_eq!(waiting.await.unwrap().unwrap()[0].offset, 0);

    let read = read_all(log, &topic).await;
    assert!(read.iter().zip(0..).all(|(record, offset)| record.offset == offset && record.timestamp_ms > 1 << 40));
    assert_eq!(read.into_iter().map(|record| (record.key, record.value, record.headers)).collect::<Vec<_>>(), expected);
}

async fn a_record_keeps_the_timestamp_that_it_is_given(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 1, &[]).await;
    let mut buffer = records(&topic, "dated=1");
    buffer.set_timestamp(1234);
    push(&mut buffer, &topic, Some(b"undated"), None);
    write(&mut *writer(log, "w").await, &buffer, "1").unwrap();
    let read = read_all(log, &topic).await;
    assert!(read[0].timestamp_ms == 1234 && read[1].timestamp_ms > 1 << 40, "{read:?}");
}

async fn records_and_offset_commit_together_or_not_at_all(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let (v2, v3) = (new_topic(log, 1, &[]).await, new_topic(log, 1, &[("cleanup.policy", "compact")]).await);
    let mut dropped = writer(log, "w").await;
    dropped.append(&records(&v2, "a=2")).unwrap();
    write(&mut *dropped, &records(&v3, "a=3"), "1").unwrap();
    // More than the writer's buffer, so that some of it has reached Kafka.
    dropped.append(&records(&v2, &["lost=1"; 3000].join(" "))).unwrap();
    drop(dropped);
    assert_eq!(words(&read_all(log, &v2).await), "a=2");

    let mut failed = writer(log, "w").await;
    failed.append(&records(&v2, "lost=2")).unwrap();
    let mut keyless = RecordBuffer::default();
    push(&mut keyless, &v3, None, Some(b"lost"));
    assert_fatal(failed.append(&keyless), "without a key");
    assert_fatal(failed.commit(Some(("source", Some("2")))), "without a key");

    let mut last = writer(log, "w").await;
    assert_eq!(source_offset(log).await.as_deref(), Some("1"));
    write(&mut *last, &records(&v2, "b=2"), "3").unwrap();
    assert_eq!(source_offset(log).await.as_deref(), Some("3"));
    assert_eq!([words(&read_all(log, &v2).await), words(&read_all(log, &v3).await)], ["a=2 b=2", "a=3"]);

    last.commit(None).unwrap();
    last.commit(Some(("source", None))).unwrap();
    assert_eq!(source_offset(log).await, None);
}

async fn a_new_writer_fences_the_old(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 1, &[]).await;
    let (mut old, mut other) = (writer(log, "w").await, writer(log, "other").await);
    write(&mut *old, &records(&topic, "a=1"), "1").unwrap();
    old.append(&records(&topic, &["lost=1"; 3000].join(" "))).unwrap();

    let mut new = writer(log, "w").await;
    let late = old.commit(Some(("source", Some("2"))));
    assert!(matches!(&late, Err(Error::Transient(text)) if text.contains("fenced")), "{late:?}");
    assert_eq!(source_offset(log).await.as_deref(), Some("1"));
    write(&mut *new, &records(&topic, "b=1"), "3").unwrap();
    write(&mut *other, &records(&topic, "c=1"), "4").unwrap();
    assert_eq!(words(&read_all(log, &topic).await), "a=1 b=1 c=1");
}

async fn a_cancelled_open_does_not_fence_its_successor(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 1, &[]).await;
    for _ in 0..8 {
        log.writer("w", writer_options(&[])).now_or_never();
    }
    let mut successor = writer(log, "w").await;
    for word in ["a=1", "b=1", "c=1"] {
        write(&mut *successor, &records(&topic, word), word).unwrap();
    }
    assert_eq!(words(&read_all(log, &topic).await), "a=1 b=1 c=1");
}

async fn topics_have_ids_and_the_embedded_log_dates_its_claims(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = home.open().await;
    let (old, new) = (new_topic(&*log, 1, &[]).await.to_string(), unique("topic"));
    let names = [old.clone(), new.clone(), old.clone()];
    let ids = log.topic_ids(&names).await.unwrap();
    assert_eq!(Vec::from_iter(ids.keys()), [&old]);
    assert_eq!(log.kept_since_ms("sink", &old).await, Ok(None));
    log.register_reader("sink", &names).await.unwrap();
    log.ensure_topic(&new, &TopicSpec::default()).await.unwrap();
    let since = log.kept_since_ms("sink", &old).await.unwrap();
    drop(log);

    let log = &*home.open().await;
    let later_ids = log.topic_ids(&names).await.unwrap();
    assert!(later_ids[&old] == ids[&old] && later_ids[&new] != ids[&old], "{later_ids:?}");
    log.register_reader("sink", &names).await.unwrap();
    assert_eq!(log.kept_since_ms("sink", &old).await, Ok(since));
    let is_embedded = matches!(kind, LogKind::Embedded);
    assert_eq!(since.map(|ms| ms > 1 << 40), is_embedded.then_some(true));
    assert_eq!(log.kept_since_ms("sink", &new).await, Ok(is_embedded.then_some(0)));
}

async fn everything_survives_reopening(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = home.open().await;
    let (id, group) = (log.id().to_owned(), unique("sink"));
    let (topic, unread) = (new_topic(&*log, 1, &[("retention.ms", "123456789")]).await, new_topic(&*log, 1, &[]).await);
    let topics = [topic.to_string(), unread.to_string()];
    write(&mut *writer(&*log, "w").await, &records(&topic, "a=1 b"), "7").unwrap();
    assert_eq!(log.group_offsets(&group, &topics).await.unwrap(), Offsets::new());
    let offsets = |offset| Offsets::from([((topic.clone(), 0), offset)]);
    log.commit_group_offsets(&group, &offsets(2)).await.unwrap();
    log.commit_group_offsets(&group, &offsets(1)).await.unwrap();
    let large = "x".repeat(2 << 20);
    let changes = [("a/1", Some("old")), ("a/2", Some("gone")), ("a/3", Some("")), ("b%", Some(&*large))];
    log.put_states(changes.map(|(key, value)| (key.to_owned(), value.map(str::to_owned))).into()).await.unwrap();
    for (key, value) in [("a/1", Some("né")), ("a/2", None)] {
        log.put_state(key, value).await.unwrap();
    }
    assert_eq!(log.load_state("").await.unwrap().len(), 3);
    drop(log);

    let log = &*home.open().await;
    log.ensure_topic(&topic, &TopicSpec { config: map(&[("retention.ms", "1")]), ..TopicSpec::default() })
        .await
        .unwrap();
    assert_eq!(log.id(), id);
    assert_eq!(log.topic_config(&topic).await.unwrap()["retention.ms"], "123456789");
    assert_eq!(log.topics().await.unwrap()[&*topic], 1);
    assert_eq!(words(&read_all(log, &topic).await), "a=1 b");
    assert_eq!(source_offset(log).await.as_deref(), Some("7"));
    assert_eq!(log.group_offsets(&group, &topics).await.unwrap(), offsets(1));
    assert_eq!(log.group_offsets(&group, &topics[1..]).await.unwrap(), Offsets::new());
    assert_eq!(log.load_state("a/").await.unwrap(), map(&[("a/1", "né"), ("a/3", "")]));
    assert!(log.load_state("b%").await.unwrap() == map(&[("b%", &large)]));

    log.commit_group_offsets(&group, &Offsets::from([((unread.clone(), 0), 0)])).await.unwrap();
    for group in [&group, &unique("absent")] {
        log.delete_partition_offsets(group, &[(unread.clone(), 0)]).await.unwrap();
    }
    assert_eq!(log.group_offsets(&group, &topics).await.unwrap(), offsets(1));
}

async fn a_position_that_the_log_lacks_is_refused(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 1, &[]).await;
    write(&mut *writer(log, "w").await, &records(&topic, "a=1 b=1 c=1"), "1").unwrap();
    let open = async |topic: &str, partition, offset| {
        log.reader(&[((topic.into(), partition), ReadFrom::Offset(offset))].into(), BUFFER_BYTES).await
    };
    assert_fatal(open(&topic, 0, 50).await, "offset 50 is out of range");
    assert_fatal(open(&topic, 0, -1).await, "out of range");
    assert_fatal(open(&topic, 1, 0).await, "partition 1");
    assert_fatal(open("no-such-topic", 0, 0).await, "does not exist");
    let polled = open(&topic, 0, 2).await.unwrap().poll(Duration::from_secs(60)).await.unwrap();
    assert_eq!(words(&polled), "c=1");
    assert_eq!(log.reader(&BTreeMap::new(), BUFFER_BYTES).await.unwrap().poll(Duration::ZERO).await.unwrap(), []);
}

async fn bad_topics_are_refused(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let name = unique("topic");
    assert_fatal(log.ensure_topic("a b", &TopicSpec::default()).await, "' '");
    for (setting, value) in [("retention.ms", "soon"), ("retension.ms", "1"), ("cleanup.policy", "shred")] {
        let spec = TopicSpec { config: map(&[(setting, value)]), ..TopicSpec::default() };
        assert_fatal(log.ensure_topic(&name, &spec).await, setting);
    }
    assert_eq!(log.watermarks(&name).await.unwrap(), []);
    assert_fatal(log.topic_config(&name).await, "does not exist");
    assert_fatal(writer(log, "w").await.append(&records(&name.as_str().into(), "a=1")), "does not exist");
    log.ensure_topic(&name, &TopicSpec::default()).await.unwrap();
    assert_eq!(ends(log, &name).await, [0]);
}

async fn concurrent_writers_keep_their_order_through_small_buffers(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 3, &[]).await;
    let mut threads = Vec::new();
    for name in ["x", "y", "z"] {
        let (mut writer, topic) = (writer(log, name).await, topic.clone());
        threads.push(tokio::task::spawn_blocking(move || {
            for first in (0..10_000).step_by(2500) {
                let words: Vec<_> = (first..first + 2500).map(|number| format!("{name}={number:0100}")).collect();
                write(&mut *writer, &records(&topic, &words.join(" ")), name).unwrap();
            }
        }));
    }
    log.put_state("meanwhile", Some("1")).await.unwrap();
    for thread in threads {
        thread.await.unwrap();
    }
    let read = read_all(log, &topic).await;
    for name in ["x", "y", "z"] {
        let values =
            read.iter().filter(|record| record.key == Some(name.into())).flat_map(|record| record.value.clone());
        assert!(values.eq((0..10_000).map(|number| Bytes::from(format!("{number:0100}")))), "{name}");
    }
}

/// Bytes that do not compress.
pub(super) fn noise(length: usize, seed: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    std::iter::successors(Some(seed), next).map(|state| (state >> 56) as u8).take(length).collect()
}

async fn the_largest_record_is_taken_and_no_larger(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    for setting in [20_000, 3_000_000] {
        let topic = new_topic(log, 1, &[("max.message.bytes", &setting.to_string())]).await;
        let mut writer = writer(log, "w").await;
        let limit = writer.max_record_bytes(&topic).unwrap();
        assert!((setting - 2048..=setting).contains(&limit), "{limit}");

        let sizes: Vec<_> = [1000; 50].into_iter().chain([limit, limit]).chain([1000; 50]).collect();
        let mut buffer = RecordBuffer::default();
        for (size, seed) in sizes.iter().zip(0..) {
            buffer.push_header(b"h", None);
            push(&mut buffer, &topic, Some(b"k"), Some(&noise(size - 2, seed)));
        }
        write(&mut *writer, &buffer, "1").unwrap();
        let values = read_all(log, &topic).await.into_iter().flat_map(|record| record.value);
        assert!(values.eq(sizes.iter().zip(0..).map(|(size, seed)| noise(size - 2, seed))));

        let mut buffer = RecordBuffer::default();
        push(&mut buffer, &topic, Some(b"k"), Some(&noise(limit, 0)));
        assert_fatal(writer.append(&buffer), "max.message.bytes");
    }
}

async fn stale_keys_are_those_last_written_before_the_mark(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = &*home.open().await;
    let topic = new_topic(log, 3, &[("cleanup.policy", "compact")]).await;
    let many: Vec<_> = (0..5000).map(|key| format!("{key}=1")).collect();
    let mut first = writer(log, "w").await;
    write(&mut *first, &records(&topic, &many.join(" ")), "1").unwrap();
    write(&mut *first, &records(&topic, "=1 deleted=1 deleted revived=1 revived revived=2 kept=1 gone=1"), "2")
        .unwrap();
    let mark = ends(log, &topic).await;
    write(&mut *first, &records(&topic, "kept=2 gone new=1"), "3").unwrap();
    first.append(&records(&topic, &many.join(" "))).unwrap();
    drop(first);

    let mut stale = StaleKeys::find(log, &topic, &mark, BUFFER_BYTES).await.unwrap();
    let (mut found, mut batches) = (Vec::new(), 0);
    while let batch = stale.next_batch().await.unwrap()
        && !batch.is_empty()
    {
        found.extend(batch);
        batches += 1;
    }
    let is_stale = |key: &Bytes| key == "revived" || key.iter().all(u8::is_ascii_digit);
    let written = read_all(log, &topic).await.into_iter().map(|record| (record.partition, record.key.unwrap()));
    let expected: BTreeSet<_> = written.filter(|(_, key)| is_stale(key)).collect();
    assert_eq!((found.len(), batches), (5002, 2));
    assert!(BTreeSet::from_iter(found) == expected);
}
