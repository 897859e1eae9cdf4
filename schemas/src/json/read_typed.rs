//! Reads a payload by its schema, in one pass.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytestring::ByteString;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::read_untyped::{decimal, not_json, string};
use super::schema::type_name;
use super::text::non_finite;
use crate::error::{Fault, Located, clip, clip_to, fault, mismatch};
use crate::{Schema, TimeUnit, Type, Value, connect, exact};

/// Fields that a payload leaves out take no bytes, so a message may leave out only this many, and
/// [`OMISSIONS_PER_BYTE`] more for each of its bytes.
const FREE_OMISSIONS: usize = 250_000;
const OMISSIONS_PER_BYTE: usize = 16;

#[derive(Debug)]
pub(super) struct Reader {
    optional: bool,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Scalar(Type),
    Array(Box<Reader>),
    /// A map with string keys.
    Object(Box<Reader>),
    /// Any other map: a list of `[key, value]`.
    Pairs(Box<[Reader; 2]>),
    Struct(Members),
}

#[derive(Debug)]
struct Members {
    ordered: Vec<Member>,
    positions: HashMap<String, usize>,
}

#[derive(Debug)]
struct Member {
    name: String,
    reader: Reader,
    /// Its value when the payload leaves it out.
    omitted: Option<Value>,
}

impl Reader {
    pub fn new(schema: &Schema) -> Self {
        let step = match &schema.ty {
            Type::Array(item) => Step::Array(Box::new(Self::new(item))),
            Type::Map { key, value } if connect::is_text(&key.ty) => Step::Object(Box::new(Self::new(value))),
            Type::Map { key, value } => Step::Pairs(Box::new([Self::new(key), Self::new(value)])),
            Type::Struct(fields) => {
                let members = fields.iter().map(|field| Member {
                    name: field.name.clone(),
                    reader: Self::new(&field.schema),
                    omitted: field.schema.default.clone().or(field.schema.optional.then_some(Value::Null)),
                });
                let positions = fields.iter().map(|field| field.name.clone()).zip(0..).collect();
                Step::Struct(Members { ordered: members.collect(), positions })
            }
            scalar => Step::Scalar(scalar.clone()),
        };
        Self { optional: schema.optional, step }
    }

    /// Reads `json`, which is a part of `message`.
    pub fn read(&self, message: &ByteString, json: &str) -> Result<Value, Fault> {
        let omissions_left = Cell::new(FREE_OMISSIONS + OMISSIONS_PER_BYTE * message.len());
        let pass = Pass { message, omissions_left, fault: Cell::new(None) };
        let mut json = serde_json::Deserializer::from_str(json);
        let value =
            Seed { reader: self, pass: &pass }.deserialize(&mut json).map_err(|error| pass.take_fault(&error))?;
        json.end().map_err(not_json)?;
        Ok(value)
    }
}

/// What one message's values share.
struct Pass<'a> {
    message: &'a ByteString,
    omissions_left: Cell<usize>,
    /// serde's errors are only text, so the path travels beside them.
    fault: Cell<Option<Fault>>,
}

impl Pass<'_> {
    #[cold]
    fn fail<E: de::Error>(&self, fault: Fault) -> E {
        self.fault.set(Some(fault));
        E::custom("")
    }

    #[cold]
    fn take_fault(&self, error: &impl fmt::Display) -> Fault {
        self.fault.take().unwrap_or_else(|| fault(clip_to(&error.to_string(), 200)))
    }

    #[cold]
    fn locate<E: de::Error>(&self, error: E, place: impl FnOnce(Fault) -> Fault) -> E {
        self.fail(place(self.take_fault(&error)))
    }
}

#[derive(Clone, Copy)]
struct Seed<'a> {
    reader: &'a Reader,
    pass: &'a Pass<'a>,
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        let Step::Scalar(ty) = &self.reader.step else { return json.deserialize_any(self) };
        match <&RawValue>::deserialize(json)?.get() {
            "null" => self.visit_unit(),
            raw => scalar(ty, self.pass.message, raw).map_err(|fault| self.pass.fail(fault)),
        }
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if let Step::Array(_) | Step::Pairs(_) = self.reader.step { "a list" } else { "an object" })
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        if self.reader.optional { Ok(Value::Null) } else { Err(self.pass.fail(mismatch(&Value::Null, "field"))) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
        match &self.reader.step {
            Step::Array(item) => self.items(list, Seed { reader: item, ..self }).map(Value::Array),
            Step::Pairs(halves) => {
                self.items(list, Pair(halves.each_ref().map(|reader| Seed { reader, ..self }))).map(Value::Map)
            }
            _ => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let reader = match &self.reader.step {
            Step::Struct(members) => return self.record(object, members),
            Step::Object(reader) => reader,
            _ => return Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        };
        let mut entries = Vec::new();
        while let Some(key) = object.next_key::<&RawValue>()? {
            let key = string(self.pass.message, key.get()).map_err(|fault| self.pass.fail(fault))?;
            let value = object.next_value_seed(Seed { reader, ..self });
            let value = value.map_err(|error| self.pass.locate(error, |fault| fault.in_field(&key)))?;
            entries.push((Value::Text(key), value));
        }
        Ok(Value::Map(entries))
    }
}

