//! `field.exclude.list` and `field.renames`, whose entries are `database.collection.path[:name]`.

use lockgate_connector::Options;
use lockgate_debezium::patterns::{Case, whole_name};
use regex::Regex;

use super::field_edits::{Edit, Edits, MAX_PATH_PARTS};

const EXCLUSIONS: &str = "field.exclude.list";
const RENAMES: &str = "field.renames";

/// Exclusions first, so that they name fields as they are stored.
pub(super) struct FieldLists(Vec<Entry>);

struct Entry {
    text: String,
    database: Regex,
    collection: Regex,
    /// What follows the database's name.
    rest: Vec<String>,
    new_name: Option<String>,
}

impl FieldLists {
    pub fn read(options: &Options) -> Self {
        let entries = |option| {
            options.list(option).into_iter().filter_map(move |text| {
                let entry = Entry::parse(text, option == RENAMES);
                entry.map_err(|fault| options.reject(option, format!("\"{text}\" {fault}"))).ok()
            })
        };
        Self(entries(EXCLUSIONS).chain(entries(RENAMES)).collect())
    }

    pub fn edits(&self, database: &str, collection: &str) -> Edits {
        let edit = |entry: &Entry| {
            Some(Edit { path: entry.path_in(database, collection)?.to_vec(), new_name: entry.new_name.clone() })
        };
        Edits(self.0.iter().filter_map(edit).collect())
    }

    pub fn first_exclusion(&self, database: &str, collection: &str) -> Option<&str> {
        let excludes = |entry: &&Entry| entry.new_name.is_none() && entry.path_in(database, collection).is_some();
        self.0.iter().find(excludes).map(|entry| entry.text.as_str())
    }
}

impl Entry {
    fn parse(text: &str, renames: bool) -> Result<Self, String> {
        let misshapen = || format!("is not database.collection.path{}", if renames { ":name" } else { "" });
        let (field, new_name) = match text.split_once(':') {
            Some((field, name)) if renames => (field.trim(), Some(name.trim())),
            None if !renames => (text, None),
            _ => return Err(misshapen()),
        };
        let parts: Vec<_> = field.split('.').collect();
        let [database, collection, path @ ..] = &parts[..] else { return Err(misshapen()) };
        if path.is_empty() || parts.contains(&"") {
            return Err(misshapen());
        }
        // An entry that matched nothing, for being meant as a pattern, would leak its field.
        let is_special = |character| "|\\[]()^+?{}".contains(character);
        if database.contains(is_special)
            || collection.contains(is_special)
            || path.iter().any(|part| part.contains('*'))
        {
            return Err("is no pattern: only `*` is special, and only in the database and the collection".into());
        }
        if path.len() > MAX_PATH_PARTS {
            return Err(format!("has more than {MAX_PATH_PARTS} parts in its path"));
        }
        if new_name.is_some_and(|name| name.is_empty() || name.contains(['.', ':', '\0'])) {
            return Err("must end in a field's new name, without dots".into());
        }
        let glob = |part: &str| whole_name(&format!("(?s){}", regex::escape(part).replace("\\*", ".*")), Case::Any);
        Ok(Self {
            text: text.to_owned(),
            database: glob(database)?,
            collection: glob(collection)?,
            rest: parts[1..].iter().map(|part| part.to_string()).collect(),
            new_name: new_name.map(str::to_owned),
        })
    }

    /// The field's path, if this is about that collection. One whose name holds dots may be spelled out.
    fn path_in(&self, database: &str, collection: &str) -> Option<&[String]> {
        if !self.database.is_match(database) {
            return None;
        }
        if self.collection.is_match(collection) {
            return Some(&self.rest[1..]);
        }
        let (name, path) = self.rest.split_at_checked(collection.split('.').count())?;
        (!path.is_empty() && name.join(".").to_lowercase() == collection.to_lowercase()).then_some(path)
    }
}
