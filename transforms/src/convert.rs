//! Fits a value to a field's type. A conversion is exact or it fails, so it is also one-to-one.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::ToPrimitive;
use lockgate_schemas::{Decimal, Field, Schema, TimeUnit, Type, Value};

use crate::expression::{Kind, finite, parse_date, parse_timestamp, to_decimal, to_double};
use crate::misfit::{Fault, Outcome};

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Debug, Clone)]
pub struct Conversion {
    form: Form,
    nullable: bool,
}

#[derive(Debug, Clone)]
enum Form {
    /// There is nothing but null to convert.
    Null,
    Bool,
    Int {
        bits: u32,
    },
    Float,
    Double,
    Decimal {
        precision: Option<u32>,
        scale: Option<i32>,
    },
    Text,
    Uuid,
    /// Sorted.
    Symbol(Vec<String>),
    Bytes,
    Ticks(Ticks),
    List(Box<Conversion>),
    Map(Box<Conversion>),
    Record(Vec<Member>),
    /// The branches to try, by number, out of `width`.
    Union {
        branches: Vec<(usize, Conversion)>,
        width: usize,
    },
}

/// A date, time or timestamp.
#[derive(Debug, Clone)]
struct Ticks {
    /// For a string inside JSON.
    parse: Option<fn(&Value) -> Option<Value>>,
    from_per_day: i64,
    to_per_day: i64,
    range: std::ops::Range<i64>,
    keeps_infinities: bool,
}

#[derive(Debug, Clone)]
struct Member {
    name: String,
    /// Its place in a source that is a record; a map is searched by name.
    index: usize,
    conversion: Conversion,
    default: Option<Value>,
}

impl Conversion {
    /// Fails if values of `from` do not fit `to` as a rule.
    pub fn new(from: &Kind, to: &Schema) -> Result<Self, String> {
        use Kind::{Bool, Bytes, Date, Decimal, Double, Dyn, Int, Text};
        let per_day = |unit: &TimeUnit| unit.per_second() * SECONDS_PER_DAY;
        let ticks = |parse, from_per_day, to_per_day, range| {
            Form::Ticks(Ticks { parse, from_per_day, to_per_day, range, keeps_infinities: false })
        };
        let (days, always) = (i32::MIN.into()..i32::MAX.into(), i64::MIN + 1..i64::MAX);
        let inner = |from: &Kind, to: &Schema| Self::new(from, to).map(Box::new);
        let form = match (from, &to.ty) {
            (Kind::Null | Kind::Unknown, _) => Form::Null,
            (_, Type::Struct(branches)) if to.is_union() => union(from, branches)?,
            (Bool | Dyn, Type::Bool) => Form::Bool,
            (Int | Decimal | Dyn, Type::Int8) => Form::Int { bits: 8 },
            (Int | Decimal | Dyn, Type::Int16) => Form::Int { bits: 16 },
            (Int | Decimal | Dyn, Type::Int32) => Form::Int { bits: 32 },
            (Int | Decimal | Dyn, Type::Int64) => Form::Int { bits: 64 },
            (Int | Double | Dyn, Type::Float32) => Form::Float,
            (Int | Double | Dyn, Type::Float64) => Form::Double,
            (Int | Decimal | Dyn, &Type::Decimal { precision, scale }) => Form::Decimal { precision, scale },
            (Text | Dyn, Type::String | Type::Json) => Form::Text,
            (Text | Dyn, Type::Uuid) => Form::Uuid,
            (Text | Dyn, Type::Enum(symbols)) => {
                let mut symbols = symbols.clone();
                symbols.sort();
                Form::Symbol(symbols)
            }
            (Bytes | Dyn, Type::Bytes) => Form::Bytes,
            (Date, Type::Date) => ticks(None, 1, 1, days),
            (Dyn, Type::Date) => ticks(Some(parse_date), 1, 1, days),
            (Kind::Time(from), Type::Time(to)) => ticks(None, per_day(from), per_day(to), 0..per_day(to)),
            (Date, Type::Timestamp { unit, .. }) => ticks(None, 1, per_day(unit), always),
            (Kind::Timestamp(from), Type::Timestamp { unit, .. }) => ticks(None, per_day(from), per_day(unit), always),
            (Dyn, Type::Timestamp { unit, .. }) => {
                ticks(Some(parse_timestamp), per_day(&TimeUnit::Micros), per_day(unit), always)
            }
            (Kind::List(from), Type::Array(to)) => Form::List(inner(from, to)?),
            (Dyn, Type::Array(to)) => Form::List(inner(from, to)?),
            (Kind::Map(key, from), Type::Map { value, .. }) if names(key) => Form::Map(inner(from, value)?),
            (Dyn, Type::Map { value, .. }) => Form::Map(inner(from, value)?),
            (Kind::Map(key, from), Type::Struct(fields)) if names(key) => record(fields, |_| Some((0, from)))?,
            (Dyn, Type::Struct(fields)) => record(fields, |_| Some((0, from)))?,
            (Kind::Record(members), Type::Struct(fields)) => record(fields, |name| {
                members.iter().position(|(member, _)| member == name).map(|index| (index, &members[index].1))
            })?,
            _ => return Err(refusal(from, to)),
        };
        Ok(Self { form, nullable: to.optional })
    }

