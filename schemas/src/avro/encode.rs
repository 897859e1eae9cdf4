use super::binary::{write_block, write_bytes, write_long};
use super::plan::{Member, Plan, Step};
use super::{AvroSchema, NodeId};
use crate::error::{Fault, Located, clip, fault, mismatch, whole_or_nothing};
use crate::{TimeUnit, Value, ValueError, connect, exact};

/// Writes values of a schema's [`AvroSchema::to_connect`] in Avro's binary encoding, exactly or
/// not at all: after an error the buffer is as it was. A null never becomes a default.
#[derive(Debug, Clone)]
pub struct Encoder {
    plan: Plan,
}

impl Encoder {
    pub fn new(schema: &AvroSchema) -> Self {
        Self { plan: Plan::new(schema) }
    }

    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        whole_or_nothing(out, |out| self.write(self.plan.root, value, out))
    }

    /// Writes a root record from its fields' values, in the schema's order.
    pub fn encode_fields<'v>(
        &self,
        values: impl Iterator<Item = &'v Value>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        whole_or_nothing(out, |out| {
            let root = &self.plan.slots[self.plan.root];
            let Step::Record(members) = &root.step else { return Err(fault("the schema is not a record")) };
            out.extend(root.null.map(other_branch));
            self.record(members, values, out)
        })
    }

    #[inline(always)]
    fn record<'v>(
        &self,
        members: &[Member],
        mut values: impl Iterator<Item = &'v Value>,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        for (index, member) in members.iter().enumerate() {
            let Some(value) = values.next() else { return exact::field_count(index, members.len()) };
            self.write(member.node, value, out).map_err(|fault| fault.in_field(&member.original_name))?;
        }
        exact::field_count(members.len() + values.count(), members.len())
    }

    /// The commonest types are written here, inside the loop over a record's fields.
    #[inline(always)]
    fn write(&self, node: NodeId, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
        let slot = &self.plan.slots[node];
        if let Some(null) = slot.null {
            if let Value::Null = value {
                out.push(null << 1);
                return Ok(());
            }
            out.push(other_branch(null));
        }
        match (value, &slot.step) {
            (Value::Text(text), Step::String) => write_bytes(text.as_bytes(), out),
            (Value::Int(number), Step::Long) => write_long(*number, out),
            (Value::Int(number), Step::Int { bits }) => write_long(exact::integer(*number, *bits)?, out),
            (Value::Bool(flag), Step::Boolean) => out.push(u8::from(*flag)),
            (_, step) => return self.write_other(step, value, out),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_other(&self, step: &Step, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
        match (step, value) {
            (Step::Record(members), Value::Record(values)) => self.record(members, values.iter(), out)?,
            (Step::Timestamp { .. }, Value::Int(units)) => write_long(exact::finite_time(*units)?, out),
            // BSON has no infinite dates, so its first and last are counts like any other.
            (Step::Timestamp { unit: TimeUnit::Millis, .. }, Value::Bson(date))
                if let Some(millis) = date.as_millis() =>
            {
                write_long(millis, out);
            }
            (Step::Date, Value::Int(days)) => write_long(exact::integer(exact::finite_time(*days)?, 32)?, out),
            (Step::Time(unit), Value::Int(units)) => write_long(exact::time_of_day(*units, *unit)?, out),
            (Step::Float, _) => out.extend_from_slice(&exact::float(value)?.to_le_bytes()),
            (Step::Double, _) => out.extend_from_slice(&exact::double(value)?.to_le_bytes()),
            (Step::Decimal { precision, scale, size }, _) => {
                exact::decimal(value, *precision, *scale)?.with_be_bytes(|bytes| write_unscaled(bytes, *size, out))?;
            }
            (Step::Bytes { size }, Value::Bytes(bytes)) => write_sized(bytes, *size, out)?,
            (Step::Uuid { binary }, Value::Text(text)) => write_uuid(text, *binary, out)?,
            (Step::Enum(symbols), Value::Text(text)) => {
                let position = symbols.positions.get(text).ok_or_else(|| {
                    fault(format_args!(
                        "the enum has no symbol `{}`; add it to the schema, or use a string",
                        clip(text)
                    ))
                })?;
                write_long(*position, out);
            }
            (Step::Array(item), Value::Array(items)) => write_block(items.iter(), out, |index, value, out| {
                self.write(*item, value, out).map_err(|fault| fault.in_item(index))
            })?,
            (Step::Map(inner), Value::Map(entries)) => write_block(entries.iter(), out, |index, (key, value), out| {
                let key = key.as_str().ok_or_else(|| mismatch(key, "string key").in_item(index))?;
                write_bytes(key.as_bytes(), out);
                self.write(*inner, value, out).map_err(|fault| fault.in_field(key))
            })?,
            (Step::Entries { key, value }, Value::Map(entries)) => {
                write_block(entries.iter(), out, |index, entry, out| {
                    let mut halves = [(*key, &entry.0), (*value, &entry.1)].into_iter();
                    halves
                        .try_for_each(|(node, half)| self.write(node, half, out))
                        .map_err(|fault| fault.in_item(index))
                })?
            }
            (Step::Union { null: Some(null), .. }, Value::Null) => write_long(*null as i64, out),
            (Step::Union { null, others }, Value::Record(fields)) => self.union(*null, others, fields, out)?,
            (Step::Null, Value::Null) => {}
            (Step::Record(members), Value::Decimal(_) | Value::Double(_)) if is_variable_decimal(members) => {
                self.write_other(step, &connect::variable_decimal(&*exact::any_decimal(value)?), out)?;
            }
            _ => return Err(mismatch(value, step.description())),
        }
        Ok(())
    }

    fn union(&self, null: Option<usize>, others: &[NodeId], fields: &[Value], out: &mut Vec<u8>) -> Result<(), Fault> {
        exact::field_count(fields.len(), others.len())?;
        let mut set = fields.iter().enumerate().filter(|(_, value)| !matches!(value, Value::Null));
        match (set.next(), set.next(), null) {
            (Some((field, value)), None, _) => {
                write_long((field + usize::from(null.is_some_and(|null| null <= field))) as i64, out);
                self.write(others[field], value, out)
            }
            (None, _, Some(null)) => {
                write_long(null as i64, out);
                Ok(())
            }
            _ => Err(fault("a union needs a value in exactly one of its branches")),
        }
    }
}

/// The encoded position of the branch that is not null.
#[inline(always)]
fn other_branch(null: u8) -> u8 {
    (1 - null) << 1
}

fn is_variable_decimal(members: &[Member]) -> bool {
    members.iter().map(|member| &*member.name).eq(["scale", "value"])
}

fn write_sized(bytes: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Result<(), Fault> {
    match size {
        None => write_bytes(bytes, out),
        Some(size) if size == bytes.len() => out.extend_from_slice(bytes),
        Some(size) => return Err(fault(format_args!("{} bytes do not fit a fixed of size {size}", bytes.len()))),
    }
    Ok(())
}

fn write_unscaled(bytes: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Result<(), Fault> {
    let padding = size.map_or(0, |size| size.saturating_sub(bytes.len()));
    out.extend(std::iter::repeat_n(if bytes[0] < 0x80 { 0 } else { 0xff }, padding));
    write_sized(bytes, size.map(|size| size - padding), out)
}

fn write_uuid(text: &str, binary: bool, out: &mut Vec<u8>) -> Result<(), Fault> {
    match uuid::Uuid::try_parse(text) {
        Ok(uuid) if text.len() == uuid::fmt::Hyphenated::LENGTH => {
            if binary {
                write_sized(uuid.as_bytes(), Some(16), out)
            } else {
                write_sized(text.as_bytes(), None, out)
            }
        }
        _ => Err(fault(format_args!("`{}` is not a UUID with hyphens; use a plain string", clip(text)))),
    }
}
