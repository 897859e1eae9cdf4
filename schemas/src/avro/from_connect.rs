//! The Avro schema that Confluent's `AvroConverter` registers for a Connect schema. A registry
//! compares schemas as text, so the attributes keep that converter's order.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::plan::MAP_ENTRY;
use super::to_connect::{DEFAULT_PRECISION, UNNAMED};
use super::{AvroField, AvroSchema, names};
use crate::connect::{self, Label};
use crate::error::{Located, clip};
use crate::json::text::non_finite_name;
use crate::{Field, Schema, SchemaError, TimeUnit, Type, Value, exact};

type Object = Map<String, Json>;

impl AvroSchema {
    /// An [`super::Encoder`] for the result takes values of `schema`. A name that Avro forbids is
    /// adjusted, and [`Self::to_connect`] restores it. A default that Avro cannot hold is left out.
    pub fn from_connect(schema: &Schema) -> Result<Self, SchemaError> {
        Self::from_json(Writer::default().nullable(schema, "")?)
    }
}

#[derive(Default)]
struct Writer {
    /// The records defined so far, by their Avro names.
    records: HashMap<String, Definition>,
    /// For each base name, the Avro names given to unnamed records, by their printed fields.
    unnamed: HashMap<&'static str, HashMap<String, String>>,
}

#[derive(PartialEq)]
struct Definition {
    connect_name: Option<String>,
    /// Printed, since a default of NaN is unequal to itself.
    fields: String,
}

impl Writer {
    fn nullable(&mut self, schema: &Schema, namespace: &str) -> Result<Json, SchemaError> {
        if schema.is_union() {
            let null = schema.optional.then(|| Ok("null".into()));
            let branches = schema.fields().iter().map(|field| self.required(&field.schema, namespace));
            return null.into_iter().chain(branches).collect();
        }
        let required = self.required(schema, namespace)?;
        // Before Avro 1.12 a union's default had to be of its first branch.
        Ok(match (schema.optional, default(schema)) {
            (false, _) => required,
            (true, None) => json!(["null", required]),
            (true, Some(_)) => json!([required, "null"]),
        })
    }

    fn required(&mut self, schema: &Schema, namespace: &str) -> Result<Json, SchemaError> {
        let label = Label::of(schema);
        let mut json = match &schema.ty {
            Type::Struct(fields) => self.record(label.name, UNNAMED, fields, namespace)?,
            Type::Decimal { scale: None, .. } => {
                self.record(label.name, UNNAMED, &connect::variable_decimal_fields(), namespace)?
            }
            Type::Array(item) => {
                json!({"type": "array", "items": self.nullable(item, namespace).map_err(|error| error.in_item(""))?})
            }
            Type::Map { key, value } if is_plain_key(key) => {
                json!({"type": "map", "values": self.nullable(value, namespace).map_err(|error| error.in_item(""))?})
            }
            Type::Map { key, value } => {
                json!({"type": "array", "items": self.entry(label.name, key, value, namespace)?})
            }
            Type::Decimal { precision, scale: Some(scale) } => {
                json!({"type": "bytes", "scale": scale, "precision": precision.unwrap_or(DEFAULT_PRECISION)})
            }
            Type::Bool => json!({"type": "boolean"}),
            Type::Int8 | Type::Int16 | Type::Int32 | Type::Date | Type::Time(TimeUnit::Millis) => {
                json!({"type": "int"})
            }
            Type::Int64 | Type::Time(_) | Type::Timestamp { .. } => json!({"type": "long"}),
            Type::Float32 => json!({"type": "float"}),
            Type::Float64 => json!({"type": "double"}),
            Type::String | Type::Uuid | Type::Json | Type::Enum(_) => json!({"type": "string"}),
            Type::Bytes => json!({"type": "bytes"}),
        };
        if let Json::Object(object) = &mut json {
            annotate(object, schema, label);
            if object.len() == 1 {
                return Ok(json["type"].take());
            }
        }
        Ok(json)
    }

