//! The typing rules of CEL's operators and literals. Each builds a [`Node`], or says what is wrong.

use std::cmp::Ordering;

use cel::common::ast::operators as cel_names;
use lockgate_schemas::{Schema, Type, Value};
use regex::RegexBuilder;

use super::numbers::{Arithmetic, to_decimal};
use super::types::check_names;
use super::{Kind, Node, Op};
use crate::convert::{Conversion, Input, Purpose};
use crate::suggest::did_you_mean;

type Built = Result<Node, String>;

const MAX_REGEX_BYTES: usize = 2 << 20;

pub fn binary(name: &str, left: Node, right: Node) -> Built {
    let symbol = name.trim_matches('_');
    match name {
        cel_names::LOGICAL_AND => Node::apply(Op::And, vec![condition(left)?, condition(right)?], Kind::Bool),
        cel_names::LOGICAL_OR => Node::apply(Op::Or, vec![condition(left)?, condition(right)?], Kind::Bool),
        cel_names::EQUALS => Node::apply(Op::Equal, comparable(symbol, left, right)?, Kind::Bool),
        cel_names::NOT_EQUALS => not(Node::apply(Op::Equal, comparable(symbol, left, right)?, Kind::Bool)?),
        cel_names::LESS => order(symbol, Ordering::is_lt, left, right),
        cel_names::LESS_EQUALS => order(symbol, Ordering::is_le, left, right),
        cel_names::GREATER => order(symbol, Ordering::is_gt, left, right),
        cel_names::GREATER_EQUALS => order(symbol, Ordering::is_ge, left, right),
        cel_names::ADD => arithmetic(symbol, Arithmetic::Add, left, right),
        cel_names::SUBSTRACT => arithmetic(symbol, Arithmetic::Subtract, left, right),
        cel_names::MULTIPLY => arithmetic(symbol, Arithmetic::Multiply, left, right),
        cel_names::DIVIDE => arithmetic(symbol, Arithmetic::Divide, left, right),
        cel_names::MODULO => arithmetic(symbol, Arithmetic::Remainder, left, right),
        cel_names::IN => membership(left, right),
        cel_names::INDEX => lookup(left, right),
        _ => Err(format!("the operator `{symbol}` is not supported")),
    }
}

pub fn condition(node: Node) -> Built {
    match node.kind {
        Kind::Bool | Kind::Dyn | Kind::Bson | Kind::Unknown => Ok(node),
        _ => Err(format!("a condition must be a bool, not {}", node.kind)),
    }
}

pub fn not(operand: Node) -> Built {
    Node::apply(Op::Not, vec![condition(operand)?], Kind::Bool)
}

pub fn negate(operand: Node) -> Built {
    match operand.kind {
        Kind::Double => {
            arithmetic("-", Arithmetic::Multiply, Node::constant(Value::Double(-1.0), Kind::Double), operand)
        }
        Kind::Duration => arithmetic("-", Arithmetic::Subtract, Node::constant(Value::Int(0), Kind::Duration), operand),
        _ => arithmetic("-", Arithmetic::Subtract, Node::constant(Value::Int(0), Kind::Int), operand),
    }
}

pub fn choice(test: Node, then: Node, otherwise: Node) -> Built {
    let (then, otherwise) = (decimal_beside(then, &otherwise.kind), otherwise);
    let otherwise = decimal_beside(otherwise, &then.kind);
    let kind = then.kind.join(&otherwise.kind);
    let kind = kind.ok_or_else(|| format!("one branch gives {} and the other {}", then.kind, otherwise.kind))?;
    Node::apply(Op::Choice, vec![condition(test)?, widen(then, &kind)?, widen(otherwise, &kind)?], kind)
}

/// Gives `node` the representation of `kind`, which is a [`Kind::join`] of its own.
pub fn widen(node: Node, kind: &Kind) -> Built {
    convert(node, kind, Purpose::Operand)
}

/// It is never worked out ahead, so that a field can still be filled from the value as it was.
pub fn to_bson(node: Node) -> Built {
    if node.kind.is_self_describing() { Ok(node) } else { as_bson(node) }
}

