//! Applies a version that has no topic to the records of the topic beneath it.
//!
//! Each pair of a key's and a value's schema is one shape of a table, and a value without a schema is
//! a document. What comes out has been through Avro, so it is just what a topic would have held.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_schemas::avro::{Decoder, Encoder};
use lockgate_schemas::bson::{self, ElementType};
use lockgate_schemas::{Bson, Bytes, Change, Datum, Field, Op, Row, Schema, Table, Type, Value, ValueError};

use crate::lineage::table_of_records;
use crate::{Contract, Fields, KeyHistory, Misfit, Output, Plan};

/// The column of a key that is not a record.
const WHOLE_KEY: &str = "_id";
const MAX_SHAPES: usize = 256;

pub struct Layer {
    contract: Arc<Contract>,
    /// By the addresses of the key's and the value's schema, and whether it is for tombstones.
    shapes: HashMap<([Option<usize>; 2], bool), Shape>,
    history: KeyHistory,
    /// For keys and for values.
    codecs: [Codec; 2],
}

struct Codec {
    encoder: Encoder,
    decoder: Decoder,
    schema: Arc<Schema>,
}

struct Shape {
    /// Keeps the addresses that it is found by from being used again.
    _schemas: [Option<Arc<Schema>>; 2],
    table: Arc<Table>,
    plan: Result<Plan, Misfit>,
}

/// A layer's key and value, in Avro.
pub struct Layered([Option<Bytes>; 2]);

struct Encoding<'a> {
    codecs: &'a [Codec; 2],
    record: Option<Layered>,
}

impl Output for Encoding<'_> {
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        let encode = |side: usize, fields: Option<Fields<'_>>| {
            let Some(fields) = fields else { return Ok(None) };
            let mut avro = Vec::with_capacity(16 * fields.len());
            self.codecs[side].encoder.encode_fields(fields, &mut avro).map(|()| Some(avro.into()))
        };
        self.record = Some(Layered([encode(0, Some(key).filter(|key| key.len() > 0))?, encode(1, value)?]));
        Ok(())
    }
}

impl Layer {
    pub fn new(contract: Arc<Contract>) -> Self {
        let codecs = [contract.key_schema(), contract.value_schema()].map(|avro| Codec {
            encoder: Encoder::new(avro),
            decoder: Decoder::new(avro),
            schema: Arc::new(avro.to_connect().expect("the contract's fields came from it")),
        });
        Self { contract, shapes: HashMap::new(), history: KeyHistory::new(), codecs }
    }

    /// `None` if the record yields nothing.
    pub fn apply(&mut self, key: Option<Datum>, value: Option<Datum>) -> Result<Option<Layered>, Misfit> {
        let [key, value] = [key, value].map(|datum| datum.filter(|datum| !matches!(datum.value, Value::Null)));
        let is_tombstone = value.is_none();
        if is_tombstone && (key.is_none() || self.contract.is_events()) {
            return Ok(None);
        }
        let schemas = [&key, &value].map(|datum| datum.as_ref()?.schema.as_ref());
        let addresses = schemas.map(|schema| schema.map(|schema| Arc::as_ptr(schema).addr()));
        if self.shapes.len() >= MAX_SHAPES {
            self.shapes.clear();
        }
        let contract = &*self.contract;
        let shape = self.shapes.entry((addresses, is_tombstone));
        let Shape { table, plan, .. } = shape.or_insert_with(|| Shape::new(contract, schemas, is_tombstone));
        let is_dead_letter = contract.parts.form.dead_letters;
        let plan = plan.as_mut().map_err(|misfit| Misfit { is_dead_letter, ..misfit.clone() })?;
        let unreadable = |cause: &str| {
            let subject = format!("a record of {}", table.topic);
            Misfit { contract: contract.label(), subject, cause: cause.to_owned(), is_dead_letter }
        };
        if key.is_none() && !contract.is_events() {
            return Err(unreadable("it has no key; read such records with `kind: events`"));
        }
        let row = if table.documents { document_row(key, value).map_err(unreadable)? } else { row(table, key, value) };
        // Nothing says that the key is new, so a record that is filtered gets a tombstone.
        let (op, before, after) =
            if is_tombstone { (Op::Delete, Some(row), None) } else { (Op::Update, None, Some(row)) };
        let change = Change {
            table: table.clone(),
            op,
            before,
            after,
            position: Default::default(),
            previous_commit: 0,
            transaction: 0,
            timestamp_us: 0,
            snapshot: Default::default(),
            reread: false,
            event: Bytes::new(),
        };
        let mut output = Encoding { codecs: &self.codecs, record: None };
        plan.apply_after(&mut self.history, &change, &mut output)?;
        Ok(output.record)
    }

