//! Arithmetic, order and equality. Integers and decimals are exact or fail.

use std::cmp::Ordering;
use std::collections::HashMap;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use lockgate_schemas::bson::{ElementType, MAX_DEPTH};
use lockgate_schemas::{Decimal, Value};

use super::eval::decide;
use crate::document::opened;
use crate::misfit::{Fault, Outcome};

/// More than Avro's readers take, and few enough that a product is quick.
const MAX_DIGITS: u64 = 2_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn apply(self, left: &Value, right: &Value) -> Outcome<Value> {
        let mismatch = || {
            Fault::bad(
                "the operands of an arithmetic operator do not go together; convert them, as with `decimal(x)` or `timestamp(x)`",
            )
        };
        match (left, right) {
            (Value::Int(left), Value::Int(right)) => self.on_integers(*left, *right).map(Value::Int),
            (Value::Int(_) | Value::Decimal(_), Value::Int(_) | Value::Decimal(_)) => {
                let (left, right) = to_decimal(left).zip(to_decimal(right)).ok_or_else(mismatch)?;
                self.on_decimals(left.to_big(), right.to_big()).map(Value::Decimal)
            }
            (Value::Text(left), Value::Text(right)) if self == Self::Add => Ok(Value::text(format!("{left}{right}"))),
            (Value::Bytes(left), Value::Bytes(right)) if self == Self::Add => {
                Ok(Value::Bytes([&left[..], &right[..]].concat().into()))
            }
            (Value::Array(left), Value::Array(right)) if self == Self::Add => {
                Ok(Value::Array([&left[..], &right[..]].concat()))
            }
            _ => {
                let (left, right) = to_double(left).zip(to_double(right)).ok_or_else(mismatch)?;
                Ok(Value::Double(match self {
                    Self::Add => left + right,
                    Self::Subtract => left - right,
                    Self::Multiply => left * right,
                    Self::Divide => left / right,
                    Self::Remainder => left % right,
                }))
            }
        }
    }

    pub fn shift(self, left: &Value, right: &Value) -> Outcome<Value> {
        let (left, right) = finite(left).zip(finite(right)).ok_or_else(|| Fault::bad("a timestamp is infinite"))?;
        self.on_integers(left, right).map(Value::Int)
    }

    fn on_integers(self, left: i64, right: i64) -> Outcome<i64> {
        let result = match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            Self::Remainder => left.checked_rem(right),
        };
        result.ok_or_else(|| Fault::bad(if right == 0 { "division by zero" } else { "integer overflow" }))
    }

    fn on_decimals(self, left: BigDecimal, right: BigDecimal) -> Outcome<Decimal> {
        let too_long = || Fault::bad(format!("decimal arithmetic takes at most {MAX_DIGITS} digits"));
        let length = |number: &BigDecimal| number.digits().max(number.fractional_digit_count().unsigned_abs());
        if length(&left).max(length(&right)) > MAX_DIGITS {
            return Err(too_long());
        }
        let result = match self {
            Self::Divide | Self::Remainder if right.is_zero() => return Err(Fault::bad("division by zero")),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        };
        Decimal::from_big(result).ok_or_else(too_long)
    }
}

/// A date, timestamp or duration that is not one of the infinities.
pub fn finite(value: &Value) -> Option<i64> {
    match value {
        Value::Int(Value::TIME_INFINITY | Value::TIME_NEGATIVE_INFINITY) => None,
        Value::Int(ticks) => Some(*ticks),
        _ => None,
    }
}

/// A float goes by its shortest digits. `None` for NaN, the infinities and what is no number.
pub fn to_decimal(value: &Value) -> Option<Decimal> {
    match value {
        Value::Int(number) => Some(Decimal::new(*number, 0)),
        Value::Decimal(number) => Some(number.clone()),
        Value::Float(number) => Decimal::parse(&number.to_string()),
        Value::Double(number) => Decimal::parse(&number.to_string()),
        _ => None,
    }
}

/// The JSON reader gives a double only where its shortest digits are those of the text.
pub fn fractions_to_decimals(document: &mut Value) {
    match document {
        Value::Array(items) => items.iter_mut().for_each(fractions_to_decimals),
        Value::Map(entries) => entries.iter_mut().for_each(|(_, value)| fractions_to_decimals(value)),
        Value::Double(_) if let Some(digits) = to_decimal(document) => *document = Value::Decimal(digits),
        _ => {}
    }
}

/// The nearest double. `None` for a decimal beyond their range, and for what is no number.
pub fn to_double(value: &Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some((*number).into()),
        Value::Double(number) => Some(*number),
        // Only the standard library's parser promises to round correctly.
        Value::Decimal(number) => number.to_string().parse().ok().filter(|double: &f64| double.is_finite()),
        _ => None,
    }
}