/// As [`to_bson`], and always of [`Kind::Bson`].
pub fn as_bson(node: Node) -> Built {
    match &node.kind {
        Kind::Bson => Ok(node),
        kind if kind.fits_bson() => Ok(Node { op: Op::ToBson, args: vec![node], kind: Kind::Bson }),
        kind => Err(format!("a document cannot hold a value of type {kind}; convert it with `string`")),
    }
}

fn convert(node: Node, kind: &Kind, purpose: Purpose) -> Built {
    let ty = match kind {
        _ if node.kind.join_as_is(kind).is_some() => return Ok(node),
        Kind::Bson => return to_bson(node),
        Kind::Double => Type::Float64,
        Kind::Decimal => Type::Decimal { precision: None, scale: None },
        Kind::Time(unit) => Type::Time(*unit),
        Kind::Timestamp(unit) => Type::Timestamp { unit: *unit, utc: true },
        _ => return Ok(node),
    };
    let conversion = Conversion::new(&node.kind, &Schema::new(ty).optional(), Input::Rows)?.for_purpose(purpose);
    Node::apply(Op::Convert(Box::new(conversion)), vec![node], kind.clone())
}

/// Beside a decimal, a literal such as `0.1` means its digits.
pub fn decimal_beside(node: Node, other: &Kind) -> Node {
    match node.as_constant().filter(|_| node.kind == Kind::Double && *other == Kind::Decimal).and_then(to_decimal) {
        Some(digits) => Node::constant(Value::Decimal(digits), Kind::Decimal),
        None => node,
    }
}

fn mismatch(symbol: &str, left: &Kind, right: &Kind) -> String {
    let advice = match (left, right) {
        _ if left.is_number() && right.is_number() => "; convert one with `double` or `decimal`",
        (Kind::Text, other) | (other, Kind::Text) if other.is_instant() => "; convert with `timestamp` or `string`",
        (Kind::Bson, Kind::Duration) | (Kind::Duration, Kind::Bson) => {
            "; subtract dates as `timestamp(a) - timestamp(b)`"
        }
        (Kind::Type, _) | (_, Kind::Type) => "; write `type(x) == string` or `bsonType(x) == \"string\"`",
        (Kind::Text, _) | (_, Kind::Text) if symbol == "+" => "; convert with `string`",
        _ => "",
    };
    format!("`{symbol}` does not apply to {left} and {right}{advice}")
}

fn comparable(symbol: &str, left: Node, right: Node) -> Result<Vec<Node>, String> {
    check_names(&left, &right).and_then(|()| check_names(&right, &left))?;
    let left = decimal_beside(left, &right.kind);
    let right = decimal_beside(right, &left.kind);
    if left.kind.is_number() && right.kind.is_number() {
        return Ok(vec![left, right]);
    }
    let kind = left.kind.join(&right.kind).ok_or_else(|| mismatch(symbol, &left.kind, &right.kind))?;
    Ok(vec![widen(left, &kind)?, widen(right, &kind)?])
}

fn order(symbol: &str, holds: fn(Ordering) -> bool, left: Node, right: Node) -> Built {
    if !left.kind.is_ordered() || !right.kind.is_ordered() {
        return Err(mismatch(symbol, &left.kind, &right.kind));
    }
    let operands = match (&left.kind, &right.kind) {
        (Kind::Bson, other) | (other, Kind::Bson) if other.is_instant() => {
            vec![convert(left, &Kind::INSTANT, Purpose::Order)?, convert(right, &Kind::INSTANT, Purpose::Order)?]
        }
        _ => comparable(symbol, left, right)?,
    };
    Node::apply(Op::Compare(holds), operands, Kind::Bool)
}

