//! What the file sink writes, and how it finds its file.

use std::fs;

use lockgate_tests::amend;
use serde_json::{Value, json};

use super::Desk;

impl Desk {
    /// Writes the topic `in` to the file `name`.
    async fn sink(&self, name: &str, options: Value) {
        let config = json!({"connector.class": "FileStreamSink", "file": self.path(name), "topics": "in"});
        self.worker.create(name, amend(config, options)).await;
    }

    async fn holds(&self, name: &str, expected: &str) {
        let check = async || match fs::read_to_string(self.path(name)).unwrap_or_default() {
            text if text == expected => Ok(()),
            text => Err(text),
        };
        self.worker.eventually(&format!("{name} to hold {expected:?}"), check).await;
    }
}

#[tokio::test]
async fn values_are_printed_as_in_java() {
    let desk = Desk::new().await;
    let fields = json!([{"field": "id", "type": "int32"}, {"field": "name", "type": "string"}]);
    let row = json!({"schema": {"type": "struct", "fields": fields}, "payload": {"id": 1, "name": "Zoë"}});
    let (list, null) = (json!({"schema": null, "payload": [1.5, "a"]}), json!({"schema": null, "payload": null}));
    desk.append("in", format!("{row}\n{list}\n{null}\n"));
    desk.source("in", json!({"value.converter": "StringConverter"})).await;
    desk.sink("out", json!({"value.converter": "JsonConverter", "tasks.max": 3})).await;
    desk.holds("out", "Struct{id=1,name=Zoë}\n[1.5, a]\nnull\n").await;
}

#[tokio::test]
async fn it_appends_whole_lines_and_follows_a_rotation() {
    let desk = Desk::new().await;
    desk.append("in", "first\nsecond\n");
    desk.source("in", json!({})).await;
    desk.publishes("in", &["first", "second"]).await;
    desk.append("torn", "first\nsec");
    desk.append("notes", "by hand");
    desk.sink("torn", json!({})).await;
    desk.sink("notes", json!({})).await;
    desk.holds("torn", "first\nfirst\nsecond\n").await;
    desk.holds("notes", "by hand\nfirst\nsecond\n").await;

    desk.rename("notes", "notes.1");
    desk.append("in", "third\n");
    desk.holds("notes", "third\n").await;
    desk.holds("notes.1", "by hand\nfirst\nsecond\n").await;
}
