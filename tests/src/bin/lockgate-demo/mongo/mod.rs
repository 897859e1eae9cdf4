//! The MongoDB story: `address` becomes `addresses`, and `balance` goes from double to Decimal128.

mod shop;

use std::fmt::Display;

use lockgate_tests::{Database, Mongo, MongoOptions, Postgres, PostgresOptions};
use mongodb::Collection;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Document, doc};
use serde_json::{Value, json};

use self::shop::{DocumentShop, all, id_of, promised};
use crate::application::{Application, Shop, WRITES_A_STAGE};
use crate::stage::{Stage, say, show};
use crate::verdict::{Finding, equals_the_source, v2_has_ended, v2_never_noticed};

const MIGRATION: [&str; 2] = ["commands/1-wrap-addresses.json", "commands/2-make-money-exact.json"];

struct Story {
    stage: Stage,
    shop: mongodb::Database,
    customers: Collection<Document>,
    billing: Database,
    crm: Collection<Document>,
    _server: Mongo,
}

pub async fn tell() -> Vec<Finding> {
    println!("MONGODB: reshaping documents\n");
    println!(
        "Starting MongoDB, Postgres and `lockgate run` on loopback. The files named below are in examples/mongodb/."
    );
    let story = Story::start().await;
    let application = Application::start(DocumentShop::open(story.customers.clone()).await);

    story.publish_v2(&application).await;
    story.begin_the_migration(&application).await;
    story.publish_v3(&application).await;
    story.finish_the_migration(&application).await;

    let mut findings = story.findings_on_v2(&application).await;
    let shop = story.stage.finale(application).await;
    findings.extend(story.findings_on_v3(&shop).await);
    findings
}

impl Story {
    async fn start() -> Story {
        let (server, postgres) =
            tokio::join!(Mongo::start(MongoOptions::default()), Postgres::start(PostgresOptions::default()));
        let (client, billing) = (server.client(), postgres.database().await);
        let connectors = [
            ("shop", json!({"mongodb.connection.string": server.uri()})),
            ("billing", billing.bare_sink_config(json!({}))),
            ("crm", json!({"connection.uri": server.uri()})),
        ];
        let (stage, shop) = (Stage::start("mongodb", connectors).await, client.database("shop"));
        let (customers, crm) = (shop.collection("customers"), client.database("crm").collection("customers_v3"));
        let story = Story { stage, shop, customers, billing, crm, _server: server };
        story.run("commands/shop.json").await;
        story
    }

    async fn publish_v2(&self, application: &Application<DocumentShop>) {
        say(
            "1. A shop's application inserts, updates and deletes customers, and will not pause for what follows.\n   \
             Billing keeps a copy in a Postgres table. It reads the contract customers.v2, not the collection.",
        );
        self.stage.publish(2, &["shop", "billing"]).await;
        self.show_customer(application, 0, &["customers.v2"]).await;
    }

    async fn begin_the_migration(&self, application: &Application<DocumentShop>) {
        say(
            "2. The shop wants several addresses, and exact money. It deploys code that writes an `addresses` array\n   \
             and Decimal128, and migrates a first batch of the older documents.",
        );
        application.shop().await.writes_new_shape = true;
        application.work(WRITES_A_STAGE).await;
        for command in MIGRATION {
            show(&self.stage.example(command));
            self.run(command).await;
        }

        say("3. Old, new and half-migrated documents now sit side by side. v2 reads as it did before.");
        self.show_shapes().await;
        self.show_customer(application, 0, &["customers.v2"]).await;
    }

    async fn publish_v3(&self, application: &Application<DocumentShop>) {
        say(
            "4. A new CRM wants the new shape now, in a MongoDB collection of its own, so v3 appears. The running\n   \
             source backfills it, also from documents that the migration has not reached, and publishes both.",
        );
        self.stage.publish(3, &["crm"]).await;
        application.work(WRITES_A_STAGE).await;
        self.show_customer(application, 1, &["customers.v2", "customers.v3"]).await;
    }

    async fn finish_the_migration(&self, application: &Application<DocumentShop>) {
        say("5. The migration runs to its end, batch by batch. Neither version changes.");
        let old = doc! {"$or": [{"address": {"$exists": true}}, {"balance": {"$type": "double"}}]};
        while self.count(old.clone()).await > 0 {
            for command in MIGRATION {
                self.run(command).await;
                application.work(WRITES_A_STAGE / 5).await;
            }
        }
        self.show_shapes().await;
        self.show_customer(application, 1, &["customers.v2", "customers.v3"]).await;
        println!();
        self.stage.lockgate("status").await;
    }

