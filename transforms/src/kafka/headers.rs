//! `InsertHeader`, `DropHeaders` and `HeaderFrom`.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::transform::{Flow, Header, Record, Side, Transform};
use lockgate_connector::{Kind, OptionSpec, Options, Result};
use lockgate_schemas::{ByteString, Datum, Schema, Value};

use super::editing::with_defaults;
use super::edits::in_side;
use super::fields::Fields;
use super::options::{NULL_AS_DEFAULT, SYNTAX, maybe_empty, split_last};
use super::same_value_schema;
use crate::edit::{Edit, Editor, Operation, Path, Selection};
use crate::values;

pub const INSERT: &[OptionSpec] = &[
    OptionSpec::new("header", Kind::Text, "The header's name.").required(),
    OptionSpec::new("value.literal", Kind::Text, "Its value, which is a number, a list and so on if it reads as one."),
];

pub fn insert(options: &Options) -> Box<dyn Transform> {
    let literal = maybe_empty(options, "value.literal").unwrap_or_else(|| {
        options.reject("value.literal", "is required");
        String::new()
    });
    Box::new(InsertHeader(Header::new(options.text("header"), values::parse_string(&literal))))
}

struct InsertHeader(Header);

impl Transform for InsertHeader {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        record.headers.push(self.0.clone());
        Ok(Flow::Keep)
    }

    same_value_schema!();
}

pub const DROP: &[OptionSpec] =
    &[OptionSpec::new("headers", Kind::List, "The names of the headers to drop.").required()];

pub fn drop(options: &Options) -> Box<dyn Transform> {
    Box::new(DropHeaders(names(options)))
}

fn names(options: &Options) -> Vec<ByteString> {
    options.list("headers").into_iter().map(ByteString::from).collect()
}

struct DropHeaders(Vec<ByteString>);

impl Transform for DropHeaders {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        record.headers.retain(|header| !self.0.contains(&header.name));
        Ok(Flow::Keep)
    }

    same_value_schema!();
}

pub const FROM: &[OptionSpec] = &[
    OptionSpec::new("fields", Kind::List, "The fields that become headers.").required(),
    OptionSpec::new("headers", Kind::List, "A header's name for each of the fields.").required(),
    OptionSpec::new("operation", Kind::Choice(&["move", "copy"]), "Whether the fields are removed or stay.").required(),
    SYNTAX,
    NULL_AS_DEFAULT,
];

pub fn from(side: Side, options: &Options) -> Box<dyn Transform> {
    let (fields, names) = (Fields::read(options), names(options));
    if names.len() != fields.paths.len() {
        options.reject("headers", format!("must have one name for each of the {} fields", fields.paths.len()));
    }
    let mut removals = Vec::new();
    if options.text("operation") == "move" {
        let mut selections = BTreeMap::<Path, Selection>::new();
        for (path, name) in fields.paths.iter().cloned().map(split_last) {
            selections.entry(path).or_default().exclude.insert(name);
        }
        let edits = selections.into_iter().map(|(path, selection)| Edit::new(path, Operation::Select(selection)));
        removals = with_defaults(options, edits.collect());
    }
    Box::new(HeaderFrom { side, fields, names, removals: Editor::new(removals) })
}

struct HeaderFrom {
    side: Side,
    fields: Fields,
    names: Vec<ByteString>,
    removals: Editor,
}

impl Transform for HeaderFrom {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        if matches!(record.side(self.side).value, Value::Null) {
            return Ok(Flow::Keep);
        }
        let (values, located) = self.fields.copy(record.side(self.side)).map_err(|cause| in_side(self.side, &cause))?;
        for (at, (name, value)) in self.names.iter().zip(values).enumerate() {
            let schema = located.map(|located| located.schemas[at].clone());
            record.headers.push(Header::new(name.clone(), Datum { schema, value }));
        }
        self.removals.apply(record.side_mut(self.side), &[]).map_err(|cause| in_side(self.side, &cause))?;
        Ok(Flow::Keep)
    }

    fn value_schema(&mut self, input: &Arc<Schema>) -> Result<Option<Arc<Schema>>> {
        match self.side {
            Side::Key => Ok(Some(input.clone())),
            Side::Value => self.removals.schema(input).map(Some).map_err(|cause| in_side(Side::Value, &cause)),
        }
    }
}
