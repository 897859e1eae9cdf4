//! What `rename` moves of a document. Expressions can still read a value by its old name, but it
//! must not come back inside the document that it was taken from.

use std::collections::{BTreeMap, BTreeSet};

use crate::expression::{Draft, Findings, Node, Path};

/// A chain's assignments so far.
#[derive(Default)]
pub struct Moves {
    /// The row before them.
    start: Draft,
    /// In order, by the first name of their paths.
    made: BTreeMap<String, Vec<Assignment>>,
    /// The paths from which something inside has been renamed away.
    thinned: BTreeSet<Path>,
}

struct Assignment {
    path: Path,
    /// `None` for the source of a rename.
    value: Option<Node>,
    when: Option<Node>,
}

impl Moves {
    pub fn after(start: Draft) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn note(&mut self, path: &[String], value: Option<&Node>, when: Option<&Node>) {
        if value.is_none() {
            self.thinned.extend((1..path.len()).map(|length| path[..length].to_vec()));
        }
        let assignment = Assignment { path: path.to_vec(), value: value.cloned(), when: when.cloned() };
        self.made.entry(path[0].clone()).or_default().push(assignment);
    }

    /// A row in which `source` lacks the parts that were renamed away, if there are any.
    pub fn remains_of(&self, source: &Path, findings: &mut Findings<'_>) -> Result<Option<Draft>, String> {
        if !self.thinned.contains(source) {
            return Ok(None);
        }
        let mut row = self.start.copy_of(&source[0], findings)?;
        for Assignment { path, value, when } in &self.made[&source[0]] {
            findings.spend(1)?;
            let is_inside = path.len() > source.len() && path.starts_with(source);
            let value = match value {
                Some(value) if is_inside || source.starts_with(path) => {
                    findings.charge(value).map(|()| value.clone())?
                }
                None if is_inside => Node::unfilled(),
                _ => continue,
            };
            row.assign(path, value, when.as_ref(), findings)?;
        }
        Ok(Some(row))
    }
}
