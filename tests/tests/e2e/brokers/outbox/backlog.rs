//! What a backlog and a history cost. `LOCKGATE_OUTBOX_BACKLOG` sets another size for both, such as 1000000.

use lockgate_tests::{LogKind, Outbox, OutboxKind, Worker, WorkerOptions, eventually, on_both_outboxes};
use mongodb::bson::doc;
use serde_json::json;

use super::{NAME, keyed, own_log, relay, unreachable};

on_both_outboxes!(it_costs_linear_work_and_flat_memory_and_slows_no_later_event);

const BACKLOG_BYTES: u64 = 100 << 20;
const BUFFER_BYTES: &str = "4194304";
const LATER_EVENTS: u64 = 20;

async fn fill(outbox: &Outbox, count: u64, status: &str, has: &[&str], padding: u64) {
    match outbox {
        Outbox::Postgres(database) => {
            let insert = format!(
                "INSERT INTO outbox (topic, key, body, status, processed_brokers)
                SELECT 'events', n % 1000, to_jsonb(repeat('x', {padding})), '{status}', '{{{}}}'
                FROM generate_series(1, {count}) n",
                has.join(",")
            );
            database.execute(&insert).await;
        }
        Outbox::Mongo(database) => {
            let event = doc! {
                "topic": "events",
                "key": {"$mod": ["$n", 1000]},
                "event": {"body": "x".repeat(padding as usize)},
                "notification": {"status": status, "processedBrokers": has},
            };
            let stages = [
                doc! {"$documents": [{"n": {"$range": [0, count as i32]}}]},
                doc! {"$unwind": "$n"},
                doc! {"$replaceWith": event},
                doc! {"$merge": {"into": "outbox", "whenMatched": "fail"}},
            ];
            database.aggregate(stages).await.unwrap();
        }
    }
}

/// How many rows or documents the server has read. It is exact only while no connector runs.
async fn work_done(outbox: &Outbox) -> u64 {
    match outbox {
        Outbox::Postgres(database) => {
            // A session hands in its figures as it ends.
            let has_left = async || database.count("pg_stat_activity WHERE application_name = 'lockgate'").await == 0;
            eventually("the relay's sessions to end", has_left).await;
            let read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'outbox'";
            database.value(read).await.parse().unwrap()
        }
        Outbox::Mongo(database) => {
            // The lease is given up after the last write.
            let (leases, held) =
                (database.documents("lockgate_outbox_leases"), doc! {"$expr": {"$gt": ["$until", "$$NOW"]}});
            eventually("the relay to end", async || leases.count_documents(held.clone()).await.unwrap() == 0).await;
            let status = json!(database.run_command(doc! {"serverStatus": 1}).await.unwrap());
            let executor = &status["metrics"]["queryExecutor"];
            executor["scanned"].as_u64().max(executor["scannedObjects"].as_u64()).unwrap()
        }
    }
}

async fn it_costs_linear_work_and_flat_memory_and_slows_no_later_event(kind: OutboxKind) {
    let size = std::env::var("LOCKGATE_OUTBOX_BACKLOG").map_or(10_000, |size| size.parse().unwrap());
    let options = WorkerOptions { properties: &[("task.buffer.bytes", BUFFER_BYTES)], ..WorkerOptions::default() };
    let (outbox, worker) = tokio::join!(Outbox::alone(kind), Worker::start_with(LogKind::Embedded, options));
    // The test's own queries would count as work, so it asks the worker. A task's counts start at 0.
    let until_delivered = async |count: u64| {
        let so_far = async || worker.status(NAME).await["tasks"][0]["destinations"][0]["delivered"].as_u64();
        while let before = so_far().await
            && before < Some(count)
        {
            worker.eventually("progress", async || so_far().await > before).await;
        }
    };
    worker.create(NAME, relay(&outbox, &[("log", own_log()), ("down", unreachable())], json!({}))).await;
    outbox.insert(keyed(0..1)).await;
    until_delivered(1).await;
    worker.stop_connector(NAME).await;
    fill(&outbox, size, "SENT", &["log", "down"], 0).await;
    fill(&outbox, size, "PENDING", &[], BACKLOG_BYTES / size).await;

    let (memory, before) = (worker.process().peak_memory(), work_done(&outbox).await);
    worker.resume_connector(NAME).await;
    until_delivered(size).await;
    worker.stop_connector(NAME).await;
    let (growth, after) = (worker.process().peak_memory() - memory, work_done(&outbox).await);

    // Now each has both the history and the other destination's backlog before it.
    worker.resume_connector(NAME).await;
    for number in 1..=LATER_EVENTS {
        outbox.insert(keyed(number..number + 1)).await;
        until_delivered(number).await;
    }
    worker.stop_connector(NAME).await;
    let (of_backlog, of_later) = (after - before, work_done(&outbox).await - after);
    println!("{size} events: {of_backlog} reads, {growth} more bytes of memory, then {of_later} reads");
    assert!((size..20 * size).contains(&of_backlog), "{of_backlog} reads");
    assert!(growth < BACKLOG_BYTES * 2 / 3, "{growth} bytes");
    // In MongoDB, a task reads the unfinished events as it starts, and now and then.
    assert!(of_later < if kind == OutboxKind::Mongo { LATER_EVENTS * size / 2 } else { size }, "{of_later} reads");
    assert_eq!(outbox.count_pending_at("log").await, 1 + size + LATER_EVENTS);
}
