//! Lines as people save them, and files as logrotate leaves them.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use futures_util::join;
use lockgate_tests::eventually;
use serde_json::{Value, json};

use super::Desk;

impl Desk {
    async fn warns(&self, name: &str, words: &str) {
        let has_warning = async || self.worker.status(name).await["tasks"][0]["warnings"].to_string().contains(words);
        eventually(&format!("a warning with {words}"), has_warning).await;
    }

    async fn fails_with(&self, name: &str, words: &[&str]) {
        let trace = self.worker.wait_for_failure(name).await;
        assert!(words.iter().all(|word| trace.contains(word)), "not all of {words:?} in: {trace}");
    }

    /// Starts a source on a file that has the line `one`.
    async fn following(&self, name: &str) {
        self.append(name, "one\n");
        self.source(name, json!({})).await;
        self.publishes(name, &["one"]).await;
    }
}

#[tokio::test]
async fn lines_end_as_in_connect_and_half_a_line_waits() {
    let desk = Desk::new().await;
    desk.source("text", json!({"batch.size": 5})).await;
    let waits = async || desk.worker.status("text").await["tasks"][0]["waiting"].is_string();
    desk.worker.eventually("the source to wait for its file", waits).await;

    let long = "é".repeat(300_000);
    desk.append("text", format!("\u{feff}first\r\n\nmac\r{long}\n\u{feff}kept\nsplit\r"));
    desk.warns("text", "is sent once it has a line break").await;
    desk.append("text", b"\ncaf\xC3");
    let mut expected = vec!["first", "", "mac", &long, "\u{feff}kept", "split"];
    desk.publishes("text", &expected).await;
    desk.append("text", b"\xA9\n");
    expected.push("café");
    desk.publishes("text", &expected).await;
    assert_eq!(desk.worker.tail("text").await[0]["key"], Value::Null);
    assert_eq!(desk.worker.get("/subjects/text-value/versions/1").await.expect(200)["schema"], "\"string\"");
}

#[tokio::test]
async fn a_bad_line_stops_the_task_right_at_it_or_is_a_dead_letter() {
    let desk = Desk::new().await;
    let lines = [&b"one\ncaf\xE9\n0123456789\n0123456789a\n"[..], &[b'x'; 400_000], b"\r\ntwo\n"];
    desk.append("text", lines.concat());
    desk.source("text", json!({"max.line.bytes": 10})).await;
    desk.fails_with("text", &["byte 4 of", "not UTF-8", "errors.tolerance"]).await;
    desk.publishes("text", &["one"]).await;

    desk.source("text", json!({"max.line.bytes": 10, "errors.tolerance": "all"})).await;
    desk.publishes("text", &["one", "0123456789", "two"]).await;
    let letters = desk.worker.tail("text.dead-letters").await;
    assert_eq!(letters.len(), 3);
    assert!(!letters[0]["value"].is_null());
    for (letter, words) in letters.iter().zip(["byte 4 of", "byte 20 of", "byte 32 of"]) {
        assert!(letter["headers"]["__connect.errors.exception.message"].to_string().contains(words), "{letter}");
    }

    desk.append("wide", b"\xFF\xFEa\0\n\0");
    desk.source("wide", json!({"errors.tolerance": "all"})).await;
    desk.fails_with("wide", &["UTF-16", "save it as UTF-8"]).await;
}

#[tokio::test]
async fn a_rotated_file_is_read_to_its_end_before_the_next() {
    let desk = Desk::new().await;
    let rotate = async |name: &str, is_stopped: bool, copies: bool| {
        desk.following(name).await;
        if is_stopped {
            desk.worker.stop_connector(name).await;
        }
        desk.append(name, "two\nunfinished");
        let old = format!("{name}.1");
        if copies {
            fs::copy(desk.path(name), desk.path(&old)).unwrap();
        } else {
            desk.rename(name, &old);
        }
        // The same start as before, which must not pass for what was read.
        fs::write(desk.path(name), if copies { "uno\nthree\n" } else { "one\nthree\n" }).unwrap();
        if is_stopped {
            desk.worker.resume_connector(name).await;
        }
        desk.publishes(name, &["one", "two", "unfinished", if copies { "uno" } else { "one" }, "three"]).await;
    };
    let edit = async {
        desk.following("edited").await;
        desk.append("draft", "one\ntwo\n");
        desk.rename("draft", "edited");
        desk.publishes("edited", &["one", "two"]).await;
    };
    join!(rotate("a", false, false), rotate("b", true, false), rotate("c", false, true), rotate("d", true, true), edit);

    desk.append("a.1", "late\n");
    desk.fails_with("a", &["may have been missed", "predecessor"]).await;
}

#[tokio::test]
async fn no_gap_is_silent() {
    let desk = Desk::new().await;
    desk.following("cut").await;
    fs::write(desk.path("cut"), "longer than before\n").unwrap();
    desk.fails_with("cut", &["may have been missed", "byte 4", "on.gap=warn"]).await;
    desk.source("cut", json!({"on.gap": "warn"})).await;
    desk.publishes("cut", &["one", "longer than before"]).await;
    desk.warns("cut", "may have been missed").await;

    desk.following("app.log").await;
    desk.worker.stop_connector("app.log").await;
    desk.rename("app.log", "app.log.2");
    File::open(desk.path("app.log.2")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    desk.append("app.log.1", "two\n");
    desk.append("app.log", "three\n");
    desk.worker.resume_connector("app.log").await;
    desk.fails_with("app.log", &["rotated again", "app.log.1"]).await;
    desk.publishes("app.log", &["one"]).await;
}

#[tokio::test]
async fn offsets_have_connects_shape_and_one_inside_a_line_loses_nothing() {
    let desk = Desk::new().await;
    desk.append("text", "one\r\nçà et là\r\nthree\n");
    desk.source("text", json!({})).await;
    desk.publishes("text", &["one", "çà et là", "three"]).await;
    let partition = json!({"filename": desk.path("text")});
    let shown = &desk.worker.get("/connectors/text/offsets").await.expect(200)["offsets"][0];
    assert_eq!((&shown["partition"], &shown["offset"]["position"]), (&partition, &json!(24)));

    desk.worker.stop_connector("text").await;
    let alter = async |position: Value| {
        let offsets = json!({"offsets": [{"partition": partition, "offset": {"position": position}}]});
        desk.worker.patch("/connectors/text/offsets", offsets).await
    };
    assert!(alter(json!(25)).await.refusal(400).contains("past the 24 bytes"));
    assert!(alter(json!(-1)).await.refusal(400).contains("0 or more"));
    // Connect counts 15 characters after the second line.
    assert!(alter(json!(15)).await.expect(200).to_string().contains("inside a line"));
    desk.worker.resume_connector("text").await;
    desk.publishes("text", &["one", "çà et là", "three", "çà et là", "three"]).await;
}
