//! Fits a document's values to fields. Their types are known only one value at a time.

use std::cell::Cell;

use lockgate_schemas::bson::{ElementType, JsonMode};
use lockgate_schemas::{Bson, Value};

use super::union::{in_branch, outdone};
use super::{Conversion, Form, Member, advice};
use crate::document::{self, LEGACY_UUID, Names, SOME_KEY, held, type_of};
use crate::expression::Kind;
use crate::misfit::{Clue, Fault, Outcome};

impl Conversion {
    /// `value` is `raw`.
    pub(super) fn of_bson(&self, value: &Value, raw: &Bson, defaults: &Cell<u64>) -> Outcome<Value> {
        use ElementType::{Array, Boolean, DateTime, Decimal128, Double, EmbeddedDocument, Int32, Int64, Null, String};
        let converted = match (&self.form, raw.kind()) {
            (Form::Json, _) => document::to_json(value, JsonMode::Relaxed),
            (Form::Union { branches, width }, _) => self.in_own_branch(branches, *width, value, defaults),
            (_, String | Int32 | Int64 | Double | Boolean | Decimal128 | Null) => {
                let plain = document::open(raw)?.unwrap_or_default();
                self.apply(&plain, defaults).map(|converted| converted.unwrap_or(plain))
            }
            (Form::Ticks(ticks), DateTime) => ticks.of_date(raw),
            (Form::Text, _) | (Form::Uuid, ElementType::Binary) if let Some(text) = document::identifier_text(raw) => {
                Ok(text)
            }
            (Form::Bytes, _) if let Some(bytes) = document::bytes(raw) => Ok(bytes),
            (Form::Fixed(_), _) if let Some(bytes) = document::bytes(raw) => self.owned(&bytes, defaults),
            (Form::Record { members, names }, EmbeddedDocument) => record(members, names, raw, defaults),
            (Form::List(element), Array) => {
                let items = raw
                    .elements()?
                    .enumerate()
                    .map(|(at, item)| element.owned(&held(item?.1), defaults).map_err(|fault| fault.in_item(at)));
                items.collect::<Outcome<_>>().map(Value::Array)
            }
            (Form::Map(element), EmbeddedDocument) => {
                let entries = raw.elements()?.map(|field| {
                    let (name, value) = field?;
                    let value = element.owned(&held(value), defaults).map_err(|fault| fault.in_field(SOME_KEY))?;
                    Ok((Value::text(name), value))
                });
                entries.collect::<Outcome<_>>().map(Value::Map)
            }
            _ => Err(self.wrong_type(value)),
        };
        converted.map_err(|fault| fault.about([Clue::of(raw)]))
    }

    /// Tries the branches of the value's own type, then those of its family, then the rest.
    pub(super) fn in_own_branch(
        &self,
        branches: &[(usize, Conversion)],
        width: usize,
        value: &Value,
        defaults: &Cell<u64>,
    ) -> Outcome<Value> {
        let (counted, mut nearest) = (defaults.get(), None);
        let outdone = outdone(branches, value)?;
        for distance in 0..=UNRELATED {
            let is_next =
                |(at, branch): &&(usize, Self)| branch.form.distance(value) == distance && !outdone.contains(at);
            for (at, branch) in branches.iter().filter(is_next) {
                match branch.owned(value, defaults) {
                    Ok(fitted) => return Ok(in_branch(*at, width, fitted)),
                    Err(fault) if distance < UNRELATED => nearest = nearest.or(Some(fault)),
                    Err(_) => {}
                }
                defaults.set(counted);
            }
        }
        Err(nearest.unwrap_or_else(|| Fault::bad("it fits no branch of the union; add one, or convert it in a step")))
    }

