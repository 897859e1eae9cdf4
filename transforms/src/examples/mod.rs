//! A contract's examples: inputs, each with what it must yield. They need no database.

mod compare;
mod preview;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_schemas::avro::{Decoder, Encoder};
use lockgate_schemas::bson::{ElementType, read_option_json};
use lockgate_schemas::{Change, Field, Op, Row, Schema, SnapshotMark, Table, Type, Value, ValueError};
use serde_json::{Map, Value as Json};

pub use self::preview::{ChainTrial, Preview, Yielded};
use crate::definition::Problems;
use crate::suggest::{did_you_mean, excerpt};
use crate::{Contract, Fields, Output};

const MAX_EXAMPLES: usize = 256;
pub const KEYS: [&str; 8] = ["name", "row", "document", "types", "before", "op", "expect", "cause"];

/// Its shape has been checked, but its values are read only when it is tried.
#[derive(Debug)]
pub struct Example {
    pub written: Json,
    op: Op,
    types: Vec<(String, Type)>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{label}: {cause}")]
pub struct FailedExample {
    /// From 0.
    pub index: usize,
    /// Its number, and its name if it has one.
    pub label: String,
    pub cause: String,
}

pub fn read(examples: Option<&Json>, problems: &mut Problems) -> Vec<Example> {
    let list = examples.and_then(|examples| {
        let list = examples.as_array().filter(|list| list.len() <= MAX_EXAMPLES);
        problems.check("examples", list.ok_or_else(|| format!("must be a list of at most {MAX_EXAMPLES}")))
    });
    let read = |(at, written): (usize, &Json)| {
        let place = format!("example {}", at + 1);
        written.as_object().inspect(|object| problems.refuse_unknown(&place, object, &KEYS));
        problems.check(&place, Example::read(written))
    };
    list.into_iter().flatten().enumerate().filter_map(read).collect()
}

impl Example {
    fn read(written: &Json) -> Result<Self, String> {
        let [row, document, types, before, op, expect, cause] =
            ["row", "document", "types", "before", "op", "expect", "cause"].map(|key| &written[key]);
        if row.is_null() == document.is_null() || !(row.is_null() || row.is_object()) {
            return Err("needs either `row`, a map of columns, or `document`, in Extended JSON".to_owned());
        }
        if !(expect.is_object() || expect == "filtered" || expect == "misfit") {
            return Err("needs `expect`: the record's fields, or `filtered`, or `misfit`".to_owned());
        }
        if !(cause.is_null() || (cause.is_string() && expect == "misfit")) {
            return Err("`cause` is a part of the misfit's message, and goes with `expect: misfit`".to_owned());
        }
        if !(types.is_null() || (types.is_object() && row.is_object())) {
            return Err("`types` is a map from columns to their SQL types, and goes with `row`".to_owned());
        }
        if row.is_object() && !(before.is_null() || before.is_object()) {
            return Err("`before` is a map of columns, as `row` is".to_owned());
        }
        let op = match (op.as_str(), before.is_null()) {
            (None, true) if op.is_null() => Op::Create,
            (Some("c"), true) => Op::Create,
            (Some("r"), true) => Op::Read,
            (_, false) if op.is_null() || op == "u" => Op::Update,
            _ => return Err("`op` is `c`, `r`, or `u` together with `before`".to_owned()),
        };
        let typed = |(column, name): (&String, &Json)| match values::sql_type(name.as_str().unwrap_or_default()) {
            Ok(ty) => Ok((column.clone(), ty)),
            Err(problem) => Err(format!("the type of `{}` {problem}", excerpt(column))),
        };
        let types = types.as_object().into_iter().flatten().map(typed).collect::<Result<_, _>>()?;
        Ok(Self { written: written.clone(), op, types })
    }

    fn label(&self, index: usize) -> String {
        let name = self.written["name"].as_str().map(|name| format!(" ({})", excerpt(name)));
        format!("example {}{}", index + 1, name.unwrap_or_default())
    }

    /// `read` reads the input, and the row before it.
    fn change(
        &self,
        table: Arc<Table>,
        input: &str,
        read: impl Fn(&Json, &Table) -> Result<Row, String>,
    ) -> Result<Change, String> {
        let row = |key| read(&self.written[key], &table).map_err(|problem| format!("`{key}`: {problem}"));
        Ok(Change {
            after: Some(row(input)?),
            before: (self.op == Op::Update).then(|| row("before")).transpose()?,
            table,
            op: self.op,
            position: Default::default(),
            previous_commit: 0,
            transaction: 0,
            timestamp_us: 0,
            snapshot: if self.op == Op::Read { SnapshotMark::Within } else { SnapshotMark::Streamed },
            reread: false,
            event: Default::default(),
        })
    }
}

/// What the examples so far have said or shown of the table's columns.
#[derive(Default)]
struct Columns<'a> {
    declared: BTreeMap<&'a str, Type>,
    seen: BTreeMap<&'a str, Type>,
}

impl<'a> Columns<'a> {
    /// The table has just the columns that the example names.
    fn of(&mut self, example: &'a Example, fields: &[Field]) -> Vec<Field> {
        self.declared.extend(example.types.iter().map(|(name, ty)| (name.as_str(), ty.clone())));
        let [row, before] = ["row", "before"].map(|key| example.written[key].as_object().into_iter().flatten());
        let mut names = BTreeMap::new();
        for (name, value) in before.chain(row) {
            self.seen.extend(values::type_of(value).map(|ty| (name.as_str(), ty)));
            names.insert(name.as_str(), value.is_array());
        }
        let column = |(name, is_list): (&str, bool)| {
            let field = || fields.iter().find(|field| field.name == name).map(|field| &field.schema.ty);
            let known = self.declared.get(name).or_else(|| self.seen.get(name)).or_else(field).cloned();
            let unknown = || if is_list { values::array_of(Type::String) } else { Type::String };
            Field::new(name, Schema::new(known.unwrap_or_else(unknown)).optional())
        };
        names.into_iter().map(column).collect()
    }
}

