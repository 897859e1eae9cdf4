//! What every story's last checks share. Each topic has one partition, so a consumer has all else by the time that it
//! has the last write.

use serde_json::{Value, json};

use crate::stage::{Stage, is_about, show};

/// What was found to hold, or else what is wrong.
pub type Finding = Result<String, String>;

/// Whether all held.
pub fn announce(findings: &[Finding]) -> bool {
    for finding in findings {
        match finding {
            Ok(fact) => show(&format!("ok      {fact}")),
            Err(fault) => show(&format!("FAILED  {fault}")),
        }
    }
    println!();
    findings.iter().all(Result::is_ok)
}

/// `comparison` gives how much was equal, or the difference.
pub fn equals_the_source(copy: &str, comparison: Result<String, String>) -> Finding {
    match comparison {
        Ok(amount) => Ok(format!("{copy} equals the source: {amount}")),
        Err(difference) => Err(format!("{copy} differs from the source: {difference}")),
    }
}

/// `newest` signed up after v2 was retired.
pub async fn v2_has_ended(stage: &Stage, newest: &Value) -> Finding {
    stage.records_through("customers.v3", newest).await;
    match stage.worker.tail("customers.v2").await.iter().any(|record| is_about(record, newest)) {
        true => Err("customers.v2 is still published".to_owned()),
        false => Ok("customers.v2 is retired, and gets no more records".to_owned()),
    }
}

/// Looks at every record, since equal copies at the end would hide a wrong value on the way.
pub async fn v2_never_noticed(stage: &Stage, newest: &Value, was_written: impl Fn(&Value) -> bool) -> Finding {
    let schemas = stage.worker.get("/subjects/customers.v2-value/versions").await.success();
    if schemas != json!([1]) {
        return Err(format!("customers.v2 has had the schemas {schemas}"));
    }
    let records = stage.records_through("customers.v2", newest).await;
    match records.iter().map(|record| &record["value"]).find(|value| !value.is_null() && !was_written(value)) {
        Some(customer) => Err(format!("customers.v2 has what the application never wrote: {customer}")),
        None => Ok(format!("customers.v2 never noticed: {} records, one schema, no wrong value", records.len())),
    }
}
