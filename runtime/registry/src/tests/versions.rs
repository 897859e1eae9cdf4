use std::sync::Arc;

use bytes::Bytes;
use lockgate_schemas::avro::AvroSchema;
use lockgate_schemas::{Field, Schema, Type, Value};
use serde_json::json;

use super::{configure, decode, open};
use crate::{Converter, Decoder, Side};

/// Registers a version with `id` and these further fields, and gives a record of it that holds ones.
async fn write(converter: &Converter, subject: &str, added: &[&str]) -> Bytes {
    let added = added.iter().map(|name| json!({"name": name, "type": "int", "default": 7}));
    let fields: Vec<_> = [json!({"name": "id", "type": "int"})].into_iter().chain(added).collect();
    let schema = AvroSchema::from_json(json!({"type": "record", "name": "Row", "fields": fields})).unwrap();
    let (encoder, mut bytes) = (converter.registry().wire_encoder(subject, &schema).await.unwrap(), Vec::new());
    encoder.encode_fields(fields.iter().map(|_| &Value::Int(1)), &mut bytes).unwrap();
    bytes.into()
}

async fn assert_reads(decoder: &mut Decoder, bytes: &Bytes, expected: &[i64]) {
    let expected = Value::Record(expected.iter().copied().map(Value::Int).collect());
    assert_eq!(decode(decoder, bytes).await.unwrap().value, expected);
}

#[tokio::test]
async fn old_records_are_filled_once_the_sink_has_met_a_newer_version() {
    let (converter, _) = configure(&[], &[]).await;
    let (old, mut decoder) = (write(&converter, "t-value", &[]).await, converter.decoder("sink"));
    assert_reads(&mut decoder, &old, &[1]).await;
    assert_reads(&mut decoder, &write(&converter, "t-value", &["n"]).await, &[1, 1]).await;
    assert_reads(&mut decoder, &old, &[1, 7]).await;
}

#[tokio::test]
async fn keys_are_not_filled_and_neither_is_anything_on_request() {
    let keys = Converter::avro(Side::Key, &open(&Arc::default(), &[]).await);
    let (values, _) = configure(&[("value.converter.resolve.versions", "false")], &[]).await;
    for (converter, subject) in [(keys, "t-key"), (values, "t-value")] {
        let old = write(&converter, subject, &[]).await;
        write(&converter, subject, &["n"]).await;
        assert_reads(&mut converter.decoder("sink"), &old, &[1]).await;
    }
}

#[tokio::test]
async fn a_columns_default_never_fills_the_records_of_a_connector() {
    for name in [Some("shop.public.items.Value"), Some("items"), None] {
        let (converter, _) = configure(&[], &[]).await;
        let id = Field::new("id", Schema::new(Type::Int32));
        let row = |fields| Arc::new(Schema { name: name.map(str::to_owned), ..Schema::new(Type::Struct(fields)) });
        let mut old = Vec::new();
        let encoder = converter.encoder("t", &row(vec![id.clone()])).await.unwrap();
        encoder.encode(&Value::Record(vec![Value::Int(1)]), &mut old).unwrap();
        let added = Field::new("n", Schema::new(Type::Int32).with_default(Value::Int(7)));
        converter.encoder("t", &row(vec![id, added])).await.unwrap();
        assert_reads(&mut converter.decoder("sink"), &old.into(), &[1]).await;
    }
}
