//! Reads every version of a schema under one set of field names, with later fields filled in.
//!
//! Unlike Avro's resolution it drops and converts nothing: a written value keeps its type, a null
//! stays null, and a field that a later version removed is still there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::defaults::DefaultWriter;
use super::{AvroField, AvroSchema, Decoder, Name, Node, NodeId, Shape, names};
use crate::{Schema, SchemaError};

/// A record type, or a field of one, through all its renames.
type Thread = usize;

/// Which record types and fields of a schema's versions are the same, and what the fields are called.
/// It holds only names, so it is small enough to be stored and can outlive the versions.
#[derive(Default, Serialize, Deserialize)]
pub struct Lineage {
    versions: usize,
    types: Scope,
    /// By the thread of their record type.
    fields: Vec<Fields>,
}

#[derive(Default, Serialize, Deserialize)]
struct Fields {
    scope: Scope,
    /// What each thread is called in the values.
    labels: Vec<String>,
}

struct Version<'a> {
    schema: &'a AvroSchema,
    /// For each record type, its thread and those of its fields.
    records: HashMap<NodeId, (Thread, Vec<Thread>)>,
}

/// The record types of a schema, or the fields of one of them, as the versions go by.
#[derive(Default, Serialize, Deserialize)]
struct Scope {
    threads: usize,
    /// Every name that there has been, with its uses, oldest first.
    names: BTreeMap<String, Vec<Use>>,
}

/// The first and the last of a run of versions, and the thread that had the name in them.
type Use = (usize, usize, Thread);

impl Scope {
    fn thread(&self, name: &str, version: usize) -> Option<Thread> {
        let found = self.names.get(name)?.iter().find(|(first, last, _)| (first..=last).contains(&&version));
        found.map(|(.., thread)| *thread)
    }

    /// The thread that `name` points to, after how strongly: the version that is followed counts most,
    /// and otherwise the more recent use.
    fn claim(&self, name: &str, follows: Option<usize>) -> Option<(usize, Thread)> {
        let followed = follows.and_then(|version| Some((usize::MAX, self.thread(name, version)?)));
        followed.or_else(|| self.names.get(name)?.last().map(|(_, last, thread)| (*last, *thread)))
    }

    /// The thread of each of a new version's members, which are given as a name and its aliases.
    fn advance(&mut self, members: &[(&str, &[String])], version: usize, follows: Option<usize>) -> Vec<Thread> {
        let mut claims = Vec::new();
        for (member, (name, aliases)) in members.iter().enumerate() {
            for (name, is_alias) in [(*name, false)].into_iter().chain(aliases.iter().map(|alias| (&**alias, true))) {
                claims.extend(self.claim(name, follows).map(|(strength, thread)| (strength, is_alias, member, thread)));
            }
        }
        claims.sort_by_key(|(strength, is_alias, ..)| (Reverse(*strength), *is_alias));
        let (mut found, mut taken) = (vec![None; members.len()], HashSet::new());
        for (.., member, thread) in claims {
            if found[member].is_none() && taken.insert(thread) {
                found[member] = Some(thread);
            }
        }
        let mut threads = Vec::with_capacity(members.len());
        for ((name, _), thread) in members.iter().zip(found) {
            let thread = thread.unwrap_or(self.threads);
            self.threads = self.threads.max(thread + 1);
            let uses = self.names.entry((*name).to_owned()).or_default();
            match uses.last_mut() {
                Some((_, last, same)) if *last + 1 == version && *same == thread => *last = version,
                _ => uses.push((version, version, thread)),
            }
            threads.push(thread);
        }
        threads
    }

