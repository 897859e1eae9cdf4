//! Turns a change into its record: which documents are its key and value, and in which form.

use std::sync::Arc;

use lockgate_connector::{Error, Options, RawOutput, RawView, Result};
use lockgate_schemas::{Bson, Change, Schema, Table, Value, ValueError};

use super::event::{self, Asked, Event, rewrite};
use super::form::{Form, Scratch, json_style};
use super::schema::{Conversion, Inference};
use super::topics::Topics;

const TOMBSTONES: &str = "publish.full.document.only.tombstone.on.delete";

/// What the options say about records.
pub(super) struct Publishing {
    asked: Asked,
    documents_only: bool,
    tombstones: bool,
    key_source: KeySource,
    key: Form,
    value: ValueForm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum KeySource {
    /// Or the resume token, for an event that is about no document.
    DocumentKey,
    Token,
    /// The key's schema picks its fields.
    Event,
}

enum ValueForm {
    Fixed(Form),
    Inferred(Conversion),
}

impl Publishing {
    pub fn read(options: &Options, asked: Asked) -> Self {
        let key = Form::read(options, "output.format.key", "output.schema.key");
        let key_source = match key {
            Form::Record(..) => KeySource::Event,
            _ if options.flag("change.stream.document.key.as.key") => KeySource::DocumentKey,
            _ => KeySource::Token,
        };
        let value = if options.text("output.format.value") == "schema" && options.flag("output.schema.infer.value") {
            ValueForm::Inferred(Conversion { style: json_style(options), dotted_paths: false })
        } else {
            ValueForm::Fixed(Form::read(options, "output.format.value", "output.schema.value"))
        };
        let documents_only = options.flag("publish.full.document.only");
        let keys_deletes_alike = match &key {
            Form::Record(schema, _) => is_alike_for_a_delete(schema),
            _ => key_source == KeySource::DocumentKey,
        };
        if documents_only && !options.is_set(TOMBSTONES) && !keys_deletes_alike {
            let advice = "must be set, since a delete would not have the key of its document's other records. Make \
                          the key from documentKey alone, as with the field documentKey._id in output.schema.key, or \
                          set this to false to drop deletes";
            options.reject(TOMBSTONES, advice);
        }
        let tombstones = documents_only && (options.flag(TOMBSTONES) || !options.is_set(TOMBSTONES));
        Self { asked, documents_only, tombstones, key_source, key, value }
    }
}

fn is_alike_for_a_delete(key: &Schema) -> bool {
    key.fields().iter().all(|field| matches!(field.name.split('.').next(), Some("documentKey" | "ns")))
}

/// A record's documents. No value makes a tombstone.
struct Documents {
    key: Bson,
    value: Option<Bson>,
}

pub(super) struct View {
    publishing: Arc<Publishing>,
    topics: Arc<Topics>,
    /// The `ns` of a copied document.
    namespace: Bson,
    /// The last `ns` that a pipeline gave a copied document, and that has this view's topic.
    checked_namespace: Option<Bson>,
    inference: Inference,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    event: Scratch,
    key_document: Scratch,
    key: Scratch,
    value: Scratch,
}

impl View {
    pub fn new(table: &Table, publishing: Arc<Publishing>, topics: Arc<Topics>) -> Self {
        Self {
            publishing,
            topics,
            namespace: event::namespace(&table.database, &table.name),
            checked_namespace: None,
            inference: Inference::default(),
            buffers: Buffers::default(),
        }
    }

    fn event(&mut self, change: &Change) -> Result<Option<Event>, ValueError> {
        let (publishing, buffer) = (&*self.publishing, &mut self.buffers.event);
        if !change.event.is_empty() {
            return Event::of_stream(&change.event, change.op, publishing.asked, buffer).map(Some);
        }
        let Some(Value::Bson(document)) = change.after.as_ref().map(|row| &row[Table::DOCUMENT_COLUMN]) else {
            return Ok(None);
        };
        if !publishing.asked.pipeline {
            let embed = !publishing.documents_only || publishing.key_source == KeySource::Event;
            return Event::of_copy(document, &self.namespace, embed, buffer).map(Some);
        }
        let event = Event::of_piped_copy(document, buffer)?;
        let namespace = document.get("ns")?;
        if namespace != self.checked_namespace {
            if event.namespace()?.is_some_and(|ns| self.topics.name(&ns.0, &ns.1) != change.table.topic) {
                return Err(ValueError::new(
                    "pipeline changes `ns` to that of another topic, where a copied document cannot follow; name \
                     topics with topic.namespace.map, or copy with a connector for each",
                ));
            }
            self.checked_namespace = namespace;
        }
        Ok(Some(event))
    }

