//! The Postgres story: `full_name` is split in two.

mod shop;

use lockgate_tests::{Database, Postgres, PostgresOptions, same_rows};
use serde_json::{Value, json};

use self::shop::{Release, SHOWN_CUSTOMER, SqlShop};
use crate::application::{Application, Shop, WRITES_A_STAGE};
use crate::stage::{Stage, say, show};
use crate::verdict::{Finding, equals_the_source, v2_has_ended, v2_never_noticed};

struct Story {
    stage: Stage,
    shop: Database,
    billing: Database,
    crm: Database,
}

pub async fn tell() -> Vec<Finding> {
    println!("POSTGRES: splitting a column\n");
    println!("Starting Postgres and `lockgate run` on loopback. The files named below are in examples/postgres/.");
    let story = Story::start().await;
    let application = Application::start(SqlShop::open(&story.shop).await);

    story.publish_v2(&application).await;
    story.split_the_name(&application).await;
    story.publish_v3(&application).await;

    let mut findings = story.findings_on_v2(&application).await;
    let shop = story.stage.finale(application).await;
    findings.extend(story.findings_on_v3(&shop).await);
    findings
}

impl Story {
    async fn start() -> Story {
        let postgres = Postgres::start(PostgresOptions::default()).await;
        let (shop, billing, crm) = (postgres.database().await, postgres.database().await, postgres.database().await);
        let connectors = [
            ("shop", shop.source_config(json!({}))),
            ("billing", billing.bare_sink_config(json!({}))),
            ("crm", crm.bare_sink_config(json!({}))),
        ];
        let stage = Stage::start("postgres", connectors).await;
        shop.execute(&stage.example("sql/shop.sql")).await;
        Story { stage, shop, billing, crm }
    }

    async fn publish_v2(&self, application: &Application<SqlShop>) {
        say(
            "1. A shop's application inserts, updates and deletes customers, and will not pause for what follows.\n   \
             Billing keeps a copy. It reads the contract customers.v2, not the table.",
        );
        self.stage.publish(2, &["shop", "billing"]).await;
        self.show_customer(application, &["customers.v2"]).await;
    }

    async fn split_the_name(&self, application: &Application<SqlShop>) {
        say("2. The shop wants first and last names. It adds the columns, then deploys code that writes old and new.");
        self.migrate("sql/1-add-columns.sql").await;
        application.work(WRITES_A_STAGE).await;
        application.shop().await.release = Release::Both;

        say("3. It fills them in batches. Meanwhile v2 takes each row's name from whichever columns that row has.");
        let (batch, mut batches) = (self.stage.example("sql/2-fill-a-batch.sql"), 0);
        show(&batch);
        while self.shop.count("customers where first_name is null").await > 0 {
            self.shop.execute(&batch).await;
            batches += 1;
            application.work(WRITES_A_STAGE / 5).await;
        }
        show(&format!("-- {batches} times"));

        say("4. It deploys code that writes only the new columns, and drops the old one. v2 reads as it did before.");
        application.shop().await.release = Release::SplitName;
        application.work(WRITES_A_STAGE).await;
        self.migrate("sql/3-drop-the-old-column.sql").await;
        application.work(WRITES_A_STAGE).await;
        self.show_customer(application, &["customers.v2"]).await;
    }

    async fn publish_v3(&self, application: &Application<SqlShop>) {
        say("5. A new CRM wants the split names, so v3 appears. The running source backfills it and publishes both.");
        self.stage.publish(3, &["crm"]).await;
        application.work(WRITES_A_STAGE).await;
        self.show_customer(application, &["customers.v2", "customers.v3"]).await;
        println!();
        self.stage.lockgate("status").await;
    }

    async fn migrate(&self, script: &str) {
        let sql = self.stage.example(script);
        show(&sql);
        self.shop.execute(&sql).await;
    }

    async fn show_customer(&self, application: &Application<SqlShop>, topics: &[&str]) {
        let row = format!("select row_to_json(c)::text from customers c where id = {SHOWN_CUSTOMER}");
        let mut row: Value = serde_json::from_str(&self.shop.value(&row).await).expect("a row in JSON");
        row["password_hash"] = json!("…");
        application.work(WRITES_A_STAGE / 5).await;
        let newest = json!(application.shop().await.newest_customer);
        self.stage.show_customer(("the table", &row.to_string()), &row["id"], &newest, topics).await;
    }

    /// The application waits meanwhile, so that its last write is known.
    async fn findings_on_v2(&self, application: &Application<SqlShop>) -> Vec<Finding> {
        let mut shop = application.shop().await;
        shop.sign_up().await;
        let whole = "id, first_name || ' ' || last_name, email";
        let comparison = self.compare(&shop, &self.billing, "customers_v2", "id, name, email", whole).await;
        let was_written = |customer: &Value| {
            let named = customer["id"].as_i64().zip(customer["name"].as_str().map(str::to_owned));
            named.is_some_and(|named| shop.names.contains(&named))
        };
        vec![
            equals_the_source("before its cut-over, billing's customers_v2", comparison),
            v2_never_noticed(&self.stage, &json!(shop.newest_customer), was_written).await,
        ]
    }

    async fn findings_on_v3(&self, shop: &SqlShop) -> [Finding; 3] {
        let split = "id, first_name, last_name, email";
        let compare = async |copy| self.compare(shop, copy, "customers_v3", split, split).await;
        [
            equals_the_source("billing's customers_v3", compare(&self.billing).await),
            equals_the_source("crm's customers_v3", compare(&self.crm).await),
            v2_has_ended(&self.stage, &json!(shop.newest_customer)).await,
        ]
    }

    async fn compare(
        &self,
        shop: &SqlShop,
        copy: &Database,
        table: &str,
        columns: &str,
        source_columns: &str,
    ) -> Result<String, String> {
        let last_write = format!("{table} where id = {}", shop.newest_customer);
        self.stage.worker.eventually(&format!("all of {table}"), async || copy.count(&last_write).await == 1).await;
        let source = format!("select {source_columns} from customers");
        same_rows(&self.shop, &source, copy, &format!("select {columns} from {table}")).await?;
        Ok(format!("{} rows", copy.count(table).await))
    }
}
