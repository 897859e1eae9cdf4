use bytes::Bytes;

use super::binary::Input;
use super::plan::{Fillers, Plan, Step};
use super::{AvroSchema, NodeId, plain};
use crate::error::{Fault, Located, fault, whole_or_nothing};
use crate::{TimeUnit, Value, ValueError, exact, utf8};

/// Reads Avro's binary encoding into values of the schema's [`AvroSchema::to_connect`].
#[derive(Debug, Clone)]
pub struct Decoder {
    plan: Plan,
}

impl Decoder {
    /// How deep records, arrays, maps and unions may nest in a value of a recursive schema.
    pub const MAX_DEPTH: usize = 256;
    /// Nulls and empty records take no bytes, so a message may hold only this many values, and
    /// [`Self::VALUES_PER_BYTE`] more for each of its bytes.
    pub const FREE_VALUES: u64 = 250_000;
    pub const VALUES_PER_BYTE: u64 = 16;

    pub fn new(schema: &AvroSchema) -> Self {
        Self { plan: Plan::new(schema) }
    }

    pub(super) fn filling(schema: &AvroSchema, fillers: Fillers) -> Self {
        Self { plan: Plan::filling(schema, fillers) }
    }

    /// Reads one value that fills `bytes`. Its text and bytes share that buffer.
    pub fn decode(&self, bytes: &Bytes) -> Result<Value, ValueError> {
        self.decode_node(self.plan.root, bytes).map_err(|fault| *fault)
    }

    /// Appends the value as [`crate::json::write_plain`] would, with Avro's names for fields.
    pub fn to_plain_json(&self, bytes: &Bytes, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let value = self.decode(bytes)?;
        whole_or_nothing(out, |out| plain::write(&self.plan, &value, out))
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(super) fn decode_node(&self, node: NodeId, bytes: &Bytes) -> Result<Value, Fault> {
        let values_left = Self::FREE_VALUES + Self::VALUES_PER_BYTE * bytes.len() as u64;
        let mut reader = Reader { plan: &self.plan, input: Input::new(bytes), values_left, depth: 0 };
        let value = reader.read(node)?;
        match reader.input.remaining() {
            0 => Ok(value),
            extra => Err(fault(format_args!("{extra} bytes follow the value; it was not written with this schema"))),
        }
    }
}

struct Reader<'a> {
    plan: &'a Plan,
    input: Input<'a>,
    values_left: u64,
    depth: usize,
}

impl Reader<'_> {
    #[inline]
    fn read(&mut self, node: NodeId) -> Result<Value, Fault> {
        let slot = &self.plan.slots[node];
        if let Some(null) = slot.null
            && self.input.index(2, "union branch")? == usize::from(null)
        {
            return Ok(Value::Null);
        }
        match &slot.step {
            Step::Array(_) | Step::Map(_) | Step::Entries { .. } | Step::Record(_) | Step::Union { .. } => {
                self.nested(&slot.step)
            }
            scalar => read_scalar(scalar, &mut self.input),
        }
    }

    #[inline(never)]
    fn nested(&mut self, step: &Step) -> Result<Value, Fault> {
        self.depth += 1;
        if self.depth > Decoder::MAX_DEPTH {
            return Err(fault(format_args!("the value nests more than {} levels deep", Decoder::MAX_DEPTH)));
        }
        let value = match step {
            Step::Record(members) => {
                let mut values = Vec::with_capacity(self.spend(members.len() as u64)?);
                for member in members.iter() {
                    values.push(match &member.filler {
                        None => self.read(member.node).map_err(|fault| fault.in_field(&member.original_name))?,
                        Some(filler) => self.spend(filler.inner_values).map(|_| filler.value.clone())?,
                    });
                }
                Value::Record(values)
            }
            Step::Array(item) => Value::Array(self.blocks(|reader| reader.read(*item))?),
            Step::Map(value) => {
                Value::Map(self.blocks(|reader| Ok((read_text(&mut reader.input)?, reader.read(*value)?)))?)
            }
            Step::Entries { key, value } => {
                Value::Map(self.blocks(|reader| Ok((reader.read(*key)?, reader.read(*value)?)))?)
            }
            Step::Union { null, others } => self.union(*null, others)?,
            scalar => read_scalar(scalar, &mut self.input)?,
        };
        self.depth -= 1;
        Ok(value)
    }

    fn union(&mut self, null: Option<usize>, others: &[NodeId]) -> Result<Value, Fault> {
        let index = self.input.index(others.len() + usize::from(null.is_some()), "union branch")?;
        if Some(index) == null {
            return Ok(Value::Null);
        }
        let field = index - usize::from(null.is_some_and(|null| null < index));
        let mut fields = vec![Value::Null; self.spend(others.len() as u64)?];
        fields[field] = self.read(others[field])?;
        Ok(Value::Record(fields))
    }

    fn blocks<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let mut items = Vec::new();
        loop {
            let count = self.input.block()?;
            if count == 0 {
                return Ok(items);
            }
            items.reserve(self.spend(count)?.min(self.input.remaining()));
            for _ in 0..count {
                items.push(read(self).map_err(|fault| fault.in_item(items.len()))?);
            }
        }
    }

    fn spend(&mut self, values: u64) -> Result<usize, Fault> {
        self.values_left = self.values_left.checked_sub(values).ok_or_else(|| {
            fault("the data claims far more values than it has bytes; it is damaged, or not written with this schema")
        })?;
        Ok(values as usize)
    }
}

#[inline]
fn read_scalar(step: &Step, input: &mut Input<'_>) -> Result<Value, Fault> {
    Ok(match step {
        Step::Boolean => match input.array()? {
            [byte @ (0 | 1)] => Value::Bool(byte == 1),
            [byte] => {
                return Err(fault(format_args!("{byte} is no boolean; the data was not written with this schema")));
            }
        },
        Step::Int { bits } => Value::Int(exact::integer(input.long()?, *bits)?),
        Step::Date | Step::Time(TimeUnit::Millis) => Value::Int(exact::integer(input.long()?, 32)?),
        Step::Long | Step::Time(_) | Step::Timestamp { .. } => Value::Int(input.long()?),
        Step::Float => Value::Float(f32::from_le_bytes(input.array()?)),
        Step::Double => Value::Double(f64::from_le_bytes(input.array()?)),
        Step::String | Step::Uuid { binary: false } => read_text(input)?,
        Step::Uuid { binary: true } => Value::text(uuid::Uuid::from_bytes(input.array()?).to_string()),
        Step::Bytes { size } => Value::Bytes(input.shared(*size)?),
        Step::Decimal { scale, size, .. } => Value::Decimal(exact::decimal_from_bytes(input.bytes(*size)?, *scale)?),
        Step::Enum(symbols) => Value::Text(symbols.names[input.index(symbols.names.len(), "enum symbol")?].clone()),
        _ => Value::Null,
    })
}

#[inline]
fn read_text(input: &mut Input<'_>) -> Result<Value, Fault> {
    utf8::shared(input.shared(None)?).map(Value::Text).map_err(|_| fault("a string is not valid UTF-8"))
}