    async fn run(&self, file: &str) {
        let command: Document = serde_json::from_str(&self.stage.example(file)).expect("a command in JSON");
        self.shop.run_command(command).await.unwrap_or_else(|error| panic!("{file}: {error}"));
    }

    async fn count(&self, filter: Document) -> u64 {
        self.customers.count_documents(filter).await.expect("a count")
    }

    async fn show_shapes(&self) {
        for field in ["address", "addresses"] {
            for money in ["double", "decimal"] {
                let count = self.count(doc! {field: {"$exists": true}, "balance": {"$type": money}}).await;
                show(&format!("{count:>5} with {field} and a {money}"));
            }
        }
    }

    /// `which` of those that are left alone.
    async fn show_customer(&self, application: &Application<DocumentShop>, which: usize, topics: &[&str]) {
        let id = application.shop().await.shown[which];
        let mut customer = self.customers.find_one(doc! {"_id": id}).await.expect("a read").expect("the customer");
        customer.insert("passwordHash", "…");
        application.work(WRITES_A_STAGE / 5).await;
        let newest = key(application.shop().await.newest_customer);
        let stored = Bson::from(customer).to_string();
        self.stage.show_customer(("the collection", &stored), &key(id), &newest, topics).await;
    }

    /// The application waits meanwhile, so that its last write is known.
    async fn findings_on_v2(&self, application: &Application<DocumentShop>) -> Vec<Finding> {
        let mut shop = application.shop().await;
        shop.sign_up().await;
        let (source, newest) = (all(&self.customers).await, shop.newest_customer);
        let comparison = self.compare_billing(&source, newest, "customers_v2", "customers_v2").await;
        vec![
            equals_the_source("before its cut-over, billing's table customers_v2", comparison),
            v2_never_noticed(&self.stage, &key(newest), |customer| shop.states.contains(&with_a_double(customer)))
                .await,
        ]
    }

    async fn findings_on_v3(&self, shop: &DocumentShop) -> [Finding; 3] {
        let (source, newest) = (all(&self.customers).await, shop.newest_customer);
        let as_v2 = "(select _id as id, name, addresses -> 0 as address, balance from customers_v3)";
        let billing = self.compare_billing(&source, newest, "customers_v3", as_v2).await;
        [
            equals_the_source("billing's table customers_v3", billing),
            equals_the_source("crm's collection customers_v3", self.compare_crm(&source, newest).await),
            v2_has_ended(&self.stage, &key(newest)).await,
        ]
    }

    /// `as_v2` selects the rows of `table` in the shape of v2.
    async fn compare_billing(
        &self,
        source: &[Document],
        newest: ObjectId,
        table: &str,
        as_v2: &str,
    ) -> Result<String, String> {
        let last_write = format!("{as_v2} c where id = '{newest}'");
        self.stage
            .worker
            .eventually(&format!("all of {table}"), async || self.billing.count(&last_write).await == 1)
            .await;
        let rows = self.billing.lines(&format!("select to_json(c) from {as_v2} c order by id collate \"C\"")).await;
        let row = |text: &String| with_a_double(&serde_json::from_str(text).expect("a row in JSON"));
        compare(source.iter().map(promised).collect(), rows.iter().map(row).collect(), "rows")
    }

    async fn compare_crm(&self, source: &[Document], newest: ObjectId) -> Result<String, String> {
        let has_last_write = async || self.crm.find_one(doc! {"_id": newest.to_hex()}).await.expect("a read").is_some();
        self.stage.worker.eventually("all of customers_v3", has_last_write).await;
        let public = |customer: &Document| {
            let [name, addresses, balance] = ["name", "addresses", "balance"].map(|field| &customer[field]);
            doc! {"_id": id_of(customer).to_hex(), "name": name, "addresses": addresses, "balance": balance}
        };
        compare(source.iter().map(public).collect(), all(&self.crm).await, "documents")
    }
}

fn key(customer: ObjectId) -> Value {
    json!(customer.to_hex())
}

/// JSON may spell the double 20.0 as 20.
fn with_a_double(customer: &Value) -> Value {
    let mut customer = customer.clone();
    customer["balance"] = json!(customer["balance"].as_f64());
    customer
}

fn compare<T: PartialEq + Display>(expected: Vec<T>, found: Vec<T>, unit: &str) -> Result<String, String> {
    match expected.iter().zip(&found).find(|(expected, found)| expected != found) {
        Some((expected, found)) => Err(format!("it has {found} in place of {expected}")),
        None if expected.len() != found.len() => Err(format!("it has {} {unit} of {}", found.len(), expected.len())),
        None => Ok(format!("{} {unit}", found.len())),
    }
}
