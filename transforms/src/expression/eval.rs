//! Runs a [`Node`]. A value that was not sent, or that its column cannot hold, is a fault wherever
//! it is read: it never passes for null.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use lockgate_schemas::{ByteString, Change, Field, SnapshotMark, Value, json};

use super::numbers::{compare, equal, fractions_to_decimals};
use super::{Meta, Node, Op, lists};
use crate::misfit::{Fault, Outcome};

/// Bytes that one row's expressions may build; each turn of a loop counts as one value.
const ROW_BUDGET: usize = 256 << 20;
const CONSTANT_BUDGET: usize = 512 << 10;

/// What the expressions of one row share.
pub struct Scratch {
    budget: Cell<usize>,
    /// Parsed JSON by column, so that many fields can read one document.
    documents: OnceCell<Vec<OnceCell<Value>>>,
}

impl Scratch {
    pub fn for_row() -> Self {
        Self { budget: Cell::new(ROW_BUDGET), documents: OnceCell::new() }
    }

    pub fn for_constants() -> Self {
        Self { budget: Cell::new(CONSTANT_BUDGET), documents: OnceCell::new() }
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    columns: &'a [Field],
    row: &'a [Value],
    change: Option<&'a Change>,
    scratch: &'a Scratch,
    /// The innermost loop's variable, and the scope around that loop.
    local: Option<(&'a Value, &'a Scope<'a>)>,
}

impl<'a> Scope<'a> {
    pub fn new(row: &'a [Value], change: &'a Change, scratch: &'a Scratch) -> Self {
        Self { change: Some(change), ..Self::detached(&change.table.columns, row, scratch) }
    }

    /// For a row whose own change is not at hand: `before`, `op` and `source` cannot be read.
    pub fn detached(columns: &'a [Field], row: &'a [Value], scratch: &'a Scratch) -> Self {
        Self { columns, row, change: None, scratch, local: None }
    }

    pub fn with_local(&'a self, value: &'a Value) -> Self {
        Self { local: Some((value, self)), ..*self }
    }

    pub fn spend(&self, bytes: usize) -> Outcome<()> {
        let left = self.scratch.budget.get().checked_sub(bytes);
        self.scratch.budget.set(left.unwrap_or(0));
        left.map(drop).ok_or(Fault::OverBudget)
    }

    /// Counts a value that was built.
    pub fn built(&self, value: Value) -> Outcome<Value> {
        self.spend(weight(&value)).map(|()| value)
    }

    #[inline]
    pub fn column(&self, column: usize) -> Outcome<&'a Value> {
        match self.row.get(column) {
            None | Some(Value::Absent | Value::Unchanged | Value::Unfit(_)) => self.unusable(self.row, column),
            Some(value) => Ok(value),
        }
    }

    /// Also finds an unchanged value in the old row.
    #[cold]
    fn unusable(&self, row: &'a [Value], column: usize) -> Outcome<&'a Value> {
        let name = &self.columns[column].name;
        match row.get(column) {
            Some(Value::Unchanged) => match self.change.and_then(|change| change.before.as_ref()?.get(column)) {
                None | Some(Value::Null | Value::Absent | Value::Unchanged | Value::Unfit(_)) => Err(Fault::RowGone),
                Some(value) => Ok(value),
            },
            Some(Value::Unfit(_)) => Err(Fault::Bad(format!(
                "column `{name}` holds a value that its type cannot carry, such as an array of several dimensions"
            ))),
            _ => Err(Fault::NotSent(format!("the database did not send column `{name}`"))),
        }
    }

    fn change(&self) -> Outcome<&'a Change> {
        self.change.ok_or_else(|| Fault::NotSent("the change that made this row is not known".to_owned()))
    }

    fn old_column(&self, column: usize) -> Outcome<&'a Value> {
        let before = self.change()?.before.as_deref();
        let before = before.ok_or_else(|| Fault::bad("only an update has `before`; test `before != null` first"))?;
        match before.get(column) {
            None | Some(Value::Absent | Value::Unchanged | Value::Unfit(_)) => self.unusable(before, column),
            Some(value) => Ok(value),
        }
    }

