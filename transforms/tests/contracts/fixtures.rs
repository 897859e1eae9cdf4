use std::sync::Arc;

pub use lockgate_fuzz::seeded;
use lockgate_schemas::avro::{Decoder, Encoder};
use lockgate_schemas::{Change, Decimal, Field, Op, Position, Row, Schema, SnapshotMark, Table, TimeUnit, Type};
use lockgate_schemas::{Value, ValueError};
use lockgate_transforms::{Applied, Contract, Contracts, Fields, Output, Plan, link};
use serde_json::{Value as Json, json};

pub const STATEMENT: &str = "ALTER TABLE public.things REPLICA IDENTITY FULL";
pub const MICROS: Type = Type::Timestamp { unit: TimeUnit::Micros, utc: true };
pub const NUMERIC: Type = Type::Decimal { precision: None, scale: None };
pub const MIGRATION: &str = r#"
- when: has(row.first_name)
  steps:
    - set: {name: 'row.first_name + " " + row.last_name'}
- steps:
    - rename: {full_name: name}
"#;

pub fn text(text: &str) -> Value {
    Value::text(text)
}

pub fn decimal(digits: &str) -> Value {
    Value::Decimal(Decimal::parse(digits).unwrap())
}

pub fn array(element: Type) -> Type {
    Type::Array(Box::new(Schema::new(element).optional()))
}

/// `id bigint primary key`, and these nullable columns.
pub fn table(columns: &[(&str, Type)]) -> Table {
    let others = columns.iter().map(|(name, ty)| Field::new(*name, Schema::new(ty.clone()).optional()));
    Table {
        topic: "shop.public.things".to_owned(),
        database: "shop".to_owned(),
        namespace: "public".to_owned(),
        name: "things".to_owned(),
        columns: [Field::new("id", Schema::new(Type::Int64))].into_iter().chain(others).collect(),
        key: vec![0],
        unique_keys: vec![vec![0]],
        old_columns: vec![0],
        full_old_rows: false,
        full_old_rows_statement: STATEMENT.to_owned(),
        documents: false,
        native: Arc::new(()),
    }
}

pub fn text_table(columns: &[&str]) -> Table {
    table(&columns.iter().map(|name| (*name, Type::String)).collect::<Vec<_>>())
}

pub fn with_old_rows(table: Table) -> Table {
    Table { old_columns: (0..table.columns.len()).collect(), full_old_rows: true, ..table }
}

pub fn yaml(text: &str) -> Json {
    serde_saphyr::from_str(text).unwrap()
}

/// `fields` is a YAML map from names to Avro types, or to whole fields; `id` is a long unless given.
pub fn definition(fields: &str, chains: &str) -> Json {
    let mut types = json!({"id": "long"});
    types.as_object_mut().unwrap().extend(yaml(fields).as_object().unwrap().clone());
    let field = |(name, ty): (&String, &Json)| match ty.get("default") {
        Some(default) => json!({"name": name, "type": ty["type"], "default": default}),
        None => json!({"name": name, "type": ty}),
    };
    let fields: Json = types.as_object().unwrap().iter().map(field).collect();
    json!({
        "name": "things", "version": 2, "from": "shop.public.things", "key": ["id"],
        "schema": {"type": "record", "name": "Thing", "fields": fields},
        "chains": yaml(chains),
    })
}

/// `definition` with the keys of this YAML map set.
pub fn amended(mut definition: Json, changes: &str) -> Json {
    definition.as_object_mut().unwrap().extend(yaml(changes).as_object().unwrap().clone());
    definition
}

pub fn linked(definitions: &[Json]) -> Contracts {
    let contracts = definitions.iter().map(|definition| Arc::new(Contract::parse(definition.clone()).unwrap()));
    let mut all = contracts.map(|contract| ((contract.name().to_owned(), contract.version()), contract)).collect();
    link(&mut all);
    all
}

/// The version of `things`, linked to its bases.
pub fn version(all: &Contracts, number: u32) -> Arc<Contract> {
    all[&("things".to_owned(), number)].clone()
}

pub fn problems(definition: Json) -> String {
    Contract::parse(definition).unwrap_err().join("\n")
}

