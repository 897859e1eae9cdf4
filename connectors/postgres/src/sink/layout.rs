//! Which parts of a record become columns.

use std::sync::Arc;

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_schemas::{Datum, Field, Schema, Type, Value};

use super::options::{KeyMode, SinkOptions};

/// Where a Debezium envelope keeps its parts.
#[derive(Clone)]
pub struct Envelope {
    pub before: Option<usize>,
    pub after: usize,
    pub op: usize,
    source: Option<usize>,
    sequence: Option<usize>,
    /// Where `source` keeps the fields that name the table.
    source_fields: Vec<usize>,
}

impl Envelope {
    /// `None` for a flat row.
    pub fn of(schema: &Schema, options: &SinkOptions) -> Result<Option<Self>> {
        let looks_like_one = || ["after", "op"].iter().all(|part| schema.field_index(part).is_some());
        let is_envelope = schema.name.as_deref().map_or_else(looks_like_one, |name| name.ends_with(".Envelope"));
        let wanted = &options.naming.source_fields;
        let source = schema.field_index("source").filter(|_| is_envelope);
        let in_source = |name: &str| schema.fields()[source?].schema.field_index(name);
        let source_field = |name: &String| {
            in_source(name).ok_or_else(|| {
                Error::Fatal(format!(
                    "{} uses ${{source.{name}}}, but the record is no envelope with such a field",
                    options.class.table_format
                ))
            })
        };
        let source_fields = wanted.iter().map(source_field).collect::<Result<_>>()?;
        match (is_envelope, schema.field_index("after"), schema.field_index("op")) {
            (false, ..) => Ok(None),
            (true, Some(after), Some(op)) => Ok(Some(Self {
                before: schema.field_index("before"),
                after,
                op,
                source,
                sequence: in_source("sequence"),
                source_fields,
            })),
            _ => Err(Error::Fatal("the value is named as an envelope, but lacks `after` or `op`".to_owned())),
        }
    }

    pub fn sequence<'a>(&self, envelope: &'a Value) -> Option<&'a str> {
        field(field(envelope, self.source?), self.sequence?).as_str()
    }

    pub fn source_values<'a>(&self, envelope: &'a Value) -> Result<Vec<&'a str>> {
        let source = self.source.map_or(&Value::Null, |source| field(envelope, source));
        let text = |index: &usize| {
            let missing = || Error::Record("a `source` field that names the table holds no text".to_owned());
            field(source, *index).as_str().ok_or_else(missing)
        };
        self.source_fields.iter().map(text).collect()
    }
}

/// Null where there is no such field.
pub fn field(record: &Value, index: usize) -> &Value {
    match record {
        Value::Record(values) => values.get(index).unwrap_or(&Value::Null),
        _ => &Value::Null,
    }
}

/// The schema of a key or value that is not null.
pub fn schema_of(datum: &Option<Datum>) -> Option<&Arc<Schema>> {
    datum.as_ref().filter(|datum| !matches!(datum.value, Value::Null))?.schema.as_ref()
}

pub fn key_of(record: &SinkRecord) -> &Value {
    record.key.as_ref().map_or(&Value::Null, |key| &key.value)
}

pub fn value_of(record: &SinkRecord) -> &Value {
    record.value.as_ref().map_or(&Value::Null, |value| &value.value)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    KeyField(usize),
    WholeKey,
    RowField(usize),
    /// The header of the field's name.
    Header,
    Topic,
    Partition,
    Offset,
}

#[derive(Clone)]
pub struct Input {
    pub field: Field,
    pub origin: Origin,
    /// Its place in the key, if it is part of it.
    pub key_position: Option<usize>,
}

/// The columns that a record gives, in the order that a new table gets them.
pub fn inputs(options: &SinkOptions, record: &SinkRecord, row: &[Field]) -> Result<Vec<Input>> {
    let mut inputs: Vec<_> = (row.iter().enumerate())
        .filter(|(_, field)| options.fields.keeps(&record.topic.name, &field.name))
        .map(|(index, field)| Input { field: field.clone(), origin: Origin::RowField(index), key_position: None })
        .collect();
    let mut in_front = 0;
    for (position, (field, origin)) in key_parts(options, record, row)?.into_iter().enumerate() {
        let input = Input { field, origin, key_position: Some(position) };
        match inputs.iter_mut().find(|other| other.field.name == input.field.name) {
            Some(same) => *same = input,
            None => {
                inputs.insert(in_front, input);
                in_front += 1;
            }
        }
    }
    Ok(inputs)
}