    /// For use inside an expression, where an infinite timestamp is still a value.
    pub fn keeping_infinities(mut self) -> Self {
        if let Form::Ticks(ticks) = &mut self.form {
            ticks.keeps_infinities = true;
            ticks.range = i64::MIN + 1..i64::MAX;
        }
        self
    }

    /// `None` if the value fits as it is.
    #[inline]
    pub fn apply(&self, value: &Value) -> Outcome<Option<Value>> {
        match (&self.form, value) {
            (Form::Text, Value::Text(_))
            | (Form::Bool, Value::Bool(_))
            | (Form::Double, Value::Double(_))
            | (Form::Float, Value::Float(_))
            | (Form::Bytes, Value::Bytes(_)) => Ok(None),
            (Form::Int { bits }, Value::Int(number)) if fits_bits(*number, *bits) => Ok(None),
            (_, Value::Null) if self.nullable => Ok(None),
            _ => self.convert(value),
        }
    }

    fn convert(&self, value: &Value) -> Outcome<Option<Value>> {
        let converted = match (&self.form, value) {
            (_, Value::Null) => return Err(Fault::bad("the value is null, and the field is not optional")),
            (Form::Ticks(ticks), _) => return ticks.apply(value),
            (Form::Uuid, Value::Text(text)) => return unchanged_if(is_uuid(text), "the text is not a UUID"),
            (Form::Symbol(symbols), Value::Text(text)) => {
                let is_known = symbols.binary_search_by(|symbol| symbol.as_str().cmp(text)).is_ok();
                return unchanged_if(is_known, "the text is not one of the enum's symbols");
            }
            (Form::Int { bits }, Value::Int(_) | Value::Decimal(_)) => {
                let whole = to_decimal(value).and_then(|number| number.rescale(0)?.to_big().to_i64());
                let whole = whole.filter(|number| fits_bits(*number, *bits));
                Value::Int(whole.ok_or_else(|| Fault::Bad(format!("the number is not an integer of {bits} bits")))?)
            }
            (Form::Double | Form::Float, Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_)) => {
                let is_float = matches!(self.form, Form::Float);
                let advice = if is_float { "float" } else { "double" };
                floating(value, is_float).ok_or_else(|| {
                    Fault::Bad(format!("a {advice} cannot hold the number exactly; round it with `{advice}(x)`"))
                })?
            }
            (&Form::Decimal { precision, scale }, Value::Int(number)) => {
                Value::Decimal(decimal(&Decimal::new(*number, 0), precision, scale)?)
            }
            (&Form::Decimal { precision, scale }, Value::Decimal(number)) => {
                Value::Decimal(decimal(number, precision, scale)?)
            }
            (Form::Decimal { .. } | Form::Int { .. }, Value::Double(number)) if !number.is_finite() => {
                return Err(Fault::bad("the number is NaN or infinite; test it with `isFinite`"));
            }
            (Form::List(element), Value::Array(items)) => {
                let mut items = Cow::Borrowed(items.as_slice());
                for at in 0..items.len() {
                    if let Some(item) = element.apply(&items[at]).map_err(|fault| fault.within("an element"))? {
                        items.to_mut()[at] = item;
                    }
                }
                let Cow::Owned(items) = items else { return Ok(None) };
                Value::Array(items)
            }
            (Form::Map(element), Value::Map(entries)) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), element.owned(value)?)));
                Value::Map(entries.collect::<Outcome<_>>().map_err(|fault| fault.within("an entry"))?)
            }
            (Form::Union { branches, width }, _) => {
                let fitted = branches.iter().find_map(|(at, branch)| Some((*at, branch.owned(value).ok()?)));
                let (at, fitted) = fitted.ok_or_else(|| Fault::bad("the value fits no branch of the union"))?;
                let mut slots = vec![Value::Null; *width];
                slots[at] = fitted;
                Value::Record(slots)
            }
            (Form::Record(members), Value::Record(_) | Value::Map(_)) => {
                Value::Record(members.iter().map(|member| member.take(value)).collect::<Outcome<_>>()?)
            }
            _ => return Err(Fault::bad("the value is not of the field's type")),
        };
        Ok(Some(converted))
    }

    fn owned(&self, value: &Value) -> Outcome<Value> {
        Ok(self.apply(value)?.unwrap_or_else(|| value.clone()))
    }
}

impl Ticks {
    fn apply(&self, value: &Value) -> Outcome<Option<Value>> {
        let parsed = self.parse.map(|parse| parse(value).ok_or_else(|| Fault::bad("the value is not ISO 8601 text")));
        let Some(from) = finite(parsed.transpose()?.as_ref().unwrap_or(value)) else {
            return unchanged_if(self.keeps_infinities, "the value is infinite; test it with `isFinite`");
        };
        let to = match self.to_per_day.cmp(&self.from_per_day) {
            Ordering::Equal => Some(from),
            Ordering::Greater => from.checked_mul(self.to_per_day / self.from_per_day),
            Ordering::Less => {
                let divisor = self.from_per_day / self.to_per_day;
                unchanged_if(from % divisor == 0, "the value is finer than the field's unit; see `timestampMillis`")?;
                Some(from / divisor)
            }
        };
        let to = to.filter(|to| self.range.contains(to));
        to.map(|to| Some(Value::Int(to))).ok_or_else(|| Fault::bad("the value is beyond the field's range"))
    }
}

