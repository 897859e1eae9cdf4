//! The configs that the sources are compared under. Each must let the inserts into `marks` through.

use serde_json::{Value, json};

use lockgate_tests::Original;

pub struct SourceCase {
    pub name: String,
    pub original: Original,
    /// Over an ordinary config with the JSON converter. `{db}` and `{prefix}` stand for the database's name and `topic.prefix`.
    pub options: Value,
}

const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub fn all() -> Vec<SourceCase> {
    let named = |family: &'static str, original| {
        move |(name, options)| SourceCase { name: format!("{family}/{name}"), original, options }
    };
    let debezium = debezium().into_iter().chain(debezium_transforms()).map(named("debezium", Original::DebeziumMongo));
    debezium.chain(mongo_kafka().into_iter().map(named("mongo-kafka", Original::MongoKafka))).collect()
}

fn debezium() -> Vec<(&'static str, Value)> {
    vec![
        ("defaults", json!({})),
        (
            "no-lookup",
            json!({"capture.mode": "change_streams", "snapshot.mode": "no_data", "tombstones.on.delete": "false"}),
        ),
        (
            "originals-defaults",
            json!({
                "extended.headers.enabled": "true",
                "skipped.operations": "t",
                "schema.name.adjustment.mode": "avro_unicode",
                "snapshot.mode": "configuration_based",
                "snapshot.mode.configuration.based.start.stream": "true",
            }),
        ),
        ("pre-images", json!({"capture.mode": "change_streams_with_pre_image", "snapshot.mode": "no_data"})),
        (
            "post-images",
            json!({
                "capture.mode": "change_streams_update_full_with_pre_image",
                "capture.mode.full.update.type": "post_image",
                "capture.scope": "database",
                "capture.target": "{db}",
                "snapshot.mode": "no_data",
            }),
        ),
        (
            "fields",
            json!({
                "capture.mode": "change_streams_update_full_with_pre_image",
                "collection.include.list": "{db}.items,{db}.plain,{db}.marks",
                "field.exclude.list": "*.items.secret,{db}.*.address.zip,*.items.parts.count",
                "field.renames": "*.items.name:label,*.items.address.city:town",
            }),
        ),
        (
            "filters",
            json!({
                "collection.exclude.list": ".*types",
                "skipped.operations": "d",
                "cursor.pipeline": r#"[{"$match": {"fullDocument.name": {"$ne": "renamed"}}}]"#,
                "snapshot.collection.filter.overrides": "{db}.items",
                "snapshot.collection.filter.overrides.{db}.items": r#"{"_id": {"$lt": 4}}"#,
            }),
        ),
    ]
}

fn debezium_transforms() -> Vec<(&'static str, Value)> {
    let case = |class: &str, collection: &str, own: Value| {
        let mut config = json!({
            "capture.mode": "change_streams_update_full_with_pre_image",
            "collection.include.list": format!("{{db}}.{collection},{{db}}.marks"),
            // The original fails on this update, which leaves ints and longs in one array.
            "cursor.pipeline": r#"[{"$match": {"documentKey._id": {"$ne": 4}}}]"#,
            "transforms": "it",
            "transforms.it.type": format!("io.debezium.connector.mongodb.transforms.{class}"),
            "transforms.it.predicate": "marks",
            "transforms.it.negate": "true",
            "predicates": "marks",
            "predicates.marks.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
            "predicates.marks.pattern": ".*marks",
        });
        for (option, value) in own.as_object().expect("options") {
            config[format!("transforms.it.{option}")] = value.clone();
        }
        config
    };
    let unwrap = |own| case("ExtractNewDocumentState", "items", own);
    let outbox = |expands: &str| {
        let own = json!({
            "route.by.field": "secret",
            "route.topic.replacement": "{prefix}.${routedByValue}",
            "collection.field.event.key": "maker",
            "collection.field.event.payload": "address",
            "collection.fields.additional.placement": "name:header:title,sold:envelope",
            "collection.expand.json.payload": expands,
        });
        case("outbox.MongoEventRouter", "plain", own)
    };
    let rewrite = json!({
        "delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "delete.tombstone.handling.mode.rewrite-with-id": "true",
        "flatten.struct": "true",
        "add.fields": "op,collection",
    });
    vec![
        ("unwrap", unwrap(json!({"add.headers": "op"}))),
        ("unwrap-rewrite", unwrap(rewrite)),
        ("unwrap-arrays", unwrap(json!({"array.encoding": "document", "field.name.adjustment.mode": "avro"}))),
        ("outbox", outbox("false")),
        ("outbox-expanded", outbox("true")),
    ]
}

