//! A contract as it takes shape.

use lockgate_schemas::avro::adjust_full_name;
use serde_json::{Value as Json, json};

use super::avro::{self, Names};
use super::{Disagreement, Note, text};

const RENAMED: &str = "Renamed, since Avro cannot hold the name";

pub struct Outline {
    pub name: String,
    pub version: u32,
    pub from: String,
    pub key: Vec<String>,
    /// The schema's own name.
    pub record: String,
    pub record_names: Names,
    fields: Vec<Json>,
    renames: Vec<(String, String)>,
    /// A field, and its expression.
    sets: Vec<(String, String)>,
    pub disagreements: Vec<Disagreement>,
    pub notes: Vec<Note>,
}

impl Outline {
    pub fn new(name: String, version: u32, from: &str) -> Self {
        let mut record_names = Names::default();
        Self {
            record: record_names.of_record("", &name),
            record_names,
            name,
            version,
            from: from.to_owned(),
            key: Vec::new(),
            fields: Vec::new(),
            renames: Vec::new(),
            sets: Vec::new(),
            disagreements: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds the field `name`, filled from `column`, or else by `expression`.
    pub fn add(&mut self, column: &str, name: &str, ty: Json, expression: Option<String>) {
        self.fields.push(avro::field(name, ty));
        self.note_if_renamed(&text::path("", column), column, name);
        match expression {
            Some(expression) => self.sets.push((name.to_owned(), expression)),
            None if column == name => {}
            // `rename` would read it as a path.
            None if column.is_empty() || column.contains(|letter| letter == '.' || !text::is_printable(letter)) => {
                self.sets.push((name.to_owned(), text::column(column)));
            }
            None => self.renames.push((column.to_owned(), name.to_owned())),
        }
    }

    pub fn note_if_renamed(&mut self, path: &str, original: &str, name: &str) {
        if original != name {
            self.note(RENAMED, Some(format!("{path} as {name}")));
        }
    }

    pub fn note(&mut self, message: &str, field: Option<String>) {
        match self.notes.iter_mut().find(|note| note.message == message) {
            Some(note) => note.fields.extend(field),
            None => self.notes.push(Note { message: message.to_owned(), fields: field.into_iter().collect() }),
        }
    }

    /// Each step's action, with its entries.
    pub fn steps(&self) -> impl Iterator<Item = (&'static str, &[(String, String)])> {
        [("rename", &self.renames[..]), ("set", &self.sets[..])].into_iter().filter(|(_, entries)| !entries.is_empty())
    }

    pub fn schema(&self) -> Json {
        let namespace = adjust_full_name(&format!("{}.v{}", self.name, self.version));
        json!({"type": "record", "name": self.record, "namespace": namespace, "fields": self.fields})
    }

    pub fn definition(&self) -> Json {
        let step = |(action, entries): (&str, &[(String, String)])| json!({action: Json::from_iter(entries.to_vec())});
        json!({
            "name": self.name,
            "version": self.version,
            "from": self.from,
            "key": self.key,
            "schema": self.schema(),
            "chains": [{"steps": self.steps().map(step).collect::<Json>()}],
        })
    }
}
