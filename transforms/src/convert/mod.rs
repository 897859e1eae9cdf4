//! Fits a value to a field's type. A conversion is exact or it fails, so it is also one-to-one.

mod document;
mod json;
mod record;
mod ticks;
mod union;

use std::borrow::Cow;
use std::cell::Cell;

use bigdecimal::ToPrimitive;
use lockgate_schemas::bson::JsonMode;
use lockgate_schemas::{Decimal, Field, Schema, TimeUnit, Type, Value};

use self::json::is_json;
pub use self::json::{JSON_NAME, check_json_default, holds_json};
pub use self::record::take_default;
use self::record::{Member, record};
pub use self::ticks::Purpose;
use self::ticks::Ticks;
use crate::document::{MILLIS_PER_DAY, Names, SOME_KEY, to_json, whole};
use crate::expression::{Kind, parse_date, parse_timestamp, to_decimal, to_double};
use crate::misfit::{Fault, Outcome};

const SECONDS_PER_DAY: i64 = 86_400;
/// The parameter of a schema of bytes that makes it a `fixed`.
pub const FIXED_SIZE: &str = "connect.fixed.size";

#[derive(Debug, Clone)]
pub struct Conversion {
    form: Form,
    nullable: bool,
    /// It takes a document's values, of [`Kind::Bson`].
    is_dynamic: bool,
}

/// What a contract reads, which decides what stands in for a missing value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Rows,
    /// Rows in which, as in documents, only a declared default does.
    Records,
    Documents,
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
    /// Any value of a document, as Extended JSON.
    Json,
    /// A string that is JSON already.
    JsonText,
    Uuid,
    /// Sorted.
    Symbol(Vec<String>),
    Bytes,
    /// Bytes of this length.
    Fixed(usize),
    Ticks(Ticks),
    List(Box<Conversion>),
    Map(Box<Conversion>),
    Record {
        members: Vec<Member>,
        names: Names,
    },
    /// The branches to try, by number, out of `width`.
    Union {
        branches: Vec<(usize, Conversion)>,
        width: usize,
    },
}

impl Conversion {
    /// Fails if values of `from` do not fit `to` as a rule.
    pub fn new(from: &Kind, to: &Schema, input: Input) -> Result<Self, String> {
        use Kind::{Bool, Bytes, Date, Decimal, Double, Dyn, Int, Text};
        let per_day = |unit: &TimeUnit| unit.per_second() * SECONDS_PER_DAY;
        let ticks = |parse, from_per_day, to_per_day, range| {
            Form::Ticks(Ticks { parse, from_per_day, to_per_day, range, purpose: Purpose::Field })
        };
        let (days, always) = (i32::MIN.into()..i32::MAX.into(), i64::MIN + 1..i64::MAX);
        let inner = |from: &Kind, to: &Schema| Self::new(from, to, input).map(Box::new);
        let is_dynamic = *from == Kind::Bson;
        let takes_json = input == Input::Documents && holds_json(to);
        if takes_json {
            check_json_default(to)?;
        }
        let form = match (if is_dynamic { &Dyn } else { from }, &to.ty) {
            (Kind::Null | Kind::Unknown, _) => Form::Null,
            (Kind::Record(held), Type::Struct(branches)) if to.is_union() && is_union_within(held, branches) => {
                record(branches, Input::Rows, |name| {
                    let index = held.iter().position(|(branch, _)| branch == name);
                    Some(index.map_or((usize::MAX, &Kind::Null), |index| (index, &held[index].1)))
                })?
            }
            (_, Type::Struct(branches)) if to.is_union() => union(from, branches, input)?,
            (Text, _) if takes_json => Form::JsonText,
            _ if takes_json && from.is_self_describing() => Form::Json,
            (_, Type::Date) if is_dynamic => ticks(None, MILLIS_PER_DAY, 1, days),
            (_, Type::Timestamp { unit, .. }) if is_dynamic => ticks(None, MILLIS_PER_DAY, per_day(unit), always),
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
            (Bytes | Dyn, Type::Bytes) => {
                to.parameter(FIXED_SIZE).and_then(|size| size.parse().ok()).map_or(Form::Bytes, Form::Fixed)
            }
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
            (Kind::Map(key, from), Type::Struct(fields)) if names(key) => record(fields, input, |_| Some((0, from)))?,
            (Dyn, Type::Struct(fields)) => record(fields, input, |_| Some((0, from)))?,
            (Kind::Record(members), Type::Struct(fields)) => record(fields, input, |name| {
                members.iter().position(|(member, _)| member == name).map(|index| (index, &members[index].1))
            })?,
            _ => return Err(refusal(from, to)),
        };
        Ok(Self { form, nullable: to.optional, is_dynamic })
    }

