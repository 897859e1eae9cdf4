//! Upkeep and back-pressure, with the clock and the steps in the test's hands.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::reader::EmbeddedReader;
use super::store::Store;
use super::upkeep::tend;
use super::writer::EmbeddedWriter;
use crate::common::now_ms;
use crate::{Error, Offsets, ReadFrom, Reader, RecordBuffer, Result, Watermarks, Writer};

const DAY: i64 = 86_400_000;
const COMPACT: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "1")];

/// A log with the one topic `t`.
struct Fixture {
    store: Arc<Store>,
    dir: TempDir,
}

impl Fixture {
    fn new(config: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(dir.path()).unwrap());
        store.ensure_topic("t", &settings(config)).unwrap();
        Self { store, dir }
    }

    fn reopen(self) -> Self {
        drop(self.store);
        Self { store: Arc::new(Store::open(self.dir.path()).unwrap()), dir: self.dir }
    }

    fn writer(&self, max_backlog_bytes: u64) -> EmbeddedWriter {
        EmbeddedWriter::new(self.store.clone(), "w".into(), max_backlog_bytes)
    }

    fn try_write(&self, words: &str) -> Result<()> {
        let mut writer = self.writer(u64::MAX);
        writer.append(&records("t", words))?;
        writer.commit(Some(("source", Some(&words[..1]))))
    }

    fn write(&self, words: &str) {
        self.try_write(words).unwrap();
    }

    fn tend_after(&self, ms: i64) {
        tend(&self.store, &self.store.topic("t").unwrap(), now_ms() + ms, || true).unwrap();
    }

    fn claim(&self, offset: i64) {
        self.store.register_reader("sink", &["t".into()]).unwrap();
        self.store.commit_group_offsets("sink", &Offsets::from([(("t".into(), 0), offset)])).unwrap();
    }

    fn range(&self) -> (i64, i64) {
        let Watermarks { start, end } = self.store.watermarks("t").unwrap()[0];
        (start, end)
    }

    fn reader(&self) -> EmbeddedReader {
        EmbeddedReader::open(self.store.clone(), &[(("t".into(), 0), ReadFrom::Start)].into(), 1).unwrap()
    }

    /// Each record as `offset:key=value`.
    async fn contents(&self) -> String {
        let (mut reader, mut words) = (self.reader(), Vec::new());
        while reader.positions()[&("t".into(), 0)] < self.range().1 {
            for record in reader.poll(Duration::ZERO).await.unwrap() {
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let value = record.value.map(|value| format!("={}", text(&value))).unwrap_or_default();
                assert_eq!(record.headers, [("h".into(), record.key.clone())]);
                words.push(format!("{}:{}{value}", record.offset, text(&record.key.unwrap())));
            }
        }
        words.join(" ")
    }
}

