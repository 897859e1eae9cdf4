//! `ExtractNewDocumentState`: a MongoDB change event becomes its document, as a struct.

use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerSchema, Record, Transform, TransformPlugin};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use lockgate_debezium::envelope::constant;
use lockgate_debezium::names::Adjustment;
use lockgate_schemas::{Datum, Schema, Value, ValueError};
use lockgate_transforms::edit::{Edit, Editor, Operation};

use crate::documents::{self, Arrays, Entries, refusal};
use crate::envelope::{self, field, is_null};
use crate::inference::{Inference, Rules};
use crate::metadata::{self, Additions, Metadata, verbatim};
use crate::removal::{self, DELETED_FIELD, Deletes, Removal};

const WITH_ID: &str = "delete.tombstone.handling.mode.rewrite-with-id";

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(
        "array.encoding",
        Kind::Choice(&["array", "document"]),
        "With `document`, an array becomes a struct of `_0`, `_1` and so on, so that its items may differ in type.",
    )
    .default("array"),
    OptionSpec::new("flatten.struct", Kind::Bool, "Whether the fields of nested documents are lifted to the top.")
        .default("false"),
    OptionSpec::new("flatten.struct.delimiter", Kind::Text, "Joins their names.").default("_"),
    OptionSpec::new(WITH_ID, Kind::Bool, "Whether a rewritten delete gets its `_id` from the key.").default("false"),
    OptionSpec::new(
        "field.name.adjustment.mode",
        Kind::Choice(Adjustment::MODES),
        "How the names of fields and schemas are made fit for Avro.",
    )
    .default("none"),
    OptionSpec::refused("route.by.field").instead("it has no effect on documents in Debezium either, so remove it"),
    OptionSpec::tuning("replace.null.with.default"),
];

pub fn plugin() -> TransformPlugin {
    TransformPlugin {
        class: "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
        options: [removal::OPTIONS, metadata::OPTIONS, OPTIONS].concat(),
        configure: |options| Box::new(DocumentState::new(options)),
    }
}

struct DocumentState {
    removal: Removal,
    metadata: Metadata,
    arrays: Arrays,
    rules: Rules,
    with_id: bool,
    /// With its delimiter.
    flatten: Option<(Editor, String)>,
    keys: Inference,
    plans: PerSchema<Plan>,
}

struct Plan {
    before: Option<usize>,
    after: usize,
    op: Option<usize>,
    update: Option<usize>,
    updated_fields: Option<usize>,
    additions: Additions,
    documents: Inference,
    /// Each document's schema, with the added fields.
    outputs: PerSchema<Arc<Schema>>,
}

impl Plan {
    fn new(envelope: &Schema, metadata: &Metadata, rules: Rules) -> Result<Self> {
        let update = envelope.field_index("updateDescription");
        let name = envelope.name.as_deref().and_then(|name| name.strip_suffix(".Envelope"));
        Ok(Self {
            before: envelope.field_index("before"),
            after: envelope::index(envelope, "after")?,
            op: envelope.field_index("op"),
            update,
            updated_fields: update.and_then(|update| envelope.fields()[update].schema.field_index("updatedFields")),
            additions: metadata.prepare(envelope),
            documents: Inference::new(rules, name.map(|name| rules.field_names.schema_name(name)), false),
            outputs: PerSchema::default(),
        })
    }
}

impl DocumentState {
    fn new(options: &Options) -> Self {
        let arrays = if options.text("array.encoding") == "document" { Arrays::AsDocuments } else { Arrays::AsArrays };
        let rules = documents::rules(arrays, Adjustment::read(options, "field.name.adjustment.mode"));
        let flatten = options.flag("flatten.struct").then(|| {
            let delimiter = verbatim(options, "flatten.struct.delimiter");
            (Editor::new(vec![Edit::of_whole(Operation::Flatten(delimiter.clone()))]), delimiter)
        });
        Self {
            removal: Removal::read(options),
            metadata: Metadata::read(options),
            arrays,
            rules,
            with_id: options.flag(WITH_ID),
            flatten,
            keys: Inference::new(rules, None, false),
            plans: PerSchema::default(),
        }
    }

