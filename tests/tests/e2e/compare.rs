//! Lockgate beside a running Debezium.

use std::process::Command;

use lockgate_tests::run_unhurried;

#[test]
fn the_postgres_source_differs_from_debezium_only_as_listed() {
    let (passed, report) = run_unhurried(Command::new(env!("CARGO_BIN_EXE_lockgate-compare")).arg("postgres"));
    assert!(passed && report.contains("ok   types/avro") && report.contains("ok   options/masks"), "{report}");
}
