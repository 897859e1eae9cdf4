use std::sync::Arc;

use lockgate_schemas::{Datum, Field, Schema, Type, Value};
use lockgate_transforms::Layer;
use serde_json::{Value as Json, json};

use crate::fixtures::*;

fn layer(fields: &str, steps: &str, changes: &str) -> Layer {
    let definition = amended(definition(fields, &format!("[{{steps: [{steps}]}}]")), "{materialize: false}");
    Layer::new(version(&linked(&[amended(definition, changes)]), 2))
}

fn record(fields: &[(&str, Value)]) -> Option<Datum> {
    let ty = |value: &Value| if matches!(value, Value::Int(_)) { Type::Int64 } else { Type::String };
    let schema = fields.iter().map(|(name, value)| Field::new(*name, Schema::new(ty(value)).optional()));
    let value = Value::Record(fields.iter().map(|(_, value)| value.clone()).collect());
    Some(Datum { schema: Some(Arc::new(Schema::new(Type::Struct(schema.collect())))), value })
}

fn string(value: &str) -> Option<Datum> {
    Some(Datum { schema: Some(Arc::new(Schema::new(Type::String))), value: text(value) })
}

/// `[key, value]`, or null for nothing.
fn apply(layer: &mut Layer, key: Option<Datum>, value: Option<Datum>) -> Result<Json, String> {
    let Some(record) = layer.apply(key, value).map_err(|misfit| misfit.to_string())? else { return Ok(Json::Null) };
    Ok(layer.json(&record).unwrap().iter().map(|json| serde_json::from_slice::<Json>(json).unwrap()).collect())
}

#[test]
fn each_schema_of_a_topic_is_a_shape_and_a_tombstone_needs_only_the_key() {
    let steps = "{rename: {n: id}}, {when: has(row.full), rename: {full: name}}, {filter: row.name != 'no'}";
    let mut things = layer("{name: string, tier: {type: string, default: basic}}", steps, "{}");
    let key = || record(&[("n", Value::Int(7))]);
    let thing = |name, tier| Ok(json!([{"id": 7}, {"id": 7, "name": name, "tier": tier}]));
    assert_eq!(apply(&mut things, key(), record(&[("full", text("a"))])), thing("a", "basic"));
    assert_eq!(apply(&mut things, key(), record(&[("name", text("b")), ("tier", text("gold"))])), thing("b", "gold"));
    for value in [None, record(&[("name", text("no"))])] {
        assert_eq!(apply(&mut things, key(), value), Ok(json!([{"id": 7}, null])));
    }
    assert_mentions(&apply(&mut things, key(), record(&[("other", text("x"))])).unwrap_err(), &["no column `name`"]);
    let keyless = apply(&mut things, None, record(&[("n", Value::Int(7)), ("name", text("b"))]));
    assert_mentions(&keyless.unwrap_err(), &["no key", "`kind: events`"]);
}

#[test]
fn json_without_a_schema_is_a_document_under_the_records_key() {
    let mut things = layer("{id: string, n: int}", "{rename: {_id: id, a.n: 'n'}}", "{}");
    let object = |name, value| Value::Map(vec![(text(name), value)]);
    let parsed = Some(Datum { schema: None, value: object("a", object("n", Value::Int(5))) });
    for value in [parsed, string(r#"{"a": {"n": 5}}"#)] {
        assert_eq!(apply(&mut things, string("k"), value), Ok(json!([{"id": "k"}, {"id": "k", "n": 5}])));
    }
    assert_eq!(apply(&mut things, string("k"), None), Ok(json!([{"id": "k"}, null])));
    let misfit = apply(&mut things, string("k"), string("Secret")).unwrap_err();
    assert!(misfit.contains("neither a record nor a JSON object") && !misfit.contains("Secret"), "{misfit}");
}

#[test]
fn a_layer_of_events_passes_over_tombstones_and_filtered_records() {
    let mut things = layer("{}", "{filter: row.id > 0}", "{kind: events, key: null}");
    assert_eq!(apply(&mut things, None, record(&[("id", Value::Int(1))])), Ok(json!([null, {"id": 1}])));
    assert_eq!(apply(&mut things, None, string(r#"{"id": 2}"#)), Ok(json!([null, {"id": 2}])));
    assert_eq!(apply(&mut things, string("k"), record(&[("id", Value::Int(0))])), Ok(Json::Null));
    assert_eq!(apply(&mut things, string("k"), None), Ok(Json::Null));
}
