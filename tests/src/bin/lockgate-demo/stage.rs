//! The servers that the story plays on, and the commands that it shows as it runs them.

use std::fs;

use lockgate_tests::{Database, LogKind, Postgres, PostgresOptions, Worker, repository};
use serde_json::{Value, json};

use crate::application::SHOWN_CUSTOMER;

pub struct Stage {
    pub worker: Worker,
    pub shop: Database,
    pub billing: Database,
    pub crm: Database,
}

impl Stage {
    /// The worker's folder gets the example's contracts and connectors.
    pub async fn start() -> Stage {
        let postgres = Postgres::start(PostgresOptions::default()).await;
        let (shop, billing, crm) = (postgres.database().await, postgres.database().await, postgres.database().await);
        let stage = Stage { worker: Worker::start(LogKind::Embedded).await, shop, billing, crm };
        for file in fs::read_dir(repository().join("examples/contracts")).expect("the example's contracts") {
            let name = format!("contracts/{}", file.expect("a file").file_name().display());
            stage.worker.write_file(&name, &example(&name));
        }
        stage.copy_connector("connectors/shop.json", &stage.shop.source_config(json!({})));
        stage.copy_connector("connectors/billing.json", &stage.billing.bare_sink_config(json!({})));
        stage.copy_connector("connectors/crm.json", &stage.crm.bare_sink_config(json!({})));
        stage
    }

    /// Takes the connection details, and nothing else, from `reachable`.
    fn copy_connector(&self, name: &str, reachable: &Value) {
        let mut connector: Value = serde_json::from_str(&example(name)).expect("a connector in JSON");
        for (option, value) in connector["config"].as_object_mut().expect("a config") {
            if option.starts_with("database.") || option.starts_with("connection.") {
                value.clone_from(&reachable[option]);
            }
        }
        self.worker.write_file(name, &connector.to_string());
    }

    pub async fn lockgate(&self, arguments: &str) {
        show(&format!("$ lockgate {arguments}"));
        show(&self.worker.cli(&arguments.split(' ').collect::<Vec<_>>()).await.success());
    }

    pub async fn migrate(&self, script: &str) {
        let sql = example(script);
        show(&sql);
        self.shop.execute(&sql).await;
    }

    /// Shows the same customer in the table and on each topic, once the topics have caught up.
    pub async fn show_customer(&self, topics: &[&str]) {
        let row = format!("select row_to_json(c)::text from customers c where id = {SHOWN_CUSTOMER}");
        let mut row: Value = serde_json::from_str(&self.shop.value(&row).await).expect("a row in JSON");
        row["password_hash"] = json!("…");
        println!();
        show(&format!("{:<14}{row}", "the table"));
        let newest = self.shop.value("select max(id) from customers").await.parse().expect("an id");
        for topic in topics {
            let records = self.records_through(topic, newest).await;
            let record = records.iter().rfind(|record| record["key"]["id"] == SHOWN_CUSTOMER).expect("the customer");
            show(&format!("{topic:<14}{}", record["value"]));
        }
    }

    /// All of a topic, once it has the sign-up of this customer or a later one.
    pub async fn records_through(&self, topic: &str, customer: i64) -> Vec<Value> {
        let read = async || {
            let records = self.worker.try_tail(topic).await.ok()?;
            records.iter().any(|record| record["key"]["id"].as_i64() >= Some(customer)).then_some(records)
        };
        self.worker.eventually(&format!("customer {customer} in {topic}"), read).await
    }
}

pub fn example(name: &str) -> String {
    let path = repository().join("examples").join(name);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

pub fn say(text: &str) {
    println!("\n{text}\n");
}

pub fn show(text: &str) {
    for line in text.lines() {
        println!("{}", format!("    {line}").trim_end());
    }
}