fn arithmetic(symbol: &str, operator: Arithmetic, left: Node, right: Node) -> Built {
    use Kind::{Bson, Bytes, Decimal, Double, Duration, Dyn, Int, List, Text, Unknown};
    let left = decimal_beside(left, &right.kind);
    let right = decimal_beside(right, &left.kind);
    let (adds, subtracts) = (operator == Arithmetic::Add, operator == Arithmetic::Subtract);
    let shift = |left, right, kind| {
        let in_micros = |node: Node| if node.kind == Duration { Ok(node) } else { widen(node, &Kind::INSTANT) };
        Node::apply(Op::Shift(operator), vec![in_micros(left)?, in_micros(right)?], kind)
    };
    let is_date = |kind: &Kind| kind.is_instant() || *kind == Bson;
    let kind = match (&left.kind, &right.kind) {
        (Unknown, _) | (_, Unknown) => return Ok(Node::unknown()),
        (Text, Text | Dyn | Bson) | (Dyn | Bson, Text) if adds => {
            let parts = |node: Node| if matches!(node.op, Op::Concat) { node.args } else { vec![node] };
            return Node::apply(Op::Concat, parts(left).into_iter().chain(parts(right)).collect(), Text);
        }
        (Duration, Duration) if adds || subtracts => return shift(left, right, Duration),
        (instant, Duration) if is_date(instant) && (adds || subtracts) => return shift(left, right, Kind::INSTANT),
        (Duration, instant) if is_date(instant) && adds => return shift(left, right, Kind::INSTANT),
        (Bson, Int | Decimal | Double | Dyn | Bson) | (Int | Decimal | Double | Dyn, Bson) => Some(Bson),
        (Bytes | List(_) | Bson, Bytes | List(_) | Bson) if adds && left.kind.join(&right.kind) == Some(Bson) => {
            return Node::apply(Op::Arithmetic(operator), vec![to_bson(left)?, to_bson(right)?], Bson);
        }
        (end, start) if is_date(end) && is_date(start) && subtracts => return shift(left, right, Duration),
        (Int, Int) => Some(Int),
        (Int | Decimal, Int | Decimal) => Some(Decimal),
        (Double, Double | Dyn) | (Dyn, Double) => Some(Double),
        (Dyn, Int | Decimal | Dyn) | (Int | Decimal, Dyn) => Some(Dyn),
        (Bytes | List(_) | Dyn, Bytes | List(_) | Dyn) if adds => left.kind.join_as_is(&right.kind),
        _ => None,
    };
    let kind = kind.ok_or_else(|| mismatch(symbol, &left.kind, &right.kind))?;
    Node::apply(Op::Arithmetic(operator), vec![left, right], kind)
}

/// What a loop over it yields, and what `in` looks for.
pub fn item_kind(container: &Kind) -> Option<&Kind> {
    match container {
        Kind::List(item) | Kind::Map(item, _) => Some(item),
        Kind::Dyn | Kind::Bson | Kind::Unknown => Some(container),
        _ => None,
    }
}

fn membership(wanted: Node, container: Node) -> Built {
    let refusal = mismatch("in", &wanted.kind, &container.kind);
    let item = item_kind(&container.kind).ok_or(&refusal)?;
    check_names(&wanted, &container)?;
    if wanted.kind.join(item) == Some(Kind::Bson) {
        return Node::apply(Op::In, vec![to_bson(wanted)?, to_bson(container)?], Kind::Bool);
    }
    let wanted = if wanted.kind.is_instant() && *item == Kind::INSTANT { widen(wanted, item)? } else { wanted };
    if wanted.kind.join_as_is(item).is_none() && !(wanted.kind.is_number() && item.is_number()) {
        return Err(refusal);
    }
    Node::apply(Op::In, vec![wanted, container], Kind::Bool)
}