    fn entry(
        &mut self,
        name: Option<&str>,
        key: &Schema,
        value: &Schema,
        namespace: &str,
    ) -> Result<Json, SchemaError> {
        let fields = [Field::new("key", key.clone()), Field::new("value", value.clone())];
        let mut json = self.record(name, MAP_ENTRY, &fields, namespace).map_err(|error| error.in_item(""))?;
        if json.is_object() && (name.is_some() || json["name"] != names::split(MAP_ENTRY).1) {
            json["connect.internal.type"] = "MapEntry".into();
        }
        Ok(json)
    }

    /// A record's definition the first time, and its name after that.
    fn record(
        &mut self,
        name: Option<&str>,
        unnamed: &'static str,
        fields: &[Field],
        enclosing: &str,
    ) -> Result<Json, SchemaError> {
        let definition = Definition { connect_name: name.map(str::to_owned), fields: format!("{fields:?}") };
        let full = name.map_or_else(|| self.numbered(unnamed, &definition.fields), names::adjust_full);
        let (namespace, simple) = names::split(&full);
        if let Some(known) = self.records.get(&full) {
            if *known != definition {
                let [first, second] = [known.connect_name.as_deref(), name].map(|name| clip(name.unwrap_or(&full)));
                return Err(SchemaError::new(format!(
                    "the structs `{first}` and `{second}` differ, but both are `{full}` in Avro; rename one"
                )));
            }
            return Ok(if namespace == enclosing { simple } else { &full }.into());
        }
        self.records.insert(full.clone(), definition);
        let mut json = json!({"type": "record", "name": simple});
        if namespace != enclosing {
            json["namespace"] = namespace.into();
        }
        json["fields"] = self.fields(fields, namespace)?.into();
        Ok(json)
    }

    /// `base` for the first set of fields, then `base2`, `base3` and so on.
    fn numbered(&mut self, base: &'static str, fields: &str) -> String {
        let given = self.unnamed.entry(base).or_default();
        let next = if given.is_empty() { base.to_owned() } else { format!("{base}{}", given.len() + 1) };
        given.entry(fields.to_owned()).or_insert(next).clone()
    }

    fn fields(&mut self, fields: &[Field], namespace: &str) -> Result<Vec<Json>, SchemaError> {
        let mut originals = HashMap::new();
        let convert = |field| {
            let Field { name: original, schema }: &Field = field;
            let name = names::adjust(original);
            if let Some(other) = originals.insert(name.clone(), original) {
                return Err(SchemaError::new(format!(
                    "the fields `{}` and `{}` are both `{}` in Avro, whose names hold only ASCII letters, digits and \
                     `_`; rename one, leave one out, or use the JSON converter",
                    clip(other),
                    clip(original),
                    clip(&name)
                )));
            }
            let ty = self.nullable(schema, namespace).map_err(|error| error.in_field(original))?;
            let mut json = json!({"name": name, "type": ty});
            if let Some(default) = default(schema).or(schema.optional.then_some(Json::Null)) {
                // Java widens a float here, though not in `connect.default`.
                let widened = default.as_f64().filter(|_| schema.ty == Type::Float32).map(|number| number as f32);
                json["default"] = widened.map_or(default, |number| f64::from(number).into());
            }
            if name != *original {
                json[AvroField::ORIGINAL_NAME] = original.as_str().into();
            }
            Ok(json)
        };
        fields.iter().map(convert).collect()
    }
}

fn is_plain_key(key: &Schema) -> bool {
    connect::is_text(&key.ty) && !key.optional
}

