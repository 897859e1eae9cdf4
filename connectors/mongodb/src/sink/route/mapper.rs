//! Names a record's database and collection.

use std::borrow::Cow;

use lockgate_connector::{Options, SinkTopic};
use lockgate_schemas::{Bson, ByteString};

use super::input::{Input, Side};
use crate::sink::options::{reject_unused, simple_name};
use crate::sink::raw::{Checked, is_document, refuse};
use crate::sink::write::Namespace;

const MAX_DATABASE_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;

pub struct Mapper {
    database: ByteString,
    collection: Option<ByteString>,
    database_field: Option<NameField>,
    collection_field: Option<NameField>,
    needs_fields: bool,
}

struct NameField {
    side: Side,
    path: String,
}

fn database_fault(name: &str) -> Option<&'static str> {
    let is_valid =
        (1..=MAX_DATABASE_BYTES).contains(&name.len()) && !name.contains(['/', '\\', '.', ' ', '"', '$', '\0']);
    (!is_valid).then_some("a database's name has 1 to 63 bytes, and none of / \\ . \" $ or a space")
}

fn collection_fault(database: &str, name: &str) -> Option<&'static str> {
    let fits = !name.is_empty() && database.len() + 1 + name.len() <= MAX_NAMESPACE_BYTES;
    let is_valid = fits && !name.contains(['$', '\0']) && !name.starts_with("system.") && !name.starts_with('.');
    (!is_valid).then_some("a collection's name has no $, does not start with `system.` or a dot, and fits in 255 bytes with its database's")
}

impl NameField {
    fn read(options: &Options, part: &str) -> Option<Self> {
        let option = |side: Side| format!("namespace.mapper.{side}.{part}.field");
        let of = |side| options.get(&option(side)).map(|path| Self { side, path: path.to_owned() });
        if of(Side::Key).and(of(Side::Value)).is_some() {
            options.reject(&option(Side::Key), format!("cannot be set together with {}", option(Side::Value)));
        }
        of(Side::Key).or(of(Side::Value))
    }

    /// A name with dots of its own comes before a path.
    fn find(&self, input: &Input) -> Checked<Option<ByteString>> {
        let (mut document, mut path): (Option<Bson>, &str) = (input.side(self.side)?.cloned(), &self.path);
        while let Some(parent) = document.filter(is_document) {
            if let Some(name) = parent.get(path)? {
                return Ok(name.as_str().map(ByteString::from));
            }
            let Some((first, rest)) = path.split_once('.') else { break };
            (document, path) = (parent.get(first)?, rest);
        }
        Ok(None)
    }
}

impl Mapper {
    pub fn read(options: &Options) -> Self {
        let mapper = Self {
            database: options.text("database").into(),
            collection: options.get("collection").map(ByteString::from),
            database_field: NameField::read(options, "database"),
            collection_field: NameField::read(options, "collection"),
            needs_fields: options.flag("namespace.mapper.error.if.invalid"),
        };
        if mapper.database.is_empty() {
            options.reject("database", "is required");
        } else if let Some(fault) = database_fault(&mapper.database) {
            options.reject("database", fault);
        }
        if let Some(fault) = mapper.collection.as_ref().and_then(|name| collection_fault(&mapper.database, name)) {
            options.reject("collection", fault);
        }
        if simple_name(options.text("namespace.mapper")) != "FieldPathNamespaceMapper" {
            reject_unused(options, &["namespace.mapper."], "unless namespace.mapper is FieldPathNamespaceMapper");
        } else if mapper.fields().next().is_none() {
            options.reject("namespace.mapper", "needs a field, such as namespace.mapper.value.collection.field");
        }
        mapper
    }

    fn fields(&self) -> impl Iterator<Item = &NameField> {
        self.database_field.iter().chain(&self.collection_field)
    }

    /// Where a topic's records go unless their fields say otherwise.
    pub fn usual(&self, topic: &SinkTopic) -> Namespace {
        let collection = self.collection.clone().unwrap_or_else(|| match &topic.contract {
            Some((name, version)) if topic.name == topic.original => format!("{name}_v{version}").into(),
            _ => (*topic.name).into(),
        });
        Namespace { database: self.database.clone(), collection }
    }

    /// Where all of a topic's records go, unless that depends on their fields.
    pub fn only(&self, topic: &SinkTopic) -> Option<Namespace> {
        self.fields().next().is_none().then(|| self.usual(topic))
    }

    /// Whether every topic goes there.
    pub fn gathers_in(&self, namespace: &Namespace) -> bool {
        self.database == namespace.database && self.collection.as_ref() == Some(&namespace.collection)
    }

    pub fn reads_value(&self) -> bool {
        self.fields().any(|field| field.side == Side::Value)
    }

    /// Whether all the rows of a table go to one collection.
    pub fn goes_by_table(&self) -> bool {
        self.fields().all(|field| field.side == Side::Value && field.path.starts_with("source."))
    }

    pub fn reads_collection(&self) -> bool {
        self.collection_field.is_some()
    }

    pub(super) fn finds_fields(&self, input: &Input) -> bool {
        self.fields().all(|field| matches!(field.find(input), Ok(Some(_))))
    }

    pub(super) fn of<'a>(&self, input: &Input, usual: &'a Namespace) -> Checked<Cow<'a, Namespace>> {
        if self.fields().next().is_none() {
            return Ok(Cow::Borrowed(usual));
        }
        let name = |field: &Option<NameField>, usual: &ByteString| {
            let Some(field) = field else { return Ok(usual.clone()) };
            match field.find(input)? {
                None if self.needs_fields => {
                    refuse(format!("the {} has no text at `{}` for namespace.mapper", field.side, field.path))
                }
                name => Ok(name.unwrap_or_else(|| usual.clone())),
            }
        };
        let (database, collection) =
            (name(&self.database_field, &usual.database)?, name(&self.collection_field, &usual.collection)?);
        let is_servers_own = self.database_field.is_some() && matches!(&*database, "admin" | "config" | "local");
        let own = is_servers_own.then_some("admin, config and local are MongoDB's own databases");
        match own.or_else(|| database_fault(&database)).or_else(|| collection_fault(&database, &collection)) {
            Some(fault) => refuse(format!("the fields that namespace.mapper reads name no usable collection: {fault}")),
            None => Ok(Cow::Owned(Namespace { database, collection })),
        }
    }
}
