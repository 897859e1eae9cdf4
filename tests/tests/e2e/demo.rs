//! The README's demo, and with it the files in `examples/`.

use std::process::Command;

use lockgate_tests::run;

#[tokio::test]
async fn the_demo_ends_with_both_copies_equal() {
    let story = run(Command::new(env!("CARGO_BIN_EXE_lockgate-demo"))).await.success();
    for finding in ["customers_v2 equals the source", "customers_v3 equals the source", "customers.v2 never noticed"] {
        assert!(story.contains(finding), "{story}");
    }
}
