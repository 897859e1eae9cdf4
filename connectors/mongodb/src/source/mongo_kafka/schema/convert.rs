//! Fills a schema from a document. It takes the types that the original takes, but a value
//! arrives exactly or not at all.

use lockgate_schemas::bson::{ElementType, JsonStyle, type_name};
use lockgate_schemas::{Bson, ByteString, Decimal, Field, Located, Schema, Type, Value, ValueError, utf8};

type Result<T> = std::result::Result<T, ValueError>;

#[derive(Clone, Copy)]
pub struct Conversion {
    /// For what fills a string without being one.
    pub style: JsonStyle,
    /// A field `a.b` that the document lacks is looked for as `b` inside `a`.
    pub dotted_paths: bool,
}

impl Conversion {
    pub fn value(self, schema: &Schema, value: &Bson) -> Result<Value> {
        let converted = match (&schema.ty, value.kind()) {
            (_, ElementType::Null) if schema.optional => Some(Value::Null),
            (_, ElementType::Null) => return Err(ValueError::new("null in a required field; make it optional")),
            (Type::String, _) => Some(Value::Text(self.text(value)?)),
            (Type::Bool, _) => value.as_bool().map(Value::Bool),
            (Type::Int32, _) => whole(value).filter(|number| i32::try_from(*number).is_ok()).map(Value::Int),
            (Type::Int64, _) => whole(value).map(Value::Int),
            (Type::Timestamp { .. }, _) => whole(value).map(|millis| match millis {
                // BSON has no infinite dates, which is what these would mean as integers.
                Value::TIME_INFINITY | Value::TIME_NEGATIVE_INFINITY => Value::Bson(value.clone()),
                _ => Value::Int(millis),
            }),
            (Type::Float64, _) => double(value).map(Value::Double),
            (Type::Float32, _) => {
                let fits = |number: &f64| f64::from(*number as f32) == *number || number.is_nan();
                double(value).filter(fits).map(|number| Value::Float(number as f32))
            }
            (Type::Decimal { .. }, _) => value.as_decimal(),
            (Type::Bytes, ElementType::EmbeddedDocument) => Some(Value::Bytes(value.bytes().clone())),
            (Type::Bytes, ElementType::String) => Some(Value::Bytes(self.text(value)?.into_bytes())),
            (Type::Bytes, _) => value.binary().map(|(_, bytes)| Value::Bytes(bytes)),
            (Type::Array(item), ElementType::Array) => Some(self.array(item, value)?),
            (Type::Map { value: entry, .. }, ElementType::EmbeddedDocument) => Some(self.map(entry, value)?),
            (Type::Struct(fields), ElementType::EmbeddedDocument) => Some(self.record(fields, value)?),
            _ => None,
        };
        converted.ok_or_else(|| misfit(&schema.ty, value))
    }

    fn text(self, value: &Bson) -> Result<ByteString> {
        let malformed = |_| ValueError::new("malformed BSON: text that is not UTF-8");
        if let (ElementType::String, Some(text)) = (value.kind(), value.as_str()) {
            return utf8::shared(value.bytes().slice_ref(text.as_bytes())).map_err(malformed);
        }
        let mut json = Vec::with_capacity(value.bytes().len() * 2);
        value.write_json(self.style, &mut json)?;
        // What the style writes as a JSON string, such as a simplified ObjectId, goes without its quotes.
        match json.starts_with(b"\"").then(|| serde_json::from_slice::<String>(&json)) {
            Some(Ok(text)) => Ok(text.into()),
            _ => utf8::shared(bytes::Bytes::from(json)).map_err(malformed),
        }
    }

    fn array(self, item: &Schema, array: &Bson) -> Result<Value> {
        let items = array.elements()?.enumerate();
        let items = items.map(|(index, element)| self.value(item, &element?.1).map_err(|error| error.in_item(index)));
        items.collect::<Result<_>>().map(Value::Array)
    }

