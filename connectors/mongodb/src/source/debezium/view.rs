//! Debezium's key and envelope, as a view of a collection's changes.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::{Error, RawOutput, RawView, Result};
use lockgate_debezium::envelope::{constant, fields as parts, now_us, source, stamp_source};
use lockgate_debezium::options::EnvelopeOptions;
use lockgate_schemas::bson::{ElementType, JsonMode, JsonStyle, write_json};
use lockgate_schemas::{Bson, Change, Op, Schema, Table, Value, ValueError, utf8};

use super::envelope;
use super::event::{Event, Update};
use super::field_edits::{Edits, Names};

const KEY_STYLE: JsonStyle = JsonStyle { mode: JsonMode::Relaxed, compact: true };
const SESSION_STYLE: JsonStyle = JsonStyle { mode: JsonMode::Strict, compact: true };
/// A larger buffer is not kept for the next change.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    /// For one change's JSON. It is not the view's own, since there may be thousands of views.
    static TEXT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
pub(super) struct Form {
    pub envelope: EnvelopeOptions,
    pub documents: JsonStyle,
    pub updated_fields: JsonStyle,
    /// These two say what the user asked for. An event may hold more, for a contract.
    pub whole_updates: bool,
    pub pre_images: bool,
}

pub(super) struct View {
    form: Form,
    edits: Edits,
    key_schema: Arc<Schema>,
    value_schema: Arc<Schema>,
    key: Value,
    envelope: Value,
    /// Is lent to the envelope of an update.
    update: Value,
}

/// Where each piece of a change's JSON lies in the buffer.
#[derive(Default)]
struct Pieces {
    id: Option<Range<usize>>,
    before: Option<Range<usize>>,
    after: Option<Range<usize>>,
    updated_fields: Option<Range<usize>>,
    session: Option<Range<usize>>,
}

impl View {
    pub fn new(topic_prefix: &str, table: &Table, form: Form, edits: Edits) -> Self {
        let prefix = form.envelope.schema_prefix(&table.topic);
        let own = [Value::text(&*table.name), Value::Null, Value::Null, Value::Null, Value::Null];
        let mut envelope = vec![Value::Null; 7];
        envelope[3] = source("mongodb", topic_prefix, &table.database, own);
        Self {
            form,
            edits,
            key_schema: Arc::new(envelope::key_schema(&prefix)),
            value_schema: Arc::new(envelope::value_schema(&prefix)),
            key: Value::Record(vec![Value::Null]),
            envelope: Value::Record(envelope),
            update: Value::Record(vec![Value::Null; 3]),
        }
    }

    fn write_pieces(&self, event: &Event, text: &mut Vec<u8>) -> Result<Pieces, ValueError> {
        let mut json = |kind, value: &[u8], style| {
            let start = text.len();
            write_json(kind, value, style, text).map(|()| start..text.len())
        };
        let document = ElementType::EmbeddedDocument;
        let id = event.id.map(|(kind, id)| json(kind, id, KEY_STYLE)).transpose()?;
        let session = event.transaction.map(|(session, _)| json(document, session, SESSION_STYLE)).transpose()?;
        let mut edited = |value: Option<&[u8]>, names, style| {
            value.map(|value| json(document, &self.edits.document(value, names)?, style)).transpose()
        };
        let Form { documents, updated_fields, whole_updates, pre_images, .. } = self.form;
        let updated = event.update.as_ref().and_then(|update| update.updated_fields);
        Ok(Pieces {
            id,
            session,
            before: edited(event.before.filter(|_| pre_images), Names::Fields, documents)?,
            after: edited(event.after.filter(|_| whole_updates || !event.is_partial), Names::Fields, documents)?,
            updated_fields: edited(updated, Names::Paths, updated_fields)?,
        })
    }

    /// Fills the key and the envelope. They hold parts of `text` until [`Self::release`].
    fn fill(&mut self, change: &Change, event: &Event, pieces: Pieces, text: &Bytes) {
        let piece = |range: Option<Range<usize>>| {
            range.map_or(Value::Null, |range| Value::Text(utf8::shared(text.slice(range)).expect("JSON is text")))
        };
        let number = |number: Option<i64>| number.map_or(Value::Null, Value::Int);
        *parts(&mut self.key) = [piece(pieces.id)];
        let [before, after, update, source, op, handled_ms, _] = parts(&mut self.envelope);
        (*before, *after) = (piece(pieces.before), piece(pieces.after));
        (*op, *handled_ms) = (constant(change.op.code()), Value::Int(now_us() / 1000));

        let (_, [_, order, session, transaction, wall_time]) = stamp_source(source, change);
        // The cluster time's increment. A copied document has none.
        *order = Value::Int(if change.event.is_empty() { -1 } else { (change.position.commit as i32).into() });
        (*session, *transaction) = (piece(pieces.session), number(event.transaction.map(|(_, number)| number)));
        *wall_time = number(event.wall_time_ms);

        if let Some(Update { removed_fields, truncated_arrays, .. }) = &event.update {
            let path = |path| self.edits.path(path).map(Value::text);
            let list = |items: Vec<_>| if items.is_empty() { Value::Null } else { Value::Array(items) };
            let truncated = |&(array, size)| Some(Value::Record(vec![path(array)?, Value::Int(size)]));
            *parts(&mut self.update) = [
                list(removed_fields.iter().copied().filter_map(path).collect()),
                piece(pieces.updated_fields),
                list(truncated_arrays.iter().filter_map(truncated).collect()),
            ];
            std::mem::swap(update, &mut self.update);
        }
    }

    fn release(&mut self) {
        *parts(&mut self.key) = [Value::Null];
        let [before, after, update, Value::Record(source), _, _, _] = parts(&mut self.envelope) else {
            unreachable!("a source is a record")
        };
        let [.., session, _, _] = &mut source[..] else { unreachable!("a source keeps its shape") };
        (*before, *after, *session) = (Value::Null, Value::Null, Value::Null);
        if matches!(update, Value::Record(_)) {
            std::mem::swap(update, &mut self.update);
            parts::<3>(&mut self.update).fill_with(Value::default);
        }
    }

    fn send(&self, op: Op, output: &mut dyn RawOutput) -> Result<()> {
        let key = (op != Op::Truncate).then_some(&self.key);
        output.record(key, Some(&self.envelope), &[])?;
        if op == Op::Delete && self.form.envelope.tombstones { output.record(key, None, &[]) } else { Ok(()) }
    }
}

impl RawView for View {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        Some(self.key_schema.clone())
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        Some(self.value_schema.clone())
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        let event = Event::of(change).map_err(|error| refuse(change, None, &error))?;
        let mut text = TEXT.take();
        text.clear();
        let pieces = self.write_pieces(&event, &mut text).map_err(|error| refuse(change, event.id, &error))?;
        let is_kept = text.capacity() <= KEPT_BYTES;
        let text = Bytes::from(text);
        self.fill(change, &event, pieces, &text);
        let outcome = self.send(change.op, output);
        self.release();
        if is_kept {
            // With no other owner, it gives its allocation back.
            TEXT.set(text.into());
        }
        outcome
    }
}

#[cold]
fn refuse(change: &Change, id: Option<(ElementType, &[u8])>, error: &ValueError) -> Error {
    let Table { database, name, .. } = &*change.table;
    Error::Record(match id.map(|(kind, id)| Bson::new(kind, Bytes::copy_from_slice(id)).describe()) {
        Some(id) => format!("in the document of {database}.{name} whose _id is {id}, {error}"),
        None => format!("in a change event of {database}.{name}, {error}"),
    })
}
