//! The checks that end the story.

use lockgate_tests::{Database, same_rows};
use serde_json::json;

use crate::application::History;
use crate::stage::Stage;

/// What was found to hold, or else what is wrong.
pub type Finding = Result<String, String>;

pub async fn findings(stage: &Stage, history: &History) -> [Finding; 3] {
    let v2 = Copy { owner: "billing", database: &stage.billing, table: "customers_v2", columns: "id, name, email" };
    let split = "id, first_name, last_name, email";
    let v3 = Copy { owner: "crm", database: &stage.crm, table: "customers_v3", columns: split };
    [
        v2.compare(stage, history, "id, first_name || ' ' || last_name, email").await,
        v3.compare(stage, history, split).await,
        v2_never_noticed(stage, history).await,
    ]
}

struct Copy<'a> {
    owner: &'a str,
    database: &'a Database,
    table: &'a str,
    columns: &'a str,
}

impl Copy<'_> {
    async fn compare(&self, stage: &Stage, history: &History, source_columns: &str) -> Finding {
        let Copy { owner, database, table, columns } = self;
        // The topic has one partition, so all else has arrived by the time that the last write has.
        let last_write = format!("{table} where id = {}", history.newest_customer);
        stage.worker.eventually(&format!("{owner} to catch up"), async || database.count(&last_write).await == 1).await;
        let (source, copy) =
            (format!("select {source_columns} from customers"), format!("select {columns} from {table}"));
        match same_rows(&stage.shop, &source, database, &copy).await {
            Ok(()) => Ok(format!("{owner}'s {table} equals the source: {} rows", database.count(table).await)),
            Err(difference) => Err(format!("{owner}'s {table} differs from the source: {difference}")),
        }
    }
}

/// Looks at every record, since equal tables at the end would hide a wrong name on the way.
async fn v2_never_noticed(stage: &Stage, history: &History) -> Finding {
    let schemas = stage.worker.get("/subjects/customers.v2-value/versions").await.success();
    if schemas != json!([1]) {
        return Err(format!("customers.v2 has had the schemas {schemas}"));
    }
    let records = stage.records_through("customers.v2", history.newest_customer).await;
    for customer in records.iter().map(|record| &record["value"]).filter(|value| !value.is_null()) {
        let named = customer["id"].as_i64().zip(customer["name"].as_str().map(str::to_owned));
        if !named.is_some_and(|named| history.names.contains(&named)) {
            return Err(format!("customers.v2 has a name that the application never wrote: {customer}"));
        }
    }
    Ok(format!("customers.v2 never noticed: {} records, one schema, no wrong name", records.len()))
}
