use std::sync::Arc;

use bytes::Bytes;
use lockgate_schemas::avro::AvroSchema;
use lockgate_schemas::json::write_plain;
use lockgate_schemas::{Field, Schema, Type, Value};
use serde_json::json;

use super::{configure, decode, open};
use crate::built_in::Deletion;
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

/// Registers a version whose fields are given as `name` or `name<alias`, and gives a record of it with these values.
async fn person(converter: &Converter, fields: &[(&str, &str)]) -> Bytes {
    let declare = |(names, _): &(&str, &str)| {
        let names: Vec<_> = names.split('<').collect();
        json!({"name": names[0], "aliases": names[1..], "type": "string", "default": ""})
    };
    let declared: Vec<_> = fields.iter().map(declare).collect();
    let schema = AvroSchema::from_json(json!({"type": "record", "name": "Person", "fields": declared})).unwrap();
    let (encoder, mut bytes) = (converter.registry().wire_encoder("t-value", &schema).await.unwrap(), Vec::new());
    let values: Vec<_> = fields.iter().map(|(_, value)| Value::text(*value)).collect();
    encoder.encode_fields(values.iter(), &mut bytes).unwrap();
    bytes.into()
}

/// What the sink makes of a record once it has been started anew.
async fn read(converter: &Converter, sink: &str, bytes: &Bytes) -> String {
    let (datum, mut out) = (decode(&mut converter.decoder(sink), bytes).await.unwrap(), Vec::new());
    write_plain(datum.schema.as_deref(), &datum.value, &mut out).unwrap();
    String::from_utf8(out).unwrap().replace('"', "")
}

async fn delete(converter: &Converter, number: u32, permanent: bool) {
    let deletion = Deletion { subject: "t-value".to_owned(), version: Some(Some(number)), permanent, force: true };
    converter.registry().built_in.delete(deletion).await.unwrap();
}

#[tokio::test]
async fn a_rename_that_is_taken_back_moves_no_value() {
    for added in ["tier", "full_name"] {
        let (converter, _) = configure(&[], &[]).await;
        let ada = person(&converter, &[("name", "Ada")]).await;
        assert_eq!(read(&converter, "early", &ada).await, "{name:Ada}");
        let bo = person(&converter, &[("full_name<name", "Bo")]).await;
        assert_eq!(read(&converter, "early", &bo).await, "{name:Bo}");
        delete(&converter, 2, false).await;
        assert_eq!(read(&converter, "between", &bo).await, "{name:Bo}");
        let cy = person(&converter, &[("name", "Cy"), (added, "x")]).await;
        for sink in ["early", "between", "late"] {
            assert_eq!(read(&converter, sink, &ada).await, format!("{{name:Ada,{added}:}}"));
            assert_eq!(read(&converter, sink, &bo).await, format!("{{name:Bo,{added}:}}"));
            assert_eq!(read(&converter, sink, &cy).await, format!("{{name:Cy,{added}:x}}"));
        }
    }
}

#[tokio::test]
async fn a_sink_keeps_its_names_whichever_versions_are_deleted_for_good() {
    for erased in [&[1][..], &[2], &[1, 2]] {
        let (converter, _) = configure(&[], &[]).await;
        assert_eq!(read(&converter, "sink", &person(&converter, &[("a", "1")]).await).await, "{a:1}");
        let second = person(&converter, &[("b<a", "1"), ("x", "2")]).await;
        assert_eq!(read(&converter, "sink", &second).await, "{a:1,x:2}");
        for number in erased {
            delete(&converter, *number, false).await;
            delete(&converter, *number, true).await;
        }
        let third = person(&converter, &[("c<b", "1"), ("y<x", "2")]).await;
        assert_eq!(read(&converter, "sink", &third).await, "{a:1,x:2}");
        assert_eq!(read(&converter, "new", &third).await, "{c:1,y:2}");
    }
}
