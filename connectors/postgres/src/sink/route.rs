//! Decides what each record does, and to which table.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_debezium::envelope::OLD_KEY_HEADER;
use lockgate_schemas::{Datum, Schema, Type, Value};
use tokio_postgres::Client;

use super::evolution::Evolution;
use super::layout::{self, Envelope};
use super::naming::Claims;
use super::options::{InsertMode, KeyMode, SinkOptions};
use super::order::{self, SourcePosition};
use super::plan::Plan;

/// Past this many, all plans are made anew, so that schemas of the past do not pile up.
const MAX_PLANS: usize = 20_000;

#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Write {
        has_placeholders: bool,
    },
    Delete,
    /// A delete whose row lives on under this key.
    MoveKey(Box<Value>),
    Truncate,
    /// A delete in a keyless table.
    RemoveEqual,
    /// An update in a keyless table.
    ReplaceEqual,
}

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
    Nothing,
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
    reads: Reads,
    key: Option<Address>,
    value: Option<Address>,
    source: Vec<String>,
}

/// The schema of a key or value that is not null.
fn schema_of(datum: &Option<Datum>) -> Option<&Arc<Schema>> {
    datum.as_ref().filter(|datum| !matches!(datum.value, Value::Null))?.schema.as_ref()
}

impl Shape {
    fn is(&self, record: &SinkRecord, reads: Reads, source: &[&str]) -> bool {
        let same = |known: &Option<Address>, datum| {
            known.as_ref().map(|known| Arc::as_ptr(&known.0)) == schema_of(datum).map(Arc::as_ptr)
        };
        self.reads == reads
            && same(&self.key, &record.key)
            && (reads != Reads::Rows || same(&self.value, &record.value))
            && self.topic == record.topic.name
            && self.source == source
    }
}

pub struct Router {
    options: Arc<SinkOptions>,
    pub claims: Claims,
    envelopes: HashMap<Address, Option<Arc<Envelope>>>,
    last_envelope: Option<(Arc<Schema>, Option<Arc<Envelope>>)>,
    /// `None` stands for a table that is yet to be created.
    plans: HashMap<Shape, Option<Arc<Plan>>>,
    last_plan: Option<(Shape, Arc<Plan>)>,
    knows_missing_tables: bool,
}

impl Router {
    pub fn new(options: Arc<SinkOptions>, claims: Claims) -> Self {
        Self {
            claims,
            options,
            envelopes: HashMap::new(),
            last_envelope: None,
            plans: HashMap::new(),
            last_plan: None,
            knows_missing_tables: false,
        }
    }

    pub fn forget(&mut self, tables: &[u32]) {
        self.plans.retain(|_, plan| plan.as_ref().is_some_and(|plan| !tables.contains(&plan.table.oid)));
        self.last_plan = None;
    }

    fn forget_missing_tables(&mut self) {
        if std::mem::take(&mut self.knows_missing_tables) {
            self.forget(&[]);
        }
    }

    /// The actions for `pending`, up to the first record that stops the task, and then why it does.
    pub async fn route(
        &mut self,
        client: &Client,
        records: &[SinkRecord],
        pending: &[usize],
        by_position: bool,
    ) -> (Vec<Action>, Option<(usize, Error)>) {
        self.forget_missing_tables();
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
        let is_linked =
            change.as_ref().is_some_and(|(_, plan)| plan.table.is_referenced || !plan.table.parents.is_empty());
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
        let Some(op) = op(&self.options, record, envelope)? else { return Ok(None) };
        let reads = match op {
            Op::Delete | Op::MoveKey(_) => Reads::Keys,
            Op::Truncate => Reads::Nothing,
            Op::Write { .. } | Op::RemoveEqual | Op::ReplaceEqual => Reads::Rows,
        };
        let source = match envelope {
            Some(envelope) => envelope.source_values(layout::value_of(record))?,
            None => Vec::new(),
        };
        if op == Op::Truncate {
            self.check_truncate(record, &source)?;
        }
        if let Some((shape, plan)) = &self.last_plan
            && shape.is(record, reads, &source)
        {
            return Ok(Some((op, plan.clone())));
        }
        let shape = Shape {
            topic: record.topic.name.clone(),
            reads,
            key: schema_of(&record.key).cloned().map(Address),
            value: schema_of(&record.value).filter(|_| reads == Reads::Rows).cloned().map(Address),
            source: source.iter().map(|value| value.to_string()).collect(),
        };
        let plan = match self.plans.get(&shape) {
            Some(plan) => plan.clone(),
            None => {
                let plan = Box::pin(self.plan(client, record, envelope, reads, &source)).await?;
                match plan {
                    Some(_) => self.forget_missing_tables(),
                    None => self.knows_missing_tables = true,
                }
                self.plans.insert(shape.clone(), plan.clone());
                plan
            }
        };
        self.last_plan = plan.clone().map(|plan| (shape, plan));
        Ok(plan.map(|plan| (op, plan)))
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
        let options = &*self.options;
        let name = self.claims.table(&options.naming, &record.topic, source)?;
        let value = schema_of(&record.value);
        let envelope_row = envelope.zip(value).map(|(envelope, value)| &value.fields()[envelope.after].schema);
        let inputs = match (reads, value) {
            (Reads::Rows, Some(value)) => layout::inputs(options, record, envelope_row.unwrap_or(value).fields())?,
            (Reads::Keys, _) => layout::inputs(options, record, &[])?,
            _ => Vec::new(),
        };
        if inputs.is_empty() && reads != Reads::Nothing {
            return Err(Error::Fatal(format!(
                "the record has no field to write to table {name}; check the field lists"
            )));
        }
        let (whole_rows, on_contract) = (reads == Reads::Rows, record.topic.contract.is_some());
        let table =
            Evolution { client, options, inputs: &inputs, whole_rows, on_contract, envelope_row }.fit(&name).await?;
        let envelope = envelope.filter(|_| whole_rows).cloned();
        table.map(|table| Plan::new(table, options, envelope, inputs).map(Arc::new)).transpose()
    }

