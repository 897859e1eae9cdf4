mod reshape;

use std::collections::{BTreeMap, BTreeSet};

use super::{Findings, Kind, Node, Op, Path, operators};

/// A row as a chain's steps have left it so far: expressions laid over its columns or fields.
/// Steps are thus worked out once for a table, and a row pays only for what its fields use.
#[derive(Default, Clone)]
pub struct Draft {
    /// One at the empty path takes the place of the columns.
    entries: BTreeMap<Path, Node>,
}

impl Draft {
    /// What `path` holds; `None` if it starts with neither a step's result nor a column.
    pub fn resolve(&self, path: &[String], findings: &mut Findings<'_>) -> Result<Option<Node>, String> {
        let set = (0..=path.len()).rev().find_map(|length| Some((self.entries.get(&path[..length])?, length)));
        match set {
            Some((node, length)) => {
                findings.charge(node)?;
                findings.descend(node.clone(), &path[length..]).map(Some)
            }
            None if path.is_empty() => Ok(Some(findings.whole_document())),
            None => findings.column(&path[0]).map(|column| findings.descend(column, &path[1..])).transpose(),
        }
    }

    /// What `path` holds in a document, with what steps have set below it.
    pub fn merged(&self, path: &[String], findings: &mut Findings<'_>) -> Result<Node, String> {
        let base = self.resolve(path, findings)?.unwrap_or_else(Node::unfilled);
        let names: BTreeSet<_> = self.parts(path).map(|part| &part[path.len()]).collect();
        if names.is_empty() {
            return Ok(base);
        }
        let mut args = vec![operators::to_bson(base)?];
        for name in names {
            let part = self.merged(&[path, std::slice::from_ref(name)].concat(), findings)?;
            args.extend([Node::text(name), operators::to_bson(part)?]);
        }
        Ok(Node { op: Op::Merge, args, kind: Kind::Bson })
    }

    /// What steps have set below `path`.
    pub fn values_below<'a>(&'a self, path: &'a [String]) -> impl Iterator<Item = &'a Node> {
        self.parts(path).map(|part| &self.entries[part])
    }

    /// Whether steps have set anything below `path`.
    pub fn has_parts(&self, path: &[String]) -> bool {
        self.parts(path).next().is_some()
    }

    fn parts<'a>(&'a self, path: &'a [String]) -> impl Iterator<Item = &'a Path> {
        let from_here = self.entries.range(path.to_vec()..).map(|(other, _)| other);
        from_here.take_while(move |other| other.starts_with(path)).filter(move |other| other.len() > path.len())
    }

    /// Gives `path` a value: for every row, or for those that pass `when`.
    pub fn assign(
        &mut self,
        path: &[String],
        value: Node,
        when: Option<&Node>,
        findings: &mut Findings<'_>,
    ) -> Result<(), String> {
        let parts: Vec<Path> = self.parts(path).cloned().collect();
        let parts: Vec<_> = parts.iter().filter_map(|part| self.entries.remove_entry(part)).collect();
        let Some(when) = when else {
            self.entries.insert(path.to_vec(), value);
            return Ok(());
        };
        let mut changes = Vec::new();
        for (part, old) in parts {
            let new = findings.descend(value.clone(), &part[path.len()..])?;
            changes.push((part, new, old));
        }
        changes.push((path.to_vec(), value, self.resolve(path, findings)?.unwrap_or_else(Node::unfilled)));
        for (path, new, old) in changes {
            let either = operators::choice(when.clone(), new, old)?;
            findings.charge(&either)?;
            self.entries.insert(path, either);
        }
        Ok(())
    }
}
