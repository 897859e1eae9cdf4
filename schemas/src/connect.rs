//! How Kafka Connect spells the types that [`Type`] makes explicit.

use crate::{Decimal, Schema, Type};

pub(crate) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
pub(crate) const SCALE: &str = "scale";
pub(crate) const PRECISION: &str = "connect.decimal.precision";
/// A struct with one optional field for each branch of an Avro union.
pub(crate) const UNION: &str = "io.confluent.connect.avro.Union";

/// The type that [`DECIMAL`]'s parameters describe.
pub(crate) fn decimal_parameters(scale: Option<&str>, precision: Option<&str>) -> Option<(Option<u32>, i32)> {
    let scale = scale?.parse::<i32>().ok().filter(|scale| scale.unsigned_abs() <= Decimal::MAX_SCALE)?;
    Some((precision.and_then(|digits| digits.parse().ok()), scale))
}

pub(crate) fn is_union(schema: &Schema) -> bool {
    // Avro reads null and one other branch as an optional value, which has no struct around it.
    matches!(&schema.ty, Type::Struct(fields) if !(schema.optional && fields.len() == 1))
        && schema.name.as_deref() == Some(UNION)
}
