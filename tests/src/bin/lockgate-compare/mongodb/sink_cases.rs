//! The configs and inputs that the sinks are compared under.

use lockgate_tests::amend;
use serde_json::{Value, json};

use super::changes::{GIVEN, ITEMS, TYPES};
use crate::stage::JSON;

pub struct SinkCase {
    pub name: String,
    pub input: Input,
    pub options: Value,
    /// The fields that hold random ids or the time of the write.
    pub generated: &'static [&'static str],
}

pub enum Input {
    /// Keys and values as JSON text; null stands for none.
    Records(Vec<(Value, Value)>),
    /// What a source case wrote for a collection.
    Captured { by: &'static str, collection: &'static str },
}

impl SinkCase {
    pub fn feeder(&self) -> Option<&str> {
        match self.input {
            Input::Records(_) => None,
            Input::Captured { by, .. } => Some(by),
        }
    }

    pub fn reads_given(&self) -> bool {
        matches!(self.input, Input::Captured { collection: GIVEN, .. })
    }

    fn generating(self, generated: &'static [&'static str]) -> Self {
        Self { generated, ..self }
    }
}

const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";
const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

fn class(name: &str) -> String {
    format!("com.mongodb.kafka.connect.sink.{name}")
}

fn id(strategy: &str) -> String {
    class(&format!("processor.id.strategy.{strategy}Strategy"))
}

fn model(strategy: &str) -> String {
    class(&format!("writemodel.strategy.{strategy}Strategy"))
}

fn case(name: &str, input: Input, converter: &str, options: Value) -> SinkCase {
    let options = amend(json!({"key.converter": converter, "value.converter": converter}), options);
    SinkCase { name: format!("sink/{name}"), input, options, generated: &[] }
}

pub fn all() -> Vec<SinkCase> {
    [ids(), write_models(), values(), handlers()].into_iter().flatten().collect()
}

/// Three people, the first of them twice. `field` names what identifies one, in the key and in the value.
fn people(field: &str) -> Vec<(Value, Value)> {
    let person = |number: u8, name: &str, more: Value| {
        let id = format!("123e4567-e89b-42d3-a456-42661417400{number}");
        let value = json!({field: id, "name": name, "shop": {"region": "eu", "number": number}, "note": null});
        (json!({field: id}), amend(value, more))
    };
    vec![
        person(1, "Anna", json!({"age": 30, "tags": ["a", {"b": null}]})),
        person(2, "Ben", json!({"height": 1.8, "visits": 5_000_000_000_i64})),
        person(3, "Cleo", json!({"since": {"$date": 1_700_000_000_000_i64}})),
        person(1, "Anne", json!({"active": true})),
    ]
}

fn with_tombstone(mut records: Vec<(Value, Value)>) -> Vec<(Value, Value)> {
    records.push((records[1].0.clone(), Value::Null));
    records
}

fn of_text(name: &str, records: Vec<(Value, Value)>, options: Value) -> SinkCase {
    case(name, Input::Records(records), STRING, options)
}

fn by_business_key(side: &str, fields: &str, more: Value) -> Value {
    let options = json!({
        "document.id.strategy": id(if side == "key" { "PartialKey" } else { "PartialValue" }),
        format!("document.id.strategy.partial.{side}.projection.type"): "AllowList",
        format!("document.id.strategy.partial.{side}.projection.list"): fields,
    });
    amend(options, more)
}

fn ids() -> Vec<SinkCase> {
    let strategy = |name| json!({"document.id.strategy": id(name)});
    let overwriting = |name| amend(strategy(name), json!({"document.id.strategy.overwrite.existing": "true"}));
    let deleting = |name| amend(strategy(name), json!({"delete.on.null.values": "true"}));
    vec![
        of_text("id-default", people("id"), json!({})).generating(&["_id"]),
        of_text("id-kept", people("_id"), json!({})),
        of_text("id-uuid", people("id"), strategy("Uuid")).generating(&["_id"]),
        of_text("id-kafka", people("_id"), overwriting("KafkaMetaData")),
        of_text("id-full-key", with_tombstone(people("id")), deleting("FullKey")),
        of_text("id-in-key", with_tombstone(people("_id")), deleting("ProvidedInKey")),
        of_text("id-in-value", people("_id"), strategy("ProvidedInValue")),
        of_text("id-uuid-in-key", people("_id"), overwriting("UuidProvidedInKey")),
        of_text("id-partial-key", people("id"), by_business_key("key", "id", json!({}))),
        of_text("id-partial-value", people("id"), by_business_key("value", "shop.number,id", json!({}))),
    ]
}

fn write_models() -> Vec<SinkCase> {
    let strategy = |name| json!({"writemodel.strategy": model(name)});
    let deleting = json!({
        "writemodel.strategy": model("ReplaceOneBusinessKey"),
        "delete.on.null.values": "true",
        "delete.writemodel.strategy": model("DeleteOneTombstoneBusinessKey"),
    });
    vec![
        of_text("insert", people("_id")[..3].to_vec(), strategy("InsertOneDefault")),
        of_text("update", people("_id"), strategy("UpdateOneDefault")),
        of_text("update-timestamps", people("_id"), strategy("UpdateOneTimestamps"))
            .generating(&["_insertedTS", "_modifiedTS"]),
        of_text("replace-business-key", with_tombstone(people("id")), by_business_key("key", "id", deleting))
            .generating(&["_id"]),
        of_text(
            "update-business-key",
            people("id"),
            by_business_key("value", "id", strategy("UpdateOneBusinessKeyTimestamp")),
        )
        .generating(&["_id", "_insertedTS", "_modifiedTS"]),
    ]
}