fn settings(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// A record for each `key=value`, and a tombstone for each bare `key`.
fn records(topic: &str, words: &str) -> RecordBuffer {
    let mut buffer = RecordBuffer::default();
    for word in words.split(' ') {
        let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        buffer.push_header(b"h", Some(key.as_bytes()));
        let key = buffer.store(key.as_bytes());
        let value = value.map(|value| buffer.store(value.as_bytes()));
        buffer.push(&topic.into(), None, Some(key), value);
    }
    buffer
}

#[tokio::test]
async fn records_age_out_after_a_week_unless_a_reader_has_yet_to_read_them() {
    let log = Fixture::new(&[]);
    ["a=1 b=1", "c=1 d=1", "e=1"].into_iter().for_each(|words| log.write(words));
    log.tend_after(6 * DAY);
    assert_eq!(log.range(), (0, 5));

    log.claim(3);
    let log = log.reopen();
    let mut overtaken = log.reader();
    log.tend_after(8 * DAY);
    assert_eq!(log.contents().await, "2:c=1 3:d=1 4:e=1");
    assert!(matches!(overtaken.poll(Duration::ZERO).await, Err(Error::Fatal(text)) if text.contains("out of range")));

    log.store.register_reader("sink", &[]).unwrap();
    log.tend_after(8 * DAY);
    log.write("f=1");
    assert_eq!(log.contents().await, "5:f=1");
}

#[test]
fn a_size_limit_keeps_at_least_that_much() {
    let log = Fixture::new(&[("retention.bytes", "2500"), ("retention.ms", "-1")]);
    (0..10).for_each(|_| log.write(&format!("k={}", "x".repeat(1000))));
    log.tend_after(1000 * DAY);
    assert_eq!(log.range(), (7, 10));
}

#[tokio::test]
async fn compaction_keeps_the_newest_of_each_key_at_its_offset_and_tombstones_for_a_while() {
    let log = Fixture::new(&COMPACT);
    ["a=1 b=1 c=1", "a=2", "b a=3 d=1", "d"].into_iter().for_each(|words| log.write(words));
    log.tend_after(0);
    assert_eq!(log.contents().await, "2:c=1 4:b 5:a=3 7:d");
    let log = log.reopen();
    log.tend_after(30 * DAY);
    assert_eq!(log.contents().await, "2:c=1 5:a=3");
    assert_eq!(log.range(), (0, 8));
}

#[tokio::test]
async fn compaction_stays_behind_a_registered_reader() {
    let log = Fixture::new(&[COMPACT[0], ("max.compaction.lag.ms", "1")]);
    ["a=1 a=2 b=1", "a=3 a=4 b"].into_iter().for_each(|words| log.write(words));
    log.claim(5);
    log.tend_after(30 * DAY);
    assert_eq!(log.contents().await, "1:a=2 2:b=1 3:a=3 4:a=4 5:b");
    log.claim(6);
    log.tend_after(30 * DAY);
    assert_eq!(log.contents().await, "4:a=4");
}

#[tokio::test]
async fn a_reader_that_registers_during_a_pass_stops_it() {
    let log = Fixture::new(&COMPACT);
    log.write("a=1 a");
    let mut steps = 0;
    let register_midway = || {
        steps += 1;
        if steps == 4 {
            log.claim(1);
        }
        true
    };
    tend(&log.store, &log.store.topic("t").unwrap(), now_ms() + 30 * DAY, register_midway).unwrap();
    assert!(steps >= 4);
    assert_eq!(log.contents().await, "0:a=1 1:a");
}

#[tokio::test]
async fn a_pass_that_stops_at_any_step_revives_no_key() {
    let large = "x".repeat(600_000);
    for steps in 1..10 {
        let log = Fixture::new(&COMPACT);
        [format!("a={large}"), format!("b={large}"), format!("a={large}"), "a b".into(), "c=1".into()]
            .iter()
            .for_each(|words| log.write(words));
        let mut allowed = 0..steps;
        tend(&log.store, &log.store.topic("t").unwrap(), now_ms() + 30 * DAY, || allowed.next().is_some()).unwrap();
        let contents = log.contents().await;
        assert!(contents == "5:c=1" || contents.ends_with("3:a 4:b 5:c=1"), "after {steps} steps");
        log.tend_after(30 * DAY);
        assert_eq!(log.contents().await, "5:c=1");
    }
}

#[tokio::test]
async fn a_pass_waits_until_half_the_topic_is_new() {
    let log = Fixture::new(&COMPACT);
    let all_keys = (0..100).map(|key| format!("{key}=old")).collect::<Vec<_>>().join(" ");
    log.write(&all_keys);
    log.tend_after(0);
    log.write("0=new");
    log.tend_after(30 * DAY);
    assert!(log.contents().await.starts_with("0:0=old"));
    log.write(&all_keys);
    log.tend_after(0);
    assert!(log.contents().await.starts_with("101:0=old"));
}

#[test]
fn a_backlog_holds_back_the_topics_of_its_reader_alone() {
    let log = Fixture::new(&[]);
    log.store.register_reader("sink", &["t.".into()]).unwrap();
    log.store.ensure_topic("t2", &settings(&[])).unwrap();
    let mut writer = log.writer(1500);
    for _ in 0..2 {
        assert_eq!(writer.held_back(&records("t2", "k")), Ok(None));
        writer.append(&records("t2", &format!("k={}", "x".repeat(1000)))).unwrap();
        writer.commit(None).unwrap();
    }
    assert!(writer.held_back(&records("t2", "k")).unwrap().unwrap().contains("`sink`"));
    assert_eq!(writer.held_back(&records("t", "k")), Ok(None));

    drop(writer);
    let log = log.reopen();
    for (offset, is_held) in [(0, true), (1, false), (2, false), (0, true)] {
        log.store.commit_group_offsets("sink", &Offsets::from([(("t2".into(), 0), offset)])).unwrap();
        assert_eq!(log.writer(1500).held_back(&records("t2", "k")).unwrap().is_some(), is_held, "at {offset}");
    }
    log.store.commit_group_offsets("sink", &Offsets::from([(("t2".into(), 0), 2)])).unwrap();
    log.store.delete_group_offsets("sink").unwrap();
    assert!(log.writer(1500).held_back(&records("t2", "k")).unwrap().is_some());
}

#[tokio::test]
async fn a_full_disk_is_an_outage_that_loses_only_the_open_transaction() {
    let log = Fixture::new(&[]);
    log.write("a=1");
    log.store.db.lock().pragma_update(None, "max_page_count", 20).unwrap();
    let refused = log.try_write(&format!("b=1 c={}", "x".repeat(500_000)));
    assert!(matches!(refused, Err(Error::Transient(text)) if text.contains("disk is full")));
    assert_eq!(log.store.source_offset("source").unwrap().as_deref(), Some("a"));
    log.write("d=1");
    assert_eq!(log.contents().await, "0:a=1 1:d=1");
}

#[test]
fn the_folder_is_private_locked_and_versioned() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("data");
    let store = Store::open(&dir).unwrap();
    let files = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([dir.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert!(Store::open(&dir).err().unwrap().to_string().contains("in use by another worker"));
    store.db.lock().pragma_update(None, "user_version", 2).unwrap();
    drop(store);
    assert!(Store::open(&dir).err().unwrap().to_string().contains("format version 2"));
}