    /// For use inside an expression.
    pub fn for_purpose(mut self, purpose: Purpose) -> Self {
        if let Form::Ticks(ticks) = &mut self.form {
            ticks.purpose = purpose;
            ticks.range = i64::MIN + 1..i64::MAX;
        }
        self
    }

    /// `None` if the value fits as it is. `defaults` counts the fields inside it that take theirs.
    #[inline]
    pub fn apply(&self, value: &Value, defaults: &Cell<u64>) -> Outcome<Option<Value>> {
        match (&self.form, value) {
            (Form::Text, Value::Text(_))
            | (Form::Bool, Value::Bool(_))
            | (Form::Double, Value::Double(_))
            | (Form::Float, Value::Float(_))
            | (Form::Bytes, Value::Bytes(_)) => Ok(None),
            (Form::Int { bits }, Value::Int(number)) if fits_bits(*number, *bits) => Ok(None),
            (_, Value::Null) if self.nullable => Ok(None),
            _ => self.convert(value, defaults),
        }
    }

    fn convert(&self, value: &Value, defaults: &Cell<u64>) -> Outcome<Option<Value>> {
        let converted = match (&self.form, value) {
            (_, Value::Bson(raw)) => self.of_bson(value, raw, defaults)?,
            (_, Value::Null) => {
                return Err(Fault::bad(
                    "the value is null, and the field is not optional; make it so, or replace the null: `has(x) ? x : …`",
                ));
            }
            (Form::Json, _) => to_json(value, JsonMode::Relaxed)?,
            (Form::JsonText, Value::Text(text)) => {
                return unchanged_if(is_json(text), "the text is not JSON; write the value with `toJson(x)`");
            }
            (Form::Ticks(ticks), _) if !self.is_dynamic => return ticks.apply(value),
            (Form::Fixed(size), Value::Bytes(bytes)) if bytes.len() == *size => return Ok(None),
            (Form::Fixed(size), Value::Bytes(bytes)) => {
                let length = bytes.len();
                return Err(Fault::bad(format!(
                    "{length} bytes do not fit a fixed of size {size}; make the field bytes"
                )));
            }
            (Form::Uuid, Value::Text(text)) => {
                return unchanged_if(is_uuid(text), "the text is not a UUID; make the field a string");
            }
            (Form::Symbol(symbols), Value::Text(text)) => {
                let is_known = symbols.binary_search_by(|symbol| symbol.as_str().cmp(text)).is_ok();
                return unchanged_if(is_known, "the text is not one of the enum's symbols; add it, or use a string");
            }
            (Form::Int { bits }, Value::Int(_) | Value::Decimal(_)) => {
                let whole = to_decimal(value).and_then(|number| number.rescale(0)?.to_big().to_i64());
                let whole = whole.filter(|number| fits_bits(*number, *bits));
                Value::Int(whole.ok_or_else(|| {
                    Fault::bad(format!("the number is not an integer of {bits} bits; widen the field, or `round` it"))
                })?)
            }
            (Form::Double | Form::Float, Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_)) => {
                let is_float = matches!(self.form, Form::Float);
                let advice = if is_float { "float" } else { "double" };
                floating(value, is_float).ok_or_else(|| {
                    Fault::bad(format!("a {advice} cannot hold the number exactly; round it with `{advice}(x)`"))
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
            (Form::Decimal { .. } | Form::Int { .. }, Value::Double(number)) if self.is_dynamic => {
                self.owned(&Value::Int(whole(*number).ok_or_else(|| self.wrong_type(value))?), defaults)?
            }
            (Form::List(element), Value::Array(items)) => {
                let mut items = Cow::Borrowed(items.as_slice());
                for at in 0..items.len() {
                    if let Some(item) = element.apply(&items[at], defaults).map_err(|fault| fault.in_item(at))? {
                        items.to_mut()[at] = item;
                    }
                }
                let Cow::Owned(items) = items else { return Ok(None) };
                Value::Array(items)
            }
            (Form::Map(element), Value::Map(entries)) => {
                let entries = entries.iter().map(|(key, value)| {
                    Ok((key.clone(), element.owned(value, defaults).map_err(|fault| fault.in_field(SOME_KEY))?))
                });
                Value::Map(entries.collect::<Outcome<_>>()?)
            }
            (Form::Union { branches, width }, _) if self.is_dynamic => {
                self.in_own_branch(branches, *width, value, defaults)?
            }
            (Form::Union { branches, width }, _) => union::in_first_branch(branches, *width, value, defaults)?,
            (Form::Record { members, .. }, Value::Record(_) | Value::Map(_)) => {
                let values = members.iter().map(|member| member.fit(member.find(value), None, defaults));
                Value::Record(values.collect::<Outcome<_>>()?)
            }
            _ if self.is_dynamic => return Err(self.wrong_type(value)),
            _ => return Err(Fault::bad("the value is not of the field's type")),
        };
        Ok(Some(converted))
    }

    fn owned(&self, value: &Value, defaults: &Cell<u64>) -> Outcome<Value> {
        Ok(self.apply(value, defaults)?.unwrap_or_else(|| value.clone()))
    }
}

fn names(key: &Kind) -> bool {
    key.join_as_is(&Kind::Text).is_some()
}

/// Whether a record is itself a union, as another schema's records hold it, of some of `branches`.
fn is_union_within(held: &[(String, Kind)], branches: &[Field]) -> bool {
    held.len() >= branches.len().min(2) && held.iter().all(|(name, _)| branches.iter().any(|own| own.name == *name))
}

/// Branches of the value's own kind come first.
fn union(from: &Kind, fields: &[Field], input: Input) -> Result<Form, String> {
    let branch = |(at, field): (usize, &Field)| Some((at, Conversion::new(from, &field.schema, input).ok()?));
    let mut branches: Vec<_> = fields.iter().enumerate().filter_map(branch).collect();
    branches.sort_by_key(|(at, _)| Kind::of(&fields[*at].schema) != *from);
    if branches.is_empty() {
        return Err(format!("a value of type {from} fits no branch of the union"));
    }
    Ok(Form::Union { branches, width: fields.len() })
}

fn refusal(from: &Kind, to: &Schema) -> String {
    let to = Kind::of(to);
    let advice = match advice(from, &to) {
        _ if *from == Kind::Type => "; this names a type, and a column or field is written row.x".to_owned(),
        "" => String::new(),
        advice => format!("; convert it with `{advice}`"),
    };
    format!("a value of type {from} cannot fill a field of type {to}{advice}")
}

/// The expression that makes one kind of the other, if there is one.
fn advice(from: &Kind, to: &Kind) -> &'static str {
    match (from, to) {
        (Kind::Text, Kind::Record(_) | Kind::List(_) | Kind::Map(..)) => "json(x)",
        (Kind::List(_) | Kind::Map(..) | Kind::Record(_), _) => "",
        (_, Kind::Text) => "string(x)",
        (Kind::Decimal | Kind::Text, Kind::Double) => "double(x)",
        (Kind::Double | Kind::Text, Kind::Decimal) => "round(decimal(x), scale)",
        (Kind::Double | Kind::Text, Kind::Int) => "int(x)",
        (Kind::Timestamp(_) | Kind::Text, Kind::Date) => "date(x)",
        (Kind::Timestamp(_), Kind::Int) => "epochMillis(x)",
        (Kind::Int | Kind::Double, Kind::Timestamp(_)) => "timestampMillis(x)",
        (Kind::Text, Kind::Timestamp(_)) => "timestamp(x)",
        (Kind::Text, Kind::Bool) => "bool(x)",
        (Kind::Text, Kind::Bytes) => "bytes(x)",
        _ => "",
    }
}

fn unchanged_if(fits: bool, otherwise: &'static str) -> Outcome<Option<Value>> {
    if fits { Ok(None) } else { Err(Fault::bad(otherwise)) }
}

fn fits_bits(number: i64, bits: u32) -> bool {
    matches!(number >> (bits - 1), 0 | -1)
}

pub fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if matches!(at, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// A decimal, which comes from JSON or a document, fits if the float prints as the same number.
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
        Fault::bad(format!("the number has more than {scale} decimal places; round it with `round(x, {scale})`"))
    })?;
    match precision {
        Some(digits) if number.precision() > digits.into() => {
            Err(Fault::bad(format!("the number has more than {digits} digits; raise the precision, or use a string")))
        }
        _ => Ok(number),
    }
}