    /// A reader matches types by their simple names, so a new namespace is no new type.
    fn type_aliases(&self, records: &[(NodeId, &Name, &[AvroField])], follows: Option<usize>) -> Vec<Vec<String>> {
        let mut strongest_last: Vec<_> = self.names.keys().collect();
        strongest_last.sort_by_cached_key(|full| self.claim(full, follows));
        let by_simple_name: HashMap<_, _> =
            strongest_last.into_iter().map(|full| (names::split(full).1, full)).collect();
        let aliases = |name: &Name| {
            name.aliases.iter().chain(by_simple_name.get(names::split(&name.full).1).copied()).cloned().collect()
        };
        records.iter().map(|(_, name, _)| aliases(name)).collect()
    }
}

impl Lineage {
    /// Adds a version under the next index. It `follows` the one that it was checked against, which is
    /// not the last if that was withdrawn. Unless it `relabels`, known fields keep what they are called.
    pub fn push(&mut self, schema: &AvroSchema, follows: Option<usize>, relabels: bool) {
        let declared = records(schema);
        let aliases = self.types.type_aliases(&declared, follows);
        let members: Vec<_> =
            declared.iter().zip(&aliases).map(|((_, name, _), aliases)| (&*name.full, &aliases[..])).collect();
        let threads = self.types.advance(&members, self.versions, follows);
        self.fields.resize_with(self.types.threads, Fields::default);
        for ((.., fields), record) in declared.iter().zip(threads) {
            let Fields { scope, labels } = &mut self.fields[record];
            let members: Vec<_> = fields.iter().map(|field| (&*field.name, &field.aliases[..])).collect();
            for (field, thread) in fields.iter().zip(scope.advance(&members, self.versions, follows)) {
                match labels.get_mut(thread) {
                    None => labels.push(field.original_name().to_owned()),
                    Some(label) if relabels => field.original_name().clone_into(label),
                    Some(_) => {}
                }
            }
        }
        self.versions += 1;
    }

    /// Reads the version `written`. Its records gain each field of `fills_from` that they lack and
    /// that has a default. Each is an index with the schema that was added under it.
    pub fn reader(
        &self,
        written: (usize, &AvroSchema),
        fills_from: Option<(usize, &AvroSchema)>,
    ) -> Result<(Decoder, Schema), SchemaError> {
        let (written, last) = (&self.version(written)?, fills_from.map(|last| self.version(last)).transpose()?);
        let mut merged = AvroSchema { nodes: self.labelled(written), root: written.schema.root, json: ().into() };
        let mut filled = Vec::new();
        // A later version that cannot be read must not take the others with it.
        if let Some(last) = last.as_ref().filter(|last| last.schema.to_connect().is_ok()) {
            let shift = merged.nodes.len();
            merged.nodes.extend(self.labelled(last).into_iter().map(|node| shifted(node, shift)));
            let (decoder, mut defaults) = (Decoder::new(last.schema), DefaultWriter::new(last.schema));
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

    fn version<'a>(&self, (index, schema): (usize, &'a AvroSchema)) -> Result<Version<'a>, SchemaError> {
        let threads = |(id, name, fields): (NodeId, &Name, &[AvroField])| {
            let record = self.types.thread(&name.full, index)?;
            let own = fields.iter().map(|field| self.fields[record].scope.thread(&field.name, index));
            Some((id, (record, own.collect::<Option<_>>()?)))
        };
        let records = records(schema).into_iter().map(threads).collect::<Option<_>>();
        Ok(Version { schema, records: records.ok_or_else(|| SchemaError::new("the schema is not one of them"))? })
    }

    fn labelled(&self, version: &Version) -> Vec<Node> {
        let mut nodes = version.schema.nodes.clone();
        for (id, (record, threads)) in &version.records {
            if let Shape::Record { fields, .. } = &mut nodes[*id].shape {
                for (field, thread) in fields.iter_mut().zip(threads) {
                    let label = self.fields[*record].labels[*thread].clone();
                    field.attributes.insert(AvroField::ORIGINAL_NAME.to_owned(), label.into());
                }
            }
        }
        nodes
    }
}

fn records(schema: &AvroSchema) -> Vec<(NodeId, &Name, &[AvroField])> {
    schema.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.shape.name()?, fields(node)?))).collect()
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
