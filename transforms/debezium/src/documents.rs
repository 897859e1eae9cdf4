//! Reads the JSON in MongoDB's change events into values that [`crate::inference`] can type.

use lockgate_connector::{Error, Result};
use lockgate_debezium::names::Adjustment;
use lockgate_schemas::bson::{ElementType, JsonMode, JsonStyle, read_option_json};
use lockgate_schemas::{Bson, Located, Value, ValueError, utf8};

use crate::inference::{Rules, Scalar};

pub type Entries = Vec<(Value, Value)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrays {
    AsArrays,
    /// With the fields `_0`, `_1` and so on.
    AsDocuments,
}

pub fn rules(arrays: Arrays, field_names: Adjustment) -> Rules {
    let names_empty_structs = arrays == Arrays::AsDocuments;
    Rules { nulls: Some(Scalar::Text), keeps_empty_arrays: true, names_empty_structs, field_names }
}

pub fn refusal(error: ValueError) -> Error {
    Error::Record(error.to_string())
}

pub fn parse(json: &Value, what: &str) -> Result<Bson> {
    let text = json.as_str().ok_or_else(|| Error::Record(format!("`{what}` is not JSON text, as MongoDB's is")))?;
    read_option_json(text).map_err(|error| refusal(error.in_field(what)))
}

pub fn entries(document: &Bson, arrays: Arrays) -> Result<Entries, ValueError> {
    let is_array = document.kind() == ElementType::Array;
    let entry = |element: Result<(&str, Bson), ValueError>| {
        let (name, inner) = element?;
        let own = if is_array { Value::text(format!("_{name}")) } else { Value::text(name) };
        Ok((own, value(&inner, arrays).map_err(|error| error.in_field(name))?))
    };
    document.elements()?.map(entry).collect()
}

pub fn value(bson: &Bson, arrays: Arrays) -> Result<Value, ValueError> {
    let bytes = bson.bytes();
    let value = match bson.kind() {
        ElementType::Array if arrays == Arrays::AsArrays => {
            Some(Value::Array(bson.elements()?.map(|item| value(&item?.1, arrays)).collect::<Result<_, _>>()?))
        }
        ElementType::Array | ElementType::EmbeddedDocument => Some(Value::Map(entries(bson, arrays)?)),
        ElementType::Null | ElementType::Undefined => Some(Value::Null),
        ElementType::Boolean => bson.as_bool().map(Value::Bool),
        ElementType::Int32 => bson.as_i64().map(Value::Int),
        ElementType::Int64 | ElementType::DateTime => Some(Value::Bson(bson.clone())),
        ElementType::Double => bson.as_f64().map(Value::Double),
        ElementType::Binary => bson.binary().map(|(_, data)| Value::Bytes(data)),
        // Between its length and its zero.
        ElementType::String | ElementType::JavaScriptCode | ElementType::Symbol => {
            utf8::shared(bytes.slice(4..bytes.len() - 1)).ok().map(Value::Text)
        }
        // Its seconds come after its increment.
        ElementType::Timestamp => bytes.last_chunk().map(|seconds| {
            let millis = i64::from(u32::from_le_bytes(*seconds)) * 1000;
            Value::Bson(Bson::new(ElementType::DateTime, millis.to_le_bytes().to_vec().into()))
        }),
        ElementType::RegularExpression => {
            let parts = bytes.split(|byte| *byte == 0).take(2);
            Some(Value::Record(parts.map(|part| Value::text(&*String::from_utf8_lossy(part))).collect()))
        }
        ElementType::ObjectId | ElementType::Decimal128 => {
            Some(Value::text(json(bson, JsonMode::Simplified)?.trim_matches('"')))
        }
        _ => Some(Value::text(json(bson, JsonMode::Canonical)?)),
    };
    value.ok_or_else(|| ValueError::new("malformed BSON"))
}

pub fn json(bson: &Bson, mode: JsonMode) -> Result<String, ValueError> {
    let mut text = Vec::new();
    bson.write_json(JsonStyle { mode, compact: true }, &mut text)?;
    String::from_utf8(text).map_err(|_| ValueError::new("malformed BSON"))
}
