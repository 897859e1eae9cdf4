//! Typed values, from the JSON that an example spells them in.

use chrono::{DateTime, NaiveDateTime, NaiveTime, Timelike};
use lockgate_schemas::{Decimal, Field, Located, Schema, TimeUnit, Type, Value, ValueError};
use serde_json::{Map, Value as Json};

use super::only_known;
use crate::convert::is_uuid;
use crate::expression::{Kind, parse_date};
use crate::suggest::excerpt;

const SQL_TYPES: &str = "boolean, smallint, integer, bigint, real, double precision, numeric, text, varchar, bytea, \
                         date, time, timestamp, timestamptz, uuid, json and jsonb";

pub fn array_of(element: Type) -> Type {
    Type::Array(Box::new(Schema::new(element).optional()))
}

/// By Postgres's name for it. Of the modifiers, only a numeric's makes a difference to a contract.
pub fn sql_type(name: &str) -> Result<Type, String> {
    let name = name.trim().to_lowercase();
    let (element, is_array) = name.strip_suffix("[]").map_or((&*name, false), |element| (element, true));
    let (start, rest) = element.split_once('(').unwrap_or((element, ")"));
    let unknown = || format!("must be one of {SQL_TYPES}, or an array such as text[]; write text for any other");
    let (modifier, end) = rest.split_once(')').ok_or_else(unknown)?;
    let timestamp = |utc| Type::Timestamp { unit: TimeUnit::Micros, utc };
    let ty = match format!("{}{end}", start.trim()).as_str() {
        "boolean" | "bool" => Type::Bool,
        "smallint" | "int2" => Type::Int16,
        "integer" | "int" | "int4" | "serial" => Type::Int32,
        "bigint" | "int8" | "bigserial" => Type::Int64,
        "real" | "float4" => Type::Float32,
        "double precision" | "float8" => Type::Float64,
        "numeric" | "decimal" if modifier.is_empty() => Type::Decimal { precision: None, scale: None },
        "numeric" | "decimal" => {
            let (precision, scale) = modifier.split_once(',').unwrap_or((modifier, "0"));
            let declared = precision.trim().parse().ok().zip(scale.trim().parse().ok());
            let (precision, scale) = declared.ok_or("must be like numeric(10, 2)")?;
            Type::Decimal { precision: Some(precision), scale: Some(scale) }
        }
        "text" | "varchar" | "character varying" | "char" | "character" => Type::String,
        "bytea" => Type::Bytes,
        "date" => Type::Date,
        "time" | "time without time zone" => Type::Time(TimeUnit::Micros),
        "timestamp" | "timestamp without time zone" => timestamp(false),
        "timestamptz" | "timestamp with time zone" => timestamp(true),
        "uuid" => Type::Uuid,
        "json" | "jsonb" => Type::Json,
        _ => return Err(unknown()),
    };
    Ok(if is_array { array_of(ty) } else { ty })
}

/// The type of a column that holds `value`, if that tells.
pub fn type_of(value: &Json) -> Option<Type> {
    Some(match value {
        Json::Null => return None,
        Json::Bool(_) => Type::Bool,
        Json::Number(number) if number.is_i64() => Type::Int64,
        Json::Number(_) => Type::Decimal { precision: None, scale: None },
        Json::String(_) => Type::String,
        Json::Object(_) => Type::Json,
        Json::Array(items) => {
            let widest = items.iter().find(|item| item.is_f64()).or_else(|| items.iter().find(|item| !item.is_null()));
            match type_of(widest?)? {
                Type::Json | Type::Array(_) => Type::Json,
                element => array_of(element),
            }
        }
    })
}

/// A field that is left out takes its default, or null.
pub fn fields(object: &Map<String, Json>, fields: &[Field]) -> Result<Vec<Value>, ValueError> {
    only_known(object, fields)?;
    let field = |Field { name, schema }: &Field| match (object.get(name), &schema.default) {
        (None, Some(default)) => Ok(default.clone()),
        (given, _) => read(given.unwrap_or(&Json::Null), schema).map_err(|error| error.in_field(name)),
    };
    fields.iter().map(field).collect()
}

