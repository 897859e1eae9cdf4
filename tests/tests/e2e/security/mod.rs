//! Roles, HTTPS, config providers, secrets, limits and loggers.

mod https;
mod limits;
mod loggers;
mod providers;
mod roles;
mod secrets;

use lockgate_tests::{LogKind, Output, Worker, WorkerOptions, lockgate, run, scratch_folder};

const ENV: &str = "org.apache.kafka.common.config.provider.EnvVarConfigProvider";

pub async fn start(properties: &[(&str, &str)], env: &[(&str, &str)]) -> Worker {
    Worker::start_with(LogKind::Embedded, WorkerOptions { properties, env, ..WorkerOptions::default() }).await
}

/// What a worker says that does not start with these properties.
async fn refusal_to_start(properties: &str) -> String {
    let (folder, mut command) = (scratch_folder(), lockgate());
    std::fs::write(folder.path().join("worker.properties"), format!("listeners=127.0.0.1:0\n{properties}")).unwrap();
    command.current_dir(folder.path()).args(["run", "worker.properties"]);
    let output = run(command).await;
    assert!(!output.status.success(), "{output:?}");
    output.stderr
}

async fn cli(worker: &Worker, env: &[(&str, &str)], arguments: &[&str]) -> Output {
    let mut command = lockgate();
    command.current_dir(worker.folder()).env("LOCKGATE_URL", worker.url()).envs(env.iter().copied()).args(arguments);
    run(command).await
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in {text}");
}

#[track_caller]
fn assert_lacks(text: &str, secret: &str) {
    assert!(!text.contains(secret), "{secret:?} is in {text}");
}
