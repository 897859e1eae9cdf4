//! `ExtractNewRecordState`: a change event becomes its row.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lockgate_connector::transform::{Flow, PerSchema, Record, Transform, TransformPlugin};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use lockgate_debezium::envelope::{NEW_KEY_HEADER, constant};
use lockgate_schemas::{Datum, Field, Schema, Type, Value};
use lockgate_transforms::edit::{Edit, Editor, Operation, Selection};

use crate::envelope::{self, field, is_null, take_field};
use crate::metadata::{self, Additions, Metadata};
use crate::removal::{self, DELETED_FIELD, Deletes, Removal};
use crate::topics::Names;

const MOST_DROP_LISTS: usize = 1024;
const UNROUTABLE_TRUNCATE: &str = "a truncate has no row for route.by.field to read, so the routed topics would keep \
                                   their rows; remove those from the targets yourself, and set drop.truncates=true";

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("route.by.field", Kind::Text, "A text column whose value, unless it is blank, becomes the topic."),
    OptionSpec::new("drop.fields.header.name", Kind::Text, "A header that lists fields to remove from its record."),
    OptionSpec::new("drop.fields.from.key", Kind::Bool, "Whether they are removed from the key too.").default("false"),
    OptionSpec::new("drop.fields.keep.schema.compatible", Kind::Bool, "Whether only optional fields are removed.")
        .default("true"),
    OptionSpec::new(
        "replace.null.with.default",
        Kind::Bool,
        "In the rewrite modes, whether a null becomes its column's default.",
    )
    .default("false"),
];

pub fn plugin() -> TransformPlugin {
    TransformPlugin {
        class: "io.debezium.transforms.ExtractNewRecordState",
        options: [removal::OPTIONS, metadata::OPTIONS, OPTIONS].concat(),
        configure: |options| Box::new(RecordState::new(options)),
    }
}

struct RecordState {
    removal: Removal,
    metadata: Metadata,
    route_by: Option<String>,
    fills_defaults: bool,
    dropping: Option<Dropping>,
    /// `None` for a schema that is no envelope.
    plans: PerSchema<Option<Plan>>,
    topics: Names,
    /// The added fields, while the row is taken out.
    added: Vec<Value>,
}

struct Plan {
    before: Option<usize>,
    after: usize,
    row: Arc<Schema>,
    output: Arc<Schema>,
    additions: Additions,
    route_by: Option<usize>,
}

impl RecordState {
    fn new(options: &Options) -> Self {
        let removal = Removal::read(options);
        let dropping = options.get("drop.fields.header.name").map(|header| Dropping {
            header: header.to_owned(),
            from_key: options.flag("drop.fields.from.key"),
            only_optional: options.flag("drop.fields.keep.schema.compatible"),
            editors: HashMap::new(),
        });
        Self {
            fills_defaults: removal.deletes == Deletes::Rewrite && options.flag("replace.null.with.default"),
            removal,
            metadata: Metadata::read(options),
            route_by: options.get("route.by.field").map(str::to_owned),
            dropping,
            plans: PerSchema::default(),
            topics: Names::default(),
            added: Vec::new(),
        }
    }
}

impl Plan {
    fn new(envelope: &Schema, deletes: Deletes, metadata: &Metadata, route_by: Option<&str>) -> Result<Self> {
        let (after, row) = envelope::after_row(envelope, "ExtractNewDocumentState")?;
        let additions = metadata.prepare(envelope);
        let deleted =
            (deletes == Deletes::Rewrite).then(|| Field::new(DELETED_FIELD, Schema::new(Type::String).optional()));
        let find = |name: &str| {
            let is_text = |index: &usize| matches!(row.fields()[*index].schema.ty, Type::String | Type::Enum(_));
            let index = row.field_index(name).filter(is_text);
            index
                .ok_or_else(|| Error::Record(format!("route.by.field is `{name}`, and the row has no such text field")))
        };
        Ok(Self {
            before: envelope.field_index("before"),
            after,
            output: Arc::new(additions.extend(&row, deleted)?),
            route_by: route_by.map(find).transpose()?,
            row,
            additions,
        })
    }
}

