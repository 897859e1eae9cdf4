//! What the two extractors make of deletes, tombstones and truncates.

use std::sync::Arc;

use lockgate_connector::transform::{Flow, Header, Record};
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::envelope::constant;
use lockgate_debezium::truncates::TRUNCATE_HEADER;
use lockgate_schemas::{Datum, Value};

use crate::metadata::Metadata;

const MODE: &str = "delete.tombstone.handling.mode";
const OLD_MODE: &str = "delete.handling.mode";
const OLD_TOMBSTONES: &str = "drop.tombstones";
pub const DELETED_FIELD: &str = "__deleted";

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(
        MODE,
        Kind::Choice(&["tombstone", "drop", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone"]),
        "Whether a delete becomes a null value, is dropped, or becomes its old row with `__deleted`.",
    )
    .default("tombstone"),
    OptionSpec::new(
        OLD_MODE,
        Kind::Choice(&["drop", "rewrite", "none"]),
        "The older form of that mode, for deletes. It counts if that mode is unset, and this or `drop.tombstones` is set.",
    )
    .default("drop"),
    OptionSpec::new(OLD_TOMBSTONES, Kind::Bool, "The older form of that mode, for tombstones.").default("true"),
    OptionSpec::new(
        "drop.truncates",
        Kind::Bool,
        "Whether a truncate is dropped, or becomes a record with no key, no value and the header `lockgate.truncate`. \
         Unset, it is dropped only in the modes that let no null value through.",
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletes {
    Drop,
    /// A null that keeps the row's schema.
    Null,
    Tombstone,
    Rewrite,
}

pub struct Removal {
    pub deletes: Deletes,
    keeps_tombstones: bool,
    pub keeps_truncates: bool,
    /// The topic and the key of the last delete.
    deleted: Option<(Arc<str>, Value)>,
}

impl Removal {
    pub fn read(options: &Options) -> Self {
        let is_old = !options.is_set(MODE) && (options.is_set(OLD_MODE) || options.is_set(OLD_TOMBSTONES));
        let mode = options.text(if is_old { OLD_MODE } else { MODE });
        let deletes = match mode {
            "drop" => Deletes::Drop,
            "rewrite" | "rewrite-with-tombstone" => Deletes::Rewrite,
            "delete-to-tombstone" => Deletes::Tombstone,
            _ => Deletes::Null,
        };
        let keeps_tombstones = if is_old { !options.flag(OLD_TOMBSTONES) } else { mode == "rewrite-with-tombstone" };
        let keeps_truncates = match options.is_set("drop.truncates") {
            true => !options.flag("drop.truncates"),
            false => keeps_tombstones || matches!(deletes, Deletes::Null | Deletes::Tombstone),
        };
        Self { deletes, keeps_tombstones, keeps_truncates, deleted: None }
    }

    pub fn note_delete(&mut self, record: &Record) {
        self.deleted = Some((record.topic.clone(), record.key.value.clone()));
    }

    /// Where deletes become null values, a tombstone is spare only after its delete, which compaction may have removed.
    pub fn tombstone(&mut self, record: &mut Record, metadata: &Metadata) -> Flow {
        if record.header(TRUNCATE_HEADER).is_some() {
            return if self.keeps_truncates { Flow::Keep } else { Flow::Drop };
        }
        record.headers.extend(metadata.tombstone_headers());
        let is_alone = self.deleted.take().is_none_or(|(topic, key)| topic != record.topic || key != record.key.value);
        let is_needed = is_alone && matches!(self.deletes, Deletes::Null | Deletes::Tombstone);
        if self.keeps_tombstones || is_needed { Flow::Keep } else { Flow::Drop }
    }

    #[cold]
    pub fn truncate(&self, record: &mut Record) -> Flow {
        if !self.keeps_truncates {
            tracing::warn!(topic = &*record.topic, "a truncate is dropped; drop.truncates=false would pass it on");
            return Flow::Drop;
        }
        (record.key, record.value) = Default::default();
        record.headers.push(Header::new(TRUNCATE_HEADER, Datum { schema: None, value: constant("true") }));
        Flow::Keep
    }
}

#[cfg(test)]
mod tests {
    use lockgate_connector::Config;

    use super::*;

    #[test]
    fn a_tombstone_is_spare_only_after_the_delete_in_its_own_topic() {
        let (config, specs) = (Config::default(), [OPTIONS, crate::metadata::OPTIONS].concat());
        let options = Options::new(&specs, &config);
        let (mut removal, metadata) = (Removal::read(&options), Metadata::read(&options));
        let key = Datum { schema: None, value: Value::Int(1) };
        let record = |topic: &str| Record { topic: topic.into(), key: key.clone(), ..Record::default() };
        for (topic, flow) in [("a", Flow::Drop), ("b", Flow::Keep)] {
            removal.note_delete(&record("a"));
            assert_eq!(removal.tombstone(&mut record(topic), &metadata), flow);
        }
    }
}
