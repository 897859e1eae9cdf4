//! What transforms do to a row as a whole. Afterwards a name means only what an entry says: no column shows through.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Draft;
use crate::edit::distinct;
use crate::expression::{Findings, Kind, Node, Path};

impl Draft {
    /// A clone that counts against the limits.
    pub fn copy(&self, findings: &mut Findings<'_>) -> Result<Self, String> {
        self.entries.values().try_for_each(|node| findings.charge(node)).map(|()| self.clone())
    }

    /// As much of it as `name` depends on.
    pub fn copy_of(&self, name: &str, findings: &mut Findings<'_>) -> Result<Self, String> {
        let path = [name.to_owned()];
        let paths = [&path[..0], &path[..]].into_iter().chain(self.parts(&path).map(Vec::as_slice));
        let entries = paths.filter_map(|path| self.entries.get_key_value(path));
        let entries = entries.map(|(path, node)| findings.charge(node).map(|()| (path.clone(), node.clone())));
        Ok(Self { entries: entries.collect::<Result<_, _>>()? })
    }

    /// Drops every name but these.
    pub fn keep_only(&mut self, names: &BTreeSet<String>, findings: &mut Findings<'_>) -> Result<(), String> {
        self.spell_out(names.iter().cloned(), findings)?;
        self.entries.retain(|path, _| path.first().is_some_and(|name| names.contains(name)));
        self.entries.insert(Path::new(), Node::unfilled());
        Ok(())
    }

    /// Makes what is at `path` the row.
    pub fn extract(&mut self, path: &[String], findings: &mut Findings<'_>) -> Result<(), String> {
        let whole = match self.resolve(path, findings)? {
            Some(whole) => whole,
            None if self.has_parts(path) => Node::unfilled(),
            None => findings.read(self, path)?,
        };
        findings.read.extend(path.first().cloned());
        let entries = mem::take(&mut self.entries).into_iter();
        self.entries = entries.filter_map(|(inner, node)| Some((inner.strip_prefix(path)?.to_vec(), node))).collect();
        self.entries.insert(Path::new(), whole);
        Ok(())
    }

    /// Makes the row the one field of a new row.
    pub fn hoist(&mut self, name: &str, findings: &mut Findings<'_>) -> Result<(), String> {
        self.close(findings)?;
        let entries = mem::take(&mut self.entries).into_iter();
        self.entries = entries.map(|(path, node)| ([vec![name.to_owned()], path].concat(), node)).collect();
        self.entries.insert(Path::new(), Node::unfilled());
        Ok(())
    }

    /// Lifts the fields of records to the top.
    pub fn flatten(&mut self, delimiter: &str, findings: &mut Findings<'_>) -> Result<(), String> {
        self.close(findings)?;
        match self.entries[&Path::new()].kind {
            _ if findings.table.is_none() => self.entries = BTreeMap::from([(Path::new(), Node::unknown())]),
            Kind::Unknown => {}
            Kind::Null | Kind::Record(_) if !findings.of_documents() => {
                let mut leaves = Vec::new();
                self.leaves(&[], &mut leaves, findings)?;
                let leaves: Vec<_> = leaves.into_iter().map(|(path, node)| (path.join(delimiter), node)).collect();
                distinct(leaves.iter().map(|(name, _)| name.as_str()))?;
                self.entries = leaves.into_iter().map(|(name, node)| (vec![name], node)).collect();
                self.entries.insert(Path::new(), Node::unfilled());
            }
            _ => return Err("a document's fields are not known ahead; `rename` them by their dotted paths".to_owned()),
        }
        Ok(())
    }

    fn leaves(&self, path: &[String], all: &mut Vec<(Path, Node)>, findings: &mut Findings<'_>) -> Result<(), String> {
        let node = self.resolve(path, findings)?.unwrap_or_else(Node::unfilled);
        let mut names: BTreeSet<_> = self.parts(path).map(|part| part[path.len()].clone()).collect();
        if let Kind::Record(fields) = &node.kind {
            names.extend(fields.iter().map(|(name, _)| name.clone()));
        }
        if names.is_empty() && node.can_fill() {
            all.push((path.to_vec(), node));
        }
        names.into_iter().try_for_each(|name| self.leaves(&[path, &[name]].concat(), all, findings))
    }

    /// Gives each of these names an entry of its own, if it has a value.
    fn spell_out(&mut self, names: impl Iterator<Item = String>, findings: &mut Findings<'_>) -> Result<(), String> {
        for path in names.map(|name| vec![name]) {
            if let Some(node) = self.resolve(&path, findings)? {
                findings.charge(&node)?;
                self.entries.insert(path, node);
            }
        }
        Ok(())
    }

    /// Has entries say all that the columns did.
    fn close(&mut self, findings: &mut Findings<'_>) -> Result<(), String> {
        if self.entries.contains_key(&Path::new()) {
            return Ok(());
        }
        let whole = match findings.table {
            Some(table) if !table.documents => {
                self.spell_out(table.columns.iter().map(|column| column.name.clone()), findings)?;
                Node::unfilled()
            }
            // A key can be made only from `_id` itself, which a delete has without its document.
            _ => self.spell_out(["_id".to_owned()].into_iter(), findings).map(|()| findings.whole_document())?,
        };
        self.entries.insert(Path::new(), whole);
        Ok(())
    }
}
