//! Turns a collection's changes into a contract's records.
//!
//! `_id` only ever changes to an equal value, so no key moves. What the topic holds for a document may have come from a
//! look-up or a copy, and so be newer than any pre-image: every filtered update gets a tombstone.

use lockgate_schemas::{Bson, Change, Field, Op, Schema, Table, Type, Value};

use super::chain::PreparedChain;
use super::identity::{Identity, KeyHistory};
use super::{Applied, Output, Rules, Values, write};
use crate::document::{Names, Spelled};
use crate::expression::{self, ID_SLOT, Node, Scope, Scratch};
use crate::misfit::{Fault, Outcome};

#[derive(Debug)]
pub struct Documents {
    /// The top-level fields that the plan reads, but for `_id`.
    pub names: Names,
    pub slots: usize,
    /// Events have none.
    pub identity: Option<Identity>,
}

fn part(row: Option<&Vec<Value>>, column: usize) -> Option<&Bson> {
    if let Value::Bson(part) = row?.get(column)? { Some(part) } else { None }
}

pub fn id_of(change: &Change) -> Option<&Bson> {
    part(change.after.as_ref().or(change.before.as_ref()), Table::ID_COLUMN)
}

/// Where the values that a fault blames may lie, each with the start of its paths.
pub fn roots(change: &Change) -> Vec<(&'static str, &Bson)> {
    let [new, old] = [&change.after, &change.before].map(|row| part(row.as_ref(), Table::DOCUMENT_COLUMN));
    let roots = [("", new), ("_id", id_of(change)), ("before", old)];
    roots.into_iter().filter_map(|(name, root)| Some((name, root?))).collect()
}

pub fn spelled(fields: &[Field], chains: &[PreparedChain]) -> Spelled {
    fn add_names(schema: &Schema, names: &mut Spelled) {
        if let Type::Array(inner) | Type::Map { value: inner, .. } = &schema.ty {
            add_names(inner, names);
        }
        for field in schema.fields() {
            names.extend((!schema.is_union()).then(|| field.name.clone()));
            add_names(&field.schema, names);
        }
    }
    let mut names = Spelled::new();
    for field in fields {
        names.insert(field.name.clone());
        add_names(&field.schema, &mut names);
    }
    let mut note = |node: &Node| match &node.op {
        expression::Op::Field(_, name) => _ = names.insert(name.clone()),
        expression::Op::Constant(Value::Text(text)) => _ = names.insert(text.to_string()),
        _ => {}
    };
    for chain in chains {
        chain.conditions().for_each(|condition| condition.visit(&mut note));
        chain.fields.iter().for_each(|fill| fill.visit(&mut note));
    }
    names
}

impl Documents {
    /// Finds the fields that the plan reads. `false` if the document was gone when it was looked up.
    pub fn scan(&self, change: &Change, fields: &mut Vec<Value>) -> Outcome<bool> {
        let unsent = |what| Fault::NotSent(format!("the change has no {what}; a pipeline must not remove it"));
        fields.resize(self.slots, Value::Absent);
        fields[ID_SLOT] = Value::Bson(id_of(change).ok_or_else(|| unsent("`_id`"))?.clone());
        match (change.op, change.after.as_ref().and_then(|row| row.get(Table::DOCUMENT_COLUMN))) {
            (Op::Delete, _) => Ok(true),
            (_, Some(Value::Bson(document))) => self.names.gather(document, fields).map(|()| true),
            (Op::Update, Some(Value::Unchanged)) => Ok(false),
            _ => Err(unsent("document")),
        }
    }

    /// `scratch` holds what [`Self::scan`] found.
    pub(super) fn apply<'a>(
        &self,
        rules: &'a Rules,
        change: &'a Change,
        scratch: &'a Scratch,
        values: &mut Values<'a>,
        history: &mut KeyHistory,
        output: &mut impl Output,
    ) -> Outcome<Applied> {
        let Some(identity) = &self.identity else { return rules.apply(change, scratch, values, output) };
        let scope = Scope::new(change.after.as_deref().unwrap_or_default(), change, scratch);
        let id = id_of(change).expect("the scan found it");
        let mut news = Vec::new();
        if change.op != Op::Delete && rules.fill(&scope, values)? == Applied::Written {
            identity.check(id, history, &mut news)?;
            let (key, value) = values.split_at(rules.key.len());
            write(output, key, Some(value))?;
            history.extend(news);
            return Ok(Applied::Written);
        }
        // An `_id` that fails the check was never published, and its key may be another's.
        if matches!(change.op, Op::Delete | Op::Update)
            && let Some(key) = rules.key_on_topic(&scope)?
            && identity.check(id, history, &mut news).is_ok()
        {
            write(output, &key, None)?;
            return Ok(if change.op == Op::Delete { Applied::Written } else { Applied::Filtered });
        }
        Ok(Applied::Filtered)
    }
}
