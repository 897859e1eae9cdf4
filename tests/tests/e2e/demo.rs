//! The README's demo, and with it the files in `examples/`.

use std::process::Command;

use lockgate_tests::run;

async fn ends_with_both_copies_equal(story: &str) {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_lockgate-demo"));
    demo.arg(story);
    let told = run(demo).await.success();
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

#[tokio::test]
async fn a_column_is_split_under_live_consumers() {
    ends_with_both_copies_equal("postgres").await;
}

#[tokio::test]
async fn documents_are_reshaped_under_live_consumers() {
    ends_with_both_copies_equal("mongodb").await;
}
