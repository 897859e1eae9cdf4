//! The story of `examples/rabbitmq-migration`, while producers never stop.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use lapin::{BasicProperties, ExchangeKind};
use lockgate_tests::{RabbitMq, RabbitMqOptions, Vhost, Worker, amend, repository};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{QUORUM, bridge, texts, wait_for_consumers, wait_for_count};

/// Each as its exchange and its routing key.
const STREAMS: [(&str, &str); 4] = [("events", "user.created"), ("", "orders"), ("", "invoices"), ("", "emails")];
const ROUND: usize = 10;
const PAUSE: Duration = Duration::from_millis(50);

/// An application that consumes one queue, and connects again until it is stopped.
struct Application {
    received: Arc<Mutex<HashSet<String>>>,
    task: JoinHandle<()>,
}

impl Application {
    fn start(vhost: &Vhost, queue: &'static str) -> Self {
        let received = Arc::<Mutex<HashSet<_>>>::default();
        let (vhost, noted) = (vhost.clone(), received.clone());
        let task = tokio::spawn(async move {
            loop {
                let _ = Self::consume(&vhost, queue, &noted).await;
                sleep(PAUSE).await;
            }
        });
        Self { received, task }
    }

    async fn consume(vhost: &Vhost, queue: &str, noted: &Mutex<HashSet<String>>) -> lapin::Result<()> {
        let channel = vhost.try_channel().await?;
        let mut consumer =
            channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
        while let Some(delivery) = consumer.next().await.transpose()? {
            noted.lock().unwrap().insert(String::from_utf8_lossy(&delivery.data).into_owned());
            delivery.ack(Default::default()).await?;
        }
        Ok(())
    }

    fn received(&self) -> HashSet<String> {
        self.received.lock().unwrap().clone()
    }

    async fn wait_for_more(&self, worker: &Worker) {
        let before = self.received().len();
        worker.eventually("messages to flow", async || self.received().len() > before + ROUND).await;
    }
}

async fn apply(worker: &Worker, file: &str, old: &Vhost, new: &Vhost) {
    let text = fs::read_to_string(repository().join("examples/rabbitmq-migration").join(file)).unwrap();
    let mut example: Value = serde_json::from_str(&text).unwrap();
    example["config"] = amend(example["config"].take(), json!({"uri": old.uri(), "relay.new.uri": new.uri()}));
    worker.write_file(file, &example.to_string());
    worker.cli(&["apply", file]).await.success();
}

async fn subscribe(vhost: &Vhost) -> Application {
    vhost.declare("welcome").await;
    vhost.bind("welcome", "events", "user.*").await;
    Application::start(vhost, "welcome")
}

#[tokio::test]
async fn a_shop_leaves_its_broker_under_load() {
    let ((mut worker, old, _), broker) = tokio::join!(bridge(), RabbitMq::start(RabbitMqOptions::default()));
    let new = broker.vhost_named("shop").await;
    for vhost in [&old, &new] {
        tokio::join!(vhost.declare_exchange("events", ExchangeKind::Topic), vhost.declare_with("orders", &[QUORUM]));
    }
    tokio::join!(old.declare("invoices"), old.declare("emails"));
    let (old_welcome, old_orders) = (subscribe(&old).await, Application::start(&old, "orders"));

    let (sent, has_moved, has_ended) = (Cell::new(0), Cell::new(false), Cell::new(false));
    let produce = async {
        while !has_ended.get() {
            let (vhost, emails) = if has_moved.get() { (&new, "mail.outgoing") } else { (&old, "emails") };
            for (exchange, key) in STREAMS {
                let bodies = texts(sent.get()..sent.get() + ROUND);
                let messages = bodies.into_iter().map(|body| (body, BasicProperties::default()));
                vhost.try_publish(exchange, if key == "emails" { emails } else { key }, messages).await.unwrap();
            }
            sent.set(sent.get() + ROUND);
            sleep(2 * PAUSE).await;
        }
    };
    let migrate = async {
        apply(&worker, "1-copy-events.json", &old, &new).await;
        apply(&worker, "2-share-orders.json", &old, &new).await;
        wait_for_consumers(&worker, &old, "events.to-new", 1).await;

        let (new_welcome, new_orders) = (subscribe(&new).await, Application::start(&new, "orders"));
        new_welcome.wait_for_more(&worker).await;
        let first_copy = new_welcome.received().iter().map(|body| body.parse::<usize>().unwrap()).min().unwrap();
        worker.eventually("an overlap", async || old_welcome.received().len() > first_copy).await;
        old_welcome.task.abort();

        old_orders.wait_for_more(&worker).await;
        assert_eq!(new_orders.received().len(), 0, "orders were taken from under the old consumer");
        old_orders.task.abort();
        new_orders.wait_for_more(&worker).await;

        apply(&worker, "3-move-the-rest.json", &old, &new).await;
        for queue in ["invoices", "mail.outgoing"] {
            let has_begun = async || new.try_inspect(queue).await.is_ok_and(|queue| queue.message_count() > 0);
            worker.eventually("the new queues to fill", has_begun).await;
        }
        worker.restart().await;
        new_orders.wait_for_more(&worker).await;
        // A broker that is killed forgets a quorum queue that it has only just made.
        broker.stop().await;
        broker.start_again().await;
        new_orders.wait_for_more(&worker).await;

        has_moved.set(true);
        let moved_at = sent.get();
        worker.eventually("the producers to move", async || sent.get() > moved_at + ROUND).await;
        for queue in ["events.to-new", "orders", "invoices", "emails"] {
            wait_for_count(&worker, &old, queue, 0).await;
        }
        for connector in ["copy-events", "share-orders", "move-the-rest"] {
            worker.delete(&format!("/connectors/{connector}")).await.success();
        }
        has_ended.set(true);
        (new_welcome, new_orders)
    };
    let ((), (new_welcome, new_orders)) = tokio::join!(produce, migrate);

    let all: HashSet<_> = texts(0..sent.get()).into_iter().collect();
    for (queue, before, after) in [("welcome", old_welcome, new_welcome), ("orders", old_orders, new_orders)] {
        wait_for_count(&worker, &new, queue, 0).await;
        assert_eq!(&all - &(&before.received() | &after.received()), HashSet::new(), "lost from {queue}");
    }
    for queue in ["invoices", "mail.outgoing"] {
        // The broker refuses this unless the queue is of that type.
        new.declare_with(queue, &[QUORUM]).await;
        assert_eq!(&all - &new.drain_text(queue).await.into_iter().collect(), HashSet::new(), "lost from {queue}");
    }
}
