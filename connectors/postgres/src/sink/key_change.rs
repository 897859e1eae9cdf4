//! A changed key arrives as a delete and then a create. Where deleting the row would lose something
//! (a large value that the create lacks, or the rows that refer to it), the row is moved instead.
//!
//! The move happens at the delete, since the create may come in a later batch. It is safe only in a
//! one-partition topic: elsewhere the new key's own records may already have been applied.

use lockgate_connector::SinkRecord;
use lockgate_debezium::envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER};
use lockgate_debezium::read_key_header;
use lockgate_schemas::Value;

use super::layout;
use super::op::Op;
use super::plan::Plan;
use super::route::Action;

/// How far a create can be from its delete: there is at most a tombstone between them.
const REACH: usize = 2;

pub fn find_moves(actions: &mut [Action], records: &[SinkRecord]) {
    let mut at = 0;
    while at < actions.len() {
        let (action, later) = actions[at..].split_first_mut().expect("an action is left");
        at += 1;
        let record = &records[action.record];
        let Some((op @ Op::Delete, plan)) = &mut action.change else { continue };
        let Some(new_key) = record.header(NEW_KEY_HEADER).filter(|_| record.topic.partitions == 1) else {
            continue;
        };
        let is_tombstone = |action: &&Action| {
            let next = &records[action.record];
            next.topic.original == record.topic.original && *layout::value_of(next) == Value::Null
        };
        at += later.iter().take(1).filter(is_tombstone).count();
        if plan.key_columns().any(|(_, column)| column.generated || column.always_identity) {
            continue;
        }
        let create = later.iter().take(REACH).find(|action| !is_tombstone(action)).and_then(|action| {
            let next = &records[action.record];
            let (_, plan) = action.change.as_ref().filter(|_| next.topic.original == record.topic.original)?;
            next.header(OLD_KEY_HEADER).map(|_| (next, plan))
        });
        let moved = match create {
            Some((next, next_plan)) if plan.table.is_referenced || lacks_a_value(next_plan, next) => {
                Some(layout::key_of(next).clone())
            }
            Some(_) => None,
            None => record.key.as_ref().and_then(|key| read_key_header(new_key, key)),
        };
        if let Some(new_key) = moved {
            *op = Op::MoveKey(Box::new(new_key));
        }
    }
}

fn lacks_a_value(plan: &Plan, record: &SinkRecord) -> bool {
    let (key, row) = (layout::key_of(record), plan.after(record));
    plan.slots.iter().any(|slot| slot.placeholder.as_ref() == Some(&slot.value(record, key, row)))
}
