//! Reads `output.schema.key` and `output.schema.value`. The original takes only names, types and
//! the defaults of required fields from them, and consumers know the schema that comes of that.

use lockgate_schemas::avro::{AvroField, Shape, adjust_name};
use lockgate_schemas::{AvroSchema, Schema, SchemaError};
use serde_json::Value as Json;

pub fn declared(text: &str) -> Result<Schema, SchemaError> {
    let mut json = serde_json::from_str(text).map_err(|error| SchemaError::new(format!("is not JSON: {error}")))?;
    simplify(&mut json);
    let avro = AvroSchema::from_json(json)?;
    if !matches!(avro.node(avro.root).shape, Shape::Record { .. }) {
        return Err(SchemaError::new("must be an Avro record"));
    }
    for node in &avro.nodes {
        let inner = match &node.shape {
            Shape::Record { fields, .. } => fields.iter().map(|field| field.node).collect(),
            Shape::Array(inner) | Shape::Map(inner) => vec![*inner],
            _ => Vec::new(),
        };
        let is_null = |id: &usize| avro.node(*id).shape == Shape::Null;
        let advice = match &node.shape {
            Shape::Enum { name, .. } => format!("enum `{}` is not supported; use a string", name.full),
            Shape::Fixed { name, .. } => format!("fixed `{}` is not supported; use bytes", name.full),
            Shape::Union(branches) if branches.len() != 2 || !branches.iter().any(is_null) => {
                "a union must be of \"null\" and one other type; a string takes any value, as JSON".to_owned()
            }
            _ if inner.iter().any(is_null) => "\"null\" must be in a union with another type".to_owned(),
            _ => continue,
        };
        return Err(SchemaError::new(advice));
    }
    avro.to_connect()
}

/// Leaves only the structure. A field's name may be a path, which Avro does not allow.
fn simplify(ty: &mut Json) {
    let object = match ty {
        Json::Array(branches) => return branches.iter_mut().for_each(simplify),
        Json::Object(object) => object,
        _ => return,
    };
    const STRUCTURE: [&str; 8] = ["type", "name", "namespace", "fields", "items", "values", "symbols", "size"];
    object.retain(|key, _| STRUCTURE.contains(&key.as_str()));
    for (key, value) in object {
        match (key.as_str(), value) {
            ("items" | "values", inner) => simplify(inner),
            ("fields", Json::Array(fields)) => fields.iter_mut().for_each(simplify_field),
            _ => {}
        }
    }
}

fn simplify_field(field: &mut Json) {
    let Json::Object(field) = field else { return };
    let required = !field.get("type").is_some_and(Json::is_array);
    field.retain(|key, _| key == "name" || key == "type" || (key == "default" && required));
    field.get_mut("type").into_iter().for_each(simplify);
    if let Some(Json::String(name)) = field.get_mut("name") {
        let original = name.clone();
        *name = adjust_name(name);
        field.insert(AvroField::ORIGINAL_NAME.to_owned(), original.into());
    }
}
