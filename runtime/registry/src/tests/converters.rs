use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::Error;
use lockgate_schemas::{Field, Schema, Type, Value};

use super::{config, configure, decode, open};
use crate::{Converter, Printer, Registry, Side};

async fn encode(converter: &Converter, ty: Type, value: &Value) -> Bytes {
    let mut out = Vec::new();
    converter.encoder("t", &Arc::new(Schema::new(ty))).await.unwrap().encode(value, &mut out).unwrap();
    out.into()
}

#[tokio::test]
async fn a_connector_inherits_the_workers_options_unless_it_names_the_class() {
    const BARE: (&str, &str) = ("value.converter.schemas.enable", "false");
    let worker = [("value.converter", "org.apache.kafka.connect.json.JsonConverter"), BARE];
    let cases: [(&[_], _); 4] = [
        (&[], false),
        (&[("value.converter.schemas.enable", "true")], true),
        (&[("value.converter", "JsonConverter")], true),
        (&[("value.converter", "json"), BARE], false),
    ];
    for (connector, with_schema) in cases {
        let (converter, problems) = configure(connector, &worker).await;
        assert_eq!(problems, []);
        assert_eq!(encode(&converter, Type::Int32, &Value::Int(7)).await != "7", with_schema, "{connector:?}");
    }
}

#[tokio::test]
async fn each_bad_option_is_reported_once_and_without_secrets() {
    let bad = [
        ("value.converter", "JsonConvertr"),
        ("value.converter.basic.auth.user.info", "hunter2"),
        ("value.converter.replace.null.with.default", "always"),
        ("value.converter.schema.registry.url", "http://me:1/hunter2@registry.invalid"),
        ("value.converter.use.latest.version", "true"),
        ("value.converter.value.subject.name.strategy", "com.example.Mine"),
    ];
    let (_, mut problems) = configure(&bad, &[]).await;
    problems.sort_by(|one, other| one.option.cmp(&other.option));
    assert_eq!(problems.iter().map(|problem| &problem.option).collect::<Vec<_>>(), bad.map(|(option, _)| option));
    assert!(problems[0].message.ends_with("did you mean JsonConverter?"));
    assert!(!format!("{problems:?}").contains("hunter2"));

    let log = Arc::<super::FlakyLog>::default();
    let Err(Error::Fatal(refusal)) = Registry::open(log, &config(&bad)).await else { panic!("it opened") };
    assert!(bad.iter().all(|(option, _)| refusal.contains(option)), "{refusal}");
}

#[tokio::test]
async fn bytes_as_a_whole_schema_have_no_length_on_the_wire() {
    let (converter, _) = configure(&[], &[]).await;
    for length in [0, 63, 64, 20_000] {
        let payload = Bytes::from(vec![0xff; length]);
        let bytes = encode(&converter, Type::Bytes, &Value::Bytes(payload.clone())).await;
        assert_eq!(bytes, [&[0, 0, 0, 0, 1], &payload[..]].concat());
        assert_eq!(decode(&mut converter.decoder("sink"), &bytes).await.unwrap().value, Value::Bytes(payload));
    }
}

#[tokio::test]
async fn a_decoder_keeps_each_schema_and_blames_the_record_for_bad_bytes() {
    let (converter, _) = configure(&[], &[]).await;
    let narrow = encode(&converter, Type::Int32, &Value::Int(300)).await;
    let wide = encode(&converter, Type::Int64, &Value::Int(1 << 40)).await;
    let mut decoder = converter.decoder("sink");
    let first = decode(&mut decoder, &narrow).await.unwrap();
    assert_eq!(decode(&mut decoder, &wide).await.unwrap().value, Value::Int(1 << 40));
    for bad in [Bytes::new(), "{\"id\": 1}".into(), narrow.slice(..6), vec![0, 0, 0, 0, 9, 0].into()] {
        assert!(matches!(decode(&mut decoder, &bad).await, Err(Error::Record(_))), "{bad:?}");
    }
    assert!(Arc::ptr_eq(&decode(&mut decoder, &narrow).await.unwrap().schema.unwrap(), &first.schema.unwrap()));
}

#[tokio::test]
async fn anything_prints_as_one_line_of_json() {
    let registry = open(&Arc::default(), &[]).await;
    let ty = Type::Struct(vec![Field::new("note", Schema::new(Type::String).optional())]);
    let avro = encode(&Converter::avro(Side::Value, &registry), ty, &Value::Record(vec![Value::text("a\nb")])).await;
    let cases = [
        (avro.clone(), r#"{"note":"a\nb"}"#),
        (avro.slice(..6), r#"{"base64":"AAAAAAEC"}"#),
        ("{\"n\":\r\n 1.10}".into(), r#"{"n": 1.10}"#),
        ("two\nlines".into(), r#""two\nlines""#),
        (Bytes::new(), r#""""#),
        (vec![0xff].into(), r#"{"base64":"/w=="}"#),
    ];
    let mut printer = Printer::new(&registry, Side::Value);
    for (bytes, expected) in cases {
        let mut line = Vec::new();
        printer.print(&super::record(), &bytes, &mut line).await.unwrap();
        assert_eq!(String::from_utf8(line).unwrap(), expected);
    }
}
