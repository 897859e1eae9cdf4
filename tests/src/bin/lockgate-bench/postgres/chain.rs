//! What a chain of five common transforms costs a streaming source.
//!
//! Unwrapping makes records smaller, which can save more than a chain costs. So the chain is held against no
//! transforms, and also against unwrapping alone.

use serde_json::{Value, json};

use super::DEBEZIUM;
use super::debezium::Debezium;
use super::runs::{Bench, Phase, raw_topic};
use super::workload::Workload;
use crate::report::{Cost, OURS, Report};

const NONE: &str = "Streaming with no transforms";
const UNWRAP: &str = "Streaming with ExtractNewRecordState";
const FIVE: &str = "Streaming with five transforms";

/// The first `length` of the five.
fn chain(length: usize) -> Value {
    let kafka = |class| format!("org.apache.kafka.connect.transforms.{class}");
    json!({
        "transforms": (["unwrap", "drop", "mask", "stamp", "route"][..length].join(",")),
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.unwrap.add.fields": "op,source.ts_ms",
        "transforms.drop.type": kafka("ReplaceField$Value"),
        "transforms.drop.exclude": "gift",
        "transforms.drop.renames": "customer_id:customer",
        "transforms.mask.type": kafka("MaskField$Value"),
        "transforms.mask.fields": "email",
        "transforms.mask.replacement": "hidden@example.com",
        "transforms.stamp.type": kafka("InsertField$Value"),
        "transforms.stamp.static.field": "region",
        "transforms.stamp.static.value": "eu",
        "transforms.route.type": kafka("RegexRouter"),
        "transforms.route.regex": r"(.*)\.public\.(.*)",
        "transforms.route.replacement": "$1.$2",
    })
}

fn routed_topic(run: &str) -> String {
    format!("{run}.orders")
}

pub async fn run(bench: &Bench, debezium: Option<&Debezium>, orders: &Workload, repeats: u8, report: &mut Report) {
    if let Some(debezium) = debezium {
        eprintln!("warming Debezium up: {}", debezium.run(orders, Phase::Stream).await);
        eprintln!("and its transforms: {}", debezium.run_with(orders, Phase::Stream, chain(5), routed_topic).await);
    }
    for _ in 0..repeats {
        for (job, length) in [(NONE, 0), (UNWRAP, 1), (FIVE, 5)] {
            let topic_of = if length == 5 { routed_topic } else { raw_topic };
            report.add(job, OURS, bench.stream_with(orders, chain(length), topic_of).await);
            if let Some(debezium) = debezium {
                report.add(job, DEBEZIUM, debezium.run_with(orders, Phase::Stream, chain(length), topic_of).await);
            }
        }
    }
    for baseline in [NONE, UNWRAP] {
        report.cost(Cost { job: FIVE, baseline, runner: OURS, target: "15% of the rate; 1/10 of Debezium's CPU" });
        report.cost(Cost { job: FIVE, baseline, runner: DEBEZIUM, target: "" });
    }
}
