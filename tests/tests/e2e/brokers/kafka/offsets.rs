//! Positions: shared among tasks, changed by an operator, and lost.

use lockgate_tests::{LogKind, Reply, Worker, on_both_logs};
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::{Offset, TopicPartitionList};

use super::*;

async fn set_offset(worker: &Worker, offset: Value) -> Reply {
    worker.stop_connector("source").await;
    let offsets = json!({"offsets": [{"partition": {"source": "kafka"}, "offset": offset}]});
    worker.patch("/connectors/source/offsets", offsets).await
}

async fn delete_before(kafka: &Kafka, topic: &str, offset: i64) {
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    kafka.admin().delete_records(&before, &AdminOptions::new()).await.unwrap();
}

on_both_logs!(new_topics_partitions_and_task_counts_lose_and_repeat_nothing);
async fn new_topics_partitions_and_task_counts_lose_and_repeat_nothing(log: LogKind) {
    let ((kafka, topic), worker) = (new_topic(4).await, Worker::start(log).await);
    let (second, copy) = (format!("{topic}.second"), unique("copy"));
    let config = |tasks: u32| {
        source(&kafka, json!({"topics.regex": format!("{topic}(\\..*)?"), "topic": copy, "tasks.max": tasks}))
    };
    let all_arrive = async |count: u32| {
        let records = worker.wait_for_records(&copy, count as usize).await;
        let mut numbers: Vec<u32> =
            records.iter().map(|it| it["value"].to_string().trim_matches('"').parse().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..count));
    };
    for (round, tasks) in (0..).zip([1, 3, 2]) {
        worker.put_connector("source", config(tasks)).await.success();
        produce(&kafka, &topic, round * 50..round * 50 + 50).await;
        all_arrive(round * 50 + 50).await;
    }
    kafka.admin().create_partitions([&NewPartitions::new(&topic, 6)], &AdminOptions::new()).await.unwrap();
    kafka.create_topic(&second, 1, &[]).await;
    produce(&kafka, &topic, 150..200).await;
    produce(&kafka, &second, 200..250).await;
    all_arrive(250).await;

    // Both tasks have come to know this position by the time that it is moved back.
    worker.put_connector("source", config(3)).await.success();
    let shown = worker.get("/connectors/source/offsets").await.success();
    assert_eq!(shown["offsets"][0]["offset"][format!("{second}:0")], 50, "{shown}");
    set_offset(&worker, json!({format!("{second}:0"): 45})).await.success();
    worker.resume_connector("source").await;
    assert_eq!(worker.wait_for_records(&copy, 255).await.len(), 255);
}

#[tokio::test]
async fn a_lost_position_and_a_new_topic_of_the_same_name_stop_it_with_the_way_out() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    produce(&kafka, &topic, 0..5).await;
    worker.create("source", source(&kafka, json!({"topics": topic}))).await;
    worker.wait_for_records(&topic, 5).await;
    worker.stop_connector("source").await;
    produce(&kafka, &topic, 5..10).await;
    delete_before(&kafka, &topic, 8).await;
    worker.resume_connector("source").await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("deleted before they were read") && trace.contains(&format!("{topic}:0")), "{trace}");
    assert!(set_offset(&worker, json!({format!("{topic}:0"): 6})).await.refusal(400).contains("from 8 to 10"));
    set_offset(&worker, json!({format!("{topic}:0"): "start"})).await.success();
    worker.resume_connector("source").await;
    worker.wait_for_records(&topic, 7).await;

    kafka.admin().delete_topics(&[&topic], &AdminOptions::new()).await.unwrap();
    worker.eventually("the deletion", async || !kafka.topics().await.contains(&topic)).await;
    kafka.create_topic(&topic, 1, &[]).await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("made anew") && trace.contains("PATCH"), "{trace}");
    produce(&kafka, &topic, 0..20).await;
    set_offset(&worker, json!({&topic: "end"})).await.success();
    worker.resume_connector("source").await;
    produce(&kafka, &topic, 20..21).await;
    assert_eq!(worker.wait_for_records(&topic, 8).await.len(), 8);
}

#[tokio::test]
async fn what_is_deleted_under_a_running_source_is_no_silent_gap() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    produce(&kafka, &topic, 0..5).await;
    worker.create("source", source(&kafka, json!({"topics.regex": topic}))).await;
    worker.wait_for_records(&topic, 5).await;
    worker.process().signal(libc::SIGSTOP);
    // A fetch that is under way can still bring the first of these.
    for start in [5, 10, 15] {
        produce(&kafka, &topic, start..start + 5).await;
    }
    delete_before(&kafka, &topic, 18).await;
    worker.process().signal(libc::SIGCONT);
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("deleted before they were read"), "{trace}");
    let read = worker.tail(&topic).await.len();
    assert!(read <= 15, "{read}");

    kafka.admin().delete_topics(&[&topic], &AdminOptions::new()).await.unwrap();
    worker.eventually("the deletion", async || !kafka.topics().await.contains(&topic)).await;
    worker.stop_connector("source").await;
    worker.resume_connector("source").await;
    let warns = async || worker.status("source").await.to_string().contains("records may be missed");
    worker.eventually("a warning", warns).await;
    set_offset(&worker, json!({&topic: null})).await.success();
    worker.resume_connector("source").await;
    kafka.create_topic(&topic, 1, &[]).await;
    produce(&kafka, &topic, 100..101).await;
    assert_eq!(worker.wait_for_records(&topic, read + 1).await.len(), read + 1);
}
