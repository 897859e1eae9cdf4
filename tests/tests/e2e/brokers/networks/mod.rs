//! Links between sites, each a virtual host of one RabbitMQ, and de-duplication.

mod deduplication;
mod layouts;
mod queues;

use lockgate_tests::{Vhost, Worker};

/// The sum of some figures over all of a worker's tasks, and their ways back.
async fn total(worker: &Worker, figures: &[&str]) -> u64 {
    let connectors = worker.get("/connectors?expand=status").await.expect(200);
    let tasks = connectors.as_object().unwrap().values().flat_map(|it| it["status"]["tasks"].as_array().unwrap());
    let ways = tasks.flat_map(|task| [task, &task["back"]]);
    ways.flat_map(|way| figures.iter().filter_map(|figure| way[figure].as_u64())).sum()
}

async fn wait_for_total(worker: &Worker, figures: &[&str], wanted: u64) {
    worker
        .eventually(&format!("{wanted} of {figures:?}"), async || match total(worker, figures).await {
            reached if reached == wanted => Ok(()),
            other => Err(other),
        })
        .await;
}

async fn wait_for_consumers(worker: &Worker, vhost: &Vhost, queue: &str, count: u32) {
    worker
        .eventually(queue, async || vhost.try_inspect(queue).await.is_ok_and(|it| it.consumer_count() == count))
        .await;
}
