//! Finds each record's table, and the plan that takes it there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_schemas::{Schema, Type, Value};
use tokio_postgres::Client;

use super::claims::Claims;
use super::evolution::Evolution;
use super::flat_topics::FlatTopics;
use super::layout::{self, Envelope, schema_of};
use super::op::{self, Op};
use super::options::{KeyMode, SinkOptions};
use super::order::{self, SourcePosition};
use super::plan::Plan;
use super::table::Catalog;

/// Past this many, all plans are made anew, so that schemas of the past do not pile up.
const MAX_PLANS: usize = 20_000;

pub struct Action {
    /// An index into the batch.
    pub record: usize,
    /// `None` if the record only moves the offset.
    pub change: Option<(Op, Arc<Plan>)>,
    /// A table has a higher rank than those that it refers to.
    pub rank: usize,
    /// Read only where the order matters.
    pub position: Option<SourcePosition>,
    /// Why no table could take the record. It is refused when its turn comes.
    pub refusal: Option<Box<str>>,
}

/// Which parts of a record a plan reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Reads {
    Rows,
    Keys,
    /// The key's fields in an envelope's `before`.
    OldKeys,
    Nothing,
}

impl Reads {
    fn reads_value(self) -> bool {
        matches!(self, Self::Rows | Self::OldKeys)
    }
}

/// Compares by address, and holds the schema so that its address is not used again.
#[derive(Clone)]
struct Address(Arc<Schema>);

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Address {}

impl std::hash::Hash for Address {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    topic: Arc<str>,
    original: Arc<str>,
    reads: Reads,
    key: Option<Address>,
    value: Option<Address>,
    /// The values that name the table, and then the headers that are the key, if the config names none.
    source: Vec<String>,
}

impl Shape {
    fn is(&self, record: &SinkRecord, reads: Reads, source: &[&str]) -> bool {
        let same = |known: &Option<Address>, datum| {
            known.as_ref().map(|known| Arc::as_ptr(&known.0)) == schema_of(datum).map(Arc::as_ptr)
        };
        self.reads == reads
            && same(&self.key, &record.key)
            && (!reads.reads_value() || same(&self.value, &record.value))
            && self.topic == record.topic.name
            && self.original == record.topic.original
            && self.source == source
    }
}

pub struct Router {
    options: Arc<SinkOptions>,
    catalog: Catalog,
    pub claims: Claims,
    pub flat_topics: FlatTopics,
    envelopes: HashMap<Address, Option<Arc<Envelope>>>,
    last_envelope: Option<(Arc<Schema>, Option<Arc<Envelope>>)>,
    plans: HashMap<Shape, Arc<Plan>>,
    last_plan: Option<(Shape, Arc<Plan>)>,
    /// Shapes whose table is yet to be created. Any new plan may have done that, and so may another task.
    missing: HashSet<Shape>,
}

impl Router {
    pub fn new(options: Arc<SinkOptions>, catalog: Catalog, claims: Claims, flat_topics: FlatTopics) -> Self {
        Self {
            catalog,
            claims,
            flat_topics,
            options,
            envelopes: HashMap::new(),
            last_envelope: None,
            plans: HashMap::new(),
            last_plan: None,
            missing: HashSet::new(),
        }
    }

    pub fn forget(&mut self, tables: &HashSet<u32>) {
        self.plans.retain(|_, plan| !tables.contains(&plan.table.oid));
        self.last_plan = None;
    }

    /// The actions for `pending`, up to the first record that stops the task, and then why it does.
    pub async fn route(
        &mut self,
        client: &Client,
        records: &[SinkRecord],
        pending: &[usize],
        by_position: bool,
    ) -> (Vec<Action>, Option<(usize, Error)>) {
        self.missing.clear();
        self.claims.begin_batch();
        if self.plans.len().max(self.envelopes.len()) > MAX_PLANS {
            self.plans.clear();
            self.envelopes.clear();
        }
        let mut actions = Vec::with_capacity(pending.len());
        for &record in pending {
            match self.action(client, records, record, by_position).await {
                Ok(action) => actions.push(action),
                Err(Error::Record(reason)) => {
                    actions.push(Action {
                        record,
                        change: None,
                        rank: 0,
                        position: None,
                        refusal: Some(reason.into()),
                    });
                }
                Err(error) => return (actions, Some((record, error))),
            }
        }
        (actions, None)
    }

    async fn action(
        &mut self,
        client: &Client,
        records: &[SinkRecord],
        index: usize,
        by_position: bool,
    ) -> Result<Action> {
        let record = &records[index];
        let envelope = self.envelope(record)?;
        let change = self.change(client, record, envelope.as_deref()).await?;
        let is_linked = change.as_ref().is_some_and(|(_, plan)| plan.table.is_linked());
        let position =
            (by_position || is_linked).then(|| order::source_position(record, envelope.as_deref())).flatten();
        Ok(Action { record: index, change, rank: 0, position, refusal: None })
    }

