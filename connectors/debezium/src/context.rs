//! `extended.headers.enabled`: the headers that say which connector wrote a record.

use std::sync::Arc;

use lockgate_connector::{Header, RawOutput, RawView, Result};
use lockgate_schemas::{Change, Schema, Value};

#[derive(Clone)]
pub(crate) struct Context {
    topic_prefix: Arc<str>,
    connector: &'static str,
    run: Arc<str>,
}

impl Context {
    pub fn new(topic_prefix: &str, connector: &'static str) -> Self {
        Self { topic_prefix: topic_prefix.into(), connector, run: uuid::Uuid::new_v4().to_string().into() }
    }

    pub fn add_to(&self, view: Box<dyn RawView>) -> Box<dyn RawView> {
        Box::new(View { view, context: self.clone() })
    }

    fn after<T>(&self, own: &[Header<'_>], write: impl FnOnce(&[Header<'_>]) -> T) -> T {
        let headers: [Header; 4] = [
            ("__debezium.context.connectorLogicalName", self.topic_prefix.as_bytes()),
            ("__debezium.context.taskId", b"0"),
            ("__debezium.context.connectorName", self.connector.as_bytes()),
            ("__debezium.context.runId", self.run.as_bytes()),
        ];
        if own.is_empty() { write(&headers) } else { write(&[own, &headers].concat()) }
    }
}

struct View {
    view: Box<dyn RawView>,
    context: Context,
}

impl RawView for View {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        self.view.key_schema()
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        self.view.value_schema()
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        self.view.write(change, &mut Output { output, context: &self.context })
    }
}

struct Output<'a> {
    output: &'a mut dyn RawOutput,
    context: &'a Context,
}

impl RawOutput for Output<'_> {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<()> {
        self.context.after(headers, |headers| self.output.record(key, value, headers))
    }

    fn envelope(&mut self, key: Option<&Value>, value: &mut Value, headers: &[Header<'_>]) -> Result<()> {
        self.context.after(headers, |headers| self.output.envelope(key, value, headers))
    }
}