/// Why the contract is refused, by itself or for this table.
pub fn refusal(definition: Json, table: Table) -> String {
    Publisher::try_new(definition, table).err().expect("it should be refused")
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

/// Applies changes, and shows each record as `[key, value]` after a trip through Avro.
pub struct Publisher {
    contract: Arc<Contract>,
    pub plan: Plan,
    table: Arc<Table>,
}

struct Records<'a>(&'a Contract, Vec<Json>);

impl Output for Records<'_> {
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        let through_avro = |schema, fields| {
            let (mut avro, mut plain) = (Vec::new(), Vec::new());
            Encoder::new(schema).encode_fields(fields, &mut avro)?;
            Decoder::new(schema).to_plain_json(&avro.into(), &mut plain)?;
            Ok::<Json, ValueError>(serde_json::from_slice(&plain).unwrap())
        };
        let value = value.map(|value| through_avro(self.0.value_schema(), value)).transpose()?;
        self.1.push(json!([through_avro(self.0.key_schema(), key)?, value]));
        Ok(())
    }
}

impl Publisher {
    pub fn try_new(definition: Json, table: Table) -> Result<Self, String> {
        let contract = Contract::parse(definition).map_err(|problems| problems.join("\n"))?;
        Self::of(Arc::new(contract), table)
    }

    pub fn of(contract: Arc<Contract>, table: Table) -> Result<Self, String> {
        let table = Arc::new(table);
        let plan = contract.plan(&table).map_err(|misfit| misfit.to_string())?;
        Ok(Self { contract, plan, table })
    }

    #[track_caller]
    pub fn new(definition: Json, table: Table) -> Self {
        Self::try_new(definition, table).unwrap()
    }

    pub fn for_stream(definition: Json, table: Table) -> Self {
        let (contract, table) = (Arc::new(Contract::parse(definition).unwrap()), Arc::new(table));
        Self { plan: contract.plan_for_stream(&table).unwrap(), contract, table }
    }

    fn change(&self, op: Op, before: Option<Row>, after: Option<Row>) -> Change {
        Change {
            table: self.table.clone(),
            op,
            before,
            after,
            position: Position { system: 1, commit: 900, change: 800, index: 0 },
            previous_commit: 0,
            event: Default::default(),
            transaction: 77,
            timestamp_us: 1_700_000_000_123_456,
            snapshot: if op == Op::Read { SnapshotMark::Within } else { SnapshotMark::Streamed },
            reread: false,
        }
    }

    pub fn apply(&mut self, op: Op, before: Option<Row>, after: Option<Row>) -> Result<(Applied, Json), String> {
        let change = self.change(op, before, after);
        let mut records = Records(&self.contract, Vec::new());
        match self.plan.apply(&change, &mut records) {
            Ok(applied) => Ok((applied, records.1.into())),
            Err(misfit) => {
                assert!(records.1.is_empty(), "a misfit wrote {:?}", records.1);
                Err(misfit.to_string())
            }
        }
    }

    /// What is written for a change that is let go, and what its letter is given.
    pub fn skip(&mut self, op: Op, before: Option<Row>, after: Option<Row>) -> [Json; 2] {
        let change = self.change(op, before, after);
        let [mut records, mut letter] = [(); 2].map(|()| Records(&self.contract, Vec::new()));
        self.plan.skip(&mut Default::default(), &change, &mut records, &mut letter);
        [records.1.into(), letter.1.into()]
    }

    /// Inserts a row into a topic that other plans have written to.
    pub fn apply_after(
        &mut self,
        history: &mut lockgate_transforms::KeyHistory,
        row: Option<Row>,
    ) -> Result<Applied, String> {
        let (change, mut records) = (self.change(Op::Create, None, row), Records(&self.contract, Vec::new()));
        self.plan.apply_after(history, &change, &mut records).map_err(|misfit| misfit.to_string())
    }

    /// The value that a new row with id 1 and these other columns yields.
    pub fn insert(&mut self, others: &[Value]) -> Result<Json, String> {
        let (_, records) = self.apply(Op::Create, None, row(1, others))?;
        Ok(records[0][1].clone())
    }
}

pub fn row(id: i64, others: &[Value]) -> Option<Row> {
    Some([&[Value::Int(id)], others].concat())
}
