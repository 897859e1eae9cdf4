//! Offsets in Debezium's shape.
//!
//! Its `lsn` is that of the last change, and says nothing about other transactions, whose changes
//! interleave with it. Only `lsn_commit`, the end of the last whole transaction, is a place to start.

use lockgate_connector::{Error, Result};
use lockgate_debezium::offsets::{is_true, unfinished_snapshot};
use serde_json::{Value as Json, json};

use super::offset::{Inherited, Offset};

#[derive(Debug, PartialEq)]
pub(super) struct DebeziumOffset {
    /// Every transaction that commits before this was published.
    pub start: u64,
    pub inherited: Option<Inherited>,
    pub unfinished: Option<Unfinished>,
    /// Not Debezium's: the operator vouches that a slot which is further on has passed nothing.
    pub trusts_slot: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Unfinished {
    Initial,
    Blocking,
    /// Of each `schema.table`.
    Incremental(Vec<String>),
}

fn number(offset: &Json, field: &str) -> Result<Option<u64>> {
    let value = &offset[field];
    match value.as_u64().or_else(|| value.as_str()?.trim().parse().ok()) {
        None if !value.is_null() => Err(Error::Fatal(format!(
            "{field} must be a whole number; SELECT '0/16B3748'::pg_lsn - '0/0' turns an LSN into one"
        ))),
        number => Ok(number),
    }
}

impl DebeziumOffset {
    pub fn parse(offset: &Json) -> Result<Self> {
        let last = number(offset, "lsn_proc")?.or(number(offset, "lsn")?);
        let start = number(offset, "lsn_commit")?.or(last);
        let start = start.ok_or_else(|| Error::Fatal("the offset needs lsn_commit, lsn_proc or lsn".to_owned()))?;
        // Before 3.7 it does not count the rows of a COPY, which share their LSN.
        let at_last = number(offset, "lsn_events_processed")?.unwrap_or(1);
        let published = match offset["messageType"].as_str() {
            Some("INSERT") => Some(at_last),
            // These may yield several records with one offset, so the last may be out only in part.
            Some("UPDATE" | "DELETE" | "TRUNCATE") => Some(at_last.saturating_sub(1)),
            _ => None,
        };
        let inherited = number(offset, "txId")?.zip(last).zip(published).and_then(|((id, last), published)| {
            let (change, index) = match u32::try_from(published).ok()?.checked_sub(1) {
                Some(index) => (last, index),
                None => (last.checked_sub(1)?, u32::MAX),
            };
            Some(Inherited { transaction: id as u32, change, index })
        });
        Ok(Self { start, inherited, unfinished: unfinished(offset), trusts_slot: is_true(&offset["trust_slot"]) })
    }
}

fn unfinished(offset: &Json) -> Option<Unfinished> {
    let is_over = is_true(&offset["snapshot_completed"]) || is_true(&offset["last_snapshot_record"]);
    match &offset["snapshot"] {
        kind if !is_over && (is_true(kind) || *kind == "INITIAL") => return Some(Unfinished::Initial),
        kind if !is_over && *kind == "BLOCKING" => return Some(Unfinished::Blocking),
        _ => {}
    }
    let tables = unfinished_snapshot(offset);
    (!tables.is_empty()).then_some(Unfinished::Incremental(tables))
}

/// Debezium starts right at `lsn` when there is no `lsn_proc` to look for, and so publishes again what
/// we have of an unfinished transaction. Its search for a change would pass over the rest of a `COPY`.
pub(super) fn shown(offset: &Offset) -> Json {
    let start = offset.position.commit;
    match offset.in_snapshot {
        true => {
            json!({"lsn": start, "snapshot": "INITIAL", "snapshot_completed": false, "last_snapshot_record": false})
        }
        false => json!({"lsn": start, "lsn_commit": start, "messageType": "COMMIT"}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_at_the_last_commit_and_skips_only_what_is_surely_published() {
        let read = |kind: &str, count: Json| {
            let offset = json!({
                "lsn": 80, "lsn_proc": 80, "lsn_commit": 96, "txId": 7, "messageType": kind, "lsn_events_processed": count,
            });
            let offset = DebeziumOffset::parse(&offset).unwrap();
            assert_eq!(offset.start, 96);
            offset.inherited.map(|inherited| (inherited.change, inherited.index))
        };
        assert_eq!(read("INSERT", json!(300)), Some((80, 299)));
        assert_eq!(read("INSERT", Json::Null), Some((80, 0)));
        assert_eq!(read("DELETE", json!(1)), Some((79, u32::MAX)));
        assert_eq!(read("BEGIN", json!(1)), None);
    }

    #[test]
    fn knows_each_kind_of_unfinished_snapshot() {
        let read = |offset| DebeziumOffset::parse(&offset).unwrap().unfinished;
        assert_eq!(read(json!({"lsn": 8, "snapshot": true})), Some(Unfinished::Initial));
        assert_eq!(read(json!({"lsn": 8, "snapshot": "INITIAL", "snapshot_completed": true})), None);
        assert_eq!(read(json!({"lsn": 8, "snapshot": "BLOCKING"})), Some(Unfinished::Blocking));
        for listed in ["public.a", r#"[{"incremental_snapshot_collections_id": "public.a"}]"#] {
            let tables = Unfinished::Incremental(vec!["public.a".to_owned()]);
            assert_eq!(read(json!({"lsn": 8, "incremental_snapshot_collections": listed})), Some(tables));
        }
        assert_eq!(read(shown(&Offset { in_snapshot: true, ..Offset::default() })), Some(Unfinished::Initial));
    }
}