    /// The document's `_id`. `None` if this is not the key of a change event.
    fn id(&self, key: &Datum) -> Result<Option<Value>> {
        let schema =
            key.schema.as_ref().filter(|schema| schema.name.as_ref().is_some_and(|name| name.ends_with(".Key")));
        let Some(index) = schema.and_then(|schema| schema.field_index("id")) else { return Ok(None) };
        let id = documents::parse(field(&key.value, Some(index)), "id")?;
        documents::value(&id, self.arrays).map(Some).map_err(refusal)
    }

    fn unwrap(&mut self, record: &mut Record, schema: &Arc<Schema>, id: Option<&Value>) -> Result<Flow> {
        let plan = self.plans.get(schema, || Plan::new(schema, &self.metadata, self.rules))?;
        let event = &record.value.value;
        let is_truncate = field(event, plan.op).as_str() == Some("t");
        if is_truncate || id.is_some() {
            record.headers.extend(plan.additions.headers(event));
        }
        let Some(id) = id.filter(|_| !is_truncate) else {
            return Ok(if is_truncate { self.removal.truncate(record) } else { Flow::Keep });
        };
        let (after, update, deletes) =
            (field(event, Some(plan.after)), field(event, plan.update), self.removal.deletes);
        let is_delete = is_null(after) && is_null(update);
        if is_delete {
            self.removal.note_delete(record);
        }
        let read = |json: &Value, what| match json {
            Value::Null => Ok(Entries::new()),
            _ => documents::entries(&documents::parse(json, what)?, self.arrays).map_err(refusal),
        };
        let mut document = match deletes {
            Deletes::Drop if is_delete => return Ok(Flow::Drop),
            Deletes::Rewrite if is_delete => read(field(event, plan.before), "before")?,
            _ if is_delete || !is_null(after) => read(after, "after")?,
            _ => {
                let mut changed = read(field(update, plan.updated_fields), "updatedFields")?;
                if let Some((_, delimiter)) = &self.flatten {
                    for (name, _) in &mut changed {
                        *name = Value::text(name.as_str().unwrap_or_default().replace('.', delimiter));
                    }
                }
                add_id(&mut changed, id);
                changed
            }
        };
        if deletes == Deletes::Rewrite {
            document.push((constant(DELETED_FIELD), Value::Bool(is_delete)));
            if self.with_id {
                add_id(&mut document, id);
            }
        }
        if document.is_empty() {
            record.value = Datum::default();
            return Ok(Flow::Keep);
        }
        let mut output = plan.documents.apply(Value::Map(document)).map_err(advise)?;
        if let (Some(schema), Value::Record(values)) = (&mut output.schema, &mut output.value) {
            values.extend(plan.additions.values(event));
            *schema = plan.outputs.get(schema, || plan.additions.extend(schema, None).map(Arc::new))?.clone();
        }
        if let Some((editor, _)) = &mut self.flatten {
            editor.apply(&mut output, &[]).map_err(Error::Record)?;
        }
        record.value = output;
        Ok(Flow::Keep)
    }
}

fn add_id(document: &mut Entries, id: &Value) {
    if !document.iter().any(|(name, _)| name.as_str() == Some("_id")) {
        document.push((constant("_id"), id.clone()));
    }
}

fn advise(error: ValueError) -> Error {
    let advice = if error.message.starts_with("an array") { "; set array.encoding=document" } else { "" };
    Error::Record(format!("{error}{advice}"))
}

impl Transform for DocumentState {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        let id = self.id(&record.key)?;
        let flow = match envelope::schema_of(&record.value).cloned() {
            _ if record.is_tombstone() && id.is_some() => self.removal.tombstone(record, &self.metadata),
            Some(schema) if !record.is_tombstone() => self.unwrap(record, &schema, id.as_ref())?,
            _ => return Ok(Flow::Keep),
        };
        if let Some(id) = id.filter(|_| flow == Flow::Keep && !is_null(&record.key.value)) {
            record.key = self.keys.apply(Value::Map(vec![(constant("id"), id)])).map_err(advise)?;
        }
        Ok(flow)
    }
}
