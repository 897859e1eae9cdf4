//! Passes raw changes and queue messages through a source's transforms.

use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::transform::{Flow, Header, Record};
use lockgate_connector::{Error, Header as RawHeader, Message, RawOutput, RawView, Result};
use lockgate_debezium::envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER};
use lockgate_debezium::read_key_header;
use lockgate_debezium::truncates::{ROUTED_HEADER, SHARED_HEADER, TRUNCATE_HEADER};
use lockgate_log::RecordBuffer;
use lockgate_registry::{HeaderCodec, bytes_datum};
use lockgate_schemas::{Change, Datum, Op, Schema, Type, Value};

use super::routed::Routed;
use crate::config::SourceJob;
use crate::task::Assignment;
use crate::task::chain::{Chain, Stage, Staged};
use crate::task::committer::Committer;

/// One shape of a table, as its records enter the chain.
pub struct RawInput {
    view: Box<dyn RawView>,
    topic: Arc<str>,
    key_schema: Option<Arc<Schema>>,
    value_schema: Option<Arc<Schema>>,
}

impl RawInput {
    pub fn new(view: Box<dyn RawView>, topic: &str) -> Self {
        Self { topic: topic.into(), key_schema: view.key_schema(), value_schema: view.value_schema(), view }
    }
}

pub struct Transforming<'a> {
    assignment: &'a Assignment,
    job: &'a SourceJob,
    chain: Chain<'a>,
    inbox: Inbox,
    routed: Routed<'a>,
}

/// The records of one change. Their slots are used again, for the room of their headers.
struct Inbox {
    slots: Vec<Record>,
    filled: usize,
    headers: HeaderCodec,
    /// Set if the header converter needs the types of a view's headers: the schema of those that are text.
    text_schema: Option<Arc<Schema>>,
}

impl<'a> Transforming<'a> {
    pub fn new(assignment: &'a Assignment, job: &'a SourceJob, committer: &'a Committer) -> Self {
        let (spec, headers) = (&assignment.configured.chain, assignment.configured.header_converter);
        let text_schema = (!headers.writes_text()).then(|| Schema::new(Type::String).into());
        Self {
            assignment,
            job,
            chain: Chain::new(spec),
            inbox: Inbox { slots: Vec::new(), filled: 0, headers: headers.codec(), text_schema },
            routed: Routed::new(assignment, job, committer),
        }
    }

    /// Otherwise changes can be encoded as their view makes them.
    pub fn concerns_changes(&self) -> bool {
        !self.assignment.configured.chain.is_empty() || self.inbox.text_schema.is_some()
    }

    /// Adds all of `change`'s records, or none.
    pub async fn write(&mut self, input: &mut RawInput, change: &mut Change, records: &mut RecordBuffer) -> Staged<()> {
        let kept = records.len();
        let mut written = self.inbox.fill(input, change).map_err(|error| (Stage::VALUE, error));
        for record in &mut self.inbox.slots[..std::mem::take(&mut self.inbox.filled)] {
            if written.is_ok() {
                let truncate = (change.op == Op::Truncate).then(|| Box::new(record.clone()));
                written = async {
                    if self.chain.apply(record)? == Flow::Drop {
                        return Ok(());
                    }
                    if let Some(truncate) = truncate {
                        Box::pin(mark_truncate(self.assignment, self.job, &truncate, record)).await?;
                    }
                    self.routed.write(record, false, records).await
                }
                .await;
            }
            // They hold on to the buffer that they arrived in.
            (record.key, record.value) = Default::default();
            record.headers.clear();
        }
        written.inspect_err(|_| records.truncate(kept))
    }

    pub async fn write_message(&mut self, message: &Message, records: &mut RecordBuffer) -> Staged<()> {
        let [key, value] = [&message.key, &message.value].map(|it| it.clone().map(bytes_datum).unwrap_or_default());
        let mut record = Record { topic: message.topic.clone(), key, value, ..Record::default() };
        let stage = Stage::header(self.assignment.configured.header_converter.class);
        for (name, value) in &message.headers {
            let header = self.inbox.headers.read(name.as_str().into(), value.clone());
            record.headers.push(header.map_err(|error| (stage, error))?);
        }
        self.pass(&mut record, true, records).await
    }

    pub async fn write_record(&mut self, record: &mut Record, records: &mut RecordBuffer) -> Staged<()> {
        let place = record.offset.take();
        let is_raw = |it: &Datum| it.schema.is_none() && matches!(it.value, Value::Bytes(_) | Value::Null);
        let is_opaque = is_raw(&record.key) && is_raw(&record.value);
        self.pass(record, is_opaque, records).await.map_err(|(stage, error)| match place {
            Some(place) => (stage, error.context(format_args!("at position {place} of the source"))),
            None => (stage, error),
        })
    }