/// The headers that are the key where the config names none.
pub fn header_names(record: &SinkRecord) -> Vec<&str> {
    let mut names = Vec::new();
    for name in record.headers.iter().filter_map(|(name, _)| str::from_utf8(name).ok()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Whether a tombstone has all that its row is found by, although the key columns come from elsewhere than its key.
pub fn tombstone_finds_row(options: &SinkOptions, record: &SinkRecord) -> bool {
    let (names, key) = (&options.key_fields, record.key.as_ref().and_then(|key| key.schema.as_deref()));
    match options.key_mode {
        KeyMode::RecordValue => {
            !names.is_empty() && key.is_some_and(|key| names.iter().all(|name| key.field_index(name).is_some()))
        }
        KeyMode::RecordHeader => !record.headers.is_empty() && names.iter().all(|name| record.header(name).is_some()),
        _ => true,
    }
}

fn key_parts(options: &SinkOptions, record: &SinkRecord, row: &[Field]) -> Result<Vec<(Field, Origin)>> {
    let (names, option) = (&options.key_fields, options.class.key_fields);
    let made = |name: &str, ty, origin| (Field::new(name, Schema::new(ty)), origin);
    let header = |name: &str| made(name, Type::String, Origin::Header);
    match options.key_mode {
        _ if record.topic.events && options.appends_events => Ok(Vec::new()),
        KeyMode::None => Ok(Vec::new()),
        KeyMode::Kafka => {
            let name = |index: usize, default| names.get(index).map_or(default, String::as_str);
            Ok(vec![
                made(name(0, "__connect_topic"), Type::String, Origin::Topic),
                made(name(1, "__connect_partition"), Type::Int32, Origin::Partition),
                made(name(2, "__connect_offset"), Type::Int64, Origin::Offset),
            ])
        }
        KeyMode::RecordHeader if !names.is_empty() => Ok(names.iter().map(|name| header(name)).collect()),
        KeyMode::RecordHeader => match header_names(record) {
            none if none.is_empty() => Err(Error::Record("the record has no headers to be its key".to_owned())),
            all => Ok(all.into_iter().map(header).collect()),
        },
        KeyMode::RecordValue if *value_of(record) != Value::Null => {
            let mut parts = pick(options, row, Origin::RowField, "value")?;
            parts.retain(|(field, _)| !names.is_empty() || options.fields.keeps(&record.topic.name, &field.name));
            Ok(parts)
        }
        KeyMode::RecordKey if *key_of(record) == Value::Null => Ok(Vec::new()),
        KeyMode::RecordKey | KeyMode::RecordValue => {
            match (record.key.as_ref().and_then(|key| key.schema.as_deref()), &names[..]) {
                (None, _) => Err(schemaless("key")),
                (Some(Schema { ty: Type::Struct(fields), .. }), _) => pick(options, fields, Origin::KeyField, "key"),
                (Some(schema), [name]) => Ok(vec![(Field::new(name, schema.clone()), Origin::WholeKey)]),
                _ => Err(Error::Fatal(format!("the key is a single value; name its one column in {option}"))),
            }
        }
    }
}

fn pick(
    options: &SinkOptions,
    fields: &[Field],
    origin: fn(usize) -> Origin,
    side: &str,
) -> Result<Vec<(Field, Origin)>> {
    let (names, option) = (&options.key_fields, options.class.key_fields);
    let part = |index: usize| (fields[index].clone(), origin(index));
    if names.is_empty() {
        return Ok((0..fields.len()).map(part).collect());
    }
    let named = |name: &String| {
        fields.iter().position(|field| field.name == *name).map(part).ok_or_else(|| {
            let present = fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ");
            Error::Fatal(format!("{option} names {name}, but the record's {side} has only: {present}"))
        })
    };
    names.iter().map(named).collect()
}

pub fn schemaless(side: &str) -> Error {
    Error::Fatal(format!(
        "the record's {side} is not a struct with a schema; set {side}.converter to Avro, or to JSON with \
         schemas.enable=true, as the topic was written"
    ))
}
