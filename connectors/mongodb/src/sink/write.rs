//! What a record does to a collection.

use std::fmt;

use lockgate_schemas::bson::{ElementType, fields, type_name};
use lockgate_schemas::{Bson, ByteString, clip_to};

use super::description::Description;
use super::raw::{Checked, is_document, refuse};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Namespace {
    pub database: ByteString,
    pub collection: ByteString,
}

impl fmt::Display for Namespace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "collection {}.{}", self.database, self.collection)
    }
}

pub struct Write {
    /// An index into the batch.
    pub record: usize,
    pub selector: Selector,
    pub action: Action,
}

#[derive(PartialEq)]
pub enum Selector {
    Id(Bson),
    /// One document whose values at these paths are equal to them.
    Fields(Bson),
    All,
}

pub enum Action {
    /// Replaces the document, or creates it.
    Put {
        document: Bson,
        may_be_new: bool,
        /// A change event's `documentKey`, which holds the source's shard key.
        document_key: Option<Bson>,
    },
    /// Replaces the document, if there is one.
    Replace(Bson),
    Insert {
        document: Bson,
        /// Its `_id` was made from the record's place in the log, so no other record has it.
        has_own_id: bool,
    },
    /// Applies update operators, to a new document if need be.
    Set(Bson),
    /// Applies an update description, if there is a document.
    Amend(Description),
    Complete(Box<Incomplete>),
    /// Unless there is a document, copies the one with this `_id`, whose delete follows.
    Adopt(Bson),
    Delete,
}

/// A replacement in which some fields hold a placeholder, and are to keep their stored values.
pub struct Incomplete {
    pub document: Bson,
    pub unchanged: Vec<String>,
    /// The source has seen that the row is deleted later.
    pub is_doomed: bool,
}

impl Write {
    /// Whether it relies on what is stored in a way that later writes can upset.
    pub fn minds_replay(&self) -> bool {
        matches!(self.selector, Selector::Fields(_))
            || matches!(self.action, Action::Insert { has_own_id: false, .. } | Action::Complete(_) | Action::Adopt(_))
    }
}

impl Action {
    pub fn put(document: Bson, may_be_new: bool) -> Self {
        Self::Put { document, may_be_new, document_key: None }
    }
}

impl Selector {
    /// Refuses what no document can have as its `_id`, and a query would take for a pattern or an operator.
    pub fn id(id: Bson) -> Checked<Self> {
        if matches!(id.kind(), ElementType::Array | ElementType::RegularExpression | ElementType::Undefined) {
            return refuse(format!("MongoDB takes no `_id` of type {}; choose another", type_name(id.kind())));
        }
        if is_document(&id) {
            let mut names = fields(id.bytes()).flatten().map(|(name, ..)| name);
            match (names.next(), names.next()) {
                (Some("$ref"), Some("$id")) => {}
                (Some(name), _) if name.starts_with('$') => {
                    return refuse(format!(
                        "MongoDB takes no `_id` with a field `{}`; choose another",
                        clip_to(name, 80)
                    ));
                }
                _ => {}
            }
        }
        Ok(Self::Id(id))
    }

    /// Refuses a filter that would match any document, or has a name that a query would take for an operator.
    pub fn fields(values: Bson) -> Checked<Self> {
        let mut count = 0;
        for field in fields(values.bytes()) {
            let (name, ..) = field?;
            if name.starts_with('$') {
                return refuse(format!("no document can be found by a field named `{}`; rename it", clip_to(name, 80)));
            }
            count += 1;
        }
        if count == 0 {
            refuse("the record has none of the fields that find its document")
        } else {
            Ok(Self::Fields(values))
        }
    }

    pub fn as_id(&self) -> Option<&Bson> {
        match self {
            Self::Id(id) => Some(id),
            _ => None,
        }
    }
}