    #[cold]
    pub(super) fn wrong_type(&self, value: &Value) -> Fault {
        let (from, to) = (kind_of(value), self.form.kind());
        let way_out = match (value, &self.form, advice(&from, &to)) {
            (Value::Bson(raw), Form::Uuid | Form::Text, _) if matches!(raw.binary(), Some((LEGACY_UUID, _))) => {
                "each driver stored such a UUID in its own byte order, so make the field bytes".to_owned()
            }
            (_, Form::Text, _) if !(from.is_number() || from.is_instant() || from == Kind::Bool) => {
                "convert it with `toJson(x)`".to_owned()
            }
            (_, Form::List(_), _) => "make a list of it with `[x]`, in a step with `when: type(x) != list`".to_owned(),
            (_, Form::Uuid | Form::Symbol(_), _) | (.., "") => {
                "give the field another value, in a step whose `when` tests `bsonType(x)`".to_owned()
            }
            (.., advice) => format!("convert it with `{advice}`"),
        };
        let to = match self.form {
            Form::Uuid => "uuid".to_owned(),
            Form::Symbol(_) => "enum".to_owned(),
            Form::List(_) => "array".to_owned(),
            Form::Map(_) => "map".to_owned(),
            _ => to.to_string(),
        };
        Fault::bad(format!("it cannot fill a field of type {to}; {way_out}"))
    }
}

const UNRELATED: u8 = 2;

impl Form {
    fn distance(&self, value: &Value) -> u8 {
        use ElementType::*;
        let is_uuid = || matches!(value, Value::Bson(raw) if document::uuid(raw).is_some());
        match (self, type_of(value)) {
            (Self::Uuid, Binary) if is_uuid() => 0,
            (Self::Text, Binary) if is_uuid() => 1,
            (Self::Bytes | Self::Fixed(_), Binary) => u8::from(is_uuid()),
            (Self::Ticks(ticks), DateTime) => u8::from(ticks.to_per_day == 1),
            (Self::Int { bits: 32 }, Int32)
            | (Self::Int { bits: 64 }, Int64)
            | (Self::Double, Double)
            | (Self::Decimal { .. }, Decimal128)
            | (Self::Bool, Boolean)
            | (Self::Text, String | ObjectId)
            | (Self::List(_), Array)
            | (Self::Record { .. } | Self::Map(_), EmbeddedDocument) => 0,
            (Self::Int { .. }, Int32 | Int64) | (Self::Float, Double) | (Self::Uuid | Self::Symbol(_), String) => 1,
            _ => UNRELATED,
        }
    }

    /// Without what is inside.
    fn kind(&self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int { .. } => Kind::Int,
            Self::Float | Self::Double => Kind::Double,
            Self::Decimal { .. } => Kind::Decimal,
            Self::Text | Self::Json | Self::JsonText | Self::Uuid | Self::Symbol(_) => Kind::Text,
            Self::Bytes | Self::Fixed(_) => Kind::Bytes,
            Self::Ticks(ticks) if ticks.to_per_day == 1 => Kind::Date,
            Self::Ticks(_) => Kind::INSTANT,
            Self::List(_) => Kind::Bson.list(),
            Self::Map(_) | Self::Record { .. } => Kind::Record(Vec::new()),
            Self::Null | Self::Union { .. } => Kind::Bson,
        }
    }
}

fn kind_of(value: &Value) -> Kind {
    match type_of(value) {
        ElementType::String => Kind::Text,
        ElementType::Int32 | ElementType::Int64 => Kind::Int,
        ElementType::Double => Kind::Double,
        ElementType::Decimal128 => Kind::Decimal,
        ElementType::Boolean => Kind::Bool,
        ElementType::DateTime => Kind::INSTANT,
        _ => Kind::Bson,
    }
}

fn record(members: &[Member], names: &Names, document: &Bson, defaults: &Cell<u64>) -> Outcome<Value> {
    let mut values = vec![Value::Absent; members.len()];
    names.gather(document, &mut values)?;
    for (member, value) in members.iter().zip(&mut values) {
        *value = member.fit(Some(value), Some(document), defaults)?;
    }
    Ok(Value::Record(values))
}
