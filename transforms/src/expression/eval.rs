//! Runs a [`Node`]. A document's value may come out unread; [`Node::present`] reads it.

use std::borrow::Cow;

use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Value, json};

use super::numbers::{Arithmetic, compare, fractions_to_decimals, to_decimal};
use super::search::Found;
use super::{Node, Op, Scope, blame, lists};
use crate::document::whole;
use crate::misfit::{Fault, Outcome};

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
            Op::Lookup if !scope.is_document() => {
                let found = lists::lookup(args[0].present(scope)?, &*args[1].present(scope)?, scope)?;
                return found.ok_or_else(|| args[1].not_found());
            }
            Op::Field(..)
            | Op::Lookup
            | Op::Call(_)
            | Op::Convert(_)
            | Op::Edit(_)
            | Op::ToBson
            | Op::KeyForm
            | Op::Json
            | Op::Merge => {
                return self.probe(scope)?.ok_or_else(|| self.absent(scope));
            }
            Op::Unfilled if scope.is_document() => return Err(self.absent(scope)),
            Op::Unfilled => return Err(Fault::bad("no step fills it for this row")),
            Op::Fail(cause) => return Err(Fault::bad(cause)),
            Op::Meta(meta) => scope.meta(*meta)?,
            Op::HasOldRow | Op::Has | Op::Not | Op::And | Op::Or | Op::Equal | Op::Compare(_) | Op::In => {
                Value::Bool(self.test(scope)?)
            }
            Op::TypeOf(naming) => naming.name(args[0].peek(scope)?.as_deref(), &args[0].kind),
            Op::Matches(pattern) => Value::Bool(pattern.is_match(args[0].text_of(&*args[0].present(scope)?, scope)?)),
            Op::Arithmetic(operator) => scope.built(arithmetic(*operator, args, scope)?)?,
            Op::Shift(operator) => operator.shift(&*args[0].present(scope)?, &*args[1].present(scope)?)?,
            Op::Concat => concat(args, scope)?,
            Op::List => scope.built(Value::Array(eval_all(args, scope)?))?,
            Op::Record => scope.built(Value::Record(members(args, scope)?))?,
            Op::Map => scope.built(lists::pair_up(members(args, scope)?)?)?,
            Op::Loop(each) => each.run(args, scope)?,
        }))
    }

    pub fn test<'a>(&'a self, scope: &Scope<'a>) -> Outcome<bool> {
        let args = self.args.as_slice();
        match &self.op {
            Op::HasOldRow => Ok(scope.old_row()?.is_some()),
            Op::Has => args[0].has(scope),
            Op::Not => Ok(!args[0].test(scope)?),
            Op::And => decide(false, args.iter().map(|arg| arg.test(scope))),
            Op::Or => decide(true, args.iter().map(|arg| arg.test(scope))),
            Op::Equal => scope.equal(&*args[0].or_null(scope)?, &*args[1].or_null(scope)?),
            Op::Compare(holds) => {
                let order = compare(&*args[0].present(scope)?, &*args[1].present(scope)?);
                Ok(order.map_err(|fault| blame(fault, args, scope))?.is_some_and(*holds))
            }
            Op::In => lists::contains(&*args[1].present(scope)?, &*scope.open(args[0].or_null(scope)?)?, scope)
                .map_err(|fault| blame(fault, &args[1..], scope)),
            _ => match *self.present(scope)? {
                Value::Bool(truth) => Ok(truth),
                _ => Err(self.fault("a condition is neither true nor false", scope)),
            },
        }
    }

    /// Its value, which must not be null.
    #[inline]
    pub fn present<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        let value = scope.open(self.eval(scope)?)?;
        if matches!(*value, Value::Null) { Err(self.null_operand(scope)) } else { Ok(value) }
    }

    /// `value` is its own.
    fn text_of<'v>(&self, value: &'v Value, scope: &Scope<'_>) -> Outcome<&'v str> {
        value.as_str().ok_or_else(|| self.fault("a value is not a string; convert it with `string(x)`", scope))
    }

    fn has<'a>(&'a self, scope: &Scope<'a>) -> Outcome<bool> {
        match self.op {
            Op::Column(column) => scope.has_column(column),
            Op::Unfilled => Ok(false),
            Op::Choice => self.branch(scope)?.has(scope),
            _ => Ok(self.peek(scope)?.is_some_and(|value| !is_null(&value))),
        }
    }

    pub(super) fn branch<'a>(&'a self, scope: &Scope<'a>) -> Outcome<&'a Node> {
        Ok(&self.args[if self.args[0].test(scope)? { 1 } else { 2 }])
    }

    /// Its text, read as JSON.
    pub(super) fn parsed_json<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Found<'a>> {
        let parse = |text: Cow<'_, Value>| match &*scope.open(text)? {
            Value::Null => Ok(Value::Null),
            Value::Text(text) => {
                let parsed = json::Decoder::new(false).decode(text.as_bytes());
                let mut document =
                    parsed.map_err(|_| self.fault("the text is not JSON, or nests too deep", scope))?.value;
                fractions_to_decimals(&mut document);
                Ok(document)
            }
            _ => Err(self.fault("`json` was given a value that is not a string", scope)),
        };
        let Op::Column(column) = self.op else {
            return self.optional(scope)?.map(|text| scope.built(parse(text)?).map(Cow::Owned)).transpose();
        };
        let cell = scope.parsed_json(column);
        if let Some(document) = cell.get() {
            return Ok(Some(Cow::Borrowed(document)));
        }
        let document = parse(self.eval(scope)?)?;
        Ok(Some(Cow::Borrowed(cell.get_or_init(|| document))))
    }

    /// A fault in its own value.
    #[cold]
    pub(super) fn fault(&self, cause: &str, scope: &Scope<'_>) -> Fault {
        blame(Fault::bad(cause), std::slice::from_ref(self), scope)
    }

    #[cold]
    fn null_operand(&self, scope: &Scope<'_>) -> Fault {
        match self.op {
            Op::Column(column) | Op::OldColumn(column) => {
                Fault::bad(format!("column `{}` is null; test it with `has` first", scope.column_name(column)))
            }
            _ if scope.is_document() => self.absent(scope),
            _ => Fault::bad("an operand is null; test it with `has` first"),
        }
    }

    /// Names the key only if the contract itself spells it out.
    #[cold]
    fn not_found(&self) -> Fault {
        Fault::bad(match self.as_constant() {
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

/// Only `_id` is left unread when it is null, so that `toJson` can make a key of it.
fn is_null(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Bson(id) if id.kind() == ElementType::Null)
}

/// A document's decimal stays exact: beside it, a literal means its digits, and any other double
/// must be whole.
fn arithmetic<'a>(operator: Arithmetic, args: &'a [Node], scope: &Scope<'a>) -> Outcome<Value> {
    let mut operands = [args[0].present(scope)?, args[1].present(scope)?];
    if scope.is_document() && operands.iter().any(|operand| matches!(**operand, Value::Decimal(_))) {
        for (operand, arg) in operands.iter_mut().zip(args) {
            let &Value::Double(number) = &**operand else { continue };
            let exact = match arg.as_constant() {
                _ if !number.is_finite() => continue,
                Some(literal) => to_decimal(literal).map(Value::Decimal),
                None => whole(number).map(Value::Int),
            };
            let mixed = || blame(Fault::bad("decimals and doubles do not mix; convert with `decimal(x)`"), args, scope);
            *operand = Cow::Owned(exact.ok_or_else(mixed)?);
        }
    }
    operator.apply(&operands[0], &operands[1]).map_err(|fault| blame(fault, args, scope))
}

fn concat<'a>(parts: &'a [Node], scope: &Scope<'a>) -> Outcome<Value> {
    let mut joined = String::with_capacity(48);
    for part in parts {
        let value = part.present(scope)?;
        let part = part.text_of(&value, scope)?;
        scope.spend(part.len())?;
        joined.push_str(part);
    }
    Ok(Value::text(joined))
}

fn eval_all<'a>(nodes: &'a [Node], scope: &Scope<'a>) -> Outcome<Vec<Value>> {
    nodes.iter().map(|node| node.eval(scope).map(Cow::into_owned)).collect()
}

/// What a document lacks is [`Value::Absent`].
fn members<'a>(nodes: &'a [Node], scope: &Scope<'a>) -> Outcome<Vec<Value>> {
    nodes.iter().map(|node| Ok(node.optional(scope)?.map_or(Value::Absent, Cow::into_owned))).collect()
}

/// Shared bytes count each time, since each use may be written out.
pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Bson(raw) => raw.bytes().len(),
            Value::Decimal(number) => number.with_be_bytes(<[u8]>::len),
            Value::Array(values) | Value::Record(values) => values.iter().map(weight).sum(),
            Value::Map(entries) => entries.iter().map(|(key, value)| weight(key) + weight(value)).sum(),
            _ => 0,
        }
}