/// Halves go away from zero, as in SQL.
pub fn round(number: &Value, scale: i64) -> Option<Value> {
    if scale.unsigned_abs() > MAX_DIGITS {
        return None;
    }
    let number = to_decimal(number)?;
    if i64::from(number.scale()) <= scale {
        return number.rescale(scale as i32).map(Value::Decimal);
    }
    let rounded = number.to_big().with_scale_round(scale, RoundingMode::HalfUp);
    Decimal::from_big(rounded).map(Value::Decimal)
}

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Decimal(_))
}

/// `None` if either is NaN.
pub fn compare(left: &Value, right: &Value) -> Outcome<Option<Ordering>> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Ok(Some(left.cmp(right))),
        (Value::Text(left), Value::Text(right)) => Ok(Some(left.cmp(right))),
        (Value::Bytes(left), Value::Bytes(right)) => Ok(Some(left.cmp(right))),
        (Value::Bool(left), Value::Bool(right)) => Ok(Some(left.cmp(right))),
        _ if is_number(left) && is_number(right) => Ok(compare_numbers(left, right)),
        (Value::Bson(_), _) | (_, Value::Bson(_)) => match (&*opened(left)?, &*opened(right)?) {
            (Value::Bson(left), Value::Bson(right)) if left.kind() == right.kind() => match left.kind() {
                ElementType::DateTime => Ok(Some(left.as_millis().cmp(&right.as_millis()))),
                ElementType::ObjectId | ElementType::Binary => Ok(Some(left.bytes().cmp(right.bytes()))),
                _ => Err(no_order()),
            },
            (Value::Bson(_), _) | (_, Value::Bson(_)) => Err(no_order()),
            (left, right) => compare(left, right),
        },
        _ => Err(no_order()),
    }
}

fn no_order() -> Fault {
    Fault::bad("two values have no order between them; convert one, or test its type first")
}

fn compare_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    let exact_double = |value: &Value| match value {
        Value::Decimal(_) => None,
        Value::Int(number) if number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS => None,
        _ => to_double(value),
    };
    if let Some((left, right)) = exact_double(left).zip(exact_double(right)) {
        return left.partial_cmp(&right);
    }
    match (to_decimal(left), to_decimal(right)) {
        (Some(left), Some(right)) => Some(left.to_big().cmp(&right.to_big())),
        (None, _) => to_double(left)?.partial_cmp(&0.0),
        (_, None) => 0.0.partial_cmp(&to_double(right)?),
    }
}

pub fn equal(left: &Value, right: &Value) -> Outcome<bool> {
    equal_at(left, right, 0)
}

fn equal_at(left: &Value, right: &Value, depth: usize) -> Outcome<bool> {
    let equal = |left, right| equal_at(left, right, depth + 1);
    match (left, right) {
        (Value::Text(left), Value::Text(right)) => Ok(left == right),
        (Value::Bson(_), _) | (_, Value::Bson(_)) => match (&*opened(left)?, &*opened(right)?) {
            _ if depth > MAX_DEPTH => Err(Fault::bad(format!("a value nests more than {MAX_DEPTH} levels deep"))),
            (left @ Value::Bson(_), right) | (left, right @ Value::Bson(_)) => Ok(left == right),
            (left, right) => equal_at(left, right, depth),
        },
        (Value::Absent | Value::Unchanged | Value::Unfit(_), _)
        | (_, Value::Absent | Value::Unchanged | Value::Unfit(_)) => {
            Err(Fault::bad("an element holds a value that its type cannot carry"))
        }
        (Value::Array(left), Value::Array(right)) | (Value::Record(left), Value::Record(right)) => {
            Ok(left.len() == right.len() && decide(false, left.iter().zip(right).map(|(a, b)| equal(a, b)))?)
        }
        (Value::Map(left), Value::Map(right)) => {
            let by_name: HashMap<_, _> =
                right.iter().rev().filter_map(|(key, value)| Some((key.as_str()?, value))).collect();
            let matched = |(key, value): &(Value, Value)| {
                let search = || right.iter().find(|(other, _)| other == key).map(|(_, other)| other);
                let other = key.as_str().map_or_else(search, |name| by_name.get(name).copied());
                other.map_or(Ok(false), |other| equal_at(value, other, depth + 1))
            };
            Ok(left.len() == right.len() && decide(false, left.iter().map(matched))?)
        }
        _ if is_number(left) && is_number(right) => Ok(compare(left, right)? == Some(Ordering::Equal)),
        _ => Ok(left == right),
    }
}
