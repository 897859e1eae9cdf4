//! Short runs of `./dev soak`.

use std::process::Command;

use lockgate_tests::scratch_folder;

/// Whether it passed, and what it printed. It has time limits of its own.
fn soak(arguments: &[&str]) -> (bool, String) {
    let logs = scratch_folder();
    let mut soak = Command::new(env!("CARGO_BIN_EXE_lockgate-soak"));
    let output = soak.args(arguments).arg("--logs").arg(logs.path()).output().expect("it starts");
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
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
