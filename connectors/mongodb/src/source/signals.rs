//! Hears the documents that are inserted into the signal collection.

use lockgate_connector::Event;
use lockgate_debezium::signals::interpret;
use lockgate_schemas::bson::{JsonMode, JsonStyle, find, text_of, write_json};
use lockgate_schemas::{Bson, Op, Table, Value};

use super::capture::Capture;
use super::cursor::Result;
use super::scope::Name;

/// Puts each signal before the change that carries it, so that no offset is past the one without the other.
pub(super) fn hear(capture: &Capture, events: &mut Vec<Event>) -> Result<()> {
    let Some(signals) = capture.server.scope.settings.dialect.signals() else { return Ok(()) };
    for place in (0..events.len()).rev() {
        let Event::Change(change) = &events[place] else { continue };
        if change.op != Op::Create || !signals.is(&change.table.database, &change.table.name) {
            continue;
        }
        let Some(Value::Bson(document)) = change.after.as_ref().map(|row| &row[Table::DOCUMENT_COLUMN]) else {
            continue;
        };
        let with_topic = |namespace: &String| (namespace.clone(), capture.server.scope.topic(&Name::parse(namespace)));
        let tables: Vec<_> = capture.offset.ledger.entries().keys().map(with_topic).collect();
        if let Some(signal) = interpret(&text(document, "type")?, &text(document, "data")?, &tables) {
            events.insert(place, Event::Signal(signal));
        }
    }
    Ok(())
}

/// A string as it is, and any other value as JSON.
fn text(document: &Bson, name: &str) -> Result<String> {
    let Some((kind, value)) = find(document.bytes(), name)? else { return Ok(String::new()) };
    if let Some(text) = text_of(kind, value) {
        return Ok(text.to_owned());
    }
    let mut json = Vec::new();
    // What cannot be written is refused as a signal, since it is then no JSON.
    let _ = write_json(kind, value, JsonStyle { mode: JsonMode::Relaxed, compact: true }, &mut json);
    Ok(String::from_utf8_lossy(&json).into_owned())
}
