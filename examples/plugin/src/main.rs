//! A worker that also reads and writes spool folders, where each file is one record, and that can shout.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use lockgate::connector::schemas::{Datum, Schema, Type, Value};
use lockgate::connector::transform::{Flow, Record, Transform, TransformPlugin};
use lockgate::connector::*;
use lockgate::serde_json::{Value as Json, json};
use lockgate::{tokio, tracing};

const FOLDER: OptionSpec = OptionSpec::new("folder", Kind::Text, "The spool folder.").required();
const TOPIC: OptionSpec = OptionSpec::new("topic", Kind::Text, "The topic that its files go to.").required();

fn main() -> ExitCode {
    let source = Plugin {
        class: "SpoolSource",
        role: Role::Source,
        options: vec![FOLDER, TOPIC],
        configure: |options| {
            let (folder, topic) = (options.text("folder").into(), options.text("topic").into());
            let schema = Schema::new(Type::String).into();
            Connector::Source(Arc::new(Inbox { folder, allowed: options.files().readable, topic, schema, next: 1 }))
        },
    };
    let sink = Plugin {
        class: "SpoolSink",
        role: Role::Sink,
        options: vec![FOLDER],
        configure: |options| {
            let folder = options.text("folder").into();
            Connector::Sink(Arc::new(Outbox { folder, allowed: options.files().writable }))
        },
    };
    let shout = TransformPlugin { class: "Shout", options: Vec::new(), configure: |_| Box::new(Shout) };
    lockgate::add_loggers(&["spool_worker"]);
    lockgate::main([lockgate::built_in_plugins(), vec![source.into(), sink.into(), shout.into()]].concat())
}

/// The worker retries a transient fault for as long as it lasts, from the stored offsets.
fn fault(error: io::Error) -> Error {
    let text = format!("cannot use the spool folder: {error}");
    let needs_someone = matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidData);
    if needs_someone { Error::Fatal(text) } else { Error::Transient(text) }
}

/// Reads the files `1`, `2`, `3` and so on. Their writer moves each into place when it is whole.
#[derive(Clone)]
struct Inbox {
    folder: PathBuf,
    allowed: AllowedPaths,
    topic: Arc<str>,
    schema: Arc<Schema>,
    next: i64,
}

#[async_trait]
impl SourceConnector for Inbox {
    fn partition(&self) -> Json {
        json!({"folder": self.folder})
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let next = context.offset.map_or(Some(1), |offset| offset["next"].as_i64());
        let next = next.ok_or_else(|| advice::foreign_offset("it has no `next`"))?;
        tracing::info!("reading from file {next}");
        Ok(Box::new(Self { next, ..self.clone() }))
    }
}

#[async_trait]
impl Source for Inbox {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let path = self.folder.join(self.next.to_string());
        let text = loop {
            match self.allowed.open(&path, File::options().read(true)).and_then(io::read_to_string) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                read => break read.map_err(fault)?,
            }
        };
        let value = Datum { schema: Some(self.schema.clone()), value: Value::text(text) };
        let record = Record { topic: self.topic.clone(), offset: Some(self.next), value, ..Record::default() };
        self.next += 1;
        // The worker stores the offset in one transaction with the records.
        let (events, offset) = (vec![Event::Record(record.into())], Some(json!({"next": self.next})));
        Ok(Some(SourceBatch { events, offset, ..SourceBatch::default() }))
    }
}

/// Names each file after its record's place in the log, so writing a record again changes nothing.
#[derive(Clone)]
struct Outbox {
    folder: PathBuf,
    allowed: AllowedPaths,
}

impl Outbox {
    fn store(&self, batch: &SinkBatch) -> io::Result<Vec<(usize, Outcome)>> {
        let (folder, mut undelivered) = (self.allowed.resolve(&self.folder)?, Vec::new());
        for (index, record) in batch.records.iter().enumerate() {
            let Some(text) = record.value.as_ref().and_then(|datum| datum.value.as_str()) else {
                undelivered = batch.refuse(index, "its value is not text".to_owned());
                break;
            };
            let name = format!("{}-{}-{:020}", record.topic.original, record.partition, record.offset);
            let draft = folder.join(format!(".{name}"));
            let mut file = self.allowed.open(&draft, File::options().write(true).create(true).truncate(true))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_data())?;
            fs::rename(draft, folder.join(name))?;
        }
        // Whatever is not listed counts as durable.
        File::open(folder)?.sync_all().map(|()| undelivered)
    }
}

#[async_trait]
impl SinkConnector for Outbox {
    async fn open(&self, _context: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Sink for Outbox {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        Ok(Box::pin(std::future::ready(self.store(&batch).map_err(fault))))
    }
}

struct Shout;

impl Transform for Shout {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        if let Value::Text(text) = &mut record.value.value {
            *text = text.to_uppercase().into();
        }
        Ok(Flow::Keep)
    }
}
