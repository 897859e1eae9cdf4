//! The checks that every codec makes, so that a value arrives exactly or not at all.

use std::borrow::Cow;

use crate::error::{Fault, clip, fault, mismatch};
use crate::json::text::non_finite_name;
use crate::{Decimal, TimeUnit, Value};

/// Above any Postgres `numeric`. Printing a number takes time quadratic in its length.
const MAX_DECIMAL_BYTES: usize = 64 << 10;

#[inline(always)]
pub(crate) fn integer(number: i64, bits: u8) -> Result<i64, Fault> {
    let spare = 64 - u32::from(bits);
    if number << spare >> spare == number { Ok(number) } else { Err(out_of_range(number, bits)) }
}

#[cold]
fn out_of_range(number: i64, bits: u8) -> Fault {
    fault(format_args!("{number} does not fit in {bits} bits; use a wider type"))
}

/// A date or timestamp: no format has a way to write an infinite one.
#[inline(always)]
pub(crate) fn finite_time(units: i64) -> Result<i64, Fault> {
    match units {
        Value::TIME_INFINITY => Err(infinite_time("infinity")),
        Value::TIME_NEGATIVE_INFINITY => Err(infinite_time("-infinity")),
        _ => Ok(units),
    }
}

#[cold]
fn infinite_time(name: &str) -> Fault {
    fault(format_args!("a date or timestamp here cannot be {name}; use a string, or replace the value"))
}

/// Postgres and Connect both allow 24:00:00.
pub(crate) fn time_of_day(units: i64, unit: TimeUnit) -> Result<i64, Fault> {
    if (0..=unit.per_second() * 86_400).contains(&units) {
        Ok(units)
    } else {
        Err(fault(format_args!("{units} is not a time of day")))
    }
}

pub(crate) fn float(value: &Value) -> Result<f32, Fault> {
    if let Value::Float(number) = value {
        return Ok(*number);
    }
    let wide = double(value)?;
    if f64::from(wide as f32) == wide || wide.is_nan() {
        Ok(wide as f32)
    } else {
        Err(fault(format_args!("a float would round {wide:?}; use a double")))
    }
}

pub(crate) fn double(value: &Value) -> Result<f64, Fault> {
    match *value {
        Value::Double(number) => Ok(number),
        Value::Float(number) => Ok(number.into()),
        Value::Int(number) if number as f64 as i128 == i128::from(number) => Ok(number as f64),
        Value::Int(number) => Err(fault(format_args!("floating point would round {number}; use a long or a decimal"))),
        _ => Err(mismatch(value, "floating-point number")),
    }
}

/// The value at its own scale.
#[inline]
pub(crate) fn any_decimal(value: &Value) -> Result<Cow<'_, Decimal>, Fault> {
    match value {
        Value::Decimal(number) => Ok(Cow::Borrowed(number)),
        Value::Int(number) => Ok(Cow::Owned(Decimal::new(*number, 0))),
        Value::Double(number) if let Some(name) = non_finite_name(*number) => {
            Err(fault(format_args!("a decimal cannot hold {name}; use a string or a double")))
        }
        _ => Err(mismatch(value, "decimal")),
    }
}

#[inline]
pub(crate) fn decimal(value: &Value, precision: Option<u32>, scale: i32) -> Result<Cow<'_, Decimal>, Fault> {
    let mut number = any_decimal(value)?;
    if number.scale() != scale {
        number = Cow::Owned(number.rescale(scale).ok_or_else(|| {
            let text = number.to_string();
            fault(format_args!("a scale of {scale} would round {}; raise the scale, or round the value", clip(&text)))
        })?);
    }
    match precision {
        Some(precision) if number.precision() > precision.into() => Err(fault(format_args!(
            "{} has {} digits, and the precision is {precision}; raise the precision, or use a string",
            clip(&number.to_string()),
            number.precision()
        ))),
        _ => Ok(number),
    }
}

pub(crate) fn decimal_from_bytes(bytes: &[u8], scale: i32) -> Result<Decimal, Fault> {
    if bytes.len() > MAX_DECIMAL_BYTES {
        return Err(fault(format_args!("a decimal has {} bytes; the limit is {MAX_DECIMAL_BYTES}", bytes.len())));
    }
    Ok(Decimal::from_be_bytes(bytes, scale))
}

/// Fails unless a record has given exactly one value for each of its fields.
#[inline(always)]
pub(crate) fn field_count(values: usize, fields: usize) -> Result<(), Fault> {
    if values == fields { Ok(()) } else { Err(wrong_field_count(values, fields)) }
}

#[cold]
fn wrong_field_count(values: usize, fields: usize) -> Fault {
    fault(format_args!("the record has {values} values for {fields} fields"))
}
