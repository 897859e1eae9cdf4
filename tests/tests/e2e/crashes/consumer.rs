//! What a consumer of committed records finds on the topics, set against what was written.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_tests::{Database, Kafka, LogKind, Worker};

use super::tables::Table;
use super::writers::Change;

#[derive(Default)]
pub struct Consumed {
    pub snapshot_rows: usize,
    pub changes: Vec<Change>,
    tombstones: usize,
}

impl Consumed {
    pub async fn read(log: LogKind, worker: &Worker, source: &Database, tables: &[Table]) -> Consumed {
        let mut consumed = Consumed::default();
        for table in tables {
            let topic = source.topic(&table.name);
            let records = worker.tail(&topic).await;
            if log == LogKind::Kafka {
                let count = Kafka::shared().await.fold_committed(&topic, 0, |count, _| *count += 1).await;
                assert_eq!(count, records.len(), "a read_committed consumer and tail differ on {topic}");
            }
            for record in records {
                match record["value"]["op"].as_str() {
                    None => consumed.tombstones += 1,
                    Some("r") => consumed.snapshot_rows += 1,
                    Some(op) => {
                        let key: Vec<_> = table.integer_key().map(|name| record["key"][name].to_string()).collect();
                        consumed.changes.push(Change {
                            transaction: record["value"]["source"]["txId"].as_i64().expect("a transaction id"),
                            table: table.name.clone(),
                            op: op.to_owned(),
                            key: key.join(","),
                        });
                    }
                }
            }
        }
        consumed
    }

    pub fn count(&self, op: &str) -> usize {
        self.changes.iter().filter(|change| change.op == op).count()
    }

    /// The stream must hold `written` and nothing else, but for whole transactions of `racing`,
    /// which ran while the slot was made and so may be in the snapshot instead.
    pub fn assert_each_once(&self, racing: &[Change], written: &[Change]) {
        let streamed: BTreeSet<_> = self.changes.iter().map(|change| change.transaction).collect();
        let expected = racing.iter().filter(|change| streamed.contains(&change.transaction)).chain(written);
        let mut surplus = BTreeMap::new();
        for (change, weight) in expected.map(|change| (change, -1)).chain(self.changes.iter().map(|change| (change, 1)))
        {
            *surplus.entry(change).or_insert(0) += weight;
        }
        surplus.retain(|_, count| *count != 0);
        let first: Vec<_> = surplus.iter().take(10).collect();
        assert!(surplus.is_empty(), "{} changes were lost (-) or repeated (+), first {first:#?}", surplus.len());
        assert_eq!(self.tombstones, self.count("d"), "one tombstone follows each delete");
    }
}
