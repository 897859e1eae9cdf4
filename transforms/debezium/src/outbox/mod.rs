//! The outbox routers: a row or document that was inserted into an outbox becomes the message that it describes.

mod document;
mod message;
mod options;

use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerSchema, Record, Transform};
use lockgate_connector::{Error, Result};
use lockgate_schemas::{Datum, Schema, Value};

use crate::envelope::{self, field, take_field};
use document::Documents;
use message::Messages;
pub use options::plugins;

#[derive(Clone, Copy)]
enum Updates {
    Warn,
    Error,
    Fatal,
}

struct Router {
    updates: Updates,
    /// Set for MongoDB's.
    documents: Option<Documents>,
    messages: Messages,
    layouts: PerSchema<Layout>,
}

struct Layout {
    op: usize,
    after: usize,
    handled_ms: Option<usize>,
    /// `None` where each document has its own.
    row: Option<Arc<Schema>>,
}

impl Layout {
    fn new(envelope: &Schema, of_documents: bool) -> Result<Self> {
        Ok(Self {
            op: envelope::index(envelope, "op")?,
            after: envelope::index(envelope, "after")?,
            handled_ms: envelope.field_index("ts_ms"),
            row: if of_documents { None } else { Some(envelope::after_row(envelope, "MongoEventRouter")?.1) },
        })
    }
}

impl Updates {
    #[cold]
    fn handle(self, topic: &str) -> Result<Flow> {
        const SKIPPED: &str = "an update of an outbox event is skipped, since only inserts are published";
        match self {
            Self::Warn => tracing::warn!(topic, "{SKIPPED}"),
            Self::Error => tracing::error!(topic, "{SKIPPED}"),
            Self::Fatal => {
                let advice = "to skip updates, set table.op.invalid.behavior=warn";
                return Err(Error::Record(format!("an outbox event was updated; {advice}")));
            }
        }
        Ok(Flow::Drop)
    }
}

impl Transform for Router {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        if record.is_tombstone() {
            return Ok(Flow::Drop);
        }
        let Some(schema) = envelope::schema_of(&record.value) else { return Ok(Flow::Keep) };
        let layout = self.layouts.get(schema, || Layout::new(schema, self.documents.is_some()))?;
        let event = &mut record.value.value;
        match field(event, Some(layout.op)).as_str() {
            // That is how an outbox is cleaned up.
            Some("d" | "t") => return Ok(Flow::Drop),
            Some("u") => return self.updates.handle(&record.topic),
            _ => {}
        }
        if let Value::Int(handled_ms) = field(event, layout.handled_ms) {
            record.timestamp_ms = Some(*handled_ms);
        }
        let after = take_field(event, Some(layout.after));
        let row = match &mut self.documents {
            Some(documents) => documents.row(&after)?,
            None => Datum { schema: layout.row.clone(), value: after },
        };
        let Datum { schema: Some(schema), value: Value::Record(row) } = row else {
            return Err(Error::Record("the change event has no `after`".to_owned()));
        };
        self.messages.make(&schema, &row, record).map(|()| Flow::Keep)
    }
}
