//! The README's demo, and with it the files in `examples/`.

use std::process::Command;

use lockgate_tests::run_unhurried;

fn ends_with_both_copies_equal(story: &str) {
    let (passed, told) = run_unhurried(Command::new(env!("CARGO_BIN_EXE_lockgate-demo")).arg(story));
    assert!(passed, "{told}");
    let findings = [
        ("customers_v2 equals the source", 1),
        ("customers.v2 never noticed", 1),
        ("customers_v3 equals the source", 2),
        ("customers.v2 is retired", 1),
    ];
    for (finding, count) in findings {
        assert_eq!(told.matches(finding).count(), count, "{told}");
    }
}

#[test]
fn a_column_is_split_under_live_consumers() {
    ends_with_both_copies_equal("postgres");
}

#[test]
fn documents_are_reshaped_under_live_consumers() {
    ends_with_both_copies_equal("mongodb");
}
