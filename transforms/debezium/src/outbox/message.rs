//! Makes the message that one row of an outbox describes.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::transform::{Header, PerSchema, PerTopic, Record};
use lockgate_connector::{Error, Result};
use lockgate_schemas::{ByteString, Datum, Field, Schema, Type, Value, json};
use lockgate_transforms::java::Rewrite;

use crate::envelope::is_null;
use crate::inference::Inference;
use crate::topics::Names;

const MOST_ENVELOPES: usize = 1024;

/// Which field holds what.
pub struct Columns {
    pub id: String,
    pub key: String,
    pub payload: String,
    pub timestamp: Option<String>,
    pub version: Option<String>,
    pub route_by: String,
    pub extras: Vec<Extra>,
    pub may_lack_extras: bool,
}

pub struct Extra {
    pub field: String,
    pub placement: Placement,
    pub name: ByteString,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Header,
    Envelope,
    Partition,
}

pub struct Messages {
    columns: Columns,
    topic: Option<Rewrite>,
    expansion: Option<Inference>,
    has_warned: bool,
    blank_is_tombstone: bool,
    plans: PerSchema<Plan>,
    routes: Names,
    topics: PerTopic<Arc<str>>,
}

struct Column {
    index: usize,
    schema: Arc<Schema>,
}

/// By the value that routes, and the version.
type Envelopes = HashMap<(Arc<str>, Option<i32>), Arc<Schema>>;

struct Plan {
    id: Column,
    key: Column,
    payload: Column,
    route_by: usize,
    /// With its units in a millisecond.
    timestamp: Option<(usize, i64)>,
    version: Option<usize>,
    partition: Option<usize>,
    headers: Vec<(ByteString, Column)>,
    /// What goes beside the payload, if the value is an envelope.
    beside: Option<Vec<(ByteString, Column)>>,
    /// By the payload's schema.
    envelopes: PerSchema<Envelopes>,
}

impl Column {
    fn find(row: &Schema, name: &str, purpose: &str) -> Result<Self> {
        let index = row.field_index(name).ok_or_else(|| {
            let advice = "name another in the options, or keep other tables from this transform with a predicate";
            Error::Record(format!("the outbox event has no field `{name}` for its {purpose}; {advice}"))
        })?;
        Ok(Self { index, schema: Arc::new(row.fields()[index].schema.clone()) })
    }

    fn integer(self, name: &str) -> Result<usize> {
        match self.schema.ty {
            Type::Int8 | Type::Int16 | Type::Int32 => Ok(self.index),
            _ => Err(Error::Record(format!("field `{name}` must be an integer of at most 32 bits"))),
        }
    }

    fn timestamp(self, name: &str) -> Result<(usize, i64)> {
        let per_ms = match (self.schema.name.as_deref(), &self.schema.ty) {
            (_, Type::Timestamp { unit, .. }) => unit.per_second() / 1000,
            (Some("io.debezium.time.Timestamp"), _) => 1,
            (Some("io.debezium.time.MicroTimestamp"), _) => 1000,
            (Some("io.debezium.time.NanoTimestamp"), _) => 1_000_000,
            _ => return Err(Error::Record(format!("field `{name}` must be a timestamp without a time zone"))),
        };
        Ok((self.index, per_ms))
    }

    fn datum(&self, row: &[Value]) -> Datum {
        Datum { schema: Some(self.schema.clone()), value: row[self.index].clone() }
    }
}

impl Plan {
    fn new(row: &Schema, columns: &Columns) -> Result<Self> {
        let placed = |placement| {
            let extras = columns.extras.iter().filter(move |extra| extra.placement == placement);
            let extras = extras.filter(|extra| !columns.may_lack_extras || row.field_index(&extra.field).is_some());
            let find = |extra: &Extra| Ok((extra.name.clone(), Column::find(row, &extra.field, "additional fields")?));
            extras.map(find).collect::<Result<Vec<_>>>()
        };
        let has_envelope = columns.extras.iter().any(|extra| extra.placement == Placement::Envelope);
        let version = columns.version.as_ref().filter(|_| has_envelope);
        let timestamp = |name: &String| Column::find(row, name, "timestamp")?.timestamp(name);
        Ok(Self {
            payload: Column::find(row, &columns.payload, "payload")?,
            id: Column::find(row, &columns.id, "id")?,
            key: Column::find(row, &columns.key, "key")?,
            route_by: Column::find(row, &columns.route_by, "topic")?.index,
            timestamp: columns.timestamp.as_ref().map(timestamp).transpose()?,
            version: version.map(|name| Column::find(row, name, "version")?.integer(name)).transpose()?,
            partition: placed(Placement::Partition)?.pop().map(|(name, column)| column.integer(&name)).transpose()?,
            headers: placed(Placement::Header)?,
            beside: has_envelope.then(|| placed(Placement::Envelope)).transpose()?,
            envelopes: PerSchema::default(),
        })
    }

