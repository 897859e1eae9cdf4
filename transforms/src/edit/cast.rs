//! `Cast`. Dropping a fraction and rounding to a float are what a cast asks for. Where Java would go on to give an
//! unrelated value (wrapping round, NaN as 0, any unknown word as false), this fails.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::ToPrimitive;
use lockgate_schemas::{TimeUnit, Type, Value};

use crate::document::MILLIS_PER_DAY;
use crate::java::DateFormat;
use crate::values;

/// Stands for a large value that was not sent. In base64, a sink would take it for data.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const NOT_A_SCALAR: &str = "only numbers, booleans, strings and bytes can be cast; name a field inside it";
const BYTES: &str = "bytes can only be cast to string";
const NOT_A_NUMBER: &str = "the text is not a number of that type";
const TOO_LARGE: &str = "the number is NaN, or too large for that type; cast it to a wider one or to string";

/// Fails if no value of `from` can be cast.
pub fn check(from: &Type, to: &Type) -> Result<(), &'static str> {
    match from {
        Type::Array(_) | Type::Map { .. } | Type::Struct(_) => Err(NOT_A_SCALAR),
        Type::Bytes if *to != Type::String => Err(BYTES),
        _ => Ok(()),
    }
}

#[inline]
pub fn cast(value: &Value, from: Option<&Type>, to: &Type) -> Result<Value, String> {
    if let (
        Some(Type::Date | Type::Timestamp { .. }),
        Value::Int(Value::TIME_INFINITY | Value::TIME_NEGATIVE_INFINITY),
    ) = (from, value)
    {
        return Err("an infinite time cannot be cast".to_owned());
    }
    Ok(match to {
        Type::Bool => Value::Bool(boolean(value)?),
        Type::Int8 => Value::Int(integer::<i8>(value)?),
        Type::Int16 => Value::Int(integer::<i16>(value)?),
        Type::Int32 => Value::Int(integer::<i32>(value)?),
        Type::Int64 => Value::Int(integer::<i64>(value)?),
        Type::Float32 => Value::Float(floating(value, |whole| whole as f32, |wide| wide as f32)?),
        Type::Float64 => Value::Double(floating(value, |whole| whole as f64, |wide| wide)?),
        _ => string(value, from)?,
    })
}

fn unsupported(value: &Value) -> &'static str {
    if let Value::Bytes(_) = value { BYTES } else { NOT_A_SCALAR }
}

fn integer<T: TryFrom<i64> + Into<i64>>(value: &Value) -> Result<i64, &'static str> {
    let whole = match value {
        Value::Int(number) => Some(*number),
        Value::Bool(flag) => Some(i64::from(*flag)),
        Value::Float(number) => number.to_i64(),
        Value::Double(number) => number.to_i64(),
        Value::Decimal(number) => number.to_big().to_i64(),
        Value::Text(text) => Some(text.parse().map_err(|_| NOT_A_NUMBER)?),
        _ => return Err(unsupported(value)),
    };
    whole.and_then(|whole| T::try_from(whole).ok()).map(T::into).ok_or(TOO_LARGE)
}

fn floating<T>(value: &Value, of_integer: fn(i64) -> T, of_double: fn(f64) -> T) -> Result<T, &'static str>
where
    T: std::str::FromStr + Into<f64> + Copy,
{
    let number = match value {
        Value::Int(number) => of_integer(*number),
        Value::Bool(flag) => of_integer(i64::from(*flag)),
        Value::Float(number) => return Ok(of_double((*number).into())),
        Value::Double(number) if !number.is_finite() => return Ok(of_double(*number)),
        Value::Double(number) => of_double(*number),
        Value::Decimal(number) => number.to_string().parse().map_err(|_| NOT_A_NUMBER)?,
        Value::Text(text) => {
            let text = text.trim_matches(|character| character <= ' ');
            if let "NaN" | "Infinity" | "+Infinity" | "-Infinity" = text {
                return text.parse().map_err(|_| NOT_A_NUMBER);
            }
            text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().map_err(|_| NOT_A_NUMBER)?
        }
        _ => return Err(unsupported(value)),
    };
    if number.into().is_finite() { Ok(number) } else { Err(TOO_LARGE) }
}

fn boolean(value: &Value) -> Result<bool, &'static str> {
    match value {
        Value::Text(text) if text.eq_ignore_ascii_case("true") => Ok(true),
        Value::Text(text) if text.eq_ignore_ascii_case("false") => Ok(false),
        Value::Text(_) => Err("the text is neither true nor false; if it is a number, cast it to int8 first"),
        _ => {
            let number = floating(value, |whole| whole as f64, |wide| wide)?;
            if number.is_nan() { Err("NaN is neither true nor false") } else { Ok(number.abs() >= 1.0) }
        }
    }
}

fn string(value: &Value, from: Option<&Type>) -> Result<Value, String> {
    static FORMATS: LazyLock<[DateFormat; 3]> = LazyLock::new(|| {
        ["yyyy-MM-dd", "HH:mm:ss.SSS'Z'", "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"]
            .map(|pattern| DateFormat::new(pattern).expect("a valid pattern"))
    });
    let time = |format: usize, millis: i64| {
        let mut text = String::with_capacity(24);
        FORMATS[format].format(millis, &mut text).map(|()| text)
    };
    Ok(Value::text(match (value, from) {
        (Value::Text(_), _) => return Ok(value.clone()),
        (Value::Int(days), Some(Type::Date)) => time(0, days.checked_mul(MILLIS_PER_DAY).ok_or(TOO_LARGE)?)?,
        (Value::Int(millis), Some(Type::Time(TimeUnit::Millis))) if *millis == MILLIS_PER_DAY => {
            "24:00:00.000Z".to_owned()
        }
        (Value::Int(millis), Some(Type::Time(TimeUnit::Millis))) => time(1, *millis)?,
        (Value::Int(millis), Some(Type::Timestamp { unit: TimeUnit::Millis, .. })) => {
            time(if millis % MILLIS_PER_DAY == 0 { 0 } else { 2 }, *millis)?
        }
        (Value::Int(number), _) => itoa::Buffer::new().format(*number).to_owned(),
        (Value::Bool(flag), _) => flag.to_string(),
        (Value::Float(_) | Value::Double(_) | Value::Decimal(_), _) => {
            let mut text = Vec::new();
            values::write_java(None, value, &mut text).map_err(|error| error.message)?;
            String::from_utf8(text).expect("a number is ASCII")
        }
        (Value::Bytes(bytes), _) if bytes == PLACEHOLDER => PLACEHOLDER.to_owned(),
        (Value::Bytes(bytes), _) => STANDARD.encode(bytes),
        _ => return Err(NOT_A_SCALAR.to_owned()),
    }))
}