    async fn change(
        &mut self,
        client: &Client,
        record: &SinkRecord,
        envelope: Option<&Envelope>,
    ) -> Result<Option<(Op, Arc<Plan>)>> {
        let Some(op) = op::of(&self.options, record, envelope, &self.flat_topics)? else { return Ok(None) };
        let reads = match op {
            Op::Delete if envelope.is_some() && self.options.key_mode == KeyMode::RecordValue => Reads::OldKeys,
            Op::Delete | Op::MoveKey(_) => Reads::Keys,
            Op::Truncate => Reads::Nothing,
            Op::Write { .. } | Op::RemoveEqual | Op::ReplaceEqual => Reads::Rows,
        };
        let mut source = match envelope {
            Some(envelope) => envelope.source_values(layout::value_of(record))?,
            None => Vec::new(),
        };
        if self.options.key_mode == KeyMode::RecordHeader && self.options.key_fields.is_empty() {
            source.extend(layout::header_names(record));
        }
        if op == Op::Truncate {
            Box::pin(self.check_truncate(client, record, &source)).await?;
        }
        if let Some((shape, plan)) = &self.last_plan
            && shape.is(record, reads, &source)
        {
            return Ok(Some((op, plan.clone())));
        }
        let shape = Shape {
            topic: record.topic.name.clone(),
            original: record.topic.original.clone(),
            reads,
            key: schema_of(&record.key).cloned().map(Address),
            value: schema_of(&record.value).filter(|_| reads.reads_value()).cloned().map(Address),
            source: source.iter().map(|value| value.to_string()).collect(),
        };
        let plan = match self.plans.get(&shape) {
            Some(plan) => plan.clone(),
            None if self.missing.contains(&shape) => return Ok(None),
            None => {
                let plan = Box::pin(self.plan(client, record, envelope, reads, &source)).await?;
                let Some(plan) = plan else {
                    self.missing.insert(shape);
                    return Ok(None);
                };
                self.missing.clear();
                self.plans.insert(shape.clone(), plan.clone());
                plan
            }
        };
        self.last_plan = Some((shape, plan.clone()));
        Ok(Some((op, plan)))
    }

    fn envelope(&mut self, record: &SinkRecord) -> Result<Option<Arc<Envelope>>> {
        if matches!(layout::value_of(record), Value::Null) {
            return Ok(None);
        }
        let schema = schema_of(&record.value).filter(|schema| matches!(schema.ty, Type::Struct(_)));
        let schema = schema.ok_or_else(|| layout::schemaless("value"))?;
        if let Some((last, envelope)) = &self.last_envelope
            && Arc::ptr_eq(last, schema)
        {
            return Ok(envelope.clone());
        }
        let envelope = match self.envelopes.get(&Address(schema.clone())) {
            Some(known) => known.clone(),
            None if record.topic.contract.is_some() && self.options.naming.source_fields.is_empty() => None,
            None => Envelope::of(schema, &self.options)?.map(Arc::new),
        };
        self.envelopes.insert(Address(schema.clone()), envelope.clone());
        self.last_envelope = Some((schema.clone(), envelope.clone()));
        Ok(envelope)
    }

    async fn plan(
        &mut self,
        client: &Client,
        record: &SinkRecord,
        envelope: Option<&Envelope>,
        reads: Reads,
        source: &[&str],
    ) -> Result<Option<Arc<Plan>>> {
        let (options, catalog) = (&*self.options, &self.catalog);
        let name = self.claims.table(client, &options.naming, &record.topic, source).await?;
        // With `record_key`, a row's tombstone always finds it.
        if reads == Reads::Rows && options.key_mode != KeyMode::RecordKey {
            self.flat_topics.note(&record.topic.original, envelope.is_none());
        }
        let value = schema_of(&record.value);
        let envelope_row = envelope.zip(value).map(|(envelope, value)| &value.fields()[envelope.after].schema);
        let mut inputs = match (reads, value) {
            (Reads::Rows | Reads::OldKeys, Some(value)) => {
                layout::inputs(options, record, envelope_row.unwrap_or(value).fields())?
            }
            (Reads::Keys, _) => layout::inputs(options, record, &[])?,
            _ => Vec::new(),
        };
        inputs.retain(|input| reads == Reads::Rows || input.key_position.is_some());
        if inputs.is_empty() && reads != Reads::Nothing {
            return Err(Error::Fatal(format!(
                "the record has no field to write to table {name}; check the field lists"
            )));
        }
        let (whole_rows, on_contract) = (reads == Reads::Rows, record.topic.contract.is_some());
        let table = Evolution { client, catalog, options, inputs: &inputs, whole_rows, on_contract, envelope_row }
            .fit(&name)
            .await?;
        let Some(table) = table else { return Ok(None) };
        self.claims.check_foreign_keys(client, &table, &record.topic).await?;
        let envelope = envelope.filter(|_| reads.reads_value()).cloned();
        Ok(Some(Arc::new(Plan::new(table, options, envelope, inputs)?)))
    }

    async fn check_truncate(&mut self, client: &Client, record: &SinkRecord, source: &[&str]) -> Result<()> {
        let table = self.claims.table(client, &self.options.naming, &record.topic, source).await?;
        self.claims.admit_truncate(client, table, record, self.options.routed_truncates).await
    }
}