    async fn pass(&mut self, record: &mut Record, is_opaque: bool, records: &mut RecordBuffer) -> Staged<()> {
        let kept = records.len();
        match self.chain.apply(record)? {
            Flow::Keep => self.routed.write(record, is_opaque, records).await.inspect_err(|_| records.truncate(kept)),
            Flow::Drop => Ok(()),
        }
    }
}

/// Tells a sink what it cannot see: that `routed` is a truncate, if it has lost its envelope, and whether it is shared.
///
/// Where transforms send another table to the topic of `routed`, a sink that obeyed this truncate would also
/// remove that table's rows. To find out, a chain of its own is given `truncate` as if from each other table.
/// Other connectors are out of its sight, so a truncate that has left its own topic says that too.
async fn mark_truncate(assignment: &Assignment, job: &SourceJob, truncate: &Record, routed: &mut Record) -> Staged<()> {
    let tables = job.connector.describe().await.map_err(|error| (Stage::transform(""), error))?;
    let mut chain = Chain::new(&assignment.configured.chain);
    let is_rival = |topic: &&str| {
        let mut probe = Record { topic: (*topic).into(), ..truncate.clone() };
        probe.topic != truncate.topic
            && matches!(chain.apply(&mut probe), Ok(Flow::Keep))
            && probe.topic == routed.topic
    };
    let rival = tables.iter().map(|table| &*table.topic).find(is_rival);
    let header = |name, text| Header::new(name, Datum { schema: None, value: Value::text(text) });
    routed.headers.extend(rival.map(|topic| header(SHARED_HEADER, topic)));
    routed.headers.extend((routed.topic != truncate.topic).then(|| header(ROUTED_HEADER, &truncate.topic)));
    if routed.is_tombstone() && routed.header(TRUNCATE_HEADER).is_none() {
        routed.headers.push(header(TRUNCATE_HEADER, "true"));
    }
    Ok(())
}

impl Inbox {
    fn fill(&mut self, input: &mut RawInput, change: &mut Change) -> Result<()> {
        let RawInput { view, topic, key_schema, value_schema } = input;
        let own_schema = if value_schema.is_none() { view.value_schema_of(change)? } else { None };
        let value_schema = value_schema.as_ref().or(own_schema.as_ref());
        view.write(change, &mut Filling { inbox: self, topic, key_schema: key_schema.as_ref(), value_schema })
    }

    fn header(&mut self, name: &str, bytes: &[u8], key: &Datum) -> Result<Header> {
        let Some(text_schema) = &self.text_schema else {
            return self.headers.read(name.into(), Some(Bytes::copy_from_slice(bytes)));
        };
        let other_key = [NEW_KEY_HEADER, OLD_KEY_HEADER].contains(&name).then(|| read_key_header(bytes, key)).flatten();
        let datum = match (other_key, str::from_utf8(bytes)) {
            (Some(value), _) => Datum { schema: key.schema.clone(), value },
            (None, Ok(text)) => Datum { schema: Some(text_schema.clone()), value: Value::text(text) },
            (None, Err(_)) => bytes_datum(Bytes::copy_from_slice(bytes)),
        };
        Ok(Header::new(name, datum))
    }
}

struct Filling<'a> {
    inbox: &'a mut Inbox,
    topic: &'a Arc<str>,
    key_schema: Option<&'a Arc<Schema>>,
    value_schema: Option<&'a Arc<Schema>>,
}

impl Filling<'_> {
    fn add(&mut self, key: Option<&Value>, value: Option<Value>, headers: &[RawHeader<'_>]) -> Result<()> {
        let datum = |schema: Option<&Arc<Schema>>, value: Option<Value>| {
            value.map_or_else(Datum::default, |value| Datum { schema: schema.cloned(), value })
        };
        let (key, index) = (datum(self.key_schema, key.cloned()), self.inbox.filled);
        if index == self.inbox.slots.len() {
            self.inbox.slots.push(Record::default());
        }
        self.inbox.filled += 1;
        for (name, bytes) in headers {
            let header = self.inbox.header(name, bytes, &key)?;
            self.inbox.slots[index].headers.push(header);
        }
        let record = &mut self.inbox.slots[index];
        (record.topic, record.partition, record.timestamp_ms) = (self.topic.clone(), None, None);
        (record.key, record.value) = (key, datum(self.value_schema, value));
        Ok(())
    }
}

impl RawOutput for Filling<'_> {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[RawHeader<'_>]) -> Result<()> {
        self.add(key, value.cloned(), headers)
    }

    fn envelope(&mut self, key: Option<&Value>, value: &mut Value, headers: &[RawHeader<'_>]) -> Result<()> {
        let Value::Record(fields) = value else { return Err(Error::Fatal("the envelope is no record".to_owned())) };
        let own = |(index, field): (usize, &mut Value)| if index < 2 { std::mem::take(field) } else { field.clone() };
        self.add(key, Some(Value::Record(fields.iter_mut().enumerate().map(own).collect())), headers)
    }
}