/// The last record that a plan wrote, as a reader would find it.
struct Record {
    encoder: Encoder,
    decoder: Decoder,
    value: Option<Value>,
}

impl Record {
    fn of(contract: &Contract) -> Self {
        let schema = contract.value_schema();
        Self { encoder: Encoder::new(schema), decoder: Decoder::new(schema), value: None }
    }
}

impl Output for Record {
    fn record(&mut self, _: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        let Some(value) = value else { return Ok(()) };
        let mut bytes = Vec::new();
        self.encoder.encode_fields(value, &mut bytes)?;
        self.value = Some(self.decoder.decode(&bytes.into())?);
        Ok(())
    }
}

impl Contract {
    pub fn example_count(&self) -> usize {
        self.parts.examples.len()
    }

    /// Gives those that fail. A derived version must have been linked: its inputs are its base's records.
    pub fn try_examples(&self) -> Vec<FailedExample> {
        if self.parts.examples.is_empty() {
            return Vec::new();
        }
        let (mut record, mut columns) = (Record::of(self), Columns::default());
        let mut failed = Vec::new();
        for (index, example) in self.parts.examples.iter().enumerate() {
            let tried = self.input(example, &mut columns).and_then(|input| self.yields(example, &input, &mut record));
            failed.extend(tried.err().map(|cause| FailedExample { index, label: example.label(index), cause }));
        }
        failed
    }

    fn input<'a>(&self, example: &'a Example, columns: &mut Columns<'a>) -> Result<Change, String> {
        let (from, is_row) = (&self.parts.from, example.written["row"].is_object());
        if let Some(base) = &self.linked_base {
            if !is_row || !example.types.is_empty() {
                return Err(format!("the input is a record of {from}, so write it as `row`, without `types`"));
            }
            return example.change(base.as_table(), "row", read_row);
        }
        let mut names = from.rsplit('.');
        let [name, namespace] = [(); 2].map(|()| names.next().unwrap_or_default());
        let collection = Table::of_documents(from.clone(), namespace, name, true);
        if !is_row {
            return example.change(Arc::new(collection), "document", |document, _| read_document(document));
        }
        // Only the database knows its keys and what it sends of old rows, so here any will do.
        let columns = columns.of(example, &self.of_rows.value);
        let (key, unique_keys, old_columns) = (Vec::new(), vec![Vec::new()], (0..columns.len()).collect());
        let database = names.next().unwrap_or_default().to_owned();
        let table = Table { database, columns, key, unique_keys, old_columns, documents: false, ..collection };
        example.change(Arc::new(table), "row", read_row)
    }

    fn yields(&self, example: &Example, input: &Change, record: &mut Record) -> Result<(), String> {
        let mut plan = self.plan(&input.table).map_err(|misfit| match input.table.documents {
            true => misfit.cause,
            false => format!("the contract does not fit a table with these columns: {}", misfit.cause),
        })?;
        let outcome = plan.apply(input, record).map(|_| record.value.take());
        let (expect, wanted) = (&example.written["expect"], example.written["cause"].as_str().unwrap_or_default());
        let found = match (outcome, expect.as_object()) {
            (Ok(Some(value)), Some(expected)) => return compare::records(expected, &value, &self.of_rows.value),
            (Ok(None), _) if expect == "filtered" => return Ok(()),
            (Err(misfit), _) if expect == "misfit" && misfit.cause.contains(wanted) => return Ok(()),
            (Ok(Some(_)), None) => "it yields a record".to_owned(),
            (Ok(None), _) => "it is filtered".to_owned(),
            (Err(misfit), _) => format!("it is a misfit: {}", misfit.cause),
        };
        Err(match expect.as_str() {
            Some("filtered") => format!("expected it to be filtered, but {found}"),
            Some(_) if wanted.is_empty() => format!("expected a misfit, but {found}"),
            Some(_) => format!("expected a misfit that says `{}`, but {found}", excerpt(wanted)),
            None => format!("expected a record, but {found}"),
        })
    }
}

fn read_row(row: &Json, table: &Table) -> Result<Row, String> {
    values::fields(row.as_object().unwrap_or(&Map::new()), &table.columns).map_err(|error| error.to_string())
}

/// As a map, or as text, which may also be in the shell's spelling.
fn read_document(document: &Json) -> Result<Row, String> {
    let text = document.as_str().map_or_else(|| document.to_string(), str::to_owned);
    let document = read_option_json(&text).map_err(|error| error.to_string())?;
    let id = (document.kind() == ElementType::EmbeddedDocument).then(|| document.get("_id").ok().flatten());
    let id = id.flatten().ok_or("must be a document with an `_id`")?;
    Ok(vec![Value::Bson(id), Value::Bson(document)])
}

/// Fails for the first name in `object` that none of `fields` has.
fn only_known(object: &Map<String, Json>, fields: &[Field]) -> Result<(), ValueError> {
    let names = || fields.iter().map(|field| field.name.as_str());
    match object.keys().find(|name| names().all(|known| known != *name)) {
        Some(name) => {
            Err(ValueError::new(format!("the schema has no field `{}`{}", excerpt(name), did_you_mean(name, names()))))
        }
        None => Ok(()),
    }
}
