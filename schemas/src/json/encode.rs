use super::{jackson, plain, schema, text};
use crate::error::{Fault, Located, mismatch, whole_or_nothing};
use crate::{Field, Schema, SchemaError, TimeUnit, Type, Value, ValueError, connect, exact};

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// `schemas.enable`: each message is `{"schema": ..., "payload": ...}`.
    pub schemas: bool,
    /// `decimal.format=NUMERIC`, instead of the unscaled number's bytes in base64.
    pub decimals_as_numbers: bool,
}

/// Writes what Kafka's `JsonConverter` does, except that a null never becomes a default.
/// After an error the buffer is as it was.
#[derive(Debug, Clone)]
pub struct Encoder {
    /// Everything before the payload, if messages carry their schema.
    prefix: Option<Box<[u8]>>,
    root: Slot,
}

impl Encoder {
    pub fn new(schema: &Schema, options: Options) -> Result<Self, SchemaError> {
        let mut prefix = None;
        if options.schemas {
            let text = schema::write(schema, options)?;
            prefix = Some([schema::BEFORE, &text, schema::AFTER].concat().into_bytes().into());
        }
        Ok(Self { prefix, root: Slot::new(schema, options) })
    }

    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        whole_or_nothing(out, |out| {
            let Some(prefix) = &self.prefix else { return self.root.write(value, out) };
            out.extend_from_slice(prefix);
            self.root.write(value, out)?;
            out.push(b'}');
            Ok(())
        })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Slot {
    optional: bool,
    /// The type's name in messages.
    description: &'static str,
    step: Step,
}

#[derive(Debug, Clone)]
enum Step {
    Bool,
    Int {
        bits: u8,
    },
    Float,
    Double,
    Text,
    Bytes,
    Decimal {
        precision: Option<u32>,
        scale: i32,
        as_number: bool,
    },
    VariableDecimal(Box<Slot>),
    Date,
    Time(TimeUnit),
    Timestamp,
    Array(Box<Slot>),
    /// A map with string keys.
    Object(Box<Slot>),
    /// Any other map: a list of `[key, value]`.
    Pairs(Box<[Slot; 2]>),
    Struct(Vec<Member>),
}

#[derive(Debug, Clone)]
struct Member {
    name: String,
    /// The name with its quotes, escapes and colon.
    key: Vec<u8>,
    slot: Slot,
}

impl Slot {
    pub fn new(schema: &Schema, options: Options) -> Self {
        let inner = |schema| Self::new(schema, options);
        let member = |field: &Field| {
            let mut key = Vec::new();
            jackson::key(&field.name, &mut key);
            Member { name: field.name.clone(), key, slot: Self::new(&field.schema, options) }
        };
        let step = match &schema.ty {
            Type::Bool => Step::Bool,
            Type::Int8 => Step::Int { bits: 8 },
            Type::Int16 => Step::Int { bits: 16 },
            Type::Int32 => Step::Int { bits: 32 },
            Type::Int64 => Step::Int { bits: 64 },
            Type::Float32 => Step::Float,
            Type::Float64 => Step::Double,
            Type::String | Type::Uuid | Type::Json | Type::Enum(_) => Step::Text,
            Type::Bytes => Step::Bytes,
            &Type::Decimal { precision, scale: Some(scale) } => {
                Step::Decimal { precision, scale, as_number: options.decimals_as_numbers }
            }
            Type::Decimal { scale: None, .. } => {
                let parts = Schema::new(Type::Struct(connect::variable_decimal_fields()));
                Step::VariableDecimal(Box::new(Self::new(&parts, options)))
            }
            Type::Date => Step::Date,
            Type::Time(unit) => Step::Time(*unit),
            Type::Timestamp { .. } => Step::Timestamp,
            Type::Array(item) => Step::Array(Box::new(inner(item))),
            Type::Map { key, value } if connect::is_text(&key.ty) => Step::Object(Box::new(inner(value))),
            Type::Map { key, value } => Step::Pairs(Box::new([inner(key), inner(value)])),
            Type::Struct(fields) => Step::Struct(fields.iter().map(member).collect()),
        };
        Self { optional: schema.optional, description: schema::type_name(&schema.ty), step }
    }

    pub fn write(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
        match (&self.step, value) {
            (_, Value::Null) if self.optional => plain::scalar(None, value, out)?,
            (Step::Text, Value::Text(string)) => jackson::token(&**string, out),
            (Step::Int { bits }, Value::Int(number)) => jackson::token(&exact::integer(*number, *bits)?, out),
            (Step::Bool, Value::Bool(flag)) => jackson::token(flag, out),
            (Step::Float, _) => jackson::float(exact::float(value)?, out),
            (Step::Double, _) => jackson::float(exact::double(value)?, out),
            (Step::Bytes, Value::Bytes(bytes)) => text::base64(bytes, out),
            (Step::Decimal { precision, scale, as_number }, _) => {
                let number = exact::decimal(value, *precision, *scale)?;
                if *as_number {
                    text::display(number, out);
                } else {
                    number.with_be_bytes(|bytes| text::base64(bytes, out));
                }
            }
            (Step::VariableDecimal(parts), _) => {
                parts.write(&connect::variable_decimal(&*exact::any_decimal(value)?), out)?
            }
            (Step::Date, Value::Int(days)) => jackson::token(&exact::integer(exact::finite_time(*days)?, 32)?, out),
            (Step::Time(unit), Value::Int(units)) => jackson::token(&exact::time_of_day(*units, *unit)?, out),
            (Step::Timestamp, Value::Int(units)) => jackson::token(&exact::finite_time(*units)?, out),
            (Step::Timestamp, Value::Bson(date)) if let Some(millis) = date.as_millis() => jackson::token(&millis, out),
            (Step::Array(item), Value::Array(items)) => text::list(b"[]", items, out, |index, value, out| {
                item.write(value, out).map_err(|fault| fault.in_item(index))
            })?,
            (Step::Object(inner), Value::Map(entries)) => {
                text::list(b"{}", entries, out, |index, (key, value), out| {
                    let key = key.as_str().ok_or_else(|| mismatch(key, "string key").in_item(index))?;
                    jackson::key(key, out);
                    inner.write(value, out).map_err(|fault| fault.in_field(key))
                })?
            }
            (Step::Pairs(slots), Value::Map(entries)) => {
                text::list(b"[]", entries, out, |index, (key, value), out| {
                    text::list(b"[]", [key, value], out, |half, value, out| slots[half].write(value, out))
                        .map_err(|fault| fault.in_item(index))
                })?
            }
            (Step::Struct(members), Value::Record(values)) => {
                exact::field_count(values.len(), members.len())?;
                text::list(b"{}", members.iter().zip(values), out, |_, (member, value), out| {
                    out.extend_from_slice(&member.key);
                    member.slot.write(value, out).map_err(|fault| fault.in_field(&member.name))
                })?;
            }
            _ => return Err(mismatch(value, self.description)),
        }
        Ok(())
    }
}
