//! What turns one value into another: a cast, a mask, or another form of a time.

use lockgate_schemas::{Bytes, Decimal, Schema, TimeUnit, Type, Value};

use super::cast::{self, cast};
use super::is_missing;
use super::time::{TimeConversion, TimeSource};
use crate::document;

#[derive(Debug, Clone)]
pub enum Conversion {
    Cast(Type),
    /// With this replacement, or else the type's empty value.
    Mask(Option<String>),
    Time(TimeConversion),
}

/// A [`Conversion`], prepared for one type.
#[derive(Debug)]
pub enum Converter {
    Cast { from: Type, to: Type },
    Constant(Value),
    Time(TimeSource, TimeConversion),
}

impl Conversion {
    /// Makes `schema` that of the results.
    pub(super) fn prepare(&self, schema: &mut Schema, is_whole: bool) -> Result<Converter, String> {
        let retyped = |ty| Schema { optional: schema.optional, ..Schema::new(ty) };
        match self {
            Self::Mask(replacement) => mask(&schema.ty, replacement.as_deref()).map(Converter::Constant),
            Self::Time(conversion) => {
                let source = conversion.source(schema)?;
                *schema = retyped(conversion.ty());
                Ok(Converter::Time(source, conversion.clone()))
            }
            Self::Cast(to) => {
                cast::check(&schema.ty, to)?;
                let from = schema.ty.clone();
                let default = schema.default.as_ref().and_then(|default| cast(default, Some(&from), to).ok());
                // Connect keeps the name of a whole key or value. That of a logical type would now be false.
                let keeps_label = is_whole
                    && !matches!(from, Type::Decimal { .. } | Type::Date | Type::Time(_) | Type::Timestamp { .. });
                let label = if keeps_label { schema.clone() } else { retyped(to.clone()) };
                *schema = Schema { ty: to.clone(), default, ..label };
                Ok(Converter::Cast { from, to: to.clone() })
            }
        }
    }

    pub(super) fn of_schemaless(&self, value: &Value) -> Result<Value, String> {
        let date = if let Value::Bson(raw) = value { raw.as_millis() } else { None };
        match (self, date) {
            (Self::Time(conversion), _) => conversion.of_schemaless(value),
            (Self::Cast(to), None) => cast(value, None, to),
            (Self::Cast(to), Some(millis)) => {
                cast(&Value::Int(millis), Some(&Type::Timestamp { unit: TimeUnit::Millis, utc: true }), to)
            }
            (Self::Mask(None), Some(_)) => Ok(document::date(0)),
            (Self::Mask(replacement), _) => mask(&type_of(value), replacement.as_deref()),
        }
    }

    /// Whether different values of type `from` always stay different.
    pub(crate) fn is_one_to_one(&self, from: &Type) -> bool {
        let is_integer = |ty: &Type| matches!(ty, Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64);
        let is_spelled_once = matches!(from, Type::String | Type::Uuid | Type::Enum(_) | Type::Bytes | Type::Date);
        match self {
            Self::Cast(Type::String) => is_integer(from) || is_spelled_once,
            Self::Cast(to) => is_integer(from) && is_integer(to),
            Self::Mask(_) | Self::Time(_) => false,
        }
    }
}

impl Converter {
    #[inline]
    pub fn apply(&self, value: &mut Value) -> Result<(), String> {
        if !is_missing(value) {
            *value = match self {
                Self::Cast { from, to } => cast(value, Some(from), to)?,
                Self::Constant(constant) => constant.clone(),
                Self::Time(source, conversion) => conversion.apply(*source, value)?,
            };
        }
        Ok(())
    }
}

/// As much of a value's type as its mask depends on.
fn type_of(value: &Value) -> Type {
    let any = || Box::new(Schema::new(Type::Bool));
    match value {
        Value::Bool(_) => Type::Bool,
        Value::Int(_) => Type::Int64,
        Value::Float(_) => Type::Float32,
        Value::Double(_) => Type::Float64,
        Value::Decimal(_) => Type::Decimal { precision: None, scale: None },
        Value::Text(_) => Type::String,
        Value::Bytes(_) => Type::Bytes,
        Value::Array(_) => Type::Array(any()),
        Value::Map(_) => Type::Map { key: any(), value: any() },
        _ => Type::Struct(Vec::new()),
    }
}

fn mask(ty: &Type, replacement: Option<&str>) -> Result<Value, String> {
    let number = || Decimal::parse(replacement.unwrap_or("0")).ok_or("it is a number, and the replacement is not");
    Ok(match (ty, replacement) {
        (Type::String | Type::Uuid | Type::Json | Type::Enum(_), _) => Value::text(replacement.unwrap_or_default()),
        (Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 | Type::Float32 | Type::Float64, _) => {
            cast(&Value::Decimal(number()?), None, ty).map_err(|_| "the replacement is too large for its type")?
        }
        (Type::Decimal { scale: None, .. }, _) => Value::Decimal(number()?),
        (Type::Decimal { scale: Some(scale), .. }, _) => {
            Value::Decimal(number()?.rescale(*scale).ok_or("the replacement has more decimal places than it has")?)
        }
        (Type::Struct(_), _) => {
            return Err("a value of its type cannot be masked; exclude it with ReplaceField".to_owned());
        }
        (_, Some(_)) => return Err("only strings and numbers take a replacement; mask it without one".to_owned()),
        (Type::Bool, None) => Value::Bool(false),
        (Type::Date | Type::Time(_) | Type::Timestamp { .. }, None) => Value::Int(0),
        (Type::Bytes, None) => Value::Bytes(Bytes::new()),
        (Type::Array(_), None) => Value::Array(Vec::new()),
        (Type::Map { .. }, None) => Value::Map(Vec::new()),
    })
}