fn values() -> Vec<SinkCase> {
    let chain = [
        "DocumentIdAdder",
        "BlockListValueProjector",
        "field.renaming.RenameByMapping",
        "field.renaming.RenameByRegExp",
        "NullFieldValueRemover",
        "KafkaMetaAdder",
    ];
    let processors = json!({
        "post.processor.chain": chain.map(|name| class(&format!("processor.{name}"))).join(","),
        "value.projection.type": "BlockList",
        "value.projection.list": "age,shop.region",
        "field.renamer.mapping": r#"[{"oldName": "value.name", "newName": "label"}]"#,
        "field.renamer.regexp": r#"[{"regexp": "^value\\.shop\\..*$", "pattern": "number", "replace": "no"}]"#,
    });
    let by_field = json!({
        "namespace.mapper": class("namespace.mapping.FieldPathNamespaceMapper"),
        "namespace.mapper.value.collection.field": "name",
    });
    let schemaless = json!({"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false"});
    let captured = |by, collection| Input::Captured { by, collection };
    vec![
        of_text("processors", people("_id"), processors),
        of_text("collection-by-field", people("_id"), by_field),
        case("maps", Input::Records(people("_id")), JSON, schemaless),
        case("structs", Input::Records(structs()), JSON, json!({})),
        case(
            "documents",
            captured("mongo-kafka/tombstones", ITEMS),
            JSON,
            json!({"document.id.strategy": id("ProvidedInKey"), "delete.on.null.values": "true"}),
        ),
        case("documents-given", captured("mongo-kafka/document-only", GIVEN), JSON, json!({})),
    ]
}

fn with_schema(fields: &Value, payload: Value) -> Value {
    json!({"schema": {"type": "struct", "fields": fields}, "payload": payload})
}

fn structs() -> Vec<(Value, Value)> {
    let plain = ["int8", "int16", "int32", "int64", "float", "double", "boolean", "string", "bytes"];
    let logical = |field: &str, kind: &str, name: &str| json!({"field": field, "type": kind, "optional": true, "name": format!("org.apache.kafka.connect.data.{name}"), "version": 1});
    let mut fields = vec![json!({"field": "_id", "type": "int32"})];
    fields.extend(plain.map(|kind| json!({"field": kind, "type": kind, "optional": true})));
    fields.extend([
        amend(logical("decimal", "bytes", "Decimal"), json!({"parameters": {"scale": "2"}})),
        logical("date", "int32", "Date"),
        logical("time", "int32", "Time"),
        logical("timestamp", "int64", "Timestamp"),
        json!({"field": "list", "type": "array", "optional": true, "items": {"type": "int32", "optional": true}}),
        json!({"field": "map", "type": "map", "optional": true, "keys": {"type": "string"}, "values": {"type": "int64"}}),
        json!({"field": "inner", "type": "struct", "optional": true, "fields": [{"field": "a", "type": "string"}]}),
        json!({"field": "defaulted", "type": "string", "optional": true, "default": "the default"}),
    ]);
    let full = json!({
        "_id": 1, "int8": 8, "int16": 16, "int32": 32, "int64": 64, "float": 0.1, "double": 0.1, "boolean": true,
        "string": "text", "bytes": "AAH/", "decimal": "B8Y=", "date": 19_000, "time": 3_600_000,
        "timestamp": 1_700_000_000_123_i64, "list": [1, null], "map": {"a": 1}, "inner": {"a": "b"}, "defaulted": "set",
    });
    [full, json!({"_id": 2, "defaulted": null})].map(|row| (Value::Null, with_schema(&json!(fields), row))).into()
}

fn handlers() -> Vec<SinkCase> {
    let handler = |name: &str| json!({"change.data.capture.handler": class(&format!("cdc.{name}"))});
    let captured = |by, collection| Input::Captured { by, collection };
    let (stream, debezium) = ("mongodb.ChangeStreamHandler", "debezium.mongodb.ChangeStreamHandler");
    vec![
        case("change-stream", captured("mongo-kafka/extended", ITEMS), JSON, handler(stream)),
        case("change-stream-lookup", captured("mongo-kafka/copy", ITEMS), JSON, handler(stream)),
        case("change-stream-types", captured("mongo-kafka/bson", TYPES), BYTES, handler(stream)),
        case("change-stream-types-json", captured("mongo-kafka/extended", TYPES), JSON, handler(stream)),
        case("debezium-mongodb", captured("debezium/defaults", ITEMS), JSON, handler(debezium)),
        case(
            "debezium-postgres",
            Input::Records(table_changes()),
            JSON,
            handler("debezium.rdbms.postgres.PostgresHandler"),
        ),
    ]
}

fn table_changes() -> Vec<(Value, Value)> {
    let columns = json!([{"field": "id", "type": "int64"}, {"field": "name", "type": "string", "optional": true}]);
    let row = |field| json!({"field": field, "type": "struct", "optional": true, "fields": columns});
    let envelope = json!([row("before"), row("after"), {"field": "op", "type": "string"}]);
    let change = |op: &str, id: i64, name: Value| {
        let side = if op == "d" { "before" } else { "after" };
        let value = with_schema(&envelope, json!({side: {"id": id, "name": name}, "op": op}));
        (with_schema(&json!([columns[0]]), json!({"id": id})), value)
    };
    with_tombstone(vec![
        change("r", 1, json!("Anna")),
        change("c", 2, json!("Ben")),
        change("c", 3, json!("Cleo")),
        change("u", 1, Value::Null),
        change("d", 2, Value::Null),
    ])
}
