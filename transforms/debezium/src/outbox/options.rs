//! The two routers' options, which differ mostly in their first word.

use lockgate_connector::transform::{PerSchema, Transform, TransformPlugin};
use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::names::Adjustment;

use super::document::Documents;
use super::message::{Columns, Extra, Messages, Placement};
use super::{Router, Updates};
use crate::inference::{Inference, Rules, Scalar};
use crate::topics::rewrite;

const UPDATES: &str = "table.op.invalid.behavior";
const NULLS: &str = "table.json.payload.null.behavior";
const EMPTY_ARRAYS: &str = "table.json.payload.empty.array.behavior";
const FIELD_NAMES: &str = "field.name.adjustment.mode";

macro_rules! options {
    ($word:literal, $id:literal) => {{
        let text = |name, help| OptionSpec::new(name, Kind::Text, help);
        vec![
            text(concat!($word, ".field.event.id"), "The field that goes into the header `id`.").default($id),
            text(concat!($word, ".field.event.key"), "The field that becomes the key.").default("aggregateid"),
            text(concat!($word, ".field.event.payload"), "The field that becomes the value.").default("payload"),
            text(
                concat!($word, ".field.event.timestamp"),
                "The field that dates the message. Unset or null: when the source handled the change.",
            ),
            text(
                concat!($word, ".field.event.schema.version"),
                "An int32 field that gives the value's schema its version, if fields are placed in the envelope.",
            ),
            OptionSpec::new(
                concat!($word, ".fields.additional.placement"),
                Kind::List,
                "More fields to pass on, each as `field:header`, `field:envelope` or `field:partition`, \
                 with an optional `:name`.",
            ),
            OptionSpec::new(
                concat!($word, ".field.additional.missing"),
                Kind::Choice(&["error", "ignore"]),
                "What to do if the event lacks one of those fields.",
            )
            .default("error"),
            OptionSpec::new(
                concat!($word, ".expand.json.payload"),
                Kind::Bool,
                "Whether the payload becomes a struct rather than JSON text.",
            )
            .default("false"),
            text("route.by.field", "The text field that chooses the topic.").default("aggregatetype"),
            text("route.topic.regex", "If it matches that field's whole value, the replacement is the topic.")
                .default("(?<routedByValue>.*)"),
            text("route.topic.replacement", "The topic, with groups as `$1` or `${name}`.")
                .default("outbox.event.${routedByValue}"),
            OptionSpec::new(
                "route.tombstone.on.empty.payload",
                Kind::Bool,
                "Whether a null or blank payload makes a tombstone.",
            )
            .default("false"),
            OptionSpec::new(
                UPDATES,
                Kind::Choice(&["warn", "error", "fatal"]),
                "An update of the outbox is skipped with a warning or an error in the log, or is a bad record.",
            )
            .aliases(&["collection.op.invalid.behavior"])
            .default("warn"),
            OptionSpec::tuning(concat!($word, ".field.event.type")),
            OptionSpec::tuning("tracing.*"),
        ]
    }};
}

const EXPANSION: &[OptionSpec] = &[
    OptionSpec::new(
        NULLS,
        Kind::Choice(&["optional_bytes", "ignore"]),
        "A null in an expanded payload is kept as a field of that type, or left out.",
    )
    .default("optional_bytes"),
    OptionSpec::new(
        EMPTY_ARRAYS,
        Kind::Choice(&["optional_string", "ignore"]),
        "An empty array in an expanded payload is kept with items of that type, or left out.",
    )
    .default("optional_string"),
    OptionSpec::new(
        FIELD_NAMES,
        Kind::Choice(Adjustment::MODES),
        "How an expanded payload's names are made fit for Avro.",
    )
    .default("none"),
];

pub fn plugins() -> [TransformPlugin; 2] {
    [
        TransformPlugin {
            class: "io.debezium.transforms.outbox.EventRouter",
            options: [options!("table", "id"), EXPANSION.to_vec()].concat(),
            configure: for_rows,
        },
        TransformPlugin {
            class: "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter",
            options: options!("collection", "_id"),
            configure: for_documents,
        },
    ]
}

fn for_rows(options: &Options) -> Box<dyn Transform> {
    let columns = columns(options, "table");
    let rules = Rules {
        nulls: (options.text(NULLS) != "ignore").then_some(Scalar::Bytes),
        keeps_empty_arrays: options.text(EMPTY_ARRAYS) != "ignore",
        names_empty_structs: true,
        field_names: Adjustment::read(options, FIELD_NAMES),
    };
    let expands = options.flag("table.expand.json.payload");
    let expansion = expands.then(|| Inference::new(rules, Some(columns.payload.clone()), true));
    router(options, columns, expansion, None)
}

fn for_documents(options: &Options) -> Box<dyn Transform> {
    let columns = columns(options, "collection");
    let documents = Documents::new(&columns, options.flag("collection.expand.json.payload"));
    router(options, columns, None, Some(documents))
}

fn router(
    options: &Options,
    columns: Columns,
    expansion: Option<Inference>,
    documents: Option<Documents>,
) -> Box<dyn Transform> {
    let updates = match options.text(UPDATES) {
        "fatal" => Updates::Fatal,
        "error" => Updates::Error,
        _ => Updates::Warn,
    };
    let topic = rewrite(options, "route.topic.regex", "route.topic.replacement");
    let messages = Messages::new(columns, topic, expansion, options.flag("route.tombstone.on.empty.payload"));
    Box::new(Router { updates, documents, messages, layouts: PerSchema::default() })
}

fn columns(options: &Options, word: &str) -> Columns {
    let named = |what: &str| options.get(&format!("{word}.field.event.{what}")).map(str::to_owned);
    let option = format!("{word}.fields.additional.placement");
    let extra = |item: &str| {
        let extra = extra(item);
        if extra.is_none() {
            let form = "field:header, field:envelope or field:partition, with an optional :name";
            options.reject(&option, format!("\"{item}\" is not of the form {form}"));
        }
        extra
    };
    let extras: Vec<_> = options.list(&option).into_iter().filter_map(extra).collect();
    let mut names = vec!["payload"];
    for Extra { name, .. } in extras.iter().filter(|extra| extra.placement == Placement::Envelope) {
        if names.contains(&&**name) {
            options.reject(&option, format!("the envelope would have two fields named {name}"));
        }
        names.push(name);
    }
    Columns {
        id: named("id").unwrap_or_default(),
        key: named("key").unwrap_or_default(),
        payload: named("payload").unwrap_or_default(),
        timestamp: named("timestamp"),
        version: named("schema.version"),
        route_by: options.text("route.by.field").to_owned(),
        extras,
        may_lack_extras: options.text(&format!("{word}.field.additional.missing")) == "ignore",
    }
}

fn extra(item: &str) -> Option<Extra> {
    let (field, placement, name) = match item.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        [field, placement] => (field, placement, field),
        [field, placement, name] => (field, placement, name),
        _ => return None,
    };
    let placement = match &*placement.to_ascii_lowercase() {
        "header" => Placement::Header,
        "envelope" => Placement::Envelope,
        "partition" => Placement::Partition,
        _ => return None,
    };
    (!field.is_empty() && !name.is_empty()).then(|| Extra { field: field.to_owned(), placement, name: name.into() })
}
