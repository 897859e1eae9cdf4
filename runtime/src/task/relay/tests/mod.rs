//! Relays between connectors in memory, run by a real worker on the embedded log.

mod configs;
mod deduplication;
mod fakes;
mod outboxes;
mod queues;

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use lockgate_connector::Config;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::EmbeddedWorker;
use fakes::{Shared, World};

struct Rig {
    worker: EmbeddedWorker,
    /// Of its connector and its world.
    name: String,
    world: Shared,
    _folder: TempDir,
}

/// A source of `class` that relays to the brokers of these names.
fn relay(class: &str, names: &str, more: &[(&str, &str)]) -> Config {
    let brokers = names.split(',').map(|name| (format!("relay.{name}.connector.class"), "Broker".to_owned()));
    let own = [("connector.class", class), ("relay", names), ("errors.retry.delay.max.ms", "100")];
    let own = own.iter().chain(more).map(|(option, value)| (option.to_string(), value.to_string()));
    brokers.filter(|_| !names.is_empty()).chain(own).collect()
}

fn all_but(count: usize, left_out: &[usize]) -> Vec<usize> {
    (0..count).filter(|number| !left_out.contains(number)).collect()
}

impl Rig {
    async fn new(messages: usize) -> Self {
        let (folder, name) = (tempfile::tempdir().unwrap(), uuid::Uuid::new_v4().to_string());
        let settings = [("data.dir", folder.path().to_str().unwrap()), ("task.buffer.bytes", "1048576")];
        let worker = EmbeddedWorker::start(settings, fakes::plugins()).await.unwrap();
        let world = Shared::named(&name);
        world.lock().messages = messages;
        Self { worker, name, world, _folder: folder }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    async fn put(&self, config: Config) {
        self.worker.put_connector(&self.name, config).await.unwrap();
    }

    /// Gives the first task's status once `holds`.
    async fn until(&self, holds: impl Fn(&mut World, &Json) -> bool) -> Json {
        self.until_of(&self.name, holds).await
    }

    async fn until_of(&self, connector: &str, holds: impl Fn(&mut World, &Json) -> bool) -> Json {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let task = self.worker.tasks(connector).await.into_iter().next().unwrap_or_default();
            if holds(&mut self.world(), &task) {
                return task;
            }
            assert!(Instant::now() < deadline, "{task:#}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    async fn until_acknowledged(&self, reader: &str, count: usize) -> Json {
        self.until(|world, _| world.reader(reader).acknowledged.len() == count).await;
        self.until(|_, _| true).await
    }

    async fn trace(&self) -> String {
        self.until(|_, task| task["state"] == "FAILED").await["trace"].as_str().unwrap().to_owned()
    }

    async fn topics(&self) -> Vec<String> {
        self.worker.worker.services.log.topics().await.unwrap().into_keys().collect()
    }
}
