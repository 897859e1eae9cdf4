//! Counts a transaction's raw records, for `provide.transaction.metadata`.
//!
//! No count is stored. A restart inside a transaction gets all of it from the server again, and counts the
//! changes that it skips.

use std::collections::HashMap;

use lockgate_debezium::SideTopic;

use crate::envelope::transactions_topic;

pub(super) struct Tally {
    pub topic: SideTopic,
    /// By table, in the order of their first records.
    pub counts: Vec<(String, u64)>,
    places: HashMap<u32, usize>,
    total: u64,
}

impl Tally {
    pub fn new(topic: &str) -> Self {
        Self { topic: transactions_topic(topic), counts: Vec::new(), places: HashMap::new(), total: 0 }
    }

    pub fn clear(&mut self) {
        self.counts.clear();
        self.places.clear();
        self.total = 0;
    }

    /// Gives the first of these records its number in the transaction, and that among its table's.
    pub fn add(&mut self, oid: u32, name: impl FnOnce() -> String, records: u64) -> [u64; 2] {
        let place = *self.places.entry(oid).or_insert(self.counts.len());
        if place == self.counts.len() {
            self.counts.push((name(), 0));
        }
        let (total, in_table) = (self.total, self.counts[place].1);
        (self.total, self.counts[place].1) = (total + records, in_table + records);
        [total + 1, in_table + 1]
    }
}