impl Seed<'_> {
    fn items<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de> + Copy>(
        self,
        mut list: A,
        seed: S,
    ) -> Result<Vec<S::Value>, A::Error> {
        let mut items = Vec::new();
        loop {
            match list.next_element_seed(seed) {
                Ok(Some(item)) => items.push(item),
                Ok(None) => return Ok(items),
                Err(error) => return Err(self.pass.locate(error, |fault| fault.in_item(items.len()))),
            }
        }
    }

    /// As in Kafka, a member that the schema does not declare is skipped.
    fn record<'de, A: MapAccess<'de>>(self, mut object: A, members: &Members) -> Result<Value, A::Error> {
        let mut values = vec![Value::Absent; members.ordered.len()];
        let mut expected = 0;
        while let Some(position) = object.next_key_seed(Position { members, expected })? {
            let Some(position) = position else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let Member { name, reader, .. } = &members.ordered[position];
            let value = object.next_value_seed(Seed { reader, ..self });
            values[position] = value.map_err(|error| self.pass.locate(error, |fault| fault.in_field(name)))?;
            expected = position + 1;
        }
        for (value, member) in values.iter_mut().zip(&members.ordered) {
            if let Value::Absent = value {
                *value = self.omitted(member).map_err(|fault| self.pass.fail(fault.in_field(&member.name)))?;
            }
        }
        Ok(Value::Record(values))
    }

    fn omitted(self, member: &Member) -> Result<Value, Fault> {
        let value = member.omitted.as_ref().ok_or_else(|| fault("the payload lacks this required field"))?;
        let left = self.pass.omissions_left.get().checked_sub(count_values(value));
        self.pass
            .omissions_left
            .set(left.ok_or_else(|| fault("the payload leaves out too many fields; write them out"))?);
        Ok(value.clone())
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(values) | Value::Record(values) => values.iter().map(count_values).sum(),
        Value::Map(entries) => entries.iter().map(|(key, value)| count_values(key) + count_values(value)).sum(),
        _ => 0,
    }
}

/// Finds a member by its name, which is nearly always that of the next one.
struct Position<'a> {
    members: &'a Members,
    expected: usize,
}

impl<'de> DeserializeSeed<'de> for Position<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Position<'_> {
    type Value = Option<usize>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(match self.members.ordered.get(self.expected) {
            Some(member) if member.name == name => Some(self.expected),
            _ => self.members.positions.get(name).copied(),
        })
    }
}

#[derive(Clone, Copy)]
struct Pair<'a>([Seed<'a>; 2]);

impl<'de> DeserializeSeed<'de> for Pair<'_> {
    type Value = (Value, Value);

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Pair<'_> {
    type Value = (Value, Value);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("[key, value]")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut half =
            |index| list.next_element_seed(self.0[index])?.ok_or_else(|| de::Error::invalid_length(index, &self));
        Ok((half(0)?, half(1)?))
    }
}

fn scalar(ty: &Type, message: &ByteString, raw: &str) -> Result<Value, Fault> {
    let unexpected = || fault(format_args!("{} is not a valid {}", clip(raw), type_name(ty)));
    let integer = |bits| exact::integer(raw.parse().map_err(|_| unexpected())?, bits).map(Value::Int);
    let bytes = || {
        STANDARD
            .decode(string(message, raw)?.as_bytes())
            .map_err(|_| fault(format_args!("{} is not base64", clip(raw))))
    };
    let named_float = || non_finite(&raw[1..raw.len() - 1]).ok_or_else(unexpected);
    Ok(match (ty, raw.as_bytes()[0]) {
        (Type::String, b'"') => Value::Text(string(message, raw)?),
        (Type::Bool, first @ (b't' | b'f')) => Value::Bool(first == b't'),
        (Type::Int8, _) => integer(8)?,
        (Type::Int16, _) => integer(16)?,
        (Type::Int32 | Type::Date | Type::Time(TimeUnit::Millis), _) => integer(32)?,
        (Type::Int64 | Type::Timestamp { .. }, _) => integer(64)?,
        (Type::Float32, b'"') => Value::Float(named_float()? as f32),
        (Type::Float64, b'"') => Value::Double(named_float()?),
        (Type::Float32, _) => {
            Value::Float(raw.parse().ok().filter(|number| f32::is_finite(*number)).ok_or_else(unexpected)?)
        }
        (Type::Float64, _) => {
            Value::Double(raw.parse().ok().filter(|number| f64::is_finite(*number)).ok_or_else(unexpected)?)
        }
        (Type::Bytes, b'"') => Value::Bytes(bytes()?.into()),
        (Type::Decimal { scale: Some(scale), .. }, b'"') => {
            Value::Decimal(exact::decimal_from_bytes(&bytes()?, *scale)?)
        }
        (Type::Decimal { scale: Some(scale), .. }, b'-' | b'0'..=b'9') => {
            Value::Decimal(exact::decimal(&Value::Decimal(decimal(raw)?), None, *scale)?.into_owned())
        }
        _ => return Err(unexpected()),
    })
}