    fn local(&self, outward: usize) -> &'a Value {
        let (value, outer) = self.local.expect("a variable is only named inside its loop");
        if outward == 0 { value } else { outer.local(outward - 1) }
    }

    fn meta(&self, meta: Meta) -> Outcome<Value> {
        let change = self.change()?;
        Ok(match meta {
            Meta::Op => Value::Text(ByteString::from_static(change.op.code())),
            Meta::Millis => Value::Int(change.timestamp_us.div_euclid(1000)),
            Meta::Micros => Value::Int(change.timestamp_us),
            Meta::Lsn => Value::Int(change.position.change.cast_signed()),
            Meta::Transaction => Value::Int(change.transaction.cast_signed()),
            Meta::Snapshot => Value::Bool(change.snapshot != SnapshotMark::Streamed),
        })
    }
}

impl Node {
    #[inline]
    pub fn eval<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        match &self.op {
            Op::Constant(value) => Ok(Cow::Borrowed(value)),
            Op::Column(column) => scope.column(*column).map(Cow::Borrowed),
            _ => self.compute(scope),
        }
    }

    fn compute<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        let args = self.args.as_slice();
        Ok(Cow::Owned(match &self.op {
            Op::Constant(_) | Op::Column(_) => return self.eval(scope),
            Op::OldColumn(column) => return scope.old_column(*column).map(Cow::Borrowed),
            Op::Local(outward) => return Ok(Cow::Borrowed(scope.local(*outward))),
            Op::Choice => return self.branch(scope)?.eval(scope),
            Op::Json => return args[0].document(scope),
            Op::Lookup => {
                let found = lists::lookup(args[0].present(scope)?, &*args[1].present(scope)?)?;
                return found.ok_or_else(|| args[1].not_found());
            }
            Op::Convert(conversion) => {
                let value = args[0].eval(scope)?;
                return Ok(conversion.apply(&value)?.map_or(value, Cow::Owned));
            }
            Op::Unfilled => return Err(Fault::bad("no step fills it for this row")),
            Op::Fail(cause) => return Err(Fault::bad(cause)),
            Op::Meta(meta) => scope.meta(*meta)?,
            Op::HasOldRow | Op::Has | Op::Not | Op::And | Op::Or | Op::Equal | Op::Compare(_) | Op::In => {
                Value::Bool(self.test(scope)?)
            }
            Op::Matches(pattern) => Value::Bool(pattern.is_match(text(&*args[0].present(scope)?)?)),
            Op::Arithmetic(operator) => {
                scope.built(operator.apply(&*args[0].present(scope)?, &*args[1].present(scope)?)?)?
            }
            Op::Shift(operator) => operator.shift(&*args[0].present(scope)?, &*args[1].present(scope)?)?,
            Op::Concat => concat(args, scope)?,
            Op::List => scope.built(Value::Array(eval_all(args, scope)?))?,
            Op::Record => scope.built(Value::Record(eval_all(args, scope)?))?,
            Op::Map => scope.built(lists::pair_up(eval_all(args, scope)?)?)?,
            Op::Loop(each) => each.run(args, scope)?,
            Op::Call(function) => function.call(args, scope)?,
        }))
    }

    pub fn test<'a>(&'a self, scope: &Scope<'a>) -> Outcome<bool> {
        let args = self.args.as_slice();
        match &self.op {
            Op::HasOldRow => Ok(scope.change()?.before.is_some()),
            Op::Has => args[0].has(scope),
            Op::Not => Ok(!args[0].test(scope)?),
            Op::And => decide(false, args.iter().map(|arg| arg.test(scope))),
            Op::Or => decide(true, args.iter().map(|arg| arg.test(scope))),
            Op::Equal => equal(&*args[0].eval(scope)?, &*args[1].eval(scope)?),
            Op::Compare(holds) => {
                Ok(compare(&*args[0].present(scope)?, &*args[1].present(scope)?)?.is_some_and(*holds))
            }
            Op::In => lists::contains(&*args[1].present(scope)?, &*args[0].eval(scope)?),
            _ => match *self.present(scope)? {
                Value::Bool(truth) => Ok(truth),
                _ => Err(Fault::bad("a condition is neither true nor false")),
            },
        }
    }

    /// Its value, which must not be null.
    #[inline]
    pub fn present<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        let value = self.eval(scope)?;
        if matches!(*value, Value::Null) { Err(self.null_operand(scope)) } else { Ok(value) }
    }

    /// Its value, or `None` where it looks for a key that is not there.
    pub fn probe<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Option<Cow<'a, Value>>> {
        match self.op {
            Op::Choice => self.branch(scope)?.probe(scope),
            Op::Lookup => match self.args[0].probe(scope)? {
                Some(container) if *container != Value::Null => lists::lookup(container, &*self.args[1].eval(scope)?),
                _ => Ok(None),
            },
            _ => self.eval(scope).map(Some),
        }
    }

    fn has<'a>(&'a self, scope: &Scope<'a>) -> Outcome<bool> {
        match self.op {
            // A value that is too large to send or too odd to carry is known not to be null.
            Op::Column(column) => match scope.row.get(column) {
                None | Some(Value::Absent) => scope.column(column).map(|_| false),
                Some(value) => Ok(!matches!(value, Value::Null)),
            },
            Op::Unfilled => Ok(false),
            Op::Choice => self.branch(scope)?.has(scope),
            _ => Ok(self.probe(scope)?.is_some_and(|value| *value != Value::Null)),
        }
    }

    fn branch<'a>(&'a self, scope: &Scope<'a>) -> Outcome<&'a Node> {
        Ok(&self.args[if self.args[0].test(scope)? { 1 } else { 2 }])
    }

    fn document<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        let parse = || match &*self.eval(scope)? {
            Value::Null => Ok(Value::Null),
            Value::Text(text) => {
                let parsed = json::Decoder::new(false).decode(text.as_bytes());
                let mut document = parsed.map_err(|_| Fault::bad("the text is not JSON, or nests too deep"))?.value;
                fractions_to_decimals(&mut document);
                Ok(document)
            }
            _ => Err(Fault::bad("`json` was given a value that is not a string")),
        };
        let Op::Column(column) = self.op else { return scope.built(parse()?).map(Cow::Owned) };
        let cell = &scope.scratch.documents.get_or_init(|| vec![OnceCell::new(); scope.columns.len()])[column];
        if let Some(document) = cell.get() {
            return Ok(Cow::Borrowed(document));
        }
        let document = parse()?;
        Ok(Cow::Borrowed(cell.get_or_init(|| document)))
    }

    #[cold]
    fn null_operand(&self, scope: &Scope<'_>) -> Fault {
        match self.op {
            Op::Column(column) | Op::OldColumn(column) => {
                Fault::Bad(format!("column `{}` is null; test it with `has` first", scope.columns[column].name))
            }
            _ => Fault::bad("an operand is null; test it with `has` first"),
        }
    }

    /// Names the key only if the contract itself spells it out.
    #[cold]
    fn not_found(&self) -> Fault {
        Fault::Bad(match self.as_constant() {
            Some(Value::Text(key)) => format!("there is no key `{key}`"),
            Some(Value::Int(index)) => format!("there is no element {index}"),
            _ => "there is no such key or element".to_owned(),
        })
    }
}

