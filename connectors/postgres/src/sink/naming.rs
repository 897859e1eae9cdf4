//! Names of tables and columns. They are folded and cut as Postgres would, so that they match what
//! other tools made, and two that end up alike are never merged.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use lockgate_connector::{Error, Options, Result, SinkTopic};

use super::offsets;
use crate::connection::quote_identifier;

pub const MAX_NAME_BYTES: usize = 63;
const FORMAT_OPTION: &str = "collection.name.format";

#[derive(Debug, Clone)]
pub struct TableName {
    /// Without one, the search path decides.
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(out, "{}.", quote_identifier(schema))?;
        }
        out.write_str(&quote_identifier(&self.name))
    }
}

enum Piece {
    Text(char),
    Topic,
    /// An index into [`Naming::source_fields`].
    Source(usize),
}

pub struct Naming {
    /// The schema's pieces, if it is named, and then the table's.
    parts: Vec<Vec<Piece>>,
    /// The fields of an envelope's `source` that the format uses.
    pub source_fields: Vec<String>,
    by_contract: bool,
    keeps_capitals: bool,
}

impl Naming {
    pub fn read(options: &Options) -> Self {
        let mut naming = Self {
            parts: vec![Vec::new()],
            source_fields: Vec::new(),
            by_contract: !options.is_set(FORMAT_OPTION),
            keeps_capitals: options.flag("quote.identifiers"),
        };
        if naming.parse(options.text(FORMAT_OPTION)).is_none() {
            let form = "must be table or schema.table, with no placeholders but ${topic} and ${source.<field>}";
            options.reject(FORMAT_OPTION, form);
        }
        naming
    }

    fn parse(&mut self, mut format: &str) -> Option<()> {
        while let Some(next) = format.chars().next() {
            if let Some(opened) = format.strip_prefix("${") {
                let (placeholder, rest) = opened.split_once('}')?;
                let piece = if placeholder == "topic" {
                    Piece::Topic
                } else {
                    self.source_fields.push(placeholder.strip_prefix("source.")?.to_owned());
                    Piece::Source(self.source_fields.len() - 1)
                };
                self.parts.last_mut()?.push(piece);
                format = rest;
                continue;
            }
            match next {
                '.' => self.parts.push(Vec::new()),
                _ => self.parts.last_mut()?.push(Piece::Text(next)),
            }
            format = &format[next.len_utf8()..];
        }
        (self.parts.len() <= 2 && self.parts.iter().all(|part| !part.is_empty())).then_some(())
    }

