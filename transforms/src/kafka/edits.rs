//! Runs [`Edit`]s on a record's key or value.

use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerTopic, Record, Side, Transform};
use lockgate_connector::{Error, Result};
use lockgate_schemas::{Schema, TimeUnit, Type, Value};

use super::is_empty;
use crate::edit::{Edit, Editor, Inserted, Operation};

/// What [`Inserted::Given`] counts, each with the option of `InsertField` that asks for it.
pub const METADATA: [(&str, Type); 4] = [
    ("topic.field", Type::String),
    ("partition.field", Type::Int32),
    ("offset.field", Type::Int64),
    ("timestamp.field", Type::Timestamp { unit: TimeUnit::Millis, utc: true }),
];

pub struct Edits {
    side: Side,
    editor: Editor,
    /// Which of [`METADATA`] are inserted.
    inserts: [bool; METADATA.len()],
    topics: PerTopic<Value>,
}

impl Edits {
    pub fn boxed(side: Side, edits: Vec<Edit>) -> Box<dyn Transform> {
        let mut inserts = [false; METADATA.len()];
        for edit in &edits {
            if let Operation::Insert { value: Inserted::Given(at), .. } = edit.operation {
                inserts[at] = true;
            }
        }
        Box::new(Self { side, editor: Editor::new(edits), inserts, topics: PerTopic::default() })
    }

    fn metadata(&mut self, record: &Record) -> Result<[Value; METADATA.len()], String> {
        let [inserts_topic, _, inserts_offset, _] = self.inserts;
        if inserts_offset && record.offset.is_none() {
            return Err("only a sink's records have an offset; remove `offset.field`".to_owned());
        }
        let topic = match inserts_topic {
            true => self.topics.get(&record.topic, || Ok::<_, String>(Value::text(&*record.topic)))?.clone(),
            false => Value::Null,
        };
        let number = |number: Option<i64>| number.map_or(Value::Null, Value::Int);
        Ok([topic, number(record.partition.map(i64::from)), number(record.offset), number(record.timestamp_ms)])
    }
}

impl Transform for Edits {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        if is_empty(record) {
            return Ok(Flow::Keep);
        }
        let edited = match self.inserts.contains(&true) {
            true => self.metadata(record).and_then(|given| self.editor.apply(record.side_mut(self.side), &given)),
            false => self.editor.apply(record.side_mut(self.side), &[]),
        };
        edited.map(|()| Flow::Keep).map_err(|cause| in_side(self.side, &cause))
    }

    fn value_schema(&mut self, input: &Arc<Schema>) -> Result<Option<Arc<Schema>>> {
        match self.side {
            Side::Key => Ok(Some(input.clone())),
            Side::Value => self.editor.schema(input).map(Some).map_err(|cause| in_side(Side::Value, &cause)),
        }
    }
}

#[cold]
pub fn in_side(side: Side, cause: &str) -> Error {
    Error::Record(format!("in the {side}: {cause}"))
}
