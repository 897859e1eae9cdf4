use std::collections::BTreeMap;

use super::{Findings, Node, operators};

/// The names along a dotted path.
pub type Path = Vec<String>;

/// A row as a chain's steps have left it so far: expressions laid over the table's columns.
/// Steps are thus worked out once for a table, and a row pays only for what its fields use.
#[derive(Default)]
pub struct Draft {
    entries: BTreeMap<Path, Node>,
}

impl Draft {
    /// What `path` holds; `None` if it starts with neither a step's result nor a column.
    pub fn resolve(&self, path: &[String], findings: &mut Findings<'_>) -> Result<Option<Node>, String> {
        let set = (1..=path.len()).rev().find_map(|length| Some((self.entries.get(&path[..length])?, length)));
        match set {
            Some((node, length)) => {
                findings.charge(node)?;
                findings.descend(node.clone(), &path[length..]).map(Some)
            }
            None => findings.column(&path[0]).map(|column| findings.descend(column, &path[1..])).transpose(),
        }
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