fn annotate(object: &mut Object, schema: &Schema, label: Label<'_>) {
    let narrow = match schema.ty {
        Type::Int8 => Some("int8"),
        Type::Int16 => Some("int16"),
        _ => None,
    };
    let attributes = [
        ("connect.doc", schema.doc.as_deref().map(Json::from)),
        ("connect.version", label.version.map(Json::from)),
        ("connect.parameters", (!label.parameters.is_empty()).then_some(label.parameters.into())),
        // A record is shared by its uses, and its default is not.
        ("connect.default", default(schema).filter(|_| object["type"] != "record")),
        ("connect.name", label.name.map(Json::from)),
        ("connect.type", narrow.map(Json::from)),
        ("logicalType", logical_type(&schema.ty).map(Json::from)),
    ];
    object.extend(attributes.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
}

fn logical_type(ty: &Type) -> Option<&'static str> {
    use TimeUnit::{Micros, Millis, Nanos};
    Some(match ty {
        Type::Decimal { scale: Some(_), .. } => "decimal",
        Type::Uuid => "uuid",
        Type::Date => "date",
        Type::Time(Millis) => "time-millis",
        Type::Time(Micros) => "time-micros",
        Type::Timestamp { unit: Millis, .. } => "timestamp-millis",
        Type::Timestamp { unit: Micros, utc: true } => "timestamp-micros",
        Type::Timestamp { unit: Micros, utc: false } => "local-timestamp-micros",
        Type::Timestamp { unit: Nanos, utc: true } => "timestamp-nanos",
        Type::Timestamp { unit: Nanos, utc: false } => "local-timestamp-nanos",
        _ => return None,
    })
}

fn default(schema: &Schema) -> Option<Json> {
    default_json(schema, schema.default.as_ref()?).filter(|json| !json.is_null())
}

/// A value in the JSON that Avro uses for defaults; `None` if it does not fit.
fn default_json(schema: &Schema, value: &Value) -> Option<Json> {
    let code_points = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>().into();
    let record = |fields: &[Field], values: &[Value]| {
        exact::field_count(values.len(), fields.len()).ok()?;
        let member =
            |(field, value): (&Field, _)| Some((names::adjust(&field.name), default_json(&field.schema, value)?));
        fields.iter().zip(values).map(member).collect::<Option<Object>>().map(Json::Object)
    };
    Some(match (&schema.ty, value) {
        (_, Value::Null) if schema.optional => Json::Null,
        (Type::Bool, Value::Bool(flag)) => (*flag).into(),
        (Type::Int8 | Type::Int16 | Type::Int32 | Type::Date | Type::Time(TimeUnit::Millis), Value::Int(number)) => {
            exact::integer(*number, 32).ok()?.into()
        }
        (Type::Int64 | Type::Time(_), Value::Int(number)) => (*number).into(),
        (Type::Timestamp { .. }, Value::Int(units)) => exact::finite_time(*units).ok()?.into(),
        (Type::Float32 | Type::Float64, _) => {
            // A float is written with its own shortest digits, not those of the equal double.
            let number = match value {
                Value::Float(number) => number.to_string().parse().ok()?,
                _ => exact::double(value).ok()?,
            };
            non_finite_name(number).map_or(number.into(), Json::from)
        }
        (ty, Value::Text(text)) if connect::is_text(ty) => (**text).into(),
        (Type::Bytes, Value::Bytes(bytes)) => code_points(bytes),
        (Type::Decimal { precision, scale: Some(scale) }, _) => {
            exact::decimal(value, *precision, *scale).ok()?.with_be_bytes(code_points)
        }
        (Type::Decimal { .. }, Value::Decimal(number)) => {
            json!({"scale": number.scale(), "value": number.with_be_bytes(code_points)})
        }
        (Type::Array(item), Value::Array(items)) => {
            items.iter().map(|value| default_json(item, value)).collect::<Option<_>>()?
        }
        (Type::Map { key, value }, Value::Map(entries)) if is_plain_key(key) => {
            let entry = |(name, item): &(Value, Value)| Some((name.as_str()?.to_owned(), default_json(value, item)?));
            Json::Object(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        (Type::Map { key, value }, Value::Map(entries)) => {
            let entry = |(name, item): &(Value, Value)| {
                Some(json!({"key": default_json(key, name)?, "value": default_json(value, item)?}))
            };
            entries.iter().map(entry).collect::<Option<_>>()?
        }
        (Type::Struct(fields), Value::Record(values)) if schema.is_union() => {
            let (field, value) = fields.iter().zip(values).find(|(_, value)| !matches!(value, Value::Null))?;
            default_json(&field.schema, value)?
        }
        (Type::Struct(fields), Value::Record(values)) => record(fields, values)?,
        _ => return None,
    })
}