    /// The key and the value, as a sink takes them.
    pub fn datums(&self, record: &Layered) -> Result<[Option<Datum>; 2], ValueError> {
        let [key, value] = [0, 1].map(|side| {
            let Codec { decoder, schema, .. } = &self.codecs[side];
            let value = decoder.decode(record.0[side].as_ref()?);
            Some(value.map(|value| Datum { schema: Some(schema.clone()), value }))
        });
        Ok([key.transpose()?, value.transpose()?])
    }

    /// The key and the value, as plain JSON.
    pub fn json(&self, record: &Layered) -> Result<[Vec<u8>; 2], ValueError> {
        let mut json = [Vec::new(), Vec::new()];
        for ((codec, avro), out) in self.codecs.iter().zip(&record.0).zip(&mut json) {
            match avro {
                Some(avro) => codec.decoder.to_plain_json(avro, out)?,
                None => out.extend_from_slice(b"null"),
            }
        }
        Ok(json)
    }
}

impl Contract {
    /// Checks a layer against the records of these schemas in its topic.
    pub fn plan_for_records(&self, key: Schema, value: Schema) -> Result<Plan, Misfit> {
        Shape::new(self, [Some(&Arc::new(key)), Some(&Arc::new(value))], false).plan
    }
}

impl Shape {
    fn new(contract: &Contract, schemas: [Option<&Arc<Schema>>; 2], is_tombstone: bool) -> Self {
        let topic = contract.stored().map_or_else(|| contract.from().to_owned(), Contract::label);
        let planned = |table: Table, first: fn(&Contract, &Arc<Table>) -> _| {
            let table = Arc::new(table);
            (Plan::through_bases(contract, &table, first), table)
        };
        let as_documents = || planned(Table::of_documents(topic.clone(), "", "", false), Plan::new);
        let (plan, table) = match schemas {
            [key @ Some(_), _] if is_tombstone => match planned(table(&topic, key, &[]), Plan::for_deletes) {
                // The values beside such a key may be documents, for which its fields are under `_id`.
                misfit @ (Err(_), _) => Some(as_documents()).filter(|(plan, _)| plan.is_ok()).unwrap_or(misfit),
                fitting => fitting,
            },
            [key, Some(value)] if matches!(value.ty, Type::Struct(_)) => {
                planned(table(&topic, key, value.fields()), Plan::new)
            }
            _ => as_documents(),
        };
        Self { _schemas: schemas.map(|schema| schema.cloned()), table, plan }
    }
}

/// The value's columns and then the key's, which take the place of any of the same name.
fn table(topic: &str, key: Option<&Arc<Schema>>, columns: &[Field]) -> Table {
    let key_fields = match key {
        Some(key) if matches!(key.ty, Type::Struct(_)) => key.fields().to_vec(),
        Some(key) => vec![Field::new(WHOLE_KEY, Schema::clone(key))],
        None => Vec::new(),
    };
    let (mut columns, mut key) = (columns.to_vec(), Vec::new());
    for field in key_fields {
        let at = columns.iter().position(|column| column.name == field.name).unwrap_or(columns.len());
        columns.splice(at..columns.len().min(at + 1), [field]);
        key.push(at);
    }
    table_of_records(topic.to_owned(), columns, key)
}

fn row(table: &Table, key: Option<Datum>, value: Option<Datum>) -> Row {
    let fields = |datum: Option<Datum>| match datum.map(|datum| datum.value) {
        Some(Value::Record(fields)) => fields,
        whole => whole.into_iter().collect(),
    };
    let mut row = fields(value);
    row.resize(table.columns.len(), Value::Absent);
    table.key.iter().zip(fields(key)).for_each(|(column, value)| row[*column] = value);
    row
}

/// The key is the `_id`. The codecs' reasons are dropped, since they may quote a value.
fn document_row(key: Option<Datum>, value: Option<Datum>) -> Result<Row, &'static str> {
    let as_bson = |datum: Datum, is_json: bool| {
        let mut bytes = Vec::new();
        let kind = match &datum.value {
            Value::Text(json) if is_json => bson::read_json(json.as_bytes(), &mut bytes),
            value => bson::write_value(datum.schema.as_deref(), value, &mut bytes),
        };
        kind.ok().map(|kind| Bson::new(kind, bytes.into()))
    };
    let id = as_bson(key.unwrap_or_default(), false).ok_or("BSON cannot hold its key")?;
    let Some(value) = value else { return Ok(vec![Value::Bson(id), Value::Absent]) };
    let document = as_bson(value, true).filter(|value| value.kind() == ElementType::EmbeddedDocument);
    let document = document.ok_or("its value is neither a record nor a JSON object that BSON can hold")?;
    Ok(vec![Value::Bson(id), Value::Bson(document)])
}
