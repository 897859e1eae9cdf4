use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockgate_schemas::avro::{AvroSchema, Compatibility};
use lockgate_schemas::{Field, Schema, Table, TimeUnit, Type, json as plain};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::convert::holds_json;
use crate::definition::{Chain, Definition, Problems};
use crate::particulars::particulars;
use crate::plan::{self, Survey};
use crate::suggest::{did_you_mean, excerpt};
use crate::targets::Targets;
use crate::{Misfit, Plan};

const MAX_PROBLEMS: usize = 100;

/// One version of a contract: a public schema, and the chains that fill it.
#[derive(Debug)]
pub struct Contract {
    pub(crate) parts: Definition,
    pub(crate) of_rows: Targets,
    pub(crate) of_documents: Targets,
    key_schema: AvroSchema,
    value_schema: AvroSchema,
    normalised: Json,
    survey: Survey,
    /// The version that it derives from, once [`crate::link`] has found it.
    pub(crate) linked_base: Option<Arc<Contract>>,
}

impl Contract {
    /// Checks all that can be checked without the table, and gives every problem at once.
    pub fn parse(definition: Json) -> Result<Self, Vec<String>> {
        let mut problems = Problems::default();
        let contract = Self::read(&definition, &mut problems);
        problems.0.dedup();
        problems.0.truncate(MAX_PROBLEMS);
        contract.filter(|_| problems.0.is_empty()).ok_or(problems.0)
    }

    fn read(definition: &Json, problems: &mut Problems) -> Option<Self> {
        let (parts, value_schema) = Definition::read(definition, problems)?;
        let value_fields = value_schema.as_ref().and_then(|schema| problems.check("schema", fields(schema)));
        let survey = plan::survey(&parts.chains, value_fields.as_deref().unwrap_or_default(), problems);
        if parts.reads_records() && (survey.reads_before || survey.reads_change) {
            let advice = "have the version that reads the database publish what is needed as a field";
            problems.add("chains", format!("a record has only `row`, and no `before`, `op` or `source`; {advice}"));
        }
        let (value_schema, value_fields) = value_schema.zip(value_fields)?;
        let key_schema = key_schema(&parts.key, &value_fields, problems)?;
        let key_fields = problems.check("key", fields(&key_schema))?;
        let normalised = parts.to_json(&value_schema);
        let of_rows = Targets { key: key_fields, value: value_fields };
        let of_documents = of_rows.for_documents(&value_schema);
        Some(Self { parts, of_rows, of_documents, key_schema, value_schema, normalised, survey, linked_base: None })
    }

    pub fn name(&self) -> &str {
        &self.parts.name
    }

    pub fn version(&self) -> u32 {
        self.parts.version
    }

    /// Without [`Self::materialize`] it is only a name, and no such topic exists.
    pub fn topic(&self) -> &str {
        &self.parts.topic
    }

    /// The [`Table::topic`] that it reads, through all its linked bases.
    pub fn from(&self) -> &str {
        &self.root().parts.from
    }

    /// The name and version that it derives from.
    pub fn base(&self) -> Option<(&str, u32)> {
        self.parts.base()
    }

    pub fn materialize(&self) -> bool {
        self.parts.form.materialize
    }

    pub fn is_events(&self) -> bool {
        self.parts.form.is_events
    }

    /// Only events may have none.
    pub fn key(&self) -> &[String] {
        &self.parts.key
    }

    /// In its normal form, which parses to the same contract.
    pub fn definition(&self) -> &Json {
        &self.normalised
    }

    /// It depends only on the key fields' names and types. A key's bytes hold its schema's id, so a
    /// revision must keep this schema exactly.
    pub fn key_schema(&self) -> &AvroSchema {
        &self.key_schema
    }

    /// Whether a key of the same fields would be written in the same way. A document's string is
    /// quoted in a field that is marked as JSON.
    pub fn has_key_types_of(&self, other: &Self) -> bool {
        let quoted = |contract: &Self| -> Vec<bool> {
            let fields = contract.of_documents.key.iter();
            fields.map(|field| contract.may_read_documents() && holds_json(&field.schema)).collect()
        };
        self.key_schema.json == other.key_schema.json && quoted(self) == quoted(other)
    }

    /// Only events can be keyed without `_id`, and they are never backfilled.
    fn may_read_documents(&self) -> bool {
        self.survey.columns.as_ref().is_none_or(|columns| columns.contains("_id"))
    }

    pub fn value_schema(&self) -> &AvroSchema {
        &self.value_schema
    }

    pub fn compatibility(&self) -> Compatibility {
        self.parts.compatibility
    }

    pub fn partitions(&self) -> Option<u32> {
        self.parts.partitions
    }

    pub fn topic_config(&self) -> &BTreeMap<String, String> {
        &self.parts.topic_config
    }

    pub fn backfill(&self) -> bool {
        self.parts.backfill
    }

    /// Every column that any chain may read, whether or not the table has it. `None` means all.
    pub fn columns_used(&self) -> Option<BTreeSet<String>> {
        self.root().survey.columns.clone()
    }

