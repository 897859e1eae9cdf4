//! Which values MongoDB takes for the same `_id`: 1, 1L and 1.0 are one, and under a collation so may any two strings be.

use std::hash::{DefaultHasher, Hash, Hasher};

use lockgate_schemas::bson::{ElementType, fields};
use lockgate_schemas::{Bson, Bytes, Value};

/// Ids that may be equal have the same class. Others may have it too, which only keeps their order.
pub fn class(id: &Bson, is_collated: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    feed(id.kind(), id.bytes(), is_collated, &mut hasher);
    hasher.finish()
}

pub fn same_value(one: &Bson, other: &Bson) -> bool {
    one == other || class(one, false) == class(other, false)
}

/// Equal for values that differ only in the order of their documents' fields, which a time series does not keep.
pub fn content(kind: ElementType, bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    if let ElementType::EmbeddedDocument | ElementType::Array = kind {
        let mut parts: Vec<_> =
            fields(bytes).flatten().map(|(name, kind, bytes)| (name, content(kind, bytes))).collect();
        parts.sort_unstable();
        (kind as u8, parts).hash(&mut hasher);
    } else {
        feed(kind, bytes, false, &mut hasher);
    }
    hasher.finish()
}

fn feed(kind: ElementType, bytes: &[u8], is_collated: bool, hasher: &mut DefaultHasher) {
    match kind {
        ElementType::Int32 => bytes.try_into().ok().map(|bytes| i64::from(i32::from_le_bytes(bytes))).hash(hasher),
        ElementType::Int64 => bytes.try_into().ok().map(i64::from_le_bytes).hash(hasher),
        ElementType::Double => bytes.try_into().ok().map(|bytes| of_double(f64::from_le_bytes(bytes))).hash(hasher),
        ElementType::Decimal128 => of_decimal(&Bson::new(kind, Bytes::copy_from_slice(bytes))).hash(hasher),
        ElementType::String | ElementType::Symbol if is_collated => {}
        ElementType::String | ElementType::Symbol => hasher.write(bytes),
        ElementType::EmbeddedDocument | ElementType::Array => {
            for (name, kind, bytes) in fields(bytes).flatten() {
                name.hash(hasher);
                feed(kind, bytes, is_collated, hasher);
            }
            hasher.write_u8(kind as u8);
        }
        _ => {
            hasher.write_u8(kind as u8);
            hasher.write(bytes);
        }
    }
}

/// A whole number as itself, and any other as its bits.
fn of_double(number: f64) -> i64 {
    match number {
        _ if number.is_nan() => f64::NAN.to_bits().cast_signed(),
        _ if number.fract() == 0.0 => number as i64,
        _ => number.to_bits().cast_signed(),
    }
}

fn of_decimal(number: &Bson) -> Option<i64> {
    match number.as_decimal()? {
        Value::Decimal(exact) => {
            let whole = exact.rescale(0).and_then(|whole| whole.to_string().parse().ok());
            whole.or_else(|| exact.to_string().parse().ok().map(of_double))
        }
        Value::Double(other) => Some(of_double(other)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::bson::read_option_json;

    use super::*;

    #[test]
    fn equal_ids_share_a_class_and_others_do_not() {
        let equals: [&[&str]; 9] = [
            &["1", "NumberLong(1)", "1.0", r#"NumberDecimal("1.000")"#],
            &["0", "-0.0", r#"NumberDecimal("-0E+3")"#],
            &["0.5", r#"NumberDecimal("0.50")"#],
            &["9007199254740993", r#"NumberDecimal("9007199254740993")"#],
            &["9007199254740992", "9007199254740992.0"],
            &[r#"{"$numberDouble": "NaN"}"#, r#"NumberDecimal("NaN")"#],
            &["{a: 1, b: [2]}", "{a: 1.0, b: [NumberLong(2)]}"],
            &["'a'", r#"{"$symbol": "a"}"#],
            &["'A'"],
        ];
        let of = |json: &str, is_collated| class(&read_option_json(json).unwrap(), is_collated);
        for (index, group) in equals.iter().enumerate() {
            assert!(group.iter().all(|json| of(json, false) == of(group[0], false)), "{group:?}");
            assert!(equals[..index].iter().all(|other| of(other[0], false) != of(group[0], false)), "{group:?}");
        }
        assert_eq!(of("{name: 'a'}", true), of("{name: 'Á'}", true));
    }
}
