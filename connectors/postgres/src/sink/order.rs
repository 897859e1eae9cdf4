//! Orders a batch for foreign keys. The source's order across topics is unknown, so rows are written
//! parents first and deleted children first. Each topic keeps its own order, so any start of the
//! result is still a start of each partition, and can be committed with its offsets.

use std::collections::{HashMap, VecDeque};

use lockgate_connector::SinkRecord;

use super::route::{Action, Op};
use super::table::Table;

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

pub fn arrange(actions: Vec<Action>, records: &[SinkRecord]) -> Vec<Action> {
    let tables = tables(&actions);
    if tables.iter().all(|table| table.parents.is_empty()) {
        return actions;
    }
    let ranks = ranks(&tables);
    let mut arranged = Vec::with_capacity(actions.len());
    let mut by_topic: HashMap<&str, VecDeque<Action>> = HashMap::new();
    for mut action in actions {
        action.rank = action.change.as_ref().map_or(0, |(_, plan)| ranks[&plan.table.oid]);
        by_topic.entry(&records[action.record].topic.name).or_default().push_back(action);
    }
    let mut queues: Vec<_> = by_topic.into_values().collect();
    queues.sort_by_cached_key(|queue| (queue.iter().map(|action| action.rank).max(), queue[0].record));
    let removes = |action: &Action| {
        action.change.as_ref().map(|(op, _)| matches!(op, Op::Delete | Op::RemoveEqual | Op::Truncate))
    };
    let mut take = |queue: &mut VecDeque<Action>, removals: bool| {
        while let Some(action) = queue.pop_front_if(|action| removes(action) != Some(!removals)) {
            arranged.push(action);
        }
    };
    while !queues.is_empty() {
        queues.iter_mut().for_each(|queue| take(queue, false));
        queues.iter_mut().rev().for_each(|queue| take(queue, true));
        queues.retain(|queue| !queue.is_empty());
    }
    arranged
}