/// `container[key]`, and `container.key`.
pub fn lookup(container: Node, key: Node) -> Built {
    let name = key.as_constant().and_then(Value::as_str);
    let key_fits = |kind: &Kind| kind.join_as_is(&key.kind).is_some();
    let kind = match (&container.kind, name) {
        (Kind::Unknown, _) => return Ok(Node::unknown()),
        (Kind::Record(fields), Some(name)) => {
            let Some(index) = fields.iter().position(|(field, _)| field == name) else {
                let advice = did_you_mean(name, fields.iter().map(|(field, _)| field.as_str()));
                return Err(format!("the record has no field `{name}`{advice}"));
            };
            let (kind, index) = (fields[index].1.clone(), Node::constant(Value::Int(index as i64), Kind::Int));
            return Ok(Node { op: Op::Lookup, args: vec![container, index], kind });
        }
        (Kind::Dyn | Kind::Bson, _) if key_fits(&Kind::Dyn) => container.kind.clone(),
        (Kind::List(item), _) if key_fits(&Kind::Int) => (**item).clone(),
        (Kind::Map(keys, value), _) if key_fits(keys) => (**value).clone(),
        (Kind::Text, Some(name)) => return Err(format!("a string has no field `{name}`; read JSON with `json(x)`")),
        (kind, Some(name)) => return Err(format!("{kind} has no field `{name}`")),
        (kind, None) => return Err(format!("{kind} cannot be indexed by {}", key.kind)),
    };
    // Never worked out ahead, since `has` may ask about a key that is not there.
    Ok(Node { op: Op::Lookup, args: vec![container, key], kind })
}

pub fn json(text: Node) -> Built {
    match text.kind {
        Kind::Text | Kind::Dyn | Kind::Bson | Kind::Unknown => Node::apply(Op::Json, vec![text], Kind::Dyn),
        _ => Err(format!("`json` takes a string or a JSON column, not {}", text.kind)),
    }
}

pub fn matches(text: Node, pattern: &Node) -> Built {
    if text.kind.join_as_is(&Kind::Text).is_none() {
        return Err(format!("`matches` takes a string, not {}", text.kind));
    }
    let pattern = pattern.as_constant().and_then(Value::as_str).ok_or("the pattern of `matches` must be a constant")?;
    let regex = RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
        format!("the pattern is not valid: {}", error.to_string().lines().last().unwrap_or_default())
    })?;
    Node::apply(Op::Matches(regex), vec![text], Kind::Bool)
}

/// Brings the elements of a literal to one kind; mixed ones become `dyn`.
fn unify(elements: Vec<Node>) -> Result<(Vec<Node>, Kind), String> {
    let joined = elements.iter().try_fold(Kind::Null, |kind, element| kind.join(&element.kind));
    let is_mixed = |kind: &Kind| kind.is_number() && elements.iter().any(|other| other.kind.join_as_is(kind).is_none());
    let kind = match joined {
        Some(kind) if !is_mixed(&kind) => kind,
        _ if elements.iter().any(|element| element.kind.holds_bson()) => Kind::Bson,
        _ if elements.iter().all(|element| element.kind.is_self_describing()) => Kind::Dyn,
        _ => return Err("dates, times and records do not mix with other types; convert with `string`".to_owned()),
    };
    Ok((elements.into_iter().map(|element| widen(element, &kind)).collect::<Result<_, _>>()?, kind))
}

pub fn list(elements: Vec<Node>) -> Built {
    let (elements, kind) = unify(elements)?;
    Node::apply(Op::List, elements, kind.list())
}

/// A literal with fixed names and values of several kinds is a record, so that each keeps its kind.
pub fn map(keys: Vec<Node>, values: Vec<Node>) -> Built {
    if values.iter().any(Node::is_unknown) {
        return Ok(Node::unknown());
    }
    let names: Option<Vec<&str>> = keys.iter().map(|key| key.as_constant()?.as_str()).collect();
    let is_mixed = values.iter().try_fold(Kind::Null, |kind, value| kind.join_as_is(&value.kind)).is_none();
    if let Some(names) = names.filter(|_| is_mixed) {
        let mut fields: Vec<_> = names.into_iter().zip(values).collect();
        fields.sort_by_key(|(name, _)| *name);
        if fields.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err("a map's key is repeated".to_owned());
        }
        let kind = Kind::Record(fields.iter().map(|(name, value)| ((*name).to_owned(), value.kind.clone())).collect());
        return Node::apply(Op::Record, fields.into_iter().map(|(_, value)| value).collect(), kind);
    }
    let ((keys, key_kind), (values, value_kind)) = (unify(keys)?, unify(values)?);
    let args = keys.into_iter().zip(values).flat_map(<[Node; 2]>::from).collect();
    Node::apply(Op::Map, args, Kind::Map(Box::new(key_kind), Box::new(value_kind)))
}
