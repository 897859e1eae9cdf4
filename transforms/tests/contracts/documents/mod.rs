//! Contracts over a collection. Documents are written as in MongoDB's shell.

mod expressions;
mod keys;
mod steps;
mod transforms;
mod types;

use lockgate_schemas::bson::read_option_json;
use lockgate_schemas::{Op, Row, Table, Value};
use serde_json::Value as Json;

use crate::fixtures::*;

const OID: &str = "65f1c0ffee0123456789abcd";
const UUID: &str = "0e4e5c6a-1b2c-4d3e-8f90-a1b2c3d4e5f6";
const MONEY: &str = "{type: bytes, logicalType: decimal, precision: 7, scale: 2}";
const MILLIS: &str = "{type: long, logicalType: timestamp-millis}";

fn collection(pre_images: bool) -> Table {
    Table::of_documents("shop.public.things".to_owned(), "shop", "things", pre_images)
}

/// `@oid`, `@uuid` and `@legacy` stand for those values; the last is the same UUID with subtype 3.
fn document(text: &str) -> Option<Row> {
    let uuid = |subtype| format!("{{$binary: {{base64: 'Dk5cahssTT6PkKGyw9Tl9g==', subType: '{subtype}'}}}}");
    let text = text.replace("@oid", &format!("ObjectId('{OID}')"));
    let document = read_option_json(&text.replace("@uuid", &uuid("04")).replace("@legacy", &uuid("03"))).unwrap();
    Some(vec![Value::Bson(document.get("_id").unwrap().unwrap()), Value::Bson(document)])
}

/// What a change has of a document that is not at hand.
fn only_id(id: &str, rest: Value) -> Option<Row> {
    document(&format!("{{_id: {id}}}")).map(|row| vec![row[0].clone(), rest])
}

/// One chain, which renames `_id` to `id` and then takes `steps`.
fn with_steps(fields: &str, steps: &str) -> Json {
    definition(fields, &format!("[{{steps: [{{rename: {{_id: id}}}}, {steps}]}}]"))
}

fn publisher(fields: &str, steps: &str) -> Publisher {
    Publisher::new(with_steps(fields, steps), collection(false))
}

impl Publisher {
    /// The value, without `id`, that a new document with `_id` 1 and these other fields yields.
    fn add(&mut self, fields: &str) -> Result<Json, String> {
        let comma = if fields.is_empty() { "" } else { "," };
        let (_, records) = self.apply(Op::Create, None, document(&format!("{{_id: 1{comma} {fields}}}")))?;
        let mut value = records[0][1].clone();
        value.as_object_mut().map(|value| value.remove("id"));
        Ok(value)
    }
}
