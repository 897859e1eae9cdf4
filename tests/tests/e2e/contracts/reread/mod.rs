//! Re-reads on request: backfills, the way back from a lost position, rewrites, raw topics and signals.

mod mongo;
mod raw;
mod rewrites;
mod versions;

use lockgate_tests::Worker;
use serde_json::{Value, json};

use super::shop::*;

const REREADS: &str = "/connectors/source/rereads";

fn backfill_path(contract: &str, version: u32) -> String {
    format!("/contracts/{contract}/versions/{version}/backfill")
}

async fn backfill_status(worker: &Worker, contract: &str, version: u32) -> Value {
    worker.get(&backfill_path(contract, version)).await.expect(200)
}

async fn rereads(worker: &Worker) -> Vec<Value> {
    worker.get(REREADS).await.expect(200)["rereads"].as_array().unwrap().clone()
}

/// Waits until the latest raw re-read is in `state`.
async fn wait_for_reread(worker: &Worker, state: &str) -> Value {
    let latest = async || match rereads(worker).await.pop() {
        Some(read) if read["state"] == state => Ok(read),
        other => Err(json!(other)),
    };
    worker.eventually(&format!("a re-read to be {state}"), latest).await
}

async fn warnings(worker: &Worker) -> String {
    worker.status(SOURCE).await["tasks"][0]["warnings"].to_string()
}

async fn wait_for_warning(worker: &Worker, part: &str) {
    let has_it = async || Some(warnings(worker).await).filter(|warnings| warnings.contains(part));
    worker.eventually(&format!("a warning of `{part}`"), has_it).await;
}

/// The keys' `id`s, of the Debezium records that a re-read wrote.
async fn reread_ids(worker: &Worker, topic: &str) -> Vec<String> {
    let mut records = worker.tail(topic).await;
    records.retain(|record| record["value"]["op"] == "r" && record["value"]["source"]["snapshot"] == "incremental");
    records.iter().map(|record| record["key"]["id"].to_string().replace('"', "")).collect()
}
