//! The webhook sink, and programs that post and pull.

pub mod endpoint;
mod posting;
mod pulling;
mod webhook;

use lockgate_tests::{LogKind, Rest, Worker, WorkerOptions};
use serde_json::{Value, json};

async fn worker_with(properties: &[(&str, &str)]) -> Worker {
    Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..WorkerOptions::default() }).await
}

async fn post(worker: &Rest, topic: &str, messages: impl IntoIterator<Item = Value>) {
    worker.post(&format!("/topics/{topic}/batch"), json!({"messages": Value::from_iter(messages)})).await.expect(200);
}

fn texts<T: ToString>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Value> {
    values.into_iter().map(|value| json!({"value": value.to_string()}))
}

fn values(pulled: &Value) -> Vec<&str> {
    pulled["messages"].as_array().unwrap().iter().map(|message| message["value"].as_str().unwrap()).collect()
}

/// The route of a consumer.
struct Consumer(String);

impl Consumer {
    async fn new(worker: &Rest, topic: &str, name: &str) -> Self {
        let route = format!("/topics/{topic}/consumers/{name}");
        worker.put(&route, Value::Null).await.expect(201);
        Self(route)
    }

    async fn pull(&self, worker: &Rest, query: &str) -> Value {
        worker.post(&format!("{}/pull?{query}", self.0), Value::Null).await.expect(200)
    }

    /// Of a pull, or of one of its messages.
    async fn ack(&self, worker: &Rest, pulled: &Value) {
        worker.post(&format!("{}/ack", self.0), json!({"receipt": pulled["receipt"]})).await.expect(204);
    }

    /// Acknowledges and gives all that waits.
    async fn drain(&self, worker: &Rest) -> Vec<Value> {
        let mut messages = Vec::new();
        loop {
            let pulled = self.pull(worker, "max=1000").await;
            if pulled["receipt"].is_null() {
                return messages;
            }
            self.ack(worker, &pulled).await;
            messages.extend_from_slice(pulled["messages"].as_array().unwrap());
        }
    }
}
