//! Turns a document of an outbox collection into a row of the fields that its message needs.

use std::collections::HashSet;

use lockgate_connector::Result;
use lockgate_debezium::names::Adjustment;
use lockgate_schemas::bson::{ElementType, JsonMode};
use lockgate_schemas::{Bson, Datum, Located, Value, ValueError};

use super::message::Columns;
use crate::documents::{self, Arrays, Entries, refusal};
use crate::inference::Inference;

/// Debezium names the row after the schema of `after`, and an expanded payload's name starts with that.
const ROW_NAME: &str = "io.debezium.data.Json";

pub struct Documents {
    used: HashSet<String>,
    /// The payload, unless it is expanded.
    as_text: Option<String>,
    timestamp: Option<String>,
    rows: Inference,
}

impl Documents {
    pub fn new(columns: &Columns, expands: bool) -> Self {
        let always = [&columns.id, &columns.key, &columns.payload, &columns.route_by].into_iter();
        let extras = columns.extras.iter().map(|extra| &extra.field);
        Self {
            used: always.chain(&columns.timestamp).chain(&columns.version).chain(extras).cloned().collect(),
            as_text: (!expands).then(|| columns.payload.clone()),
            timestamp: columns.timestamp.clone(),
            rows: Inference::new(
                documents::rules(Arrays::AsArrays, Adjustment::None),
                Some(ROW_NAME.to_owned()),
                false,
            ),
        }
    }

    pub fn row(&mut self, after: &Value) -> Result<Datum> {
        let entries = self.entries(&documents::parse(after, "after")?).map_err(refusal)?;
        self.rows.apply(Value::Map(entries)).map_err(refusal)
    }

    fn entries(&self, document: &Bson) -> Result<Entries, ValueError> {
        let mut entries = Entries::new();
        for element in document.elements()? {
            let (name, bson) = element?;
            let is = |wanted: &Option<String>| wanted.as_deref() == Some(name);
            let value = match bson.kind() {
                _ if !self.used.contains(name) => continue,
                ElementType::EmbeddedDocument if is(&self.as_text) => {
                    documents::json(&bson, JsonMode::Canonical).map(|json| Value::text(indented(&json)))
                }
                ElementType::Int64 if is(&self.timestamp) => {
                    Ok(Value::Bson(Bson::new(ElementType::DateTime, bson.bytes().clone())))
                }
                _ => documents::value(&bson, Arrays::AsArrays),
            };
            entries.push((Value::text(name), value.map_err(|error| error.in_field(name))?));
        }
        Ok(entries)
    }
}

/// Lays JSON out as the Java driver does: a line for each member, and two spaces for each level.
fn indented(json: &str) -> String {
    let mut out = String::with_capacity(json.len() * 2);
    let (mut depth, mut is_quoted, mut is_escaped, mut previous) = (0, false, false, ' ');
    for character in json.chars() {
        if !is_quoted {
            let (has_opened, closes) = (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
            depth = depth + usize::from(has_opened) - usize::from(closes);
            if has_opened != closes || previous == ',' {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth));
            }
        }
        out.push(character);
        is_quoted ^= character == '"' && !is_escaped;
        (is_escaped, previous) = (character == '\\' && !is_escaped, character);
    }
    out
}