    fn documents(&mut self, change: &Change) -> Result<Option<Documents>, ValueError> {
        let Some(mut event) = self.event(change)? else { return Ok(None) };
        let publishing = &*self.publishing;
        let value = match event.document.take() {
            _ if !publishing.documents_only => Some(event.whole.clone()),
            None if !(event.deletes && publishing.tombstones) => return Ok(None),
            document => document,
        };
        let only_id = |of: &Bson, out: &mut Vec<u8>| rewrite(of.bytes(), |name| name == "_id", None, out);
        let buffer = &mut self.buffers.key_document;
        let key = match (publishing.key_source, event.key) {
            (KeySource::Event, _) => event.whole,
            // A copied document's key has no shard key, and its tombstone must have the same.
            (KeySource::DocumentKey, Some(key)) if publishing.tombstones => buffer.bson(|out| only_id(&key, out))?,
            (KeySource::DocumentKey, Some(key)) => key,
            (KeySource::DocumentKey, None) if value.is_none() => {
                return Err(ValueError::new(format!(
                    "pipeline removes documentKey, which a delete's tombstone needs; keep it, or set {TOMBSTONES}=false"
                )));
            }
            _ => buffer.bson(|out| only_id(&event.whole, out))?,
        };
        Ok(Some(Documents { key, value }))
    }

    fn record(&mut self, change: &Change) -> Result<Option<(Value, Option<Value>)>, ValueError> {
        let Some(Documents { key, value }) = self.documents(change)? else { return Ok(None) };
        let key = self.publishing.key.value(&key, &mut self.buffers.key)?;
        let value = value.map(|document| match &self.publishing.value {
            ValueForm::Fixed(form) => form.value(&document, &mut self.buffers.value),
            ValueForm::Inferred(conversion) => conversion.value(self.inference.last(), &document),
        });
        Ok(Some((key, value.transpose()?)))
    }

    /// Names the document that `change` is about, for an error.
    #[cold]
    fn describe(&self, change: &Change) -> String {
        let row = change.after.as_ref().or(change.before.as_ref());
        let id = match (row.map(Vec::as_slice), self.publishing.asked.pipeline && change.event.is_empty()) {
            (Some([_, Value::Bson(result)]), true) => {
                let key = result.get("documentKey").ok().flatten();
                key.and_then(|key| key.get("_id").ok().flatten())
            }
            (Some([Value::Bson(id), ..]), _) => Some(id.clone()),
            _ => None,
        };
        id.map_or_else(|| "an event with no _id".to_owned(), |id| format!("_id={}", id.describe()))
    }

    fn misfit(&self, change: &Change, error: ValueError) -> Error {
        Error::Record(format!("{} ({}): {error}", change.table.topic, self.describe(change)))
    }
}

impl RawView for View {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        Some(self.publishing.key.schema())
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        match &self.publishing.value {
            ValueForm::Fixed(form) => Some(form.schema()),
            ValueForm::Inferred(_) => None,
        }
    }

    fn value_schema_of(&mut self, change: &Change) -> Result<Option<Arc<Schema>>> {
        let schema = self.documents(change).and_then(|documents| {
            documents.and_then(|documents| documents.value).map(|value| self.inference.infer(&value)).transpose()
        });
        schema.map_err(|error| self.misfit(change, error))
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        let Some((key, value)) = self.record(change).map_err(|error| self.misfit(change, error))? else {
            return Ok(());
        };
        output.record(Some(&key), value.as_ref(), &[]).map_err(|error| error.context(self.describe(change)))
    }
}
