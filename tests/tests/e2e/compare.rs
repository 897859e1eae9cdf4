//! Lockgate beside a running Debezium.

use std::process::Command;

use lockgate_tests::run;

#[tokio::test]
async fn the_postgres_source_differs_from_debezium_only_as_listed() {
    let mut compare = Command::new(env!("CARGO_BIN_EXE_lockgate-compare"));
    compare.arg("postgres");
    let report = run(compare).await.success();
    assert!(report.contains("ok   types/avro") && report.contains("ok   options/masks"), "{report}");
}
