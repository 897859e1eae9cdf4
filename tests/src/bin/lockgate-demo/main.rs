//! `./dev demo`: a table is migrated under live writes while its consumers read on. The files are in `examples/`.

mod application;
mod stage;
mod verdict;

use std::process::ExitCode;

use application::{Application, Release};
use stage::{Stage, example, say, show};

const WRITES_A_STAGE: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    println!("Starting Postgres and `lockgate run` on loopback. The files named below are in examples/.");
    let stage = Stage::start().await;
    stage.shop.execute(&example("sql/shop.sql")).await;
    let application = Application::start(&stage.shop).await;

    publish_v2(&stage).await;
    split_the_name(&stage, &application).await;
    publish_v3(&stage, &application).await;

    let history = application.stop().await;
    say(&format!("6. The application stops, after {} writes. Is everything where it should be?", history.writes));
    let findings = verdict::findings(&stage, &history).await;
    for finding in &findings {
        match finding {
            Ok(fact) => show(&format!("ok      {fact}")),
            Err(fault) => show(&format!("FAILED  {fault}")),
        }
    }
    if findings.iter().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn publish_v2(stage: &Stage) {
    say("1. A shop's application inserts, updates and deletes customers, and will not pause for what follows.\n   \
         Billing keeps a copy. It reads the contract customers.v2, not the table.");
    stage.lockgate("apply contracts/customers.v2.yaml connectors/shop.json connectors/billing.json").await;
    stage.worker.wait_for_contract("customers", 2, "active").await;
    stage.show_customer(&["customers.v2"]).await;
}

async fn split_the_name(stage: &Stage, application: &Application) {
    say("2. The shop wants first and last names. It adds the columns, then deploys code that writes old and new.");
    stage.migrate("sql/1-add-columns.sql").await;
    application.work(WRITES_A_STAGE).await;
    application.deploy(Release::Both).await;

    say("3. It fills them in batches. Meanwhile v2 takes each row's name from whichever columns that row has.");
    let (batch, mut batches) = (example("sql/2-fill-a-batch.sql"), 0);
    show(&batch);
    while stage.shop.count("customers where first_name is null").await > 0 {
        stage.shop.execute(&batch).await;
        batches += 1;
        application.work(WRITES_A_STAGE / 5).await;
    }
    show(&format!("-- {batches} times"));

    say("4. It deploys code that writes only the new columns, and drops the old one. v2 reads as it did before.");
    application.deploy(Release::SplitName).await;
    application.work(WRITES_A_STAGE).await;
    stage.migrate("sql/3-drop-the-old-column.sql").await;
    application.work(WRITES_A_STAGE).await;
    stage.show_customer(&["customers.v2"]).await;
}

async fn publish_v3(stage: &Stage, application: &Application) {
    say("5. A new CRM wants the split names, so v3 appears. The running source backfills it and publishes both.");
    stage.lockgate("apply contracts/customers.v3.yaml connectors/crm.json").await;
    stage.worker.wait_for_contract("customers", 3, "active").await;
    application.work(WRITES_A_STAGE).await;
    stage.show_customer(&["customers.v2", "customers.v3"]).await;
    println!();
    stage.lockgate("status").await;
}
