//! The file connectors go only where the worker's own settings allow.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use lockgate_tests::{LogKind, Worker, WorkerOptions, scratch_folder};
use serde_json::{Value, json};

use super::Desk;

fn configs(file: &Path) -> [Value; 2] {
    [
        json!({"connector.class": "FileStreamSource", "file": file, "topic": "lines"}),
        json!({"connector.class": "FileStreamSink", "file": file, "topics": "lines"}),
    ]
}

async fn both_refuse(worker: &Worker, file: impl AsRef<Path>, words: &str) {
    for config in configs(file.as_ref()) {
        let message = worker.put_connector("refused", config.clone()).await.refusal(400);
        assert!(message.contains(words), "{config}: {message}");
    }
}

#[tokio::test]
async fn no_path_leads_out_of_the_allowed_folder() {
    let (desk, outside) = (Desk::new().await, scratch_folder());
    let private = outside.path().join("private");
    fs::write(&private, "hidden\n").unwrap();
    symlink(&private, desk.path("link")).unwrap();
    symlink(outside.path(), desk.path("door")).unwrap();
    symlink(outside.path().join("missing"), desk.path("dangling")).unwrap();
    for path in [private.clone(), outside.path().join("missing"), desk.path("link"), desk.path("door/new")] {
        both_refuse(&desk.worker, path, "not allowed by the worker's files.").await;
    }
    both_refuse(&desk.worker, desk.path("../private"), "`..`").await;
    both_refuse(&desk.worker, desk.path("dangling"), "ordinary file").await;
    both_refuse(&desk.worker, desk.folder.path(), "ordinary file").await;
    both_refuse(&desk.worker, "", "is required").await;

    // The check is made again at each opening.
    desk.append("swapped", "one\n");
    desk.source("swapped", json!({})).await;
    desk.publishes("swapped", &["one"]).await;
    desk.rename("link", "swapped");
    assert!(desk.worker.wait_for_failure("swapped").await.contains("not allowed"));
    desk.publishes("swapped", &["one"]).await;
}

#[tokio::test]
async fn nothing_is_allowed_unasked_and_the_workers_own_files_never() {
    let folder = scratch_folder();
    let everything = folder.path().parent().unwrap().to_str().unwrap();
    let reads_only = WorkerOptions { properties: &[("files.readable.paths", everything)], ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, reads_only).await;
    let [source, sink] = configs(Path::new("relative.txt"));
    worker.write_file("relative.txt", "one\n");
    worker.create("source", source).await;
    worker.wait_for_records("lines", 1).await;
    assert!(worker.put_connector("sink", sink).await.refusal(400).contains("files.writable.paths"));

    let properties = [("files.readable.paths", everything), ("files.writable.paths", everything)];
    let options = WorkerOptions { properties: &properties, ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    both_refuse(&worker, worker.folder().join("data/new"), "the worker's own").await;
    both_refuse(&worker, "stdout", "standard input, output or error").await;
    both_refuse(&worker, "log", "standard input, output or error").await;
}
