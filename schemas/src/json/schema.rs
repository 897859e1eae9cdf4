//! A schema as `JsonConverter` writes it beside each payload.

use std::collections::HashSet;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use super::encode::{Options, Slot};
use super::jackson;
use super::read_typed::Reader;
use crate::connect::{self, Label};
use crate::error::{Located, clip, clip_to};
use crate::{Field, Schema, SchemaError, TimeUnit, Type, Value};

/// What stands before and after the schema in a message without spaces.
pub(super) const BEFORE: &str = "{\"schema\":";
pub(super) const AFTER: &str = ",\"payload\":";

/// In the order in which Kafka writes the keys.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a schema, as in {\"type\": \"string\"}")]
struct Written {
    #[serde(rename = "type")]
    ty: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Written>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<Box<Written>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Box<Written>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<Written>>,
    #[serde(default)]
    optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    doc: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Map<String, Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

pub(super) fn type_name(ty: &Type) -> &'static str {
    match ty {
        Type::Bool => "boolean",
        Type::Int8 => "int8",
        Type::Int16 => "int16",
        Type::Int32 | Type::Date | Type::Time(TimeUnit::Millis) => "int32",
        Type::Int64 | Type::Time(_) | Type::Timestamp { .. } => "int64",
        Type::Float32 => "float",
        Type::Float64 => "double",
        Type::String | Type::Uuid | Type::Json | Type::Enum(_) => "string",
        Type::Bytes | Type::Decimal { scale: Some(_), .. } => "bytes",
        Type::Array(_) => "array",
        Type::Map { .. } => "map",
        Type::Struct(_) | Type::Decimal { scale: None, .. } => "struct",
    }
}

/// Fails if [`read`] would, so that no message is written that cannot be read.
pub(super) fn write(schema: &Schema, options: Options) -> Result<String, SchemaError> {
    let mut json = Vec::new();
    jackson::token(&Written::new(schema, options), &mut json);
    let json = String::from_utf8(json).expect("serde_json writes UTF-8");
    read(&json).map(|_| json)
}

pub(super) fn read(text: &str) -> Result<Schema, SchemaError> {
    let written: Written =
        serde_json::from_str(text).map_err(|error| SchemaError::new(clip_to(&error.to_string(), 200)))?;
    written.into_schema()
}

impl Written {
    fn new(schema: &Schema, options: Options) -> Self {
        let inner = |schema| Some(Box::new(Self::new(schema, options)));
        let members = |fields: &[Field]| {
            let member = |field: &Field| Self { field: Some(field.name.clone()), ..Self::new(&field.schema, options) };
            Some(fields.iter().map(member).collect())
        };
        let (items, keys, values, fields) = match &schema.ty {
            Type::Array(item) => (inner(item), None, None, None),
            Type::Map { key, value } => (None, inner(key), inner(value), None),
            Type::Struct(fields) => (None, None, None, members(fields)),
            Type::Decimal { scale: None, .. } => (None, None, None, members(&connect::variable_decimal_fields())),
            _ => (None, None, None, None),
        };
        let label = Label::of(schema);
        Self {
            ty: type_name(&schema.ty).into(),
            items,
            keys,
            values,
            fields,
            optional: schema.optional,
            name: label.name.map(str::to_owned),
            version: label.version,
            doc: schema.doc.clone(),
            parameters: Some(label.parameters).filter(|parameters| !parameters.is_empty()),
            default: default_json(schema, options),
            field: None,
        }
    }

    fn into_schema(self) -> Result<Schema, SchemaError> {
        let missing = |key| SchemaError::new(format!("this {} needs `{key}`", self.ty));
        let inner = |written: Option<Box<Self>>, key| {
            written.ok_or_else(|| missing(key))?.into_schema().map(Box::new).map_err(|error| error.in_item(""))
        };
        let parameters = self.parameters.unwrap_or_default();
        let ty = match (self.ty.as_str(), self.name.as_deref()) {
            ("bytes", Some(connect::DECIMAL)) => {
                let [scale, precision] =
                    [connect::SCALE, connect::PRECISION].map(|name| parameters.get(name)?.as_str());
                let (precision, scale) = connect::decimal_parameters(scale, precision).ok_or_else(|| {
                    SchemaError::new(
                        "a decimal needs a scale from -1000 to 1000, as in \"parameters\": {\"scale\": \"2\"}",
                    )
                })?;
                Type::Decimal { precision, scale: Some(scale) }
            }
            ("int32", Some(connect::DATE)) => Type::Date,
            ("int32", Some(connect::TIME)) => Type::Time(TimeUnit::Millis),
            ("int64", Some(connect::TIMESTAMP)) => Type::Timestamp { unit: TimeUnit::Millis, utc: true },
            ("array", _) => Type::Array(inner(self.items, "items")?),
            ("map", _) => Type::Map { key: inner(self.keys, "keys")?, value: inner(self.values, "values")? },
            ("struct", _) => Type::Struct(into_fields(self.fields.ok_or_else(|| missing("fields"))?)?),
            (name, _) => primitive(name)?,
        };
        let parameter =
            |(name, value): (String, Json)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let parameters = parameters.into_iter().map(parameter).collect();
        let Self { optional, name, version, doc, default, .. } = self;
        let mut schema = Schema { ty, optional, name, version, doc, parameters, default: None };
        if let Some(default) = default {
            let text = ByteString::from(default.get());
            let value = Reader::new(&schema).read(&text, &text);
            schema.default = Some(value.map_err(|fault| SchemaError::new(format!("its default is invalid: {fault}")))?);
        }
        Ok(schema)
    }
}

/// A default that the format cannot hold is left out.
fn default_json(schema: &Schema, options: Options) -> Option<Box<RawValue>> {
    let default = schema.default.as_ref().filter(|default| !matches!(default, Value::Null))?;
    let mut json = Vec::new();
    Slot::new(schema, options).write(default, &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn primitive(name: &str) -> Result<Type, SchemaError> {
    use Type::{Bool, Bytes, Float32, Float64, Int8, Int16, Int32, Int64, String};
    let primitives = [Bool, Int8, Int16, Int32, Int64, Float32, Float64, String, Bytes];
    primitives.iter().find(|ty| type_name(ty) == name).cloned().ok_or_else(|| {
        let known = primitives.each_ref().map(type_name).join(", ");
        SchemaError::new(format!("unknown type `{}`; use {known}, array, map or struct", clip(name)))
    })
}

fn into_fields(members: Vec<Written>) -> Result<Vec<Field>, SchemaError> {
    let mut seen = HashSet::new();
    let field = |mut member: Written| {
        let name = member.field.take().ok_or_else(|| SchemaError::new("each of `fields` needs its name in `field`"))?;
        if !seen.insert(name.clone()) {
            return Err(SchemaError::new(format!("two fields are called `{}`; rename one", clip(&name))));
        }
        let schema = member.into_schema().map_err(|error| error.in_field(&name))?;
        Ok(Field { name, schema })
    };
    members.into_iter().map(field).collect()
}