impl Transform for RecordState {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        // The new key's row may go to another topic, and a sink that moved the old row would then keep it here.
        if self.route_by.is_some() {
            record.headers.retain(|header| header.name != NEW_KEY_HEADER);
        }
        if record.is_tombstone() {
            return Ok(self.removal.tombstone(record, &self.metadata));
        }
        let (Some(schema), deletes) = (&record.value.schema, self.removal.deletes) else { return Ok(Flow::Keep) };
        let prepare = || {
            let plan = |schema: &Arc<Schema>| Plan::new(schema, deletes, &self.metadata, self.route_by.as_deref());
            envelope::schema_of(&record.value).map(plan).transpose()
        };
        let Some(plan) = self.plans.get(schema, prepare)? else { return Ok(Flow::Keep) };
        let event = &mut record.value.value;
        record.headers.extend(plan.additions.headers(event));
        self.added.clear();
        self.added.extend(plan.additions.values(event));
        let is_delete = is_null(field(event, Some(plan.after)));
        let Value::Record(mut row) = take_field(event, if is_delete { plan.before } else { Some(plan.after) }) else {
            if self.route_by.is_some() && self.removal.keeps_truncates {
                return Err(Error::Record(UNROUTABLE_TRUNCATE.to_owned()));
            }
            return Ok(self.removal.truncate(record));
        };
        if is_delete {
            self.removal.note_delete(record);
        }
        let routed = plan.route_by.and_then(|index| row.get(index)?.as_str());
        if let Some(topic) = routed.filter(|topic| !topic.trim().is_empty()) {
            record.topic = self.topics.of(topic).clone();
        }
        record.value = match deletes {
            Deletes::Drop if is_delete => return Ok(Flow::Drop),
            Deletes::Null if is_delete => Datum { schema: Some(plan.row.clone()), value: Value::Null },
            Deletes::Tombstone if is_delete => Datum::default(),
            _ => {
                if self.fills_defaults {
                    let nulls = row.iter_mut().zip(plan.row.fields()).filter(|(value, _)| is_null(value));
                    nulls.for_each(|(value, field)| *value = field.schema.default.clone().unwrap_or_default());
                }
                row.extend((deletes == Deletes::Rewrite).then(|| constant(if is_delete { "true" } else { "false" })));
                row.append(&mut self.added);
                Datum { schema: Some(plan.output.clone()), value: Value::Record(row) }
            }
        };
        self.dropping.as_mut().map_or(Ok(()), |dropping| dropping.apply(record))?;
        Ok(Flow::Keep)
    }
}

struct Dropping {
    header: String,
    from_key: bool,
    only_optional: bool,
    /// By the fields that each removes.
    editors: HashMap<BTreeSet<String>, Editor>,
}

impl Dropping {
    fn apply(&mut self, record: &mut Record) -> Result<()> {
        let Some(header) = record.headers.iter().find(|header| header.name == self.header) else { return Ok(()) };
        let names = match header.datum()?.value {
            Value::Null => return Ok(()),
            Value::Array(names) => names,
            _ => return Err(Error::Record(format!("header {} must be a list of names, as in [\"a\"]", self.header))),
        };
        for datum in [Some(&mut record.value), self.from_key.then_some(&mut record.key)].into_iter().flatten() {
            let is_dropped = |field: &&Field| {
                (field.schema.optional || !self.only_optional)
                    && names.iter().any(|name| name.as_str() == Some(&field.name))
            };
            let fields = datum.schema.iter().flat_map(|schema| schema.fields());
            let dropped: BTreeSet<_> = fields.filter(is_dropped).map(|field| field.name.clone()).collect();
            if dropped.is_empty() {
                continue;
            }
            if self.editors.len() >= MOST_DROP_LISTS {
                self.editors.clear();
            }
            let editor = self.editors.entry(dropped).or_insert_with_key(|dropped| {
                let selection = Selection { exclude: dropped.clone(), ..Selection::default() };
                Editor::new(vec![Edit::of_whole(Operation::Select(selection))])
            });
            editor.apply(datum, &[]).map_err(Error::Record)?;
        }
        Ok(())
    }
}
