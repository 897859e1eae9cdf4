//! The records of logical messages, and those that open and close a transaction.

use lockgate_connector::{Error, Event, Result};
use lockgate_debezium::SideTopic;
use lockgate_debezium::envelope::{constant, now_us, semantic, structure, transaction_schema};
use lockgate_schemas::{Bytes, Change, Schema, Type, Value};

use super::ViewOptions;
use super::form::Form;
use super::frame;
use super::temporal::Strings;
use crate::types::PgType;

fn text() -> Schema {
    Schema::new(Type::String)
}

fn long() -> Schema {
    Schema::new(Type::Int64)
}

pub(crate) struct Messages {
    pub topic: SideTopic,
    source: Value,
    content: Form,
    strings: Strings,
}

impl Messages {
    pub fn new(options: &ViewOptions, topic_prefix: &str, database: &str) -> Self {
        let (content, content_schema) = Form::of(&PgType::Bytea, options);
        let message = structure([("prefix", text().optional()), ("content", content_schema.optional())]);
        let value = structure([
            ("op", text()),
            ("ts_ms", long().optional()),
            ("source", frame::source_schema()),
            ("transaction", transaction_schema()),
            ("message", semantic(message, "connector.postgresql.Message")),
        ]);
        let key = semantic(structure([("prefix", text().optional())]), "connector.postgresql.MessageKey");
        // Whatever topic.delimiter says.
        let topic = format!("{topic_prefix}.message");
        Self {
            topic: SideTopic::new(&topic, key, semantic(value, "connector.postgresql.MessageValue")),
            source: frame::source(topic_prefix, database, "", ""),
            content,
            strings: Strings::default(),
        }
    }

    /// `lsn` is the one to show, which is not quite the `carrier`'s position.
    pub fn record(&mut self, carrier: Change, lsn: u64, prefix: &str, content: Bytes) -> Result<Event> {
        let (mut source, mut transaction, mut content) = (self.source.clone(), Value::Null, Value::Bytes(content));
        frame::stamp(&mut source, &mut transaction, &carrier, lsn, &mut self.strings);
        self.content
            .convert(&mut content, &mut self.strings)
            .map_err(|why| Error::Fatal(format!("a message {why}")))?;
        let message = Value::Record(vec![Value::text(prefix), content]);
        let fields = vec![constant("m"), Value::Int(now_us() / 1000), source, transaction, message];
        Ok(SideTopic::record(carrier, Value::text(prefix), fields))
    }
}

pub(crate) fn transactions_topic(topic: &str) -> SideTopic {
    let collection = Schema::new(structure([("data_collection", text()), ("event_count", long())]));
    let collections = Type::Array(Box::new(collection.named("event.collection").with_version(1).optional()));
    let value = structure([
        ("status", text()),
        ("id", text()),
        ("event_count", long().optional()),
        ("data_collections", Schema::new(collections).optional()),
        ("ts_ms", long()),
    ]);
    let key = semantic(structure([("id", text())]), "connector.common.TransactionMetadataKey");
    SideTopic::new(topic, key, semantic(value, "connector.common.TransactionMetadataValue"))
}

/// A transaction's begin, or with the `counts` of its tables' records, its end.
pub(crate) fn boundary(carrier: Change, lsn: u64, counts: Option<&[(String, u64)]>) -> Event {
    let id = Value::text(format!("{}:{lsn}", carrier.transaction));
    let entry = |(table, count): &(String, u64)| Value::Record(vec![Value::text(&**table), Value::Int(*count as i64)]);
    let fields = vec![
        constant(if counts.is_some() { "END" } else { "BEGIN" }),
        id.clone(),
        counts.map_or(Value::Null, |counts| Value::Int(counts.iter().map(|(_, count)| *count as i64).sum())),
        counts.map_or(Value::Null, |counts| Value::Array(counts.iter().map(entry).collect())),
        Value::Int(carrier.timestamp_us.div_euclid(1000)),
    ];
    SideTopic::record(carrier, id, fields)
}