    fn map(self, entry: &Schema, document: &Bson) -> Result<Value> {
        let entries = document.elements()?.map(|element| {
            let (name, value) = element?;
            Ok((Value::text(name), self.value(entry, &value).map_err(|error| error.in_field(name))?))
        });
        entries.collect::<Result<_>>().map(Value::Map)
    }

    fn record(self, fields: &[Field], document: &Bson) -> Result<Value> {
        let mut present = document.elements()?.collect::<Result<Vec<_>>>()?;
        present.sort_by_key(|(name, _)| *name);
        let fill = |Field { name, schema }: &Field| {
            let place = present.partition_point(|(other, _)| *other < name.as_str());
            let mut found = present[place..].iter().take_while(|(other, _)| other == name);
            match (found.next(), found.next()) {
                (Some((_, value)), None) => return self.value(schema, value),
                (Some(_), _) => return Err(ValueError::new("it is there twice; remove one, or use json or bson")),
                (None, _) => {}
            }
            let nested = if self.dotted_paths { within(document, name)? } else { None };
            match (nested, &schema.default) {
                (Some(value), _) => self.value(schema, &value),
                (None, Some(default)) => Ok(default.clone()),
                (None, None) if schema.optional => Ok(Value::Null),
                (None, None) => Err(ValueError::new("it is missing; make the field optional, or give it a default")),
            }
        };
        let values = fields.iter().map(|field| fill(field).map_err(|error| error.in_field(&field.name)));
        values.collect::<Result<_>>().map(Value::Record)
    }
}

/// Follows `path` into the documents inside `document`. At each level a name with dots comes first.
fn within(document: &Bson, mut path: &str) -> Result<Option<Bson>> {
    let mut document = document.clone();
    while let Some((first, rest)) = path.split_once('.') {
        let Some(inner) = document.get(first)?.filter(|inner| inner.kind() == ElementType::EmbeddedDocument) else {
            break;
        };
        if let Some(found) = inner.get(rest)? {
            return Ok(Some(found));
        }
        (document, path) = (inner, rest);
    }
    Ok(None)
}

/// A date is its milliseconds, and so are a timestamp's seconds.
fn whole(value: &Bson) -> Option<i64> {
    match value.kind() {
        ElementType::DateTime => value.as_millis(),
        ElementType::Timestamp => {
            value.bytes().last_chunk().map(|seconds| i64::from(u32::from_le_bytes(*seconds)) * 1000)
        }
        ElementType::Double => {
            value.as_f64().filter(|number| number.fract() == 0.0).and_then(|n| (n as i128).try_into().ok())
        }
        ElementType::Decimal128 => match value.as_decimal()? {
            Value::Decimal(number) => number.rescale(0)?.to_string().parse().ok(),
            _ => None,
        },
        _ => value.as_i64(),
    }
}

fn double(value: &Bson) -> Option<f64> {
    match value.kind() {
        ElementType::Double => value.as_f64(),
        ElementType::Decimal128 => match value.as_decimal()? {
            Value::Decimal(number) => {
                let nearest: f64 = number.to_string().parse().ok()?;
                (Decimal::parse(&nearest.to_string())?.normalized() == number.normalized()).then_some(nearest)
            }
            Value::Double(number) => Some(number),
            _ => None,
        },
        _ => whole(value).filter(|number| *number as f64 as i128 == i128::from(*number)).map(|number| number as f64),
    }
}

#[cold]
fn misfit(ty: &Type, value: &Bson) -> ValueError {
    let expected = match ty {
        Type::Bool => "a boolean",
        Type::Int32 => "an int",
        Type::Int64 => "a long",
        Type::Float32 => "a float",
        Type::Float64 => "a double",
        Type::Bytes => "bytes",
        Type::Array(_) => "an array",
        Type::Map { .. } => "a map",
        Type::Struct(_) => "a record",
        _ => "its type",
    };
    ValueError::new(format!(
        "this {} does not fit {expected} exactly; change the field's type (a string takes any value)",
        type_name(value.kind())
    ))
}