/// CEL's `||` (`decisive` is true) and `&&`: one decisive operand outweighs the faults of others.
pub fn decide(decisive: bool, operands: impl Iterator<Item = Outcome<bool>>) -> Outcome<bool> {
    let mut verdict = Ok(!decisive);
    for operand in operands {
        match operand {
            Ok(truth) if truth == decisive => return Ok(decisive),
            Err(Fault::OverBudget) => return operand,
            Err(Fault::RowGone) => verdict = operand,
            Err(_) if verdict.is_ok() => verdict = operand,
            _ => {}
        }
    }
    verdict
}

fn text(value: &Value) -> Outcome<&str> {
    value.as_str().ok_or_else(|| Fault::bad("a value is not a string"))
}

fn concat<'a>(parts: &'a [Node], scope: &Scope<'a>) -> Outcome<Value> {
    let mut joined = String::with_capacity(48);
    for part in parts {
        let part = part.present(scope)?;
        let part = text(&part)?;
        scope.spend(part.len())?;
        joined.push_str(part);
    }
    Ok(Value::text(joined))
}

fn eval_all<'a>(nodes: &'a [Node], scope: &Scope<'a>) -> Outcome<Vec<Value>> {
    nodes.iter().map(|node| node.eval(scope).map(Cow::into_owned)).collect()
}

pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Decimal(number) => number.with_be_bytes(<[u8]>::len),
            Value::Array(values) | Value::Record(values) => values.iter().map(weight).sum(),
            Value::Map(entries) => entries.iter().map(|(key, value)| weight(key) + weight(value)).sum(),
            _ => 0,
        }
}
