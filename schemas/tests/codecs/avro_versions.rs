//! Types from other documents, and reading several versions as one.

use std::sync::Arc;

use lockgate_schemas::Value;
use lockgate_schemas::avro::{AvroSchema, Compatibility, Encoder, Library, Lineage, Linked, SchemaError};
use lockgate_schemas::json::write_plain;
use serde_json::{Value as Json, json};

use crate::assert_refused;

fn named(name: &str, fields: Json) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

fn holder(name: &str, ty: impl Into<Json>) -> Json {
    named(name, json!([{"name": "held", "type": ty.into()}]))
}

fn link(json: &Json, documents: &[Json]) -> Result<AvroSchema, SchemaError> {
    let mut library = Library::default();
    documents.iter().for_each(|document| library.add("a document", document));
    AvroSchema::link(json.clone(), &library).map(|Linked { schema, .. }| schema)
}

#[test]
fn borrowed_types_are_spelled_out_once_across_namespaces_and_cycles() {
    let unit = json!({"type": "enum", "name": "Unit", "symbols": ["EUR"]});
    let money =
        named("cash.Money", json!([{"name": "unit", "type": unit}, {"name": "of", "type": ["null", "shop.Order"]}]));
    let order =
        named("shop.Order", json!([{"name": "unit", "type": "cash.Unit"}, {"name": "total", "type": "cash.Money"}]));
    let linked = link(&order, &[order.clone(), money]).unwrap();
    assert_eq!(linked.json["fields"][0]["type"]["namespace"], "cash");
    assert_eq!(linked.json["fields"][1]["type"]["fields"][0]["type"], "Unit");
    assert_eq!(AvroSchema::parse(&linked.json.to_string()).unwrap().nodes, linked.nodes);
}

#[test]
fn an_endless_chain_or_a_disputed_name_is_refused() {
    let chain: Vec<_> = (0..10_000).map(|n| holder(&format!("T{n}"), format!("T{}", n + 1))).collect();
    assert_refused(link(&json!("T0"), &chain), "levels deep");
    let rivals = [holder("A", "int"), holder("A", "long"), holder("B", "int")];
    assert_refused(link(&json!("A"), &rivals), "defined differently");
    assert!(link(&json!("B"), &rivals).is_ok());
    assert_refused(link(&json!([holder("A", "long"), "B"]), &[holder("B", holder("A", "int"))]), "defined twice");
}

#[test]
fn a_long_history_of_intricate_schemas_is_given_up_on() {
    let branches = (0..2_000).map(|n| json!({"type": "fixed", "name": format!("F{n}"), "size": 1}));
    let union = Arc::new(AvroSchema::from_json(branches.collect()).unwrap());
    let reasons = Compatibility::FullTransitive.check(&union, &vec![union.clone(); 1_000]);
    assert!(matches!(&reasons[..], [only] if only.cause.contains("too intricate")), "{reasons:?}");
}

/// What a reader of all `versions` makes of a value of the one at `written`.
fn read(versions: &[Json], names_as_of: usize, written: usize, value: Vec<Value>) -> Result<String, SchemaError> {
    let versions: Vec<_> = versions.iter().map(|json| AvroSchema::from_json(json.clone()).unwrap()).collect();
    let mut lineage = Lineage::default();
    for (index, version) in versions.iter().enumerate() {
        lineage.push(version, index.checked_sub(1), index <= names_as_of);
    }
    let (mut bytes, mut out) = (Vec::new(), Vec::new());
    Encoder::new(&versions[written]).encode(&Value::Record(value), &mut bytes).unwrap();
    let (decoder, schema) = lineage.reader((written, &versions[written]), versions.iter().enumerate().next_back())?;
    write_plain(Some(&schema), &decoder.decode(&bytes.into()).unwrap(), &mut out).unwrap();
    Ok(String::from_utf8(out).unwrap().replace('"', ""))
}

#[test]
fn renames_are_followed_from_version_to_version_and_nothing_is_dropped() {
    let int = |name: &str, aliases: &[&str]| json!({"name": name, "aliases": aliases, "type": "int"});
    let note = json!({"name": "note", "type": ["string", "null"], "default": "none"});
    let versions = [
        named("R", json!([int("a", &[]), int("gone", &[])])),
        named("new.R", json!([note, int("b", &["a"])])),
        named("new.R", json!([note, int("c", &["b"]), int("required", &[])])),
    ];
    let (one, two) = (Value::Int(1), Value::Int(2));
    assert_eq!(read(&versions, 2, 0, vec![one.clone(), two.clone()]).unwrap(), "{note:none,c:1,gone:2}");
    assert_eq!(read(&versions, 2, 1, vec![Value::Null, one.clone()]).unwrap(), "{note:null,c:1}");
    assert_eq!(
        read(&versions, 0, 2, vec![Value::Null, one.clone(), two.clone()]).unwrap(),
        "{note:null,a:1,required:2}"
    );

    let reused = [versions[0].clone(), versions[1].clone(), named("R", json!([int("b", &[]), int("a", &[])]))];
    assert_refused(read(&reused, 0, 2, vec![one, two]), "would both be called `a`");
}

#[test]
fn records_are_resolved_at_any_depth_and_only_against_their_own_kind() {
    let list = |line: Json| holder("R", json!({"type": "array", "items": ["null", line]}));
    let price = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let fields =
        json!([{"name": "n", "aliases": ["held"], "type": "long"}, {"name": "price", "type": price, "default": "d"}]);
    let mut renamed = named("Row", fields);
    let lines = || vec![Value::Array(vec![Value::Record(vec![Value::Int(1)]), Value::Null])];
    let first = list(holder("Line", "int"));
    assert_eq!(read(&[first.clone(), list(renamed.clone())], 1, 0, lines()).unwrap(), "{held:[{held:1},null]}");
    renamed["aliases"] = json!(["Line"]);
    assert_eq!(read(&[first, list(renamed)], 1, 0, lines()).unwrap(), "{held:[{n:1,price:1.00},null]}");
}

#[test]
fn a_type_and_a_field_are_known_by_their_former_names() {
    let field = |name: &str, aliases: &[&str]| json!([{"name": name, "aliases": aliases, "type": "int", "default": 0}]);
    let mut renamed = named("Other", field("b", &["a"]));
    renamed["aliases"] = json!(["R"]);
    for (third, expected) in [(named("R", field("c", &["a"])), "{c:1}"), (named("new.R", field("a", &[])), "{a:1}")] {
        let versions = [named("R", field("a", &[])), renamed.clone(), third];
        for written in 0..3 {
            assert_eq!(read(&versions, 2, written, vec![Value::Int(1)]).unwrap(), expected);
            assert_eq!(read(&versions, 1, written, vec![Value::Int(1)]).unwrap(), "{b:1}");
        }
    }
}
