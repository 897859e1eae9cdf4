//! The delivery kit on both connectors, and all three plugins together.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use lockgate::serde_json::{Value, json};
use lockgate::tokio;
use lockgate_kit::{Kit, SinkSystem, SourceSystem, TempDir, scratch_folder};

struct Spool {
    folder: TempDir,
    files: Cell<u64>,
}

impl Spool {
    fn new() -> Self {
        Self { folder: scratch_folder(), files: Cell::new(0) }
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl SourceSystem for Spool {
    fn config(&self) -> Value {
        json!({"connector.class": "SpoolSource", "folder": self.path(), "topic": self.topic()})
    }

    fn topic(&self) -> String {
        "spooled".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        for text in texts {
            self.files.set(self.files.get() + 1);
            fs::write(self.path().join("draft"), text).unwrap();
            fs::rename(self.path().join("draft"), self.path().join(self.files.get().to_string())).unwrap();
        }
    }
}

impl SinkSystem for Spool {
    fn config(&self) -> Value {
        json!({
            "connector.class": "SpoolSink",
            "folder": self.path(),
            "value.converter": "JsonConverter",
            "value.converter.schemas.enable": false,
        })
    }

    fn value(&self, text: &str) -> String {
        json!(text).to_string()
    }

    fn refused_value(&self) -> Option<String> {
        Some("7".to_owned())
    }

    async fn read(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path()).unwrap().map(|file| file.unwrap().file_name()).collect();
        names.retain(|name| !name.to_string_lossy().starts_with('.'));
        names.sort();
        names.iter().map(|name| fs::read_to_string(self.path().join(name)).unwrap()).collect()
    }
}

fn kit() -> Kit {
    Kit::new(env!("CARGO_BIN_EXE_spool-worker")).exactly_once()
}

#[tokio::test]
async fn the_source_delivers() {
    let inbox = Spool::new();
    kit().allowing(inbox.path()).check_source(&inbox).await;
}

#[tokio::test]
async fn the_sink_delivers() {
    let outbox = Spool::new();
    kit().allowing(outbox.path()).check_sink(&outbox).await;
}

#[tokio::test]
async fn a_file_is_shouted_from_one_folder_to_another() {
    let (inbox, outbox) = (Spool::new(), Spool::new());
    let worker = kit().allowing(inbox.path()).allowing(outbox.path()).worker().await;
    worker.create("in", SourceSystem::config(&inbox)).await;
    let sink = json!({
        "connector.class": "SpoolSink",
        "folder": outbox.path(),
        "topics": inbox.topic(),
        "transforms": "loud",
        "transforms.loud.type": "Shout",
    });
    worker.create("out", sink).await;
    inbox.feed(&["ahoy".to_owned()]).await;
    worker.eventually("the file", async || outbox.read().await == ["AHOY"]).await;
    assert!(worker.log().contains("reading from file 1"), "{}", worker.log());
    assert!(worker.cli(&["reference"]).await.success().contains("### `SpoolSink`"));
}
