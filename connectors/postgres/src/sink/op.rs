//! Decides what a record does to its row.

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_debezium::envelope::OLD_KEY_HEADER;
use lockgate_debezium::truncates::is_bare_truncate;
use lockgate_schemas::Value;

use super::flat_topics::FlatTopics;
use super::layout::{self, Envelope, schema_of};
use super::options::{InsertMode, KeyMode, SinkOptions};

#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Write {
        has_placeholders: bool,
    },
    Delete,
    /// A delete whose row lives on under this key.
    MoveKey(Box<Value>),
    Truncate,
    /// A delete in a keyless table.
    RemoveEqual,
    /// An update in a keyless table.
    ReplaceEqual,
}

/// Whether to apply what `option` governs. A config that does not say must not decide by accident.
fn enabled(setting: Option<bool>, option: &str, what: &str) -> Result<bool> {
    setting.ok_or_else(|| {
        Error::Fatal(format!("the record is {what}; set {option} to true to apply such records, or false to skip them"))
    })
}

/// `None` if the record is skipped.
pub fn of(
    options: &SinkOptions,
    record: &SinkRecord,
    envelope: Option<&Envelope>,
    flat_topics: &FlatTopics,
) -> Result<Option<Op>> {
    if record.topic.events && options.appends_events {
        return Ok(Some(Op::Write { has_placeholders: false }));
    }
    let (value, has_key) = (layout::value_of(record), !matches!(layout::key_of(record), Value::Null));
    let keyless = options.key_mode == KeyMode::None || (options.key_mode == KeyMode::RecordKey && !has_key);
    let key_mode = options.class.key_mode;
    let deletes = || enabled(options.deletes, "delete.enabled", "a delete");
    let truncate = || Ok(enabled(options.truncates, "truncate.enabled", "a truncate")?.then_some(Op::Truncate));
    if has_key && keyless && options.deletes == Some(true) {
        return Err(Error::Fatal(format!("the record has a key, so delete.enabled=true needs {key_mode}=record_key")));
    }
    if has_key && options.key_mode == KeyMode::RecordKey && schema_of(&record.key).is_none() {
        return Err(layout::schemaless("key"));
    }
    let Some(envelope) = envelope else {
        return match value {
            Value::Null if is_bare_truncate(record) => truncate(),
            Value::Null => {
                let is_keyed = has_key || options.key_mode == KeyMode::RecordHeader;
                let finds_row = is_keyed && layout::tombstone_finds_row(options, record);
                let applies = finds_row && options.naming.source_fields.is_empty();
                let is_alone = || flat_topics.is_whole_delete(record);
                match applies {
                    _ if !(is_keyed || is_alone()) || !deletes()? => Ok(None),
                    true => Ok(Some(Op::Delete)),
                    false if !finds_row && record.topic.contract.is_some() => Err(Error::Fatal(format!(
                        "the record is a tombstone, which has only its key to find a row by; set {key_mode}=record_key"
                    ))),
                    false if is_alone() => Err(Error::Fatal(format!(
                        "the record is a delete without its envelope, and lacks what its row is found by; read the \
                         topic without unwrapping it, give it keys and set {key_mode}=record_key, or set \
                         delete.enabled=false to skip deletes"
                    ))),
                    // Without its key, or the `source` that names the table, only the delete before it can be applied.
                    false => Ok(None),
                }
            }
            _ if keyless && (options.key_mode != KeyMode::None || options.insert_mode != InsertMode::Insert) => {
                Err(Error::Record("the record has no key to find its row by".to_owned()))
            }
            _ => Ok(Some(Op::Write { has_placeholders: record.topic.contract.is_none() && !keyless })),
        };
    };
    let has = |part: Option<usize>| part.is_some_and(|part| matches!(layout::field(value, part), Value::Record(_)));
    let by_old_row = |op| match has(envelope.before) {
        true => Ok(Some(op)),
        false => Err(Error::Fatal(
            "the record has neither a key nor the old row to find its row by; set REPLICA IDENTITY FULL on the source \
             table, or give it a primary key"
                .to_owned(),
        )),
    };
    let mirrors = options.insert_mode != InsertMode::Insert || options.deletes == Some(true);
    match layout::field(value, envelope.op).as_str().unwrap_or_default() {
        "r" | "c" | "u" if !has(Some(envelope.after)) => {
            Err(Error::Record("the envelope's `after` is null".to_owned()))
        }
        "r" | "c" if keyless && options.insert_mode == InsertMode::Update => Ok(None),
        "r" => Ok(Some(Op::Write { has_placeholders: false })),
        "c" => Ok(Some(Op::Write { has_placeholders: record.header(OLD_KEY_HEADER).is_some() })),
        "u" if keyless && mirrors => by_old_row(Op::ReplaceEqual),
        "u" if !options.updates_decided && options.key_mode != KeyMode::Kafka => Err(Error::Fatal(format!(
            "the record is an update; set insert.mode=upsert and {key_mode}=record_key to apply updates, or \
             insert.mode=insert to add a row for each"
        ))),
        "u" => Ok(Some(Op::Write { has_placeholders: true })),
        "d" if !deletes()? => Ok(None),
        "d" if keyless => by_old_row(Op::RemoveEqual),
        "d" if options.key_mode == KeyMode::RecordValue => by_old_row(Op::Delete),
        "d" => Ok(Some(Op::Delete)),
        "t" => truncate(),
        _ => Err(Error::Record("the envelope's `op` is none of r, c, u, d and t".to_owned())),
    }
}