fn mongo_kafka() -> Vec<(&'static str, Value)> {
    let formatter = |name: &str| format!("com.mongodb.kafka.connect.source.json.formatter.{name}");
    let everyday = r#"[{"$match": {"ns.coll": {"$in": ["items", "plain", "given", "marks"]}}}]"#;
    // The original fails on an empty name and on decimals that are not finite.
    let inferable = json!({"$nin": ["names", "decimal"]});
    let inferable =
        json!([{"$match": {"fullDocument._id": inferable, "fullDocument.values._id": inferable}}]).to_string();
    let optional = |name: &str, kind: Value| json!({"name": name, "type": [kind, "null"]});
    let address = json!({"type": "record", "name": "Address", "fields": [optional("city", json!("string")), optional("zip", json!("int"))]});
    let item = json!({"type": "record", "name": "Item", "fields": [
        {"name": "_id", "type": "string"},
        {"name": "name", "type": "string", "default": "unnamed"},
        optional("maker", json!("string")),
        optional("price", json!("string")),
        optional("weight", json!("double")),
        optional("sold", json!("long")),
        optional("added", json!("long")),
        optional("address", address),
        optional("tags", json!({"type": "array", "items": "string"})),
    ]});
    vec![
        ("defaults", json!({})),
        ("copy", json!({"startup.mode": "copy_existing", "change.stream.full.document": "updateLookup"})),
        (
            "images",
            json!({"change.stream.full.document": "whenAvailable", "change.stream.full.document.before.change": "whenAvailable"}),
        ),
        ("extended", json!({"output.json.formatter": formatter("ExtendedJson"), "startup.mode": "copy_existing"})),
        ("simplified", json!({"output.json.formatter": formatter("SimplifiedJson")})),
        (
            "bson",
            json!({"output.format.key": "bson", "output.format.value": "bson", "key.converter": BYTES, "value.converter": BYTES, "startup.mode": "copy_existing"}),
        ),
        (
            "schema",
            json!({"output.format.key": "schema", "output.format.value": "schema", "change.stream.full.document": "updateLookup"}),
        ),
        (
            "schema-given",
            json!({"output.format.value": "schema", "output.schema.value": item.to_string(), "publish.full.document.only": "true", "pipeline": everyday}),
        ),
        (
            "schema-inferred",
            json!({"output.format.value": "schema", "output.schema.infer.value": "true", "pipeline": everyday}),
        ),
        (
            "schema-inferred-types",
            json!({"output.format.value": "schema", "output.schema.infer.value": "true", "publish.full.document.only": "true", "pipeline": inferable}),
        ),
        ("document-only", json!({"publish.full.document.only": "true", "startup.mode": "copy_existing"})),
        (
            "tombstones",
            json!({"publish.full.document.only": "true", "publish.full.document.only.tombstone.on.delete": "true"}),
        ),
        (
            "token-key",
            json!({"change.stream.document.key.as.key": "false", "change.stream.show.expanded.events": "true"}),
        ),
        (
            "pipeline",
            json!({
                "pipeline": r#"[{"$match": {"operationType": {"$ne": "delete"}}}, {"$project": {"fullDocument.secret": 0}}, {"$addFields": {"origin": "shop"}}]"#,
                "startup.mode": "copy_existing",
                "startup.mode.copy.existing.namespace.regex": "items$",
                "startup.mode.copy.existing.pipeline": r#"[{"$match": {"_id": {"$lt": 4}}}]"#,
                "topic.separator": "-",
                "topic.suffix": "changes",
                "topic.namespace.map": r#"{"{db}.plain": "simple", "{db}": "shop"}"#,
            }),
        ),
    ]
}
