//! What Debezium makes of a column's type as it was declared, which is what JDBC tells it.

use lockgate_schemas::Schema;

use crate::types::{Declared, PgType, Syntax};

/// The types whose defaults it reads, beside enums.
const WITH_DEFAULTS: &[&str] = &[
    "bit",
    "varbit",
    "bool",
    "bpchar",
    "varchar",
    "text",
    "numeric",
    "float4",
    "float8",
    "int2",
    "int4",
    "int8",
    "json",
    "jsonb",
    "xml",
    "uuid",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "interval",
];

pub(super) fn shows_default(declared: &Declared, ty: &PgType) -> bool {
    declared.name == declared.base && (matches!(ty, PgType::Enum(_)) || WITH_DEFAULTS.contains(&&*declared.base))
}

/// Whether it has no form for the type.
pub(super) fn is_unknown(declared: &Declared, ty: &PgType) -> bool {
    let has_no_array = ["money", "name", "interval", "varbit", "xml", "point"].contains(&&*declared.base);
    ty.is_unknown() || (matches!(ty, PgType::Array { .. }) && (has_no_array || declared.has_domain_elements))
}

/// The name that `datatype.propagate.source.type` goes by.
pub(super) fn type_name(declared: &Declared) -> &str {
    match &*declared.name {
        "int2" if declared.is_serial => "smallserial",
        "int4" if declared.is_serial => "serial",
        "int8" if declared.is_serial => "bigserial",
        name => name,
    }
}

pub(super) fn propagate(schema: Schema, column: &str, declared: &Declared, ty: &PgType) -> Schema {
    let (length, scale) = size(declared, ty);
    schema
        .with_parameter("__debezium.source.column.type", type_name(declared).to_uppercase())
        .with_parameter("__debezium.source.column.length", length)
        .with_parameter("__debezium.source.column.scale", scale)
        .with_parameter("__debezium.source.column.name", column)
}

/// The JDBC driver's length and scale.
fn size(declared: &Declared, ty: &PgType) -> (i64, i32) {
    let digits = if declared.typmod < 0 { 6 } else { (declared.typmod & 0xffff).min(6) };
    let timed = |whole: i64| (whole + if digits > 0 { i64::from(digits) + 1 } else { 0 }, digits);
    match (&*declared.base, ty) {
        (_, PgType::Array { element, .. }) => size(declared, element),
        (_, PgType::Numeric(declared)) => declared.map_or((131_089, 0), |(precision, scale)| (precision.into(), scale)),
        (_, PgType::Text(Syntax::Bits { max_length })) => ((*max_length).into(), 0),
        ("bool" | "char", _) => (1, 0),
        ("int2", _) => (5, 0),
        ("int4" | "oid", _) => (10, 0),
        ("int8", _) => (19, 0),
        ("float4", _) => (8, 8),
        ("float8", _) => (17, 17),
        ("date", _) => (13, 0),
        ("time", _) => timed(8),
        ("timetz", _) => timed(14),
        ("timestamp", _) => timed(22),
        ("timestamptz", _) => timed(28),
        ("interval", _) => (49, digits),
        _ => (declared.max_chars().map_or(i32::MAX.into(), |chars| chars as i64), 0),
    }
}
