//! The schemas of the key and the envelope. The view's patterns repeat their order of fields.

use lockgate_debezium::envelope::{semantic, source_schema, structure, transaction_schema};
use lockgate_schemas::{Schema, Type};

pub(super) fn key_schema(prefix: &str) -> Schema {
    Schema::new(structure([("id", Schema::new(Type::String))])).named(format!("{prefix}.Key"))
}

pub(super) fn value_schema(prefix: &str) -> Schema {
    let (text, int) = (|| Schema::new(Type::String), || Schema::new(Type::Int32));
    let long = || Schema::new(Type::Int64).optional();
    let json = || semantic(Type::String, "data.Json").optional();
    let list = |item| Schema::new(Type::Array(Box::new(item))).optional();
    let truncated = structure([("field", text()), ("size", int())]);
    let update = structure([
        ("removedFields", list(text())),
        ("updatedFields", json()),
        ("truncatedArrays", list(semantic(truncated, "connector.mongodb.changestream.truncatedarray"))),
    ]);
    let own = [
        ("collection", text()),
        ("ord", int()),
        ("lsid", text().optional()),
        ("txnNumber", long()),
        ("wallTime", long()),
    ];
    let envelope = structure([
        ("before", json()),
        ("after", json()),
        ("updateDescription", semantic(update, "connector.mongodb.changestream.updatedescription").optional()),
        ("source", source_schema("io.debezium.connector.mongo.Source", own)),
        ("op", text().optional()),
        ("ts_ms", long()),
        ("transaction", transaction_schema()),
    ]);
    Schema::new(envelope).named(format!("{prefix}.Envelope"))
}
