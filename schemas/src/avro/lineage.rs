//! Reads every version of a schema under one set of field names, with later fields filled in.
//!
//! Unlike Avro's resolution it drops and converts nothing: a written value keeps its type, a null
//! stays null, and a field that a later version removed is still there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::defaults::DefaultWriter;
use super::{AvroField, AvroSchema, Decoder, Name, Node, NodeId, Shape, names};
use crate::{Schema, SchemaError};

/// A record type or a field, through all its renames.
type Thread = usize;

/// Which record types and fields of a schema's versions are the same.
pub struct Lineage {
    versions: Vec<Version>,
    /// What each field's thread is called in the values.
    labels: HashMap<Thread, String>,
}

struct Version {
    schema: Arc<AvroSchema>,
    /// For each record type, its thread and those of its fields.
    records: HashMap<NodeId, (Thread, Vec<Thread>)>,
}

/// The record types of a schema, or the fields of one of them, as the versions go by.
#[derive(Default)]
struct Scope {
    /// As the last version had them.
    current: HashMap<String, Thread>,
    removed: HashMap<String, Thread>,
}

impl Scope {
    /// The thread of each of a version's members, which are given as a name and its aliases.
    fn advance(&mut self, members: &[(&str, &[String])], threads: &mut usize) -> Vec<Thread> {
        let mut found = vec![None; members.len()];
        for known in [&mut self.current, &mut self.removed] {
            for (thread, (name, _)) in found.iter_mut().zip(members).filter(|(thread, _)| thread.is_none()) {
                *thread = known.remove(*name);
            }
            for (thread, (_, aliases)) in found.iter_mut().zip(members).filter(|(thread, _)| thread.is_none()) {
                *thread = aliases.iter().find_map(|alias| known.remove(alias));
            }
        }
        let mut new_thread = || std::mem::replace(threads, *threads + 1);
        let found: Vec<_> = found.into_iter().map(|thread| thread.unwrap_or_else(&mut new_thread)).collect();
        self.removed.extend(self.current.drain());
        self.current.extend(members.iter().zip(&found).map(|((name, _), thread)| ((*name).to_owned(), *thread)));
        found
    }

    /// A reader matches types by their simple names, so a new namespace is no new type.
    fn type_aliases(&self, records: &[(NodeId, &Name, &[AvroField])]) -> Vec<Vec<String>> {
        let by_simple_name: HashMap<_, _> = self.current.keys().map(|full| (names::split(full).1, full)).collect();
        let aliases = |name: &Name| {
            name.aliases.iter().chain(by_simple_name.get(names::split(&name.full).1).copied()).cloned().collect()
        };
        records.iter().map(|(_, name, _)| aliases(name)).collect()
    }
}

impl Lineage {
    /// Fields are called as in the version at index `names_as_of`; one that came later keeps its first name.
    pub fn new(oldest_first: impl IntoIterator<Item = Arc<AvroSchema>>, names_as_of: usize) -> Self {
        let (mut types, mut fields_of) = (Scope::default(), HashMap::<Thread, Scope>::new());
        let (mut lineage, mut threads) = (Self { versions: Vec::new(), labels: HashMap::new() }, 0);
        for (index, schema) in oldest_first.into_iter().enumerate() {
            let declared: Vec<_> = (schema.nodes.iter().enumerate())
                .filter_map(|(id, node)| Some((id, node.shape.name()?, fields(node)?)))
                .collect();
            let aliases = types.type_aliases(&declared);
            let members: Vec<_> =
                declared.iter().zip(&aliases).map(|((_, name, _), aliases)| (&*name.full, &aliases[..])).collect();
            let mut records = HashMap::new();
            for ((id, _, fields), record) in declared.iter().zip(types.advance(&members, &mut threads)) {
                let members: Vec<_> = fields.iter().map(|field| (&*field.name, &field.aliases[..])).collect();
                let own = fields_of.entry(record).or_default().advance(&members, &mut threads);
                for (field, thread) in fields.iter().zip(&own) {
                    if index <= names_as_of || !lineage.labels.contains_key(thread) {
                        lineage.labels.insert(*thread, field.original_name().to_owned());
                    }
                }
                records.insert(*id, (record, own));
            }
            lineage.versions.push(Version { schema, records });
        }
        lineage
    }

