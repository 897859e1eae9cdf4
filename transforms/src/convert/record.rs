//! A record's fields, and the defaults of those that are absent.

use std::cell::Cell;

use lockgate_schemas::{Bson, Field, Schema, Value};

use super::{Conversion, Form, Input};
use crate::document::Names;
use crate::expression::Kind;
use crate::misfit::{Clue, Fault, Outcome};

/// In one record. An empty document is a few bytes, however many fields it stands for.
const MAX_DEFAULTS: u64 = 4_000_000;

#[derive(Debug, Clone)]
pub struct Member {
    pub(super) name: String,
    /// Its place in a source that is a record; a map is searched by name.
    index: Option<usize>,
    pub(super) conversion: Conversion,
    default: Option<Value>,
}

pub(super) fn record<'a>(
    fields: &[Field],
    input: Input,
    source: impl Fn(&str) -> Option<(usize, &'a Kind)>,
) -> Result<Form, String> {
    let members = fields.iter().map(|Field { name, schema }| {
        let (index, kind) = match source(name) {
            Some((index, kind)) => (Some(index), kind),
            None if input != Input::Rows && schema.default.is_some() => (None, &Kind::Null),
            None => return Err(format!("nothing fills its field `{name}`")),
        };
        let conversion = Conversion::new(kind, schema, input).map_err(|cause| format!("field `{name}`: {cause}"))?;
        Ok(Member { name: name.clone(), index, conversion, default: input.default_of(schema) })
    });
    let names = Names::new(fields.iter().map(|field| field.name.clone()).zip(0..));
    Ok(Form::Record { members: members.collect::<Result<_, String>>()?, names })
}

impl Member {
    pub fn find<'a>(&self, source: &'a Value) -> Option<&'a Value> {
        match source {
            Value::Map(entries) => {
                entries.iter().rfind(|(key, _)| key.as_str() == Some(&self.name)).map(|(_, value)| value)
            }
            Value::Record(values) => values.get(self.index?),
            _ => None,
        }
    }

    /// `document` is where `found` was looked for.
    pub fn fit(&self, found: Option<&Value>, document: Option<&Bson>, defaults: &Cell<u64>) -> Outcome<Value> {
        let (value, state) = match found {
            None | Some(Value::Absent) => (take_default(self.default.as_ref(), defaults).cloned(), "absent"),
            Some(value) => (self.conversion.owned(value, defaults), "null"),
        };
        value.map_err(|fault| {
            let clue =
                |within: &Bson| Clue { within: Some(within.clone()), path: self.name.clone(), state: state.into() };
            let is_empty = matches!(found, None | Some(Value::Absent | Value::Null));
            fault.about(document.filter(|_| is_empty).map(clue)).in_field(&self.name)
        })
    }
}

impl Input {
    /// What a field holds where its value is absent. For the JSON in a row, an optional field needs
    /// no default of its own.
    pub fn default_of(self, field: &Schema) -> Option<Value> {
        field.default.clone().or((field.optional && self == Self::Rows).then_some(Value::Null))
    }
}

pub fn take_default<'a>(default: Option<&'a Value>, defaults: &Cell<u64>) -> Outcome<&'a Value> {
    defaults.update(|count| count + 1);
    if defaults.get() > MAX_DEFAULTS {
        return Err(Fault::bad(format!("more than {MAX_DEFAULTS} fields would take a default; publish fewer items")));
    }
    default.ok_or_else(|| Fault::bad("there is no value and no default; declare a `default`, or `set` the field"))
}
