use lockgate_schemas::avro::{AvroSchema, NodeId, Shape};
use lockgate_schemas::{Field, Schema, Type, Value};
use serde_json::Value as Json;

use crate::convert::FIXED_SIZE;

/// The fields to be filled.
#[derive(Debug)]
pub struct Targets {
    pub key: Vec<Field>,
    pub value: Vec<Field>,
}

impl Targets {
    /// A document's absent field is null only where the schema declares that default, and a key
    /// field that is marked as JSON holds the same text as in the value.
    pub fn for_documents(&self, avro: &AvroSchema) -> Self {
        let (mut key, mut value) = (self.key.clone(), self.value.clone());
        declare_null_defaults(avro, avro.root, &mut value);
        for field in &mut key {
            field.schema.name = value.iter().find(|own| own.name == field.name).and_then(|own| own.schema.name.clone());
        }
        Self { key, value }
    }
}

/// Connect's schemas do not tell a default of null from none, nor a `fixed` from bytes. `fields` are those of `record`.
fn declare_null_defaults(avro: &AvroSchema, record: NodeId, fields: &mut [Field]) {
    let Shape::Record { fields: declared, .. } = &avro.node(record).shape else { return };
    for (field, declared) in fields.iter_mut().zip(declared) {
        if declared.default == Some(Json::Null) {
            field.schema.default = Some(Value::Null);
        }
        declare_inside(avro, declared.node, &mut field.schema);
    }
}

fn declare_inside(avro: &AvroSchema, node: NodeId, schema: &mut Schema) {
    let is_union = schema.is_union();
    match (&avro.node(node).shape, &mut schema.ty) {
        (Shape::Union(branches), ty) => {
            let mut branches = branches.iter().filter(|branch| avro.node(**branch).shape != Shape::Null);
            match ty {
                Type::Struct(fields) if is_union => {
                    branches.zip(fields).for_each(|(branch, field)| declare_inside(avro, *branch, &mut field.schema));
                }
                _ => branches.next().into_iter().for_each(|only| declare_inside(avro, *only, schema)),
            }
        }
        (Shape::Array(inner), Type::Array(schema)) | (Shape::Map(inner), Type::Map { value: schema, .. }) => {
            declare_inside(avro, *inner, schema);
        }
        (Shape::Fixed { size, .. }, Type::Bytes) => schema.parameters.insert(0, (FIXED_SIZE.into(), size.to_string())),
        (_, Type::Struct(fields)) => declare_null_defaults(avro, node, fields),
        _ => {}
    }
}