    /// Puts the payload into an envelope, if any field is placed there.
    fn wrap(&mut self, payload: Datum, row_schema: &Schema, row: &[Value], route: &Arc<str>) -> Result<Datum> {
        let (Some(beside), Some(inner)) = (&self.beside, &payload.schema) else { return Ok(payload) };
        let version = integer(row, self.version).map(|version| version as i32);
        let known = self.envelopes.get(inner, || Ok::<_, Error>(Envelopes::new()))?;
        if known.len() >= MOST_ENVELOPES {
            known.clear();
        }
        let schema = known.entry((route.clone(), version)).or_insert_with(|| {
            let name = match row_schema.name.as_deref().map(|name| (name, name.rsplit_once('.'))) {
                Some((_, Some((namespace, simple)))) => format!("{namespace}.{route}.{simple}"),
                Some((simple, None)) => format!("{route}.{simple}"),
                None => route.to_string(),
            };
            let more = beside.iter().map(|(name, column)| Field::new(&**name, Schema::clone(&column.schema)));
            let fields = [Field::new("payload", Schema::clone(inner))].into_iter().chain(more).collect();
            Arc::new(Schema { version, ..Schema::new(Type::Struct(fields)).named(name) })
        });
        let values = [payload.value].into_iter().chain(beside.iter().map(|(_, column)| row[column.index].clone()));
        Ok(Datum { schema: Some(schema.clone()), value: Value::Record(values.collect()) })
    }
}

fn integer(row: &[Value], index: Option<usize>) -> Option<i64> {
    if let Value::Int(number) = row[index?] { Some(number) } else { None }
}

/// The errors of a JSON parser may quote the payload, so only the place is told.
fn expand(inference: &mut Inference, text: &ByteString) -> Result<Datum, String> {
    let parsed = json::Decoder::new(false).decode(text.as_bytes()).map_err(|_| "it is not JSON")?.value;
    if !matches!(parsed, Value::Map(_) | Value::Array(_)) {
        return Err("it is neither an object nor an array".to_owned());
    }
    inference.apply(parsed).map_err(|error| error.to_string())
}

impl Messages {
    pub fn new(
        columns: Columns,
        topic: Option<Rewrite>,
        expansion: Option<Inference>,
        blank_is_tombstone: bool,
    ) -> Self {
        let (plans, routes, topics) = Default::default();
        Self { columns, topic, expansion, has_warned: false, blank_is_tombstone, plans, routes, topics }
    }

    pub fn make(&mut self, schema: &Arc<Schema>, row: &[Value], record: &mut Record) -> Result<()> {
        let plan = self.plans.get(schema, || Plan::new(schema, &self.columns))?;
        let Some(route) = row[plan.route_by].as_str() else {
            return Err(Error::Record(format!("field `{}` holds no text to choose a topic by", self.columns.route_by)));
        };
        let route = self.routes.of(route);
        let topic = self.topics.get(route, || {
            let rewritten = self.topic.as_ref().map_or(Ok(None), |rewrite| rewrite.apply(route));
            rewritten.map(|topic| topic.map_or_else(|| route.clone(), Arc::from)).map_err(Error::Record)
        })?;
        let mut payload = plan.payload.datum(row);
        let is_blank = is_null(&payload.value) || payload.value.as_str().is_some_and(|text| text.trim().is_empty());
        if let (Some(inference), Value::Text(text), false) = (&mut self.expansion, &payload.value, is_blank) {
            match expand(inference, text) {
                Ok(expanded) => payload = expanded,
                Err(cause) if !std::mem::replace(&mut self.has_warned, true) => {
                    tracing::warn!(topic = &**topic, "a payload stays text, as will others like it: {cause}");
                }
                Err(_) => {}
            }
        }
        record.value = if is_blank && self.blank_is_tombstone {
            Datum::default()
        } else {
            plan.wrap(payload, schema, row, route)?
        };
        (record.topic, record.key) = (topic.clone(), plan.key.datum(row));
        record.partition = integer(row, plan.partition).map(|partition| partition as i32);
        let own_ms = plan.timestamp.and_then(|(index, per_ms)| Some(integer(row, Some(index))? / per_ms));
        record.timestamp_ms = own_ms.or(record.timestamp_ms);
        record.headers.push(Header::new(ByteString::from_static("id"), plan.id.datum(row)));
        record.headers.extend(plan.headers.iter().map(|(name, column)| Header::new(name.clone(), column.datum(row))));
        Ok(())
    }
}