fn read(json: &Json, schema: &Schema) -> Result<Value, ValueError> {
    let value = match (&schema.ty, json) {
        (_, Json::Null) if schema.optional => Some(Value::Null),
        (_, Json::Null) => return Err(ValueError::new("needs a value")),
        (Type::Struct(branches), _) if schema.is_union() => {
            // The branch of the value's own kind comes first.
            let (own, mut order) =
                (type_of(json).map(|ty| Kind::of(&Schema::new(ty))), Vec::from_iter(0..branches.len()));
            order.sort_by_key(|at| Some(Kind::of(&branches[*at].schema)) != own);
            order.into_iter().find_map(|at| {
                let mut slots = vec![Value::Null; branches.len()];
                slots[at] = read(json, &branches[at].schema).ok()?;
                Some(Value::Record(slots))
            })
        }
        (Type::Struct(members), Json::Object(object)) => Some(Value::Record(fields(object, members)?)),
        (Type::Array(element), Json::Array(items)) => {
            let item = |(at, item)| read(item, element).map_err(|error| error.in_item(at));
            Some(Value::Array(items.iter().enumerate().map(item).collect::<Result<_, _>>()?))
        }
        (Type::Map { value: element, .. }, Json::Object(object)) => {
            let entry = |(key, value): (&String, &Json)| {
                Ok((Value::text(key.as_str()), read(value, element).map_err(|error| error.in_field(key))?))
            };
            Some(Value::Map(object.iter().map(entry).collect::<Result<_, ValueError>>()?))
        }
        (ty, _) => scalar(json, ty),
    };
    value.ok_or_else(|| {
        ValueError::new(format!("{} is no value of its type, {}", excerpt(&json.to_string()), Kind::of(schema)))
    })
}

/// Numbers may be quoted, so that they keep all their digits.
pub fn scalar(json: &Json, ty: &Type) -> Option<Value> {
    let text = match (json, ty) {
        (Json::String(text), Type::Json) if serde_json::from_str::<Json>(text).is_ok() => text.clone(),
        (_, Type::Json) => json.to_string(),
        (Json::String(text), _) => text.clone(),
        (Json::Bool(truth), Type::Bool) => return Some(Value::Bool(*truth)),
        (Json::Number(number), _) if Kind::of(&Schema::new(ty.clone())).is_number() => number.to_string(),
        _ => return None,
    };
    let units = |seconds: i64, nanos: u32, unit: &TimeUnit| {
        let (nanos, each) = (i64::from(nanos), TimeUnit::Nanos.per_second() / unit.per_second());
        let whole = seconds.checked_mul(unit.per_second()).filter(|_| nanos % each == 0)?;
        whole.checked_add(nanos / each).map(Value::Int)
    };
    match ty {
        Type::Int8 => text.parse().ok().map(|number: i8| Value::Int(number.into())),
        Type::Int16 => text.parse().ok().map(|number: i16| Value::Int(number.into())),
        Type::Int32 => text.parse().ok().map(|number: i32| Value::Int(number.into())),
        Type::Int64 => text.parse().ok().map(Value::Int),
        Type::Float32 => text.parse().ok().map(Value::Float),
        Type::Float64 => text.parse().ok().map(Value::Double),
        Type::Decimal { .. } if matches!(&*text, "NaN" | "Infinity" | "-Infinity") => {
            text.parse().ok().map(Value::Double)
        }
        Type::Decimal { precision, scale } => {
            let number = Decimal::parse(&text)?;
            let number = number.rescale(scale.unwrap_or(number.scale()))?;
            precision.is_none_or(|digits| number.precision() <= digits.into()).then_some(Value::Decimal(number))
        }
        Type::String | Type::Json => Some(Value::text(text)),
        Type::Enum(symbols) => symbols.contains(&text).then(|| Value::text(text)),
        Type::Uuid => is_uuid(&text).then(|| Value::text(text.to_lowercase())),
        Type::Bytes => match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok().map(|bytes| Value::Bytes(bytes.into())),
            None => Some(Value::Bytes(text.into())),
        },
        Type::Date | Type::Timestamp { .. } if text == "infinity" => Some(Value::Int(Value::TIME_INFINITY)),
        Type::Date | Type::Timestamp { .. } if text == "-infinity" => Some(Value::Int(Value::TIME_NEGATIVE_INFINITY)),
        Type::Date => parse_date(&Value::text(text)),
        Type::Time(unit) => {
            let time: NaiveTime = text.parse().ok()?;
            units(time.num_seconds_from_midnight().into(), time.nanosecond(), unit)
        }
        Type::Timestamp { unit, .. } => {
            let text = text.replacen(' ', "T", 1);
            let zoned = DateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f%#z").map(|instant| instant.naive_utc());
            let instant = zoned.or_else(|_| text.parse::<NaiveDateTime>()).ok()?.and_utc();
            units(instant.timestamp(), instant.timestamp_subsec_nanos(), unit)
        }
        Type::Bool | Type::Array(_) | Type::Map { .. } | Type::Struct(_) => None,
    }
}
