//! Raw topics that belong to no table: those of heartbeats, transactions and messages.
//!
//! Each poses as a table whose rows are a key and a value, so the runtime treats its records as any raw ones.

use std::sync::Arc;

use lockgate_connector::{Event, RawOutput, RawView, Result};
use lockgate_schemas::{Change, Op, Position, Schema, SnapshotMark, Table, Value};

#[derive(Clone)]
pub(crate) struct SideView {
    key: Arc<Schema>,
    value: Arc<Schema>,
}

pub struct SideTopic(Arc<Table>);

impl SideTopic {
    pub fn new(topic: &str, key: Schema, value: Schema) -> Self {
        Self(Arc::new(Table {
            topic: topic.to_owned(),
            database: String::new(),
            namespace: String::new(),
            name: topic.to_owned(),
            columns: Vec::new(),
            key: Vec::new(),
            unique_keys: Vec::new(),
            old_columns: Vec::new(),
            full_old_rows: false,
            full_old_rows_statement: String::new(),
            native: Arc::new(SideView { key: Arc::new(key), value: Arc::new(value) }),
            documents: false,
        }))
    }

    /// What carries one record, once [`Self::record`] has filled it.
    pub fn carrier(&self, position: Position, previous_commit: u64) -> Change {
        Change {
            table: self.0.clone(),
            op: Op::Create,
            before: None,
            after: None,
            position,
            previous_commit,
            transaction: 0,
            timestamp_us: 0,
            snapshot: SnapshotMark::Streamed,
            reread: false,
            event: Default::default(),
        }
    }

    /// Every key has one field.
    pub fn record(carrier: Change, key: Value, fields: Vec<Value>) -> Event {
        Event::RawRow(Change { after: Some(vec![Value::Record(vec![key]), Value::Record(fields)]), ..carrier })
    }
}

impl RawView for SideView {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        Some(self.key.clone())
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        Some(self.value.clone())
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        let row = change.after.take().unwrap_or_default();
        output.record(row.first(), row.get(1), &[])
    }
}
