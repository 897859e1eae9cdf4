//! A record's key and value as documents, made only when something asks for them.

use std::cell::OnceCell;

use lockgate_connector::SinkRecord;
pub use lockgate_connector::transform::Side;
use lockgate_schemas::bson::{ElementType, MAX_DEPTH, fields, find, read_json, text_of, type_name, write_value};
use lockgate_schemas::{Bson, Datum, Located, Schema, Value, ValueError};

use super::fine_times;
use crate::sink::raw::{self, Checked, is_document, present, refuse};

pub struct Input<'a> {
    pub record: &'a SinkRecord,
    pub log_id: &'a str,
    documents: [OnceCell<Bson>; 2],
}

impl<'a> Input<'a> {
    pub fn new(record: &'a SinkRecord, log_id: &'a str) -> Self {
        Self { record, log_id, documents: Default::default() }
    }

    fn datum(&self, side: Side) -> Option<&'a Datum> {
        let datum = if side == Side::Key { &self.record.key } else { &self.record.value };
        datum.as_ref().filter(|datum| !matches!(datum.value, Value::Null))
    }

    pub fn is_tombstone(&self) -> bool {
        self.datum(Side::Value).is_none()
    }

    pub fn is_contract(&self) -> bool {
        self.record.topic.contract.is_some()
    }

    /// Whether the value is a struct or a map, as a table's row would be.
    pub fn is_row(&self) -> bool {
        self.datum(Side::Value).is_some_and(|datum| matches!(datum.value, Value::Record(_) | Value::Map(_)))
    }

    pub fn position(&self, separator: char) -> String {
        let (record, mut digits) = (self.record, itoa::Buffer::new());
        let mut text = String::with_capacity(record.topic.original.len() + 32);
        text.push_str(&record.topic.original);
        for number in [record.partition.into(), record.offset] {
            text.push(separator);
            text.push_str(digits.format(number));
        }
        text
    }

    pub fn side(&self, side: Side) -> Checked<Option<&Bson>> {
        let (Some(datum), known) = (self.datum(side), &self.documents[side as usize]) else { return Ok(None) };
        if let Some(document) = known.get() {
            return Ok(Some(document));
        }
        let made = document_of(datum.schema.as_deref(), &datum.value, side == Side::Value && self.is_contract());
        let document = made.map_err(|error| ValueError::new(format!("the {side} cannot be a document: {error}")))?;
        Ok(Some(known.get_or_init(|| document)))
    }

    pub fn key(&self) -> Checked<Option<&Bson>> {
        self.side(Side::Key)
    }

    /// Of a record that is no tombstone.
    pub fn value(&self) -> Checked<&Bson> {
        self.side(Side::Value)?.map_or_else(|| refuse("the record has no value"), Ok)
    }

    pub fn event(&self) -> Checked<Event<'_>> {
        match self.datum(Side::Value) {
            Some(Datum { schema: Some(schema), value: Value::Record(values) }) => Ok(Event::Struct(schema, values)),
            _ => self.value().map(Event::Document),
        }
    }

    /// The fields for fractions of milliseconds that `values` lacks, and an earlier record may have set.
    pub fn absent_fractions(&self, values: &Bson) -> Checked<Vec<String>> {
        let schema = self.datum(Side::Value).filter(|_| self.is_contract()).and_then(|datum| datum.schema.as_deref());
        let mut absent = Vec::new();
        for (field, record) in schema.iter().flat_map(|schema| schema.fields().iter().map(move |field| (field, schema)))
        {
            if let Some((name, _)) = fine_times::fraction_of(field, record)
                && values.get(&name)?.is_none()
            {
                absent.push(name);
            }
        }
        Ok(absent)
    }
}

/// A change event. Of a struct, only the parts that are asked for become BSON.
pub enum Event<'a> {
    Struct(&'a Schema, &'a [Value]),
    Document(&'a Bson),
}

