//! A changed key arrives as a delete, perhaps its tombstone, and a create. If the create lacks a large
//! value, only the old document has it.
//!
//! So the document is copied to its new `_id` at the delete, since the create may come in a later batch.
//! That is safe only in a one-partition topic: elsewhere the new key's own records may have been applied.

use std::collections::HashSet;
use std::sync::Arc;

use lockgate_connector::{Outcome, SinkRecord};
use lockgate_debezium::envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER};
use lockgate_debezium::read_key_header;
use lockgate_schemas::Datum;

use super::input::Input;
use super::{Intent, intent};
use crate::sink::options::{Reading, TopicOptions};
use crate::sink::write::{Action, Selector};

/// The undelivered deletes whose creates are whole, by topic and offset. One that is offered again may
/// come alone, after the new key's records, and a copy could then bring back a document that they deleted.
#[derive(Default)]
pub struct PlainDeletes(HashSet<(Arc<str>, i64)>);

impl PlainDeletes {
    /// `undelivered` is sorted.
    pub fn forget_settled(&mut self, records: &[SinkRecord], undelivered: &[(usize, Outcome)]) {
        if self.0.is_empty() {
            return;
        }
        for (index, record) in records.iter().enumerate() {
            let found = undelivered.binary_search_by_key(&index, |(record, _)| *record);
            if !found.is_ok_and(|at| undelivered[at].1 == Outcome::Retry) {
                self.0.remove(&(record.topic.original.clone(), record.offset));
            }
        }
    }
}

/// Where the document that `delete` removes has to be copied to. `later` is the rest of its batch.
pub fn heir(
    options: &TopicOptions,
    delete: &Input,
    later: &[SinkRecord],
    plain: &mut PlainDeletes,
) -> Option<Selector> {
    let record = delete.record;
    let header = record.header(NEW_KEY_HEADER)?;
    let place = (record.topic.original.clone(), record.offset);
    let overwrites = match &options.reading {
        Reading::Values(shaping) => shaping.overwrites(),
        Reading::Events(_) => true,
    };
    if record.topic.partitions > 1 || !overwrites || !options.mapper.goes_by_table() || plain.0.contains(&place) {
        return None;
    }
    let of_topic = later.iter().filter(|next| next.topic.original == record.topic.original);
    let mut inputs = of_topic.map(|next| Input::new(next, delete.log_id));
    let key = match inputs.find(|next| !(next.is_tombstone() && next.record.key == record.key)) {
        Some(create)
            if create.record.header(OLD_KEY_HEADER).is_some()
                && matches!(intent(options, &create), Ok(Intent::Write(_, Action::Complete(_) | Action::Set(_)))) =>
        {
            create.record.key.clone()?
        }
        Some(_) => {
            plain.0.insert(place);
            return None;
        }
        None => {
            let own = record.key.as_ref()?;
            Datum { schema: own.schema.clone(), value: read_key_header(header, own)? }
        }
    };
    match intent(options, &Input::new(&SinkRecord { key: Some(key), ..record.clone() }, delete.log_id)) {
        Ok(Intent::Write(new @ Selector::Id(_), _)) => Some(new),
        _ => None,
    }
}