    /// Reads the version at index `written`. Its records gain each field of the version at
    /// `fills_from` that they lack and that has a default.
    pub fn reader(&self, written: usize, fills_from: Option<usize>) -> Result<(Decoder, Schema), SchemaError> {
        let (written, last) = (&self.versions[written], &self.versions[fills_from.unwrap_or(written)]);
        let mut merged = AvroSchema { nodes: self.labelled(written), root: written.schema.root, json: ().into() };
        let mut filled = Vec::new();
        // A later version that cannot be read must not take the others with it.
        if !std::ptr::eq(written, last) && last.schema.to_connect().is_ok() {
            let shift = merged.nodes.len();
            merged.nodes.extend(self.labelled(last).into_iter().map(|node| shifted(node, shift)));
            let (decoder, mut defaults) = (Decoder::new(&last.schema), DefaultWriter::new(&last.schema));
            let successors: HashMap<_, _> =
                last.records.iter().map(|(id, (record, own))| (record, (id, own))).collect();
            for (id, (record, present)) in &written.records {
                let Some((successor, threads)) = successors.get(record) else { continue };
                let present: HashSet<_> = present.iter().collect();
                let later = fields(&merged.nodes[*successor + shift]).unwrap_or_default().to_vec();
                let Shape::Record { fields, .. } = &mut merged.nodes[*id].shape else { continue };
                let (mut rest, mut values) = (std::mem::take(fields).into_iter(), Vec::new());
                for (field, thread) in later.into_iter().zip(*threads) {
                    if present.contains(thread) {
                        fields.extend(rest.next());
                    } else if let Some(default) = &field.default {
                        let value = defaults.value(&decoder, field.node - shift, default).ok_or_else(|| {
                            SchemaError::new(format!("the default of field `{}` is no value of its type", field.name))
                        })?;
                        values.push((fields.len(), value));
                        fields.push(field);
                    }
                }
                fields.extend(rest);
                filled.push((*id, values));
            }
        }
        check_labels(&merged)?;
        Ok((Decoder::filling(&merged, filled), merged.to_connect()?))
    }

    fn labelled(&self, version: &Version) -> Vec<Node> {
        let mut nodes = version.schema.nodes.clone();
        for (id, (_, threads)) in &version.records {
            if let Shape::Record { fields, .. } = &mut nodes[*id].shape {
                for (field, thread) in fields.iter_mut().zip(threads) {
                    field.attributes.insert(AvroField::ORIGINAL_NAME.to_owned(), self.labels[thread].clone().into());
                }
            }
        }
        nodes
    }
}

fn fields(node: &Node) -> Option<&[AvroField]> {
    if let Shape::Record { fields, .. } = &node.shape { Some(fields) } else { None }
}

fn shifted(mut node: Node, shift: usize) -> Node {
    match &mut node.shape {
        Shape::Array(inner) | Shape::Map(inner) => *inner += shift,
        Shape::Union(branches) => branches.iter_mut().for_each(|branch| *branch += shift),
        Shape::Record { fields, .. } => fields.iter_mut().for_each(|field| field.node += shift),
        _ => {}
    }
    node
}

fn check_labels(schema: &AvroSchema) -> Result<(), SchemaError> {
    for fields in schema.nodes.iter().filter_map(fields) {
        let mut taken = HashMap::new();
        for field in fields {
            if let Some(other) = taken.insert(field.original_name(), &field.name) {
                return Err(SchemaError::new(format!(
                    "the fields `{other}` and `{}` would both be called `{}`, a name that one version took from another",
                    field.name,
                    field.original_name()
                )));
            }
        }
    }
    Ok(())
}
