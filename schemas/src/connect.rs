//! How Kafka Connect spells the types that [`Type`] makes explicit.

use serde_json::{Map, Value as Json};

use crate::{Decimal, Field, Schema, TimeUnit, Type, Value};

pub(crate) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
pub(crate) const DATE: &str = "org.apache.kafka.connect.data.Date";
pub(crate) const TIME: &str = "org.apache.kafka.connect.data.Time";
pub(crate) const TIMESTAMP: &str = "org.apache.kafka.connect.data.Timestamp";
pub(crate) const SCALE: &str = "scale";
pub(crate) const PRECISION: &str = "connect.decimal.precision";
/// A struct with one optional field for each branch of an Avro union.
pub(crate) const UNION: &str = "io.confluent.connect.avro.Union";

/// The precision and scale that [`DECIMAL`]'s parameters give.
pub(crate) fn decimal_parameters(scale: Option<&str>, precision: Option<&str>) -> Option<(Option<u32>, i32)> {
    let scale = scale?.parse::<i32>().ok().filter(|scale| scale.unsigned_abs() <= Decimal::MAX_DECLARED_SCALE)?;
    Some((precision.and_then(|digits| digits.parse().ok()), scale))
}

/// Whether the type is a string in Connect.
pub(crate) fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Uuid | Type::Json | Type::Enum(_))
}

/// The fields of Debezium's struct for a decimal that has no scale in its schema.
pub(crate) fn variable_decimal_fields() -> Vec<Field> {
    vec![Field::new("scale", Schema::new(Type::Int32)), Field::new("value", Schema::new(Type::Bytes))]
}

pub(crate) fn variable_decimal(number: &Decimal) -> Value {
    let unscaled = number.with_be_bytes(bytes::Bytes::copy_from_slice);
    Value::Record(vec![Value::Int(number.scale().into()), Value::Bytes(unscaled)])
}

/// A schema's name, version and parameters, with what a reader needs to recognise its type.
pub(crate) struct Label<'a> {
    pub name: Option<&'a str>,
    pub version: Option<i32>,
    pub parameters: Map<String, Json>,
}

impl<'a> Label<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        let parameters = schema.parameters.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        let mut label = Self { name: schema.name.as_deref(), version: schema.version, parameters };
        if let (None, Some(name)) = (label.name, type_name(&schema.ty)) {
            (label.name, label.version) = (Some(name), label.version.or(Some(1)));
        }
        match &schema.ty {
            // Without this name the bytes would lose their scale.
            Type::Decimal { precision, scale: Some(scale) } => {
                label.name = Some(DECIMAL);
                // First, as Connect's builder has them.
                label.parameters.shift_insert(0, SCALE.into(), scale.to_string().into());
                if let Some(digits) = precision {
                    label.parameters.shift_insert(1, PRECISION.into(), digits.to_string().into());
                }
            }
            Type::Enum(symbols) => {
                label.parameters.entry("allowed").or_insert_with(|| symbols.join(",").into());
            }
            _ => {}
        }
        label
    }
}

/// Connect's name for a type, or Debezium's where Connect has none.
fn type_name(ty: &Type) -> Option<&'static str> {
    Some(match ty {
        Type::Decimal { scale: Some(_), .. } => DECIMAL,
        Type::Decimal { scale: None, .. } => "io.debezium.data.VariableScaleDecimal",
        Type::Date => DATE,
        Type::Time(TimeUnit::Millis) => TIME,
        Type::Time(TimeUnit::Micros) => "io.debezium.time.MicroTime",
        Type::Time(TimeUnit::Nanos) => "io.debezium.time.NanoTime",
        Type::Timestamp { unit: TimeUnit::Millis, .. } => TIMESTAMP,
        Type::Timestamp { unit: TimeUnit::Micros, .. } => "io.debezium.time.MicroTimestamp",
        Type::Timestamp { unit: TimeUnit::Nanos, .. } => "io.debezium.time.NanoTimestamp",
        Type::Uuid => "io.debezium.data.Uuid",
        Type::Json => "io.debezium.data.Json",
        Type::Enum(_) => "io.debezium.data.Enum",
        _ => return None,
    })
}
