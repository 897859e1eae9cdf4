//! Random schemas and values, with apache-avro as the reference.

use apache_avro::types::Value as Reference;
use lockgate_schemas::avro::{AvroSchema, Decoder, Encoder};
use lockgate_schemas::{Bytes, Decimal, Field, Schema, TimeUnit, Type, Value, json};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{map, numeric};

fn schemas() -> impl Strategy<Value = Schema> {
    use Type::*;
    let timestamp = Timestamp { unit: TimeUnit::Millis, utc: true };
    let scalars =
        [Bool, Int8, Int16, Int32, Int64, Float32, Float64, String, Bytes, Date, Time(TimeUnit::Millis), timestamp];
    let scalars: Vec<_> = scalars.into_iter().chain([numeric(40, 3).ty]).map(Schema::new).collect();
    let maybe_optional = |(schema, optional)| Schema { optional, ..schema };
    (select(scalars), any::<bool>()).prop_map(maybe_optional).prop_recursive(4, 24, 6, move |inner| {
        let field = |(index, schema)| Field::new(format!("f{index}"), schema);
        let nested = prop_oneof![
            1 => inner.clone().prop_map(|item| Schema::new(Array(Box::new(item)))),
            1 => (select(vec![String, Int64]), inner.clone()).prop_map(|(key, value)| map(key, value)),
            3 => vec(inner, 0..6).prop_map(move |fields| Schema::new(Struct(fields.into_iter().enumerate().map(field).collect()))),
        ];
        (nested, any::<bool>()).prop_map(maybe_optional)
    })
}

fn values(schema: &Schema) -> BoxedStrategy<Value> {
    use proptest::num::{f32, f64};
    let integers =
        |bits: u32| (any::<i64>(), 64 - bits..64).prop_map(|(number, shift)| Value::Int(number >> shift)).boxed();
    let present = match &schema.ty {
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::Int8 => integers(8),
        Type::Int16 => integers(16),
        Type::Int32 | Type::Date => integers(32),
        Type::Int64 | Type::Timestamp { .. } => integers(64),
        Type::Time(_) => (0..86_400_000_i64).prop_map(Value::Int).boxed(),
        Type::Float32 => (f32::POSITIVE | f32::NEGATIVE | f32::NORMAL | f32::INFINITE).prop_map(Value::Float).boxed(),
        Type::Float64 => (f64::POSITIVE | f64::NEGATIVE | f64::NORMAL | f64::SUBNORMAL).prop_map(Value::Double).boxed(),
        Type::Bytes => vec(any::<u8>(), 0..200).prop_map(|bytes| Value::Bytes(bytes.into())).boxed(),
        Type::Decimal { .. } => {
            vec(any::<u8>(), 1..16).prop_map(|bytes| Value::Decimal(Decimal::from_be_bytes(&bytes, 3))).boxed()
        }
        Type::Array(item) => vec(values(item), 0..4).prop_map(Value::Array).boxed(),
        // apache-avro writes a map in hash order, so only one entry has a known encoding.
        Type::Map { key, value } => vec((values(key), values(value)), 0..if key.ty == Type::String { 2 } else { 4 })
            .prop_map(Value::Map)
            .boxed(),
        Type::Struct(fields) => {
            fields.iter().map(|field| values(&field.schema)).collect::<Vec<_>>().prop_map(Value::Record).boxed()
        }
        _ => vec(any::<char>(), 0..40).prop_map(|text| Value::text(String::from_iter(text))).boxed(),
    };
    if schema.optional { prop_oneof![1 => Just(Value::Null), 4 => present].boxed() } else { present }
}

fn cases() -> impl Strategy<Value = (Schema, Value)> {
    schemas().prop_flat_map(|schema| (Just(schema.clone()), values(&schema)))
}

fn reference(schema: &Schema, value: &Value) -> Reference {
    let inner = match (&schema.ty, value) {
        (_, Value::Bool(flag)) => Reference::Boolean(*flag),
        (Type::Int64, Value::Int(number)) => Reference::Long(*number),
        (Type::Date, Value::Int(days)) => Reference::Date(*days as i32),
        (Type::Time(_), Value::Int(millis)) => Reference::TimeMillis(*millis as i32),
        (Type::Timestamp { .. }, Value::Int(millis)) => Reference::TimestampMillis(*millis),
        (_, Value::Int(number)) => Reference::Int(*number as i32),
        (_, Value::Float(number)) => Reference::Float(*number),
        (_, Value::Double(number)) => Reference::Double(*number),
        (_, Value::Decimal(number)) => Reference::Decimal(
            apache_avro::Decimal::new(number.to_big().into_bigint_and_scale().0.to_signed_bytes_be()).unwrap(),
        ),
        (_, Value::Text(text)) => Reference::String(text.to_string()),
        (_, Value::Bytes(bytes)) => Reference::Bytes(bytes.to_vec()),
        (Type::Array(item), Value::Array(items)) => {
            Reference::Array(items.iter().map(|value| reference(item, value)).collect())
        }
        (Type::Map { key, value }, Value::Map(entries)) if key.ty == Type::String => Reference::Map(
            entries.iter().map(|entry| (entry.0.as_str().unwrap().into(), reference(value, &entry.1))).collect(),
        ),
        (Type::Map { key, value }, Value::Map(entries)) => {
            let halves = |entry: &(_, _)| {
                vec![("key".into(), reference(key, &entry.0)), ("value".into(), reference(value, &entry.1))]
            };
            Reference::Array(entries.iter().map(halves).map(Reference::Record).collect())
        }
        (Type::Struct(fields), Value::Record(values)) => Reference::Record(
            fields
                .iter()
                .zip(values)
                .map(|(field, value)| (field.name.clone(), reference(&field.schema, value)))
                .collect(),
        ),
        _ => Reference::Null,
    };
    if schema.optional { Reference::Union((*value != Value::Null).into(), Box::new(inner)) } else { inner }
}

