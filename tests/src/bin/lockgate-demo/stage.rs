//! The worker that a story plays on, and the commands that it shows as it runs them.

use std::fs;
use std::path::PathBuf;

use lockgate_tests::{LogKind, Worker, repository};
use serde_json::Value;

use crate::application::{Application, Shop, WRITES_A_STAGE};

pub struct Stage {
    pub worker: Worker,
    examples: PathBuf,
}

impl Stage {
    /// The worker's folder gets the contracts of `examples/<story>`, and each connector with its connection details,
    /// and nothing else, from the config beside its name.
    pub async fn start(story: &str, connectors: [(&str, Value); 3]) -> Stage {
        let examples = repository().join("examples").join(story);
        let stage = Stage { worker: Worker::start(LogKind::Embedded).await, examples };
        for file in fs::read_dir(stage.examples.join("contracts")).expect("the example's contracts") {
            let name = format!("contracts/{}", file.expect("a file").file_name().display());
            stage.worker.write_file(&name, &stage.example(&name));
        }
        for (name, reachable) in connectors {
            let file = format!("connectors/{name}.json");
            let mut connector: Value = serde_json::from_str(&stage.example(&file)).expect("a connector in JSON");
            for (option, value) in connector["config"].as_object_mut().expect("a config") {
                if option.starts_with("database.") || option.contains("connection.") {
                    value.clone_from(&reachable[option]);
                }
            }
            stage.worker.write_file(&file, &connector.to_string());
        }
        stage
    }

    pub fn example(&self, name: &str) -> String {
        let path = self.examples.join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    pub async fn lockgate(&self, arguments: &str) {
        show(&format!("$ lockgate {arguments}"));
        show(&self.worker.cli(&arguments.split(' ').collect::<Vec<_>>()).await.success());
    }

    /// Applies a version of `customers` with these connectors, and waits until it is filled.
    pub async fn publish(&self, version: u32, connectors: &[&str]) {
        let connectors: String = connectors.iter().map(|name| format!(" connectors/{name}.json")).collect();
        self.lockgate(&format!("apply contracts/customers.v{version}.yaml{connectors}")).await;
        self.worker.wait_for_contract("customers", version, "active").await;
    }

    /// Moves billing to v3 and ends v2, showing what is refused on the way. Then stops the application.
    pub async fn finale<S: Shop>(&self, application: Application<S>) -> S {
        say("6. Billing is ready for the new shape. It is cut over under live writes, and v2 is retired.");
        application.work(WRITES_A_STAGE).await;
        self.lockgate("contract deprecate customers@2").await;
        self.refused("contract retire customers@2").await;
        self.lockgate("contract cutover customers --reader billing --from 2 --to 3").await;
        self.refused("apply connectors/billing.json").await;
        self.lockgate("contract retire customers@2").await;
        application.work(WRITES_A_STAGE).await;
        self.lockgate("contract show customers").await;

        let shop = application.stop().await;
        say(&format!("7. The application stops, after {} writes. Is everything where it should be?", shop.writes()));
        shop
    }

    async fn refused(&self, arguments: &str) {
        show(&format!("$ lockgate {arguments}"));
        let output = self.worker.cli(&arguments.split(' ').collect::<Vec<_>>()).await;
        assert!(!output.status.success(), "`{arguments}` was not refused");
        show(&output.stderr);
    }

    /// Shows a customer as it is stored, and on each topic once that has a record of the `newest` customer.
    pub async fn show_customer(&self, stored: (&str, &str), id: &Value, newest: &Value, topics: &[&str]) {
        println!();
        show(&format!("{:<16}{}", stored.0, stored.1));
        for topic in topics {
            let records = self.records_through(topic, newest).await;
            let record = records.iter().rfind(|record| is_about(record, id)).expect("the customer");
            show(&format!("{topic:<16}{}", record["value"]));
        }
    }

    /// All of a topic, once it has a record of this customer.
    pub async fn records_through(&self, topic: &str, customer: &Value) -> Vec<Value> {
        let read = async || {
            let records = self.worker.try_tail(topic).await.ok()?;
            records.iter().any(|record| is_about(record, customer)).then_some(records)
        };
        self.worker.eventually(&format!("customer {customer} in {topic}"), read).await
    }
}

pub fn is_about(record: &Value, customer: &Value) -> bool {
    record["key"].as_object().is_some_and(|key| key.values().eq([customer]))
}

pub fn say(text: &str) {
    println!("\n{text}\n");
}

pub fn show(text: &str) {
    for line in text.lines() {
        println!("{}", format!("    {line}").trim_end());
    }
}