impl Member {
    fn take(&self, source: &Value) -> Outcome<Value> {
        let found = match source {
            Value::Map(entries) => {
                entries.iter().rfind(|(key, _)| key.as_str() == Some(&self.name)).map(|(_, value)| value)
            }
            Value::Record(values) => values.get(self.index),
            _ => None,
        };
        let value = match found {
            Some(value) => self.conversion.owned(value),
            None => self.default.clone().ok_or_else(absent),
        };
        value.map_err(|fault| fault.within(&format!("field `{}`", self.name)))
    }
}

/// What a field holds where a document lacks its key.
pub fn default_of(field: &Schema) -> Option<Value> {
    field.default.clone().or(field.optional.then_some(Value::Null))
}

pub fn absent() -> Fault {
    Fault::bad("the key is absent, and the field has no default")
}

fn names(key: &Kind) -> bool {
    key.join_as_is(&Kind::Text).is_some()
}

fn record<'a>(fields: &[Field], source: impl Fn(&str) -> Option<(usize, &'a Kind)>) -> Result<Form, String> {
    let members = fields.iter().map(|Field { name, schema }| {
        let (index, kind) = source(name).ok_or_else(|| format!("nothing fills its field `{name}`"))?;
        let conversion = Conversion::new(kind, schema).map_err(|cause| format!("field `{name}`: {cause}"))?;
        Ok(Member { name: name.clone(), index, conversion, default: default_of(schema) })
    });
    members.collect::<Result<_, String>>().map(Form::Record)
}

/// Branches of the value's own kind come first.
fn union(from: &Kind, fields: &[Field]) -> Result<Form, String> {
    let branch = |(at, field): (usize, &Field)| Some((at, Conversion::new(from, &field.schema).ok()?));
    let mut branches: Vec<_> = fields.iter().enumerate().filter_map(branch).collect();
    branches.sort_by_key(|(at, _)| Kind::of(&fields[*at].schema) != *from);
    if branches.is_empty() {
        return Err(format!("a value of type {from} fits no branch of the union"));
    }
    Ok(Form::Union { branches, width: fields.len() })
}

fn refusal(from: &Kind, to: &Schema) -> String {
    let to = Kind::of(to);
    let advice = match (from, &to) {
        (Kind::Text, Kind::Record(_) | Kind::List(_) | Kind::Map(..)) => "json(x)",
        (Kind::List(_) | Kind::Map(..) | Kind::Record(_), _) => "",
        (_, Kind::Text) => "string(x)",
        (Kind::Decimal | Kind::Text, Kind::Double) => "double(x)",
        (Kind::Double | Kind::Text, Kind::Decimal) => "round(decimal(x), scale)",
        (Kind::Double | Kind::Text, Kind::Int) => "int(x)",
        (Kind::Timestamp(_) | Kind::Text, Kind::Date) => "date(x)",
        (Kind::Timestamp(_), Kind::Int) => "epochMillis(x)",
        (Kind::Int, Kind::Timestamp(_)) => "timestampMillis(x)",
        (Kind::Text, Kind::Timestamp(_)) => "timestamp(x)",
        _ => "",
    };
    let advice = if advice.is_empty() { String::new() } else { format!("; convert it with `{advice}`") };
    format!("a value of type {from} cannot fill a field of type {to}{advice}")
}

fn unchanged_if(fits: bool, otherwise: &'static str) -> Outcome<Option<Value>> {
    if fits { Ok(None) } else { Err(Fault::bad(otherwise)) }
}

fn fits_bits(number: i64, bits: u32) -> bool {
    matches!(number >> (bits - 1), 0 | -1)
}

fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if matches!(at, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// A decimal, which comes from JSON, fits if the float prints as the same number.
fn floating(value: &Value, is_float: bool) -> Option<Value> {
    let wide = to_double(value)?;
    let result = if is_float { Value::Float(wide as f32) } else { Value::Double(wide) };
    let held = to_double(&result)?;
    let is_exact = match value {
        Value::Int(number) => held as i128 == i128::from(*number),
        Value::Decimal(number) => to_decimal(&result)?.normalized() == number.normalized(),
        _ => held == wide || wide.is_nan(),
    };
    is_exact.then_some(result)
}

fn decimal(number: &Decimal, precision: Option<u32>, scale: Option<i32>) -> Outcome<Decimal> {
    let scale = scale.unwrap_or(number.scale());
    let number = number.rescale(scale).ok_or_else(|| {
        Fault::Bad(format!("the number has more than {scale} decimal places; round it with `round(x, {scale})`"))
    })?;
    match precision {
        Some(digits) if number.precision() > digits.into() => {
            Err(Fault::Bad(format!("the number has more than {digits} digits")))
        }
        _ => Ok(number),
    }
}