fn avro_bytes(avro: &AvroSchema, value: &Value) -> Bytes {
    let mut out = Vec::new();
    Encoder::new(avro).encode(value, &mut out).unwrap();
    out.into()
}

fn json_bytes(schema: &Schema, decimals_as_numbers: bool, value: &Value) -> Bytes {
    let mut out = Vec::new();
    let encoder = json::Encoder::new(schema, json::Options { schemas: true, decimals_as_numbers }).unwrap();
    encoder.encode(value, &mut out).unwrap();
    out.into()
}

fn damage(bytes: &[u8], changes: &[(usize, u8)]) -> Bytes {
    let mut bytes = bytes.to_vec();
    for (at, byte) in changes {
        let at = at % bytes.len().max(1);
        bytes.splice(at..bytes.len().min(at + 1), [*byte]);
    }
    bytes.into()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn avro_bytes_are_those_of_apache_avro((schema, value) in cases()) {
        let avro = AvroSchema::from_connect(&schema).unwrap();
        let theirs = apache_avro::Schema::parse_str(&avro.json.to_string()).unwrap();
        let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&theirs).build().unwrap();
        let bytes = avro_bytes(&avro, &value);
        prop_assert_eq!(&bytes, &writer.write_value_to_vec(reference(&schema, &value)).unwrap());
        prop_assert_eq!(Decoder::new(&avro).decode(&bytes).unwrap(), value);
    }

    #[test]
    fn a_schema_and_its_default_survive_avro((schema, value) in cases()) {
        let default = Some(value).filter(|value| *value != Value::Null);
        let row = crate::record([("f", Schema { default: default.clone(), ..schema })]);
        let avro = AvroSchema::from_connect(&row).unwrap();
        let back = AvroSchema::parse(&avro.json.to_string()).unwrap().to_connect().unwrap();
        prop_assert_eq!(&back.fields()[0].schema.default, &default);
        prop_assert_eq!(AvroSchema::from_connect(&back).unwrap().json, avro.json);
    }

    #[test]
    fn avro_prints_as_its_connect_value_does((schema, value) in cases()) {
        let avro = AvroSchema::from_connect(&schema).unwrap();
        let (mut from_avro, mut from_value) = (Vec::new(), Vec::new());
        Decoder::new(&avro).to_plain_json(&avro_bytes(&avro, &value), &mut from_avro).unwrap();
        json::write_plain(Some(&schema), &value, &mut from_value).unwrap();
        prop_assert!(serde_json::from_slice::<serde_json::Value>(&from_avro).is_ok());
        prop_assert_eq!(from_avro, from_value);
    }

    #[test]
    fn json_round_trips((schema, value) in cases(), as_numbers: bool) {
        let bytes = json_bytes(&schema, as_numbers, &value);
        let datum = json::Decoder::new(true).decode(&bytes).unwrap();
        prop_assert_eq!(&datum.value, &value);
        prop_assert_eq!(json_bytes(&datum.schema.unwrap(), as_numbers, &value), bytes);
    }

    #[test]
    fn damaged_messages_are_refused_or_printable((schema, value) in cases(), changes in vec(any::<(usize, u8)>(), 1..3)) {
        let avro = AvroSchema::from_connect(&schema).unwrap();
        if let Ok(value) = Decoder::new(&avro).decode(&damage(&avro_bytes(&avro, &value), &changes)) {
            prop_assert_eq!(json::write_plain(Some(&schema), &value, &mut Vec::new()), Ok(()));
        }
        for schemas in [true, false] {
            if let Ok(datum) = json::Decoder::new(schemas).decode(&damage(&json_bytes(&schema, true, &value), &changes)) {
                prop_assert_eq!(json::write_plain(datum.schema.as_deref(), &datum.value, &mut Vec::new()), Ok(()));
            }
        }
    }
}