    /// Whether any chain reads `before`.
    pub fn reads_old_rows(&self) -> bool {
        self.root().survey.reads_before
    }

    /// Changes when what rows yield may change; not with docs, aliases or topic settings. It is
    /// stored, so how it is made must not change.
    pub fn yield_fingerprint(&self) -> String {
        let chains: Json = self.parts.chains.iter().map(Chain::to_json).collect();
        let fields = outline_fields(&self.of_rows.value, self.survey.uses_defaults || !self.materialize());
        let from = self.linked_base.as_ref().map_or_else(|| self.parts.from.clone(), |base| base.yield_fingerprint());
        let mut deciding = vec![json!(from), json!(self.parts.key), chains, fields];
        deciding.extend(particulars(&self.value_schema, self.may_read_documents()).into_iter().map(Json::from));
        let digest = Sha256::digest(Json::from(deciding).to_string());
        format!("1-{}", hex::encode(&digest[..16]))
    }

    /// Checks the chains against one shape of the table, and prepares them for its rows. A derived
    /// version takes its base's [`Self::as_table`] or, once linked, the table behind all its bases.
    pub fn plan(&self, table: &Arc<Table>) -> Result<Plan, Misfit> {
        let plan = self.plan_for_stream(table)?;
        plan.require_old_rows_for_filters()?;
        Ok(plan)
    }

    /// As [`Self::plan`], for changes that may be older than the table's replica identity. Where
    /// filters lack the old rows that they need, every filtered update gets a tombstone.
    pub fn plan_for_stream(&self, table: &Arc<Table>) -> Result<Plan, Misfit> {
        Plan::through_bases(self, table, Plan::new)
    }
}

fn fields(record: &AvroSchema) -> Result<Vec<Field>, String> {
    Ok(record.to_connect().map_err(|error| error.to_string())?.fields().to_vec())
}

fn key_schema(key: &[String], fields: &[Field], problems: &mut Problems) -> Option<AvroSchema> {
    let key_field = |name: &String| {
        let Some(field) = fields.iter().find(|field| field.name == *name) else {
            let advice = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
            return Err(format!("the schema has no field `{}`{advice}", excerpt(name)));
        };
        let ty = scalar_type(&field.schema.ty).ok_or_else(|| format!("`{name}` is a record, array, map or union"))?;
        Ok(json!({"name": name, "type": ty}))
    };
    let fields: Vec<_> = key.iter().filter_map(|name| problems.check("key", key_field(name))).collect();
    let record = json!({"type": "record", "name": "Key", "namespace": "lockgate.contract", "fields": fields});
    problems.check("key", AvroSchema::from_json(record).map_err(|error| error.to_string()))
}

/// The plainest Avro type for it. An enum is a string, so that a new symbol leaves keys alone.
fn scalar_type(ty: &Type) -> Option<Json> {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let unit_name = |unit: &TimeUnit| match unit {
        TimeUnit::Millis => "millis",
        TimeUnit::Micros => "micros",
        TimeUnit::Nanos => "nanos",
    };
    Some(match ty {
        Type::Bool => "boolean".into(),
        Type::Int8 | Type::Int16 | Type::Int32 => "int".into(),
        Type::Int64 => "long".into(),
        Type::Float32 => "float".into(),
        Type::Float64 => "double".into(),
        Type::String | Type::Json | Type::Enum(_) => "string".into(),
        Type::Bytes => "bytes".into(),
        Type::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Uuid => logical("string", "uuid"),
        Type::Date => logical("int", "date"),
        Type::Time(TimeUnit::Millis) => logical("int", "time-millis"),
        Type::Time(_) => logical("long", "time-micros"),
        Type::Timestamp { unit, utc: true } => logical("long", &format!("timestamp-{}", unit_name(unit))),
        Type::Timestamp { unit, utc: false } => logical("long", &format!("local-timestamp-{}", unit_name(unit))),
        Type::Array(_) | Type::Map { .. } | Type::Struct(_) => return None,
    })
}

/// The part of a schema that decides the values. A default only does where a key may be absent.
fn outline_fields(fields: &[Field], with_defaults: bool) -> Json {
    let outline_field = |Field { name, schema }: &Field| {
        let mut default = Vec::new();
        let written = schema.default.as_ref().filter(|_| with_defaults);
        let written = written.is_some_and(|value| plain::write_plain(Some(schema), value, &mut default).is_ok());
        (name.clone(), json!([outline(schema), written.then(|| String::from_utf8_lossy(&default))]))
    };
    json!(fields.iter().map(outline_field).collect::<BTreeMap<_, _>>())
}

fn outline(schema: &Schema) -> Json {
    match &schema.ty {
        Type::Array(element) => json!(["array", outline(element)]),
        Type::Map { value, .. } => json!(["map", outline(value)]),
        Type::Struct(fields) => json!(["record", outline_fields(fields, true)]),
        scalar => scalar_type(scalar).into(),
    }
}