    pub fn identifier(&self, name: &str) -> String {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if self.keeps_capitals { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    /// A topic's table, unless that depends on its records.
    pub fn only_table(&self, topic: &SinkTopic) -> Option<TableName> {
        self.source_fields.is_empty().then(|| self.table(topic, &[]).0)
    }

    fn table(&self, topic: &SinkTopic, source: &[&str]) -> (TableName, Claim) {
        let stem = match &topic.contract {
            Some((name, version)) if self.by_contract => format!("{name}_v{version}"),
            _ => topic.name.to_string(),
        };
        let spell = |part: &[Piece], stem: &str| {
            part.iter().fold(String::new(), |mut text, piece| {
                match piece {
                    Piece::Text(letter) => text.push(*letter),
                    Piece::Topic => text.push_str(stem),
                    Piece::Source(index) => text.push_str(source[*index]),
                }
                text
            })
        };
        let mut names = self.parts.iter().rev().map(|part| self.identifier(&spell(part, &stem.replace('.', "_"))));
        let (name, schema) = (names.next().unwrap_or_default(), names.next());
        let spelling = self.parts.iter().map(|part| spell(part, &stem)).collect::<Vec<_>>().join(".");
        (TableName { schema, name }, Claim { topic: topic.name.to_string(), spelling })
    }
}

struct Claim {
    topic: String,
    /// The table's name before dots were replaced, capitals folded and its end cut.
    spelling: String,
}

/// For each table, the topics that write to it, each with its [`Claim::spelling`].
pub type ClaimedTables = BTreeMap<String, BTreeMap<String, String>>;

/// Which topics write to which table. It is stored with the offsets, so a restart hides no collision.
pub struct Claims {
    tables: ClaimedTables,
    /// What this task has found, while `tables` may also be from another format.
    confirmed: HashSet<(String, String)>,
    unsaved: bool,
    /// The statement that makes the sink forget what is stored.
    forgetting: String,
}

impl Claims {
    pub fn new(tables: ClaimedTables, forgetting: String) -> Self {
        Self { tables, confirmed: HashSet::new(), unsaved: false, forgetting }
    }

    pub fn unsaved(&self) -> Option<&ClaimedTables> {
        self.unsaved.then_some(&self.tables)
    }

    pub fn saved(&mut self) {
        self.unsaved = false;
    }

    /// The table for a topic's records, given the values of [`Naming::source_fields`].
    pub fn table(&mut self, naming: &Naming, topic: &SinkTopic, source: &[&str]) -> Result<TableName> {
        let (table, Claim { topic, spelling }) = naming.table(topic, source);
        let name = table.to_string();
        if table.name == offsets::TABLE || table.name.is_empty() || name.contains('\0') {
            return Err(Error::Fatal(format!("topic {topic} cannot go to a table {table}; change {FORMAT_OPTION}")));
        }
        let is_first = self.confirmed.insert((name.clone(), topic.clone()));
        let claims = self.tables.entry(name).or_default();
        let rival = claims.iter().find(|(other, spelt)| **spelt != spelling && !(is_first && **other == topic));
        if let Some((other, spelt)) = rival {
            return Err(Error::Fatal(format!(
                "{spelt} (topic {other}) and {spelling} (topic {topic}) would both go to table {table}, since a name \
                 loses its dots, its capitals (unless quote.identifiers=true) and all past {MAX_NAME_BYTES} bytes; \
                 read one of them with another connector and another {FORMAT_OPTION}. If the first is no longer in \
                 the table, run: {}",
                self.forgetting
            )));
        }
        self.unsaved |= claims.insert(topic, spelling.clone()) != Some(spelling);
        Ok(table)
    }

    /// Why a topic's truncate must not empty the table, if it holds the rows of another.
    pub fn sharing(&self, table: &TableName, topic: &str) -> Option<String> {
        let other = self.tables.get(&table.to_string())?.keys().find(|other| *other != topic)?;
        Some(format!("it also holds the rows of topic {other} (if it no longer does, run: {})", self.forgetting))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naming(format: &str) -> Option<Naming> {
        let mut naming =
            Naming { parts: vec![Vec::new()], source_fields: Vec::new(), by_contract: false, keeps_capitals: false };
        naming.parse(format).map(|()| naming)
    }

    fn no_claims() -> Claims {
        Claims::new(ClaimedTables::new(), String::new())
    }

    /// As a later task finds them.
    fn claims_after(naming: &Naming, name: &str) -> Claims {
        let mut claims = no_claims();
        claims.table(naming, &topic(name), &[]).unwrap();
        Claims::new(claims.unsaved().unwrap().clone(), String::new())
    }

    fn topic(name: &str) -> SinkTopic {
        SinkTopic::new(name, 1)
    }

    #[test]
    fn only_the_format_s_own_dot_names_a_schema() {
        let naming = naming("Copy.${topic}_${source.table}").unwrap();
        let table = no_claims().table(&naming, &topic("a.B"), &["x.\"y"]).unwrap();
        assert_eq!(table.to_string(), r#""copy"."a_b_x.""y""#);
        assert!(["a.b.c", "a.", "${table}", "${topic"].into_iter().all(|format| self::naming(format).is_none()));
    }

    #[test]
    fn names_that_end_up_alike_collide_unless_the_format_joins_them() {
        let long = "x".repeat(MAX_NAME_BYTES);
        for (first, second) in [("a.b_c", "a_b.c"), ("Users", "users"), (&long, &format!("{long}y"))] {
            let by_topic = naming("${topic}").unwrap();
            let mut claims = claims_after(&by_topic, first);
            assert!(claims.table(&by_topic, &topic(second), &[]).is_err(), "{second}");
            assert!(claims.table(&by_topic, &topic(first), &[]).is_ok());

            let joined = naming("everything").unwrap();
            let mut claims = claims_after(&joined, first);
            let table = claims.table(&joined, &topic(second), &[]).unwrap();
            assert!(claims.sharing(&table, second).unwrap().contains(first));
        }
    }
}