impl<'a> Event<'a> {
    pub fn has(&self, name: &str) -> Checked<bool> {
        match self {
            Self::Struct(schema, _) => Ok(schema.field_index(name).is_some()),
            Self::Document(event) => Ok(event.get(name)?.is_some()),
        }
    }

    pub fn text(&self, name: &str) -> Checked<Option<&str>> {
        match self {
            Self::Struct(schema, values) => Ok(schema.field_index(name).and_then(|index| values.get(index)?.as_str())),
            Self::Document(event) => Ok(texts_in(event.bytes(), [name])[0]),
        }
    }

    /// The texts of these names within the struct or document `part`.
    pub fn texts_within<const N: usize>(&self, part: &str, names: [&str; N]) -> [Option<&'a str>; N] {
        match *self {
            Self::Struct(schema, values) => {
                match schema.fields().iter().zip(values).find(|(field, _)| field.name == part) {
                    Some((field, Value::Record(inner))) => {
                        names.map(|name| inner.get(field.schema.field_index(name)?)?.as_str())
                    }
                    _ => [None; N],
                }
            }
            Self::Document(event) => match find(event.bytes(), part) {
                Ok(Some((ElementType::EmbeddedDocument, inner))) => texts_in(inner, names),
                _ => [None; N],
            },
        }
    }

    /// A part that is a document, or its JSON text; `None` if it is missing or null.
    pub fn document(&self, name: &str) -> Checked<Option<Bson>> {
        let document = match self {
            Self::Struct(schema, values) => {
                let part = schema.fields().iter().zip(*values).find(|(field, _)| field.name == name);
                let part = part.filter(|(_, value)| !matches!(value, Value::Null));
                part.map(|(field, value)| document_of(Some(&field.schema), value, false))
            }
            Self::Document(event) => present(event, name)?.map(|part| embedded(&part)),
        };
        document.transpose().map_err(|error| error.in_field(name))
    }
}

fn texts_in<'a, const N: usize>(document: &'a [u8], names: [&str; N]) -> [Option<&'a str>; N] {
    let mut texts = [None; N];
    for (name, kind, bytes) in fields(document).flatten() {
        if let Some(place) = names.iter().position(|wanted| *wanted == name) {
            texts[place] = text_of(kind, bytes);
            if texts.iter().all(Option::is_some) {
                break;
            }
        }
    }
    texts
}

/// A document, or the one that a JSON text holds.
pub fn embedded(part: &Bson) -> Checked<Bson> {
    only_document(part.as_str().map_or_else(|| Ok(part.clone()), parse)?)
}

fn parse(json: &str) -> Checked<Bson> {
    raw::build(json.len() + 16, |out| read_json(json.as_bytes(), out))
}

fn only_document(value: Bson) -> Checked<Bson> {
    match is_document(&value) {
        true => Ok(value),
        false => {
            refuse(format!("it is of type {}, not a struct, a map, a JSON object or BSON", type_name(value.kind())))
        }
    }
}

fn document_of(schema: Option<&Schema>, value: &Value, is_contract: bool) -> Checked<Bson> {
    only_document(match (schema, value) {
        (_, Value::Text(json)) => parse(json)?,
        (_, Value::Bytes(bytes)) => check_layout(bytes, 1).map(|()| Bson::document(bytes.clone()))?,
        (Some(schema), _) => raw::build(256, |out| fine_times::write(schema, value, is_contract, out))?,
        (None, _) => raw::build(256, |out| write_value(None, value, out))?,
    })
}

/// One malformed document would spoil a whole command, and all that walks documents here relies on the depth.
fn check_layout(document: &[u8], depth: usize) -> Checked<()> {
    if depth > MAX_DEPTH {
        return refuse("it nests deeper than the 180 levels that MongoDB stores");
    }
    fields(document).try_for_each(|field| match field? {
        (_, ElementType::EmbeddedDocument | ElementType::Array, inner) => check_layout(inner, depth + 1),
        _ => Ok(()),
    })
}
