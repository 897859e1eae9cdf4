//! The log on three brokers, of which one dies.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::future::join_all;
use lockgate_log::Offsets;

use super::*;

const PARTITIONS: u32 = 3;

/// Writes one number after another to every partition, as a task does: after a fault it starts
/// again from its stored offset.
async fn count(log: &dyn Log, topic: &Arc<str>, reached: &AtomicU64, stop: &AtomicBool) {
    let attempt = async || -> Result<()> {
        let mut writer = log.writer(topic, writer_options(&[])).await?;
        let mut number: u64 = log.source_offset(topic).await?.map_or(0, |stored| stored.parse().unwrap());
        reached.store(number, Ordering::SeqCst);
        while !stop.load(Ordering::SeqCst) {
            number += 1;
            let (mut buffer, key, text) = (RecordBuffer::default(), topic.clone(), number.to_string());
            let value = buffer.store(text.as_bytes());
            (0..PARTITIONS as i32).for_each(|partition| buffer.push(topic, Some(partition), None, Some(value.clone())));
            let commit =
                move || writer.append(&buffer).and_then(|()| writer.commit(Some((&key, Some(&text))))).map(|()| writer);
            writer = tokio::task::spawn_blocking(commit).await.unwrap()?;
            reached.store(number, Ordering::SeqCst);
            log.commit_group_offsets(topic, &Offsets::from([((topic.clone(), 0), number as i64)])).await?;
        }
        Ok(())
    };
    while let Err(error) = attempt().await {
        assert!(matches!(error, Error::Transient(_)), "{error:?}");
        eprintln!("{topic}: {error}");
    }
}

#[tokio::test]
async fn no_record_is_lost_or_repeated_when_a_broker_is_killed() {
    let brokers = Kafka::start_three(&[("default.replication.factor", "3"), ("min.insync.replicas", "2")]).await;
    let mut options = new_group(&brokers[0], &[]);
    options.bootstrap_servers = Vec::from_iter(brokers.iter().map(Kafka::bootstrap_servers)).join(",");
    let admin = brokers[0].admin();
    let layout = || admin.inner().fetch_metadata(None, Duration::from_secs(60)).unwrap();
    eventually("all the brokers", async || layout().brokers().len() == 3).await;
    let offsets_topic = format!("{}-offsets", options.group_id);
    let log = &*open_kafka(options).await.unwrap();
    assert_eq!(log.topic_config(&offsets_topic).await.unwrap()["min.insync.replicas"], "2");
    let metadata = layout();
    let offsets = &metadata.topics().iter().find(|topic| topic.name() == offsets_topic).unwrap().partitions()[0];
    assert_eq!(offsets.replicas().len(), 3);

    // Names that differ in their last character alone have different coordinators.
    let stem = unique("topic");
    let counters = [0, 1, 2].map(|index| (Arc::<str>::from(format!("{stem}-{index}")), AtomicU64::new(0)));
    for (topic, _) in &counters {
        log.ensure_topic(topic, &TopicSpec { partitions: Some(PARTITIONS), ..TopicSpec::default() }).await.unwrap();
    }
    let headway = async || {
        let goal = counters.iter().map(|(_, reached)| reached.load(Ordering::SeqCst)).max().unwrap() + 5;
        eventually("commits", async || counters.iter().all(|(_, reached)| reached.load(Ordering::SeqCst) > goal)).await;
    };
    let stop = AtomicBool::new(false);
    let kill = async {
        headway().await;
        brokers[offsets.leader() as usize - 1].process().stop(libc::SIGKILL).await;
        let killed = std::time::Instant::now();
        headway().await;
        eprintln!("all were writing again after {:?}", killed.elapsed());
        stop.store(true, Ordering::SeqCst);
    };
    tokio::join!(kill, join_all(counters.iter().map(|(topic, reached)| count(log, topic, reached, &stop))));

    for (topic, reached) in &counters {
        let expected = Vec::from_iter((1..=reached.load(Ordering::SeqCst)).map(|number| number.to_string())).join(" ");
        let all = read_all(log, topic).await;
        for partition in 0..PARTITIONS as i32 {
            let records = Vec::from_iter(all.iter().filter(|record| record.partition == partition).cloned());
            assert_eq!(words(&records), expected);
        }
    }
}
