use std::collections::{BTreeMap, BTreeSet};

use lockgate_schemas::{Table, Type};

use super::{Draft, Kind, Node, Op, operators};

/// A step that reads an earlier step's result takes in its expression, so these bound the whole.
pub const MAX_NODES: usize = 200_000;
const MAX_DEPTH: usize = 160;

/// The slot of `_id`, which a delete has too.
pub const ID_SLOT: usize = 0;

/// What checking a contract's chains has turned up.
#[derive(Default)]
pub struct Findings<'t> {
    /// Without a table every column exists, and is of [`Kind::Unknown`], and whatever a table or a
    /// collection would allow is allowed.
    pub table: Option<&'t Table>,
    pub mistakes: Vec<String>,
    /// Columns that were named and do not exist.
    pub lacking: Vec<String>,
    /// Every column that was looked for.
    pub columns: BTreeSet<String>,
    /// Every name that a step read, be it a column or an earlier step's result.
    pub read: BTreeSet<String>,
    /// Something looks inside a value, where a key may be absent.
    pub looks_inside: bool,
    /// Something reads a document as a whole.
    pub reads_all: bool,
    pub reads_before: bool,
    /// Something reads `op` or `source`.
    pub reads_change: bool,
    /// A field that the table has no column for takes its declared default.
    pub takes_defaults: bool,
    /// Of each top-level field of a document that was looked for, but for `_id`.
    pub slots: BTreeMap<String, usize>,
    nodes: usize,
}

impl<'t> Findings<'t> {
    pub fn new(table: Option<&'t Table>) -> Self {
        Self { table, ..Self::default() }
    }

    pub fn of_documents(&self) -> bool {
        self.table.is_some_and(|table| table.documents)
    }

    pub(super) fn whole_document(&mut self) -> Node {
        self.reads_all = true;
        self.table.map_or_else(Node::unknown, |_| Node::leaf(Op::Column(Table::DOCUMENT_COLUMN), Kind::Bson))
    }

    pub(super) fn column(&mut self, name: &str) -> Option<Node> {
        self.columns.insert(name.to_owned());
        let Some(table) = self.table else { return Some(Node::unknown()) };
        if table.documents {
            let next = ID_SLOT + 1 + self.slots.len();
            let slot = if name == "_id" { ID_SLOT } else { *self.slots.entry(name.to_owned()).or_insert(next) };
            return Some(Node::leaf(Op::Field(slot, name.to_owned()), Kind::Bson));
        }
        let index = table.columns.iter().position(|column| column.name == name)?;
        Some(Node::leaf(Op::Column(index), Kind::of(&table.columns[index].schema)))
    }

    /// Follows `path` into `node`. A JSON column is parsed on the way.
    pub(super) fn descend(&mut self, mut node: Node, path: &[String]) -> Result<Node, String> {
        for name in path {
            self.looks_inside = true;
            if !node.can_fill() {
                break;
            }
            if let (Op::Column(index) | Op::OldColumn(index), Some(table)) = (&node.op, self.table)
                && !table.documents
                && table.columns[*index].schema.ty == Type::Json
            {
                node = operators::json(node)?;
            }
            node = operators::lookup(node, Node::text(name))?;
        }
        Ok(node)
    }

    /// Counts a copy of `node` against the limits.
    pub fn charge(&mut self, node: &Node) -> Result<(), String> {
        self.within_limit()?;
        let mut size = 0;
        node.visit(&mut |node| size += node.own_size());
        if node.depth() > MAX_DEPTH {
            return Err(format!("with the steps that it builds on, it nests more than {MAX_DEPTH} deep"));
        }
        self.spend(size)
    }

    /// Fails from the moment that the contract has grown too large.
    pub fn within_limit(&mut self) -> Result<(), String> {
        self.spend(0)
    }

    pub fn spend(&mut self, nodes: usize) -> Result<(), String> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            return Err(format!("the contract's expressions come to more than {MAX_NODES} operations"));
        }
        Ok(())
    }

    /// What `path` holds, for a step that reads it.
    pub fn read(&mut self, row: &Draft, path: &[String]) -> Result<Node, String> {
        self.read.extend(path.first().cloned());
        if self.of_documents() {
            return row.merged(path, self);
        }
        if row.has_parts(path) && self.table.is_none() {
            return row.resolve(path, self).map(|_| Node::unknown());
        }
        if row.has_parts(path) {
            return Err(format!("`{}` was set part by part, and can only be read so", path.join(".")));
        }
        Ok(row.resolve(path, self)?.unwrap_or_else(|| {
            self.lacking.push(path[0].clone());
            Node::unknown()
        }))
    }

    /// Notes a mistake at `place`, and stands in for what could not be built.
    pub fn or_note(&mut self, place: &str, built: Result<Node, String>) -> Node {
        built.unwrap_or_else(|mistake| {
            self.mistakes.push(format!("{place}: {mistake}"));
            Node::unknown()
        })
    }

    pub fn condition(&mut self, place: &str, node: Node) -> Node {
        self.or_note(place, operators::condition(node))
    }
}
