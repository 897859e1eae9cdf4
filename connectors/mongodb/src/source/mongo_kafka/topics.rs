//! Names the topic of a namespace.

use std::collections::HashMap;

use lockgate_connector::{Error, Options, Result};
use lockgate_debezium::names;
use lockgate_debezium::patterns::{Case, whole_name};
use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, Table};
use regex::Regex;

use crate::source::option_values;

const MAP: &str = "topic.namespace.map";

#[derive(Default)]
pub(super) struct Topics {
    prefix: String,
    suffix: String,
    separator: String,
    /// By namespace or database.
    named: HashMap<String, String>,
    /// Each with its template, in the order that they are tried.
    patterns: Vec<(Regex, String)>,
    others: Option<String>,
}

fn is_allowed(name: &str) -> bool {
    names::topic(name) == name
}

/// Replacing what a topic's name cannot hold could mix two collections in one topic.
pub(super) fn check(table: &Table) -> Result<()> {
    if is_allowed(&table.topic) {
        return Ok(());
    }
    Err(Error::Fatal(format!(
        "a topic's name may hold only letters, digits, '.', '_' and '-'; give {} a topic in {MAP}",
        joined([&table.database, &table.name], ".")
    )))
}

fn joined<const N: usize>(parts: [&str; N], separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

impl Topics {
    pub fn read(options: &Options) -> Self {
        let part = |option| {
            if !is_allowed(options.text(option)) {
                options.reject(option, "may hold only letters, digits, '.', '_' and '-'");
            }
            options.text(option).to_owned()
        };
        // Unlike other options, it means something when it is blank.
        let no_separator = options.with_prefix("topic.separator").get("").is_some_and(|given| given.trim().is_empty());
        let separator = if no_separator { String::new() } else { part("topic.separator") };
        let mut topics =
            Self { prefix: part("topic.prefix"), suffix: part("topic.suffix"), separator, ..Self::default() };
        if let Some(Err(fault)) = option_values::json(options, MAP).map(|map| topics.add_all(&map)) {
            options.reject(MAP, fault);
        }
        topics
    }

    fn add_all(&mut self, map: &Bson) -> Result<(), String> {
        const FORM: &str = r#"must be an object of strings, as in {"shop.orders": "orders"}"#;
        let entries = map.elements().ok().filter(|_| map.kind() == ElementType::EmbeddedDocument).ok_or(FORM)?;
        // A pattern that is given twice has its first place and its last topic.
        let (mut order, mut templates) = (Vec::new(), HashMap::new());
        for entry in entries {
            let (pattern, template) = entry.map_err(|_| FORM)?;
            if templates.insert(pattern, template.as_str().ok_or(FORM)?.to_owned()).is_none() {
                order.push(pattern);
            }
        }
        order.retain(|pattern| !templates[pattern].is_empty());
        order.into_iter().try_for_each(|pattern| self.add(pattern, &templates[pattern]))
    }

    fn add(&mut self, pattern: &str, template: &str) -> Result<(), String> {
        if let Some(regex) = pattern.strip_prefix('/') {
            if !is_allowed(&self.expand(template, "db", "coll")) {
                return Err(format!(
                    "\"{template}\" may hold only letters, digits, '.', '_', '-', {{db}}, {{coll}}, {{sep}}, \
                     {{sep_coll}}, {{coll_sep}} and {{sep_coll_sep}}"
                ));
            }
            self.patterns.push((whole_name(regex, Case::Exact)?, template.to_owned()));
        } else if pattern.contains('/') {
            return Err(format!("\"{pattern}\" has a '/', which may only start a regular expression"));
        } else if !is_allowed(template) {
            return Err(format!(
                "\"{template}\" may hold only letters, digits, '.', '_' and '-'; variables need a /regex as the key"
            ));
        } else if pattern == "*" {
            self.others = Some(template.to_owned());
        } else {
            self.named.insert(pattern.to_owned(), template.to_owned());
        }
        Ok(())
    }

    /// What is no variable stays as it is.
    fn expand(&self, template: &str, database: &str, collection: &str) -> String {
        let beside_collection = if collection.is_empty() { "" } else { &self.separator };
        let piece = |piece: &str| {
            let Some((text, variable)) = piece.rsplit_once('{') else { return piece.to_owned() };
            match variable {
                "db}" => [text, database].concat(),
                "sep}" => [text, &self.separator].concat(),
                "coll}" => [text, collection].concat(),
                "sep_coll}" => [text, beside_collection, collection].concat(),
                "coll_sep}" => [text, collection, beside_collection].concat(),
                "sep_coll_sep}" => [text, beside_collection, collection, beside_collection].concat(),
                _ => piece.to_owned(),
            }
        };
        template.split_inclusive('}').map(piece).collect()
    }

    pub fn name(&self, database: &str, collection: &str) -> String {
        let namespace = joined([database, collection], ".");
        let within = |start: &str| joined([start, collection], &self.separator);
        let by_pattern = || {
            let (_, template) = self.patterns.iter().find(|(pattern, _)| pattern.is_match(&namespace))?;
            Some(self.expand(template, database, collection))
        };
        let name = (self.named.get(&namespace).cloned())
            .or_else(|| self.named.get(database).map(|start| within(start)))
            .or_else(by_pattern)
            .or_else(|| self.others.clone())
            .unwrap_or_else(|| within(database));
        joined([&self.prefix, &name, &self.suffix], &self.separator)
    }
}
