//! The codecs, through the crate's public API.

mod avro_connect;
mod avro_fuzz;
mod avro_parse;
mod avro_values;
mod avro_versions;
mod bson_json;
mod bson_properties;
mod bson_values;
mod json;
mod properties;

use lockgate_schemas::{Decimal, Field, Schema, Type, Value};

fn record<const N: usize>(fields: [(&str, Schema); N]) -> Schema {
    Schema::new(Type::Struct(fields.into_iter().map(|(name, schema)| Field::new(name, schema)).collect()))
}

fn map(key: Type, value: Schema) -> Schema {
    Schema::new(Type::Map { key: Box::new(Schema::new(key)), value: Box::new(value) })
}

fn numeric(precision: u32, scale: i32) -> Schema {
    Schema::new(Type::Decimal { precision: Some(precision), scale: Some(scale) })
}

fn decimal(text: &str) -> Value {
    Value::Decimal(Decimal::parse(text).unwrap())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl std::fmt::Display>, expected: &str) {
    let message = match result {
        Ok(accepted) => panic!("expected `{expected}`, got {accepted:?}"),
        Err(error) => error.to_string(),
    };
    assert!(message.contains(expected), "expected `{expected}` in: {message}");
}
