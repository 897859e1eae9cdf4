//! Names of tables and columns. They are folded and cut as Postgres would, so that they match what
//! other tools made, and two that end up alike are never merged.

use std::fmt;

use lockgate_connector::{Error, Options, Result, SinkTopic};

use super::classes::{Class, PASSTHROUGH_NAMING, Vendor};
use super::offsets;
use crate::connection::quote_identifier;

pub const MAX_NAME_BYTES: usize = 63;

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
    pub class: &'static Class,
    pieces: Vec<Piece>,
    /// The fields of an envelope's `source` that the format uses.
    pub source_fields: Vec<String>,
    by_contract: bool,
    keeps_capitals: bool,
    /// Whether a topic's dots name a schema, as the format's own do.
    keeps_dots: bool,
    /// It may stand before the schema.
    database: String,
}

impl Naming {
    pub fn read(options: &Options, class: &'static Class, database: &str) -> Self {
        let (keeps_capitals, keeps_dots) = match class.vendor {
            Vendor::Debezium => {
                (options.flag("quote.identifiers"), options.text("collection.naming.strategy") == PASSTHROUGH_NAMING)
            }
            Vendor::Confluent => (options.text("quote.sql.identifiers") == "always", true),
        };
        let mut naming = Self {
            class,
            pieces: Vec::new(),
            source_fields: Vec::new(),
            by_contract: !options.is_set(class.table_format),
            keeps_capitals,
            keeps_dots,
            database: database.to_owned(),
        };
        if naming.parse(options.text(class.table_format)).is_none() {
            let form = "must be table or schema.table, with no placeholders but ${topic} and ${source.<field>}";
            options.reject(class.table_format, form);
        }
        naming
    }

    fn parse(&mut self, mut format: &str) -> Option<()> {
        while let Some(next) = format.chars().next() {
            let Some(opened) = format.strip_prefix("${") else {
                self.pieces.push(Piece::Text(next));
                format = &format[next.len_utf8()..];
                continue;
            };
            let (placeholder, rest) = opened.split_once('}')?;
            if placeholder == "topic" {
                self.pieces.push(Piece::Topic);
            } else {
                self.pieces.push(Piece::Source(self.source_fields.len()));
                self.source_fields.push(placeholder.strip_prefix("source.")?.to_owned());
            }
            format = rest;
        }
        let parts: Vec<_> = self.pieces.split(|piece| matches!(piece, Piece::Text('.'))).collect();
        (parts.len() <= 3 && parts.iter().all(|part| !part.is_empty())).then_some(())
    }

    pub fn identifier(&self, name: &str) -> String {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if self.keeps_capitals { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    /// In words, why two names may end up alike.
    pub fn losses(&self) -> String {
        let setting = self.class.to_keep_capitals;
        format!(
            "a name loses its capitals (unless {setting}), all past {MAX_NAME_BYTES} bytes, and maybe a topic's dots"
        )
    }

    /// A topic's table, unless that depends on its records.
    pub fn only_table(&self, topic: &SinkTopic) -> Option<TableName> {
        self.source_fields.is_empty().then(|| self.table(topic, &[]).ok()).flatten().map(|(table, _)| table)
    }

    /// With its spelling, which has lost nothing. `source` starts with the values of [`Self::source_fields`].
    pub fn table(&self, topic: &SinkTopic, source: &[&str]) -> Result<(TableName, String)> {
        let (stem, keeps_dots) = match &topic.contract {
            Some((name, version)) if self.by_contract && topic.name == topic.original => {
                (format!("{name}_v{version}"), false)
            }
            _ => (topic.name.to_string(), self.keeps_dots),
        };
        let (mut parts, mut part, mut spelling) = (Vec::new(), String::new(), String::new());
        let mut add = |letter: char, dot: Option<char>| {
            spelling.push(letter);
            match (letter, dot) {
                ('.', None) => parts.push(std::mem::take(&mut part)),
                ('.', Some(other)) => part.push(other),
                _ => part.push(letter),
            }
        };
        for piece in &self.pieces {
            match piece {
                Piece::Text(letter) => add(*letter, None),
                Piece::Topic => stem.chars().for_each(|letter| add(letter, (!keeps_dots).then_some('_'))),
                Piece::Source(index) => source[*index].chars().for_each(|letter| add(letter, Some('.'))),
            }
        }
        let (name, schema) = (self.identifier(&part), parts.pop().map(|schema| self.identifier(&schema)));
        let is_here = match &parts[..] {
            [] => true,
            [database] => self.identifier(database) == self.database,
            _ => false,
        };
        let is_blank = name.is_empty() || schema.as_deref() == Some("");
        let fault = match () {
            _ if !is_here => "it has more dots than schema.table, and does not start with the target's database",
            _ if is_blank || spelling.contains('\0') => "that is no name",
            _ if name == offsets::TABLE => "the sink keeps its offsets there",
            _ => return Ok((TableName { schema, name }, spelling)),
        };
        Err(Error::Fatal(format!(
            "topic {} cannot go to a table {spelling:?}: {fault}; change {}, or rename the topic with a RegexRouter",
            topic.name, self.class.table_format
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::super::classes::DEBEZIUM;
    use super::*;

    fn naming(format: &str, keeps_dots: bool) -> Option<Naming> {
        let mut naming = Naming {
            class: &DEBEZIUM,
            pieces: Vec::new(),
            source_fields: Vec::new(),
            by_contract: false,
            keeps_capitals: false,
            keeps_dots,
            database: "shop".to_owned(),
        };
        naming.parse(format).map(|()| naming)
    }

    fn table(naming: &Naming, topic: &str) -> Option<(String, String)> {
        let (table, spelling) = naming.table(&SinkTopic::new(topic, 1), &["x.\"y"]).ok()?;
        Some((table.to_string(), spelling))
    }

    #[test]
    fn only_the_format_s_own_dot_names_a_schema() {
        let format = naming("Copy.${topic}_${source.table}", false).unwrap();
        assert_eq!(table(&format, "a.B").unwrap().0, r#""copy"."a_b_x.""y""#);
        assert!(["a.b.c.d", "a.", "${table}", "${topic"].into_iter().all(|format| naming(format, false).is_none()));
    }

    #[test]
    fn a_topic_that_keeps_its_dots_names_a_schema_and_may_name_the_database() {
        let by_topic = naming("${topic}", true).unwrap();
        for topic in ["sales.items", "shop.sales.items"] {
            assert_eq!(table(&by_topic, topic).unwrap().0, r#""sales"."items""#);
        }
        assert!(["other.sales.items", "sales.", ".items"].iter().all(|topic| table(&by_topic, topic).is_none()));
    }

    #[test]
    fn names_that_end_up_alike_differ_in_spelling_unless_the_format_joins_them() {
        let long = "x".repeat(MAX_NAME_BYTES);
        let (by_topic, joined) = (naming("${topic}", false).unwrap(), naming("everything", false).unwrap());
        for (first, second) in [("a.b_c", "a_b.c"), ("Users", "users"), (&long, &format!("{long}y"))] {
            let (one, other) = (table(&by_topic, first).unwrap(), table(&by_topic, second).unwrap());
            assert!(one.0 == other.0 && one.1 != other.1, "{second}");
            assert_eq!(table(&joined, first), table(&joined, second));
        }
    }
}