    fn check_truncate(&mut self, record: &SinkRecord, source: &[&str]) -> Result<()> {
        let topic = &record.topic;
        let table = self.claims.table(&self.options.naming, topic, source)?;
        let reason = match self.claims.sharing(&table, &topic.name) {
            _ if topic.partitions > 1 => format!(
                "the topic has {} partitions, and a truncate has no order against the other ones",
                topic.partitions
            ),
            Some(sharing) => sharing,
            None => return Ok(()),
        };
        Err(Error::Fatal(format!(
            "cannot truncate table {table}: {reason}. Read a contract or a one-partition topic with a table of its \
             own, or set truncate.enabled=false and remove the old rows yourself"
        )))
    }
}

/// Whether to apply what `option` governs. A config that does not say must not decide by accident.
fn enabled(setting: Option<bool>, option: &str, what: &str) -> Result<bool> {
    setting.ok_or_else(|| {
        Error::Fatal(format!("the record is {what}; set {option} to true to apply such records, or false to skip them"))
    })
}

fn op(options: &SinkOptions, record: &SinkRecord, envelope: Option<&Envelope>) -> Result<Option<Op>> {
    if record.topic.events && options.appends_events {
        return Ok(Some(Op::Write { has_placeholders: false }));
    }
    let (value, has_key) = (layout::value_of(record), !matches!(layout::key_of(record), Value::Null));
    let keyless = options.key_mode == KeyMode::None || (options.key_mode == KeyMode::RecordKey && !has_key);
    let deletes = || enabled(options.deletes, "delete.enabled", "a delete");
    if has_key && keyless && options.deletes == Some(true) {
        return Err(Error::Fatal(
            "the record has a key, so delete.enabled=true needs primary.key.mode=record_key".into(),
        ));
    }
    if has_key && options.key_mode == KeyMode::RecordKey && schema_of(&record.key).is_none() {
        return Err(layout::schemaless("key"));
    }
    let Some(envelope) = envelope else {
        return match value {
            // Without a key, or the `source` that names the table, only the delete before it can be applied.
            Value::Null => Ok((has_key && deletes()? && options.naming.source_fields.is_empty()).then_some(Op::Delete)),
            _ if keyless && (options.key_mode != KeyMode::None || options.insert_mode != InsertMode::Insert) => {
                Err(Error::Record("the record has no key to find its row by".to_owned()))
            }
            _ => Ok(Some(Op::Write { has_placeholders: record.topic.contract.is_none() && !keyless })),
        };
    };
    let has = |part: Option<usize>| part.is_some_and(|part| matches!(layout::field(value, part), Value::Record(_)));
    let by_old_row = |op| match has(envelope.before) {
        true => Ok(Some(op)),
        false => Err(Error::Fatal(
            "the record has neither a key nor the old row to find its row by; set REPLICA IDENTITY FULL on the source \
             table, or give it a primary key"
                .to_owned(),
        )),
    };
    let mirrors = options.insert_mode != InsertMode::Insert || options.deletes == Some(true);
    match layout::field(value, envelope.op).as_str().unwrap_or_default() {
        "r" | "c" | "u" if !has(Some(envelope.after)) => {
            Err(Error::Record("the envelope's `after` is null".to_owned()))
        }
        "r" | "c" if keyless && options.insert_mode == InsertMode::Update => Ok(None),
        "r" => Ok(Some(Op::Write { has_placeholders: false })),
        "c" => Ok(Some(Op::Write { has_placeholders: record.header(OLD_KEY_HEADER).is_some() })),
        "u" if keyless && mirrors => by_old_row(Op::ReplaceEqual),
        "u" if !options.updates_decided && options.key_mode != KeyMode::Kafka => Err(Error::Fatal(
            "the record is an update; set insert.mode=upsert and primary.key.mode=record_key to apply updates, or \
             insert.mode=insert to add a row for each"
                .to_owned(),
        )),
        "u" => Ok(Some(Op::Write { has_placeholders: true })),
        "d" if !deletes()? => Ok(None),
        "d" if keyless => by_old_row(Op::RemoveEqual),
        "d" => Ok(Some(Op::Delete)),
        "t" => Ok(enabled(options.truncates, "truncate.enabled", "a truncate")?.then_some(Op::Truncate)),
        _ => Err(Error::Record("the envelope's `op` is none of r, c, u, d and t".to_owned())),
    }
}
