//! Short runs of `./dev soak`.

use std::process::Command;

use lockgate_tests::{run_unhurried, scratch_folder};

fn soak(arguments: &[&str]) -> (bool, String) {
    let logs = scratch_folder();
    run_unhurried(Command::new(env!("CARGO_BIN_EXE_lockgate-soak")).args(arguments).arg("--logs").arg(logs.path()))
}

#[test]
fn faults_lose_and_repeat_nothing() {
    let (passed, report) = soak(&["--seed=1", "--faults=13", "--storm=12"]);
    assert!(passed && report.contains("1  promotion"), "{report}");
}

#[test]
fn without_fencing_a_woken_worker_is_caught() {
    let (passed, report) = soak(&["--no-fencing", "--faults=1", "--storm=1", "--only=log.append.before: freeze"]);
    // Its source repeats changes and its sinks repeat rows; the run ends at whichever is checked first.
    let signs = ["came twice", "came after its delete", "table movements_v2 has"];
    assert!(!passed && signs.iter().any(|sign| report.contains(sign)), "{report}");
}
