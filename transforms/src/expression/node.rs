use std::cmp::Ordering;
use std::sync::Arc;

use lockgate_schemas::Value;
use regex::Regex;

use super::edited::Edited;
use super::eval::weight;
use super::functions::Function;
use super::lists::Loop;
use super::numbers::Arithmetic;
use super::{Kind, Naming, Scope, Scratch};
use crate::convert::Conversion;
use crate::misfit::Fault;

/// A checked expression. Its arguments have the number and the kinds that its operation needs.
#[derive(Debug, Clone)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Node>,
    pub kind: Kind,
}

#[derive(Debug, Clone)]
pub enum Op {
    Constant(Value),
    Column(usize),
    OldColumn(usize),
    /// A top-level field of a document: the slot that the scan puts it in, and its name.
    Field(usize, String),
    HasOldRow,
    Meta(Meta),
    /// A loop's variable, counted from the innermost loop.
    Local(usize),
    /// No step gave this name a value.
    Unfilled,
    /// A misfit for any row that gets here.
    Fail(String),
    Has,
    Not,
    And,
    Or,
    Choice,
    Equal,
    Compare(fn(Ordering) -> bool),
    In,
    Arithmetic(Arithmetic),
    /// A timestamp or duration, plus or minus another.
    Shift(Arithmetic),
    /// Joins all its arguments, which are strings.
    Concat,
    /// Looks in a list, map or record for the second argument; a record's fields go by number.
    Lookup,
    List,
    /// Its arguments are keys and values in turn.
    Map,
    Record,
    Loop(Loop),
    Convert(Box<Conversion>),
    /// A transform's work on one value.
    Edit(Arc<Edited>),
    /// Makes a value of a known kind one of [`Kind::Bson`].
    ToBson,
    /// `_id`, or a part of it, in the one form that all equal values have.
    KeyForm,
    /// A document with some fields set or taken out: it, and then their names and values in turn.
    Merge,
    TypeOf(Naming),
    Json,
    Matches(Regex),
    Call(&'static Function),
}

/// What a change says about itself.
#[derive(Debug, Clone, Copy)]
pub enum Meta {
    Op,
    Millis,
    Micros,
    Lsn,
    Transaction,
    Snapshot,
}

impl Node {
    pub fn leaf(op: Op, kind: Kind) -> Self {
        Self { op, args: Vec::new(), kind }
    }

    pub fn constant(value: Value, kind: Kind) -> Self {
        Self::leaf(Op::Constant(value), kind)
    }

    pub fn boolean(value: bool) -> Self {
        Self::constant(Value::Bool(value), Kind::Bool)
    }

    pub fn text(text: &str) -> Self {
        Self::constant(Value::text(text), Kind::Text)
    }

    pub fn unknown() -> Self {
        Self::leaf(Op::Fail("it was not checked against a table".to_owned()), Kind::Unknown)
    }

    pub fn unfilled() -> Self {
        Self::leaf(Op::Unfilled, Kind::Null)
    }

    /// An operation on `args`, worked out now if they are constant and the result is small.
    pub fn apply(op: Op, args: Vec<Node>, kind: Kind) -> Result<Self, String> {
        let node = Self { op, args, kind };
        if node.args.iter().any(|arg| arg.as_constant().is_none()) {
            return Ok(node);
        }
        let scratch = Scratch::for_constants();
        match node.eval(&Scope::detached(&[], &[], &scratch)).map(|value| value.into_owned()) {
            Ok(value) => Ok(Self::constant(value, node.kind)),
            Err(Fault::OverBudget) => Ok(node),
            Err(fault) => Err(fault.into_cause()),
        }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        match &self.op {
            Op::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn is(&self, truth: bool) -> bool {
        self.as_constant() == Some(&Value::Bool(truth))
    }

    /// Whether it is a call of `toJson` or `toCanonicalJson`.
    pub fn writes_json(&self) -> bool {
        matches!(self.op, Op::Call(function) if function.writes_json())
    }

    pub fn is_unknown(&self) -> bool {
        self.kind == Kind::Unknown
    }

    /// Whether any row could get a value from it.
    pub fn can_fill(&self) -> bool {
        match self.op {
            Op::Unfilled | Op::Fail(_) => self.is_unknown(),
            Op::Choice => self.args[1..].iter().any(Self::can_fill),
            _ => true,
        }
    }

    /// The one column that it is made from, if different values of that column always give
    /// different results.
    pub fn one_to_one_column(&self) -> Option<usize> {
        let mut varying = self.args.iter().filter(|arg| arg.as_constant().is_none());
        let only_argument = varying.next().filter(|_| varying.next().is_none());
        match &self.op {
            Op::Column(column) => Some(*column),
            Op::Convert(_) | Op::Concat => only_argument?.one_to_one_column(),
            Op::Edit(edit) if edit.is_one_to_one => only_argument?.one_to_one_column(),
            Op::Call(function) if function.is_one_to_one(&only_argument?.kind) => only_argument?.one_to_one_column(),
            _ => None,
        }
    }

    pub fn visit(&self, visitor: &mut impl FnMut(&Node)) {
        visitor(self);
        self.args.iter().for_each(|arg| arg.visit(visitor));
    }

    /// Roughly its memory without its arguments, counted in plain nodes.
    pub fn own_size(&self) -> usize {
        self.kind.size() + self.as_constant().map_or(0, weight) / size_of::<Self>()
    }

    pub fn depth(&self) -> usize {
        1 + self.args.iter().map(Self::depth).max().unwrap_or(0)
    }
}
