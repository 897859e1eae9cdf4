//! Lifts nested fields to the top. Arrays, and maps that have a schema, stay whole.

use std::mem;

use lockgate_schemas::{Field, Schema, Type, Value};

use super::distinct;

/// Each name repeats those above it, so a small value could otherwise grow without bound.
const MAX_NAME_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Flattener {
    /// For each field, how to lift it if it is a struct.
    nested: Vec<Option<Flattener>>,
    width: usize,
}

struct Names<'a> {
    delimiter: &'a str,
    bytes: usize,
}

impl Names<'_> {
    fn join(&mut self, prefix: &str, name: &str) -> Result<String, String> {
        let joined = if prefix.is_empty() { name.to_owned() } else { [prefix, self.delimiter, name].concat() };
        self.bytes += joined.len();
        if self.bytes > MAX_NAME_BYTES {
            return Err(format!("the flattened names come to more than {MAX_NAME_BYTES} bytes"));
        }
        Ok(joined)
    }
}

impl Flattener {
    /// Flattens `schema`, a struct. `None` if nothing in it is nested.
    pub fn prepare(schema: &mut Schema, delimiter: &str) -> Result<Option<Self>, String> {
        let mut flat = Vec::new();
        let flattener = Self::lift(schema, "", &mut Names { delimiter, bytes: 0 }, &mut flat)?;
        schema.ty = Type::Struct(flat);
        Ok(flattener.nested.iter().any(Option::is_some).then_some(flattener))
    }

    /// A field is optional if a struct around it is, and inherits its part of that struct's default.
    fn lift(outer: &Schema, prefix: &str, names: &mut Names<'_>, flat: &mut Vec<Field>) -> Result<Self, String> {
        let (start, mut nested) = (flat.len(), Vec::new());
        for (at, field) in outer.fields().iter().enumerate() {
            let (name, mut schema) = (names.join(prefix, &field.name)?, field.schema.clone());
            schema.optional |= outer.optional;
            if let (None, Some(Value::Record(defaults))) = (&schema.default, &outer.default) {
                schema.default = defaults.get(at).filter(|default| **default != Value::Null).cloned();
            }
            if let Type::Struct(_) = schema.ty {
                nested.push(Some(Self::lift(&schema, &name, names, flat)?));
            } else {
                nested.push(None);
                flat.push(Field { name, schema });
            }
        }
        Ok(Self { nested, width: flat.len() - start })
    }

    pub fn apply(&self, fields: &mut Vec<Value>) {
        let nested = mem::replace(fields, Vec::with_capacity(self.width));
        self.spread(nested, fields);
    }

    fn spread(&self, fields: Vec<Value>, flat: &mut Vec<Value>) {
        for (value, nested) in fields.into_iter().zip(&self.nested) {
            match (nested, value) {
                (None, value) => flat.push(value),
                (Some(nested), Value::Record(inner)) => nested.spread(inner, flat),
                (Some(nested), missing) => flat.extend(std::iter::repeat_n(missing, nested.width)),
            }
        }
    }
}

type Entries = Vec<(Value, Value)>;

pub fn schemaless(entries: &mut Entries, delimiter: &str) -> Result<(), String> {
    fn spread(entries: Entries, prefix: &str, names: &mut Names<'_>, flat: &mut Entries) -> Result<(), String> {
        for (key, value) in entries {
            let name = key.as_str().ok_or("a map's keys are not strings, so it cannot be flattened")?;
            match value {
                Value::Map(inner) => spread(inner, &names.join(prefix, name)?, names, flat)?,
                value if prefix.is_empty() => flat.push((key, value)),
                value => flat.push((Value::text(names.join(prefix, name)?), value)),
            }
        }
        Ok(())
    }
    spread(mem::take(entries), "", &mut Names { delimiter, bytes: 0 }, entries)?;
    distinct(entries.iter().filter_map(|(key, _)| key.as_str()))
}
