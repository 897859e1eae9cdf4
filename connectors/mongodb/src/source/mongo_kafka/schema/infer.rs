//! `output.schema.infer.value`: the schema that one document implies, by the original's rules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lockgate_schemas::avro::adjust_full_name;
use lockgate_schemas::bson::{ElementType, MAX_DEPTH, fields};
use lockgate_schemas::{Bson, Decimal, Field, Located, Schema, TimeUnit, Type, Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

const ROOT_NAME: &str = "default";
/// Avro's own. A record is named by its path, so long names would otherwise multiply.
const MAX_NAME_BYTES: usize = 1024;
/// Of one outline, and of all that are kept for a collection: about 10,000 fields.
const MAX_OUTLINE_BYTES: usize = 128 << 10;

/// Gives documents of one shape the same `Arc<Schema>`.
pub struct Inference {
    known: HashMap<Vec<u8>, Arc<Schema>>,
    known_bytes: usize,
    outline: Vec<u8>,
    last: Arc<Schema>,
}

impl Default for Inference {
    fn default() -> Self {
        let last = Arc::new(Schema::new(Type::Struct(Vec::new())));
        Self { known: HashMap::new(), known_bytes: 0, outline: Vec::new(), last }
    }
}

impl Inference {
    pub fn infer(&mut self, document: &Bson) -> Result<Arc<Schema>> {
        let mut shape = Shape::Unknown;
        shape.take_in(document.kind(), document.bytes(), 0)?;
        self.outline.clear();
        shape.outline(&mut self.outline);
        if self.outline.len() > MAX_OUTLINE_BYTES {
            self.outline = Vec::new();
            return Err(too_large(format_args!("its fields' names come to over {MAX_OUTLINE_BYTES} bytes")));
        }
        if !self.known.contains_key(&self.outline) {
            let schema = Schema { optional: false, ..shape.schema(ROOT_NAME, &mut HashMap::new())? };
            self.known_bytes += self.outline.len();
            if self.known_bytes > MAX_OUTLINE_BYTES {
                self.known.clear();
                self.known_bytes = self.outline.len();
            }
            self.known.insert(self.outline.clone(), Arc::new(schema));
        }
        self.last = self.known[&self.outline].clone();
        Ok(self.last.clone())
    }

    /// What [`Self::infer`] gave last.
    pub fn last(&self) -> &Schema {
        &self.last
    }
}

fn too_large(cause: std::fmt::Arguments) -> ValueError {
    ValueError::new(format!("no schema is inferred, as {cause}; declare output.schema.value, or use json or bson"))
}

/// What the values at one place have in common.
#[derive(PartialEq)]
enum Shape<'a> {
    /// Only nulls so far.
    Unknown,
    /// Also whatever has no type of its own, and values of several types.
    Text,
    Bool,
    Int32,
    Int64,
    Double,
    Decimal(i32),
    Timestamp,
    Bytes,
    Array(Box<Self>),
    Record(BTreeMap<&'a str, Self>),
}

impl<'a> Shape<'a> {
    fn of(kind: ElementType, bytes: &[u8]) -> Self {
        match kind {
            ElementType::Null => Self::Unknown,
            ElementType::Boolean => Self::Bool,
            ElementType::Int32 => Self::Int32,
            ElementType::Int64 => Self::Int64,
            ElementType::Double => Self::Double,
            ElementType::DateTime | ElementType::Timestamp => Self::Timestamp,
            ElementType::Binary => Self::Bytes,
            ElementType::Array => Self::Array(Box::new(Self::Unknown)),
            ElementType::EmbeddedDocument => Self::Record(BTreeMap::new()),
            ElementType::Decimal128 => match Bson::new(kind, bytes.to_vec().into()).as_decimal() {
                Some(Value::Decimal(number)) if number.scale().unsigned_abs() <= Decimal::MAX_DECLARED_SCALE => {
                    Self::Decimal(number.scale())
                }
                _ => Self::Text,
            },
            _ => Self::Text,
        }
    }

    fn take_in(&mut self, kind: ElementType, bytes: &'a [u8], depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(too_large(format_args!("it nests over {MAX_DEPTH} levels deep")));
        }
        if *self == Self::Unknown {
            *self = Self::of(kind, bytes);
        }
        match (&mut *self, kind) {
            (_, ElementType::Null) => {}
            (Self::Array(item), ElementType::Array) => {
                for field in fields(bytes) {
                    let (_, kind, bytes) = field?;
                    item.take_in(kind, bytes, depth + 1)?;
                }
            }
            (Self::Record(members), ElementType::EmbeddedDocument) => {
                for field in fields(bytes) {
                    let (name, kind, bytes) = field?;
                    members.entry(name).or_insert(Self::Unknown).take_in(kind, bytes, depth + 1)?;
                }
            }
            (known, _) if *known == Self::of(kind, bytes) => {}
            _ => *self = Self::Text,
        }
        Ok(())
    }

    /// Appends bytes that are equal only for equal schemas.
    fn outline(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::Unknown | Self::Text => b's',
            Self::Bool => b'b',
            Self::Int32 => b'i',
            Self::Int64 => b'l',
            Self::Double => b'd',
            Self::Decimal(_) => b'n',
            Self::Timestamp => b't',
            Self::Bytes => b'y',
            Self::Array(_) => b'a',
            Self::Record(_) => b'r',
        });
        match self {
            Self::Decimal(scale) => out.extend(scale.to_le_bytes()),
            Self::Array(item) => item.outline(out),
            Self::Record(members) => {
                out.extend((members.len() as u32).to_le_bytes());
                for (name, member) in members {
                    out.extend(name.bytes().chain([0]));
                    member.outline(out);
                }
            }
            _ => {}
        }
    }

    /// `names` counts the records so far, by their names in Avro.
    fn schema(&self, path: &str, names: &mut HashMap<String, usize>) -> Result<Schema> {
        if path.len() > MAX_NAME_BYTES {
            return Err(too_large(format_args!("this path is over {MAX_NAME_BYTES} bytes long")));
        }
        let ty = match self {
            Self::Unknown | Self::Text => Type::String,
            Self::Bool => Type::Bool,
            Self::Int32 => Type::Int32,
            Self::Int64 => Type::Int64,
            Self::Double => Type::Float64,
            Self::Decimal(scale) => Type::Decimal { precision: None, scale: Some(*scale) },
            Self::Timestamp => Type::Timestamp { unit: TimeUnit::Millis, utc: true },
            Self::Bytes => Type::Bytes,
            Self::Array(item) => {
                return Ok(Schema::new(Type::Array(Box::new(item.schema(path, names)?))).named(path).optional());
            }
            Self::Record(members) => return record(members, path, names),
        };
        Ok(Schema::new(ty).optional())
    }
}

fn record(members: &BTreeMap<&str, Shape<'_>>, path: &str, names: &mut HashMap<String, usize>) -> Result<Schema> {
    // The paths `a.b` and `a_b` are spelled alike, and Avro takes no two records of one name.
    let mut name = path.to_owned();
    loop {
        let uses = names.entry(adjust_full_name(&name)).or_default();
        *uses += 1;
        if *uses == 1 {
            break;
        }
        name = format!("{name}_{uses}");
    }
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by(|(one, _), (other, _)| {
        (**one != "_id").cmp(&(**other != "_id")).then_with(|| one.encode_utf16().cmp(other.encode_utf16()))
    });
    let fields = members.into_iter().map(|(member, shape)| {
        // The original calls every `_id` just that. Only one record can have the name.
        let is_bare = path == ROOT_NAME || (*member == "_id" && !names.contains_key("_id"));
        let path = if is_bare { (*member).to_owned() } else { format!("{path}_{member}") };
        Ok(Field::new(*member, shape.schema(&path, names).map_err(|error| error.in_field(member))?))
    });
    Ok(Schema::new(Type::Struct(fields.collect::<Result<_>>()?)).named(name).optional())
}
