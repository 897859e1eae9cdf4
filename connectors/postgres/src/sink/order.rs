//! Orders a batch for constraints between rows. Partitions have no order among each other, so it is
//! taken from the source's position where records have one. Otherwise, as in a snapshot, rows are
//! written parents first and deleted children first. Each partition keeps its own order, so any start
//! of the result is still a start of each partition, and can be committed with its offsets.

use std::collections::HashMap;

use lockgate_connector::SinkRecord;

use super::layout::{self, Envelope};
use super::op::Op;
use super::route::Action;
use super::table::Table;

/// On a contract's records: a `Position` in hexadecimal.
const POSITION_HEADER: &str = "lockgate.position";

/// The distinct table definitions that the actions rely on.
pub fn tables(actions: &[Action]) -> Vec<&Table> {
    let mut tables: Vec<_> = actions.iter().filter_map(|action| Some(&action.change.as_ref()?.1.table)).collect();
    tables.dedup_by_key(|table| std::ptr::from_ref(*table));
    tables.sort_unstable_by_key(|table| std::ptr::from_ref(*table));
    tables.dedup_by_key(|table| std::ptr::from_ref(*table));
    tables
}

/// Numbers the tables so that each comes after those that it refers to. A cycle is cut anywhere.
fn ranks(tables: &[&Table]) -> HashMap<u32, usize> {
    fn visit(oid: u32, unvisited: &mut HashMap<u32, &[u32]>, ranks: &mut HashMap<u32, usize>) {
        if let Some(parents) = unvisited.remove(&oid) {
            parents.iter().for_each(|parent| visit(*parent, unvisited, ranks));
            ranks.insert(oid, ranks.len());
        }
    }
    let mut unvisited = tables.iter().map(|table| (table.oid, &table.parents[..])).collect();
    let mut oids: Vec<_> = tables.iter().map(|table| table.oid).collect();
    oids.sort_unstable();
    let mut ranks = HashMap::new();
    oids.into_iter().for_each(|oid| visit(oid, &mut unvisited, &mut ranks));
    ranks
}

/// A record's commit and its change within that, as far as they order one source's records.
pub type SourcePosition = (u64, u64);

pub fn source_position(record: &SinkRecord, envelope: Option<&Envelope>) -> Option<SourcePosition> {
    let Some(envelope) = envelope else {
        let digits = str::from_utf8(record.header(POSITION_HEADER)?).ok()?;
        let part = |index: usize| u64::from_str_radix(digits.get(16 * index..16 * (index + 1))?, 16).ok();
        return part(1).zip(part(2));
    };
    let [commit_before, change]: [Option<&str>; 2] =
        serde_json::from_str(envelope.sequence(layout::value_of(record))?).ok()?;
    Some((commit_before.map_or(Some(0), |commit| commit.parse().ok())?, change?.parse().ok()?))
}

/// How far the ordering has got in one partition.
#[derive(Default)]
struct Lane {
    rank: usize,
    position: SourcePosition,
    /// Counts the turns between writing (even) and removing (odd) at this position.
    turn: usize,
}

/// Without `by_position`, only foreign keys are a reason to move anything.
pub fn arrange(mut actions: Vec<Action>, records: &[SinkRecord], by_position: bool) -> Vec<Action> {
    let tables = tables(&actions);
    if !by_position && tables.iter().all(|table| table.parents.is_empty()) {
        return actions;
    }
    let ranks = ranks(&tables);
    let partition = |action: &Action| (&*records[action.record].topic.original, records[action.record].partition);
    let mut lanes: HashMap<_, Lane> = HashMap::new();
    for action in &mut actions {
        action.rank = action.change.as_ref().map_or(0, |(_, plan)| ranks[&plan.table.oid]);
        let lane = lanes.entry(partition(action)).or_default();
        lane.rank = lane.rank.max(action.rank);
    }
    let place = |action: Action| {
        let lane = lanes.get_mut(&partition(&action)).expect("each partition has a lane");
        if let Some(position) = action.position.filter(|position| *position > lane.position) {
            // Both halves of a key change have one position, and the delete frees its unique values.
            (lane.position, lane.turn) = (position, 1);
        }
        if let Some((op, _)) = &action.change {
            let removes = matches!(op, Op::Delete | Op::RemoveEqual | Op::Truncate);
            lane.turn += usize::from(removes != (lane.turn % 2 == 1));
        }
        let rank = if lane.turn % 2 == 1 { usize::MAX - lane.rank } else { lane.rank };
        ((lane.position, lane.turn, rank), action)
    };
    let mut placed: Vec<_> = actions.into_iter().map(place).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, action)| action).collect()
}
