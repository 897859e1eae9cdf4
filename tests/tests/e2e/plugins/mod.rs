//! The file connectors, the delivery kit on every connector, and the reference.

mod delivery;
mod file_access;
mod file_sink;
mod file_source;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use lockgate_kit::{Kit, TempDir};
use lockgate_tests::{Worker, amend, lockgate, lockgate_binary, repository, run, scratch_folder};
use serde_json::{Value, json};

/// A worker whose connectors may use one folder. Each source there is named as its topic.
struct Desk {
    worker: Worker,
    folder: TempDir,
}

impl Desk {
    async fn new() -> Self {
        let folder = scratch_folder();
        Self { worker: Kit::new(lockgate_binary()).allowing(folder.path()).worker().await, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        append(&self.path(name), bytes);
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Creates or changes the source of the file `name`.
    async fn source(&self, name: &str, options: Value) {
        let config = json!({"connector.class": "FileStreamSource", "file": self.path(name), "topic": name});
        self.worker.put_connector(name, amend(config, options)).await.success();
    }

    async fn publishes(&self, name: &str, expected: &[&str]) {
        let records = self.worker.wait_for_records(name, expected.len()).await;
        assert_eq!(Value::from_iter(records.iter().map(|record| record["value"].clone())), json!(expected));
    }
}

fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    File::options().append(true).create(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

#[tokio::test]
async fn the_reference_is_up_to_date() {
    let mut command = lockgate();
    command.arg("reference");
    let fresh = run(command).await.success();
    let stored = fs::read_to_string(repository().join("docs/reference.md")).unwrap();
    let difference = fresh.lines().zip(stored.lines()).find(|(fresh, stored)| fresh != stored);
    assert!(fresh == stored, "docs/reference.md is stale: run ./dev reference\n{difference:#?}");
}
