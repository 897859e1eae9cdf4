//! Lists and maps, and CEL's macros over them.

use std::borrow::Cow;
use std::cmp::Ordering;

use lockgate_schemas::Value;

use super::eval::decide;
use super::numbers::{compare, equal};
use super::{Node, Scope, blame};
use crate::document;
use crate::misfit::{Fault, Outcome};

/// Its arguments are the list or map, then the bodies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// With two bodies, the first is a filter.
    Map,
    SortBy,
}

impl Loop {
    pub const NAMES: [(&str, Self); 7] = [
        ("all", Self::All),
        ("exists", Self::Exists),
        ("exists_one", Self::ExistsOne),
        ("existsOne", Self::ExistsOne),
        ("filter", Self::Filter),
        ("map", Self::Map),
        ("sortBy", Self::SortBy),
    ];

    pub fn run<'a>(self, args: &'a [Node], scope: &Scope<'a>) -> Outcome<Value> {
        let range = args[0].present(scope)?;
        let items: Cow<'_, [Value]> = match &*range {
            Value::Array(items) => items.into(),
            Value::Map(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
            _ => return Err(blame(not_a_container(), &args[..1], scope)),
        };
        scope.spend(size_of_val(&*items))?;
        let holds = |item: &Value| args[1].test(&scope.with_local(item));
        let yields = |item: &Value| scope.built(args[args.len() - 1].eval(&scope.with_local(item))?.into_owned());
        let mut results = Vec::new();
        match self {
            Self::All | Self::Exists => return decide(self == Self::Exists, items.iter().map(holds)).map(Value::Bool),
            Self::ExistsOne => {
                let count = items.iter().map(|item| holds(item).map(usize::from)).sum::<Outcome<usize>>()?;
                return Ok(Value::Bool(count == 1));
            }
            Self::Filter => {
                for item in items.iter() {
                    if holds(item)? {
                        results.push(scope.built(item.clone())?);
                    }
                }
            }
            Self::Map => {
                for item in items.iter() {
                    if args.len() == 2 || holds(item)? {
                        results.push(yields(item)?);
                    }
                }
            }
            Self::SortBy => {
                let keys = items.iter().map(yields).collect::<Outcome<Vec<_>>>()?;
                let order = sorted_order(&keys).ok_or_else(|| Fault::bad("the keys of `sortBy` have no order"))?;
                return scope.built(pick(&items, order));
            }
        }
        Ok(Value::Array(results))
    }
}

fn not_a_container() -> Fault {
    Fault::bad("a value is neither a list nor a map")
}

pub fn lookup<'a>(container: Cow<'a, Value>, key: &Value, scope: &Scope<'_>) -> Outcome<Option<Cow<'a, Value>>> {
    fn find<'a>(container: &'a Value, key: &Value, scope: &Scope<'_>) -> Outcome<Option<&'a Value>> {
        match (container, key) {
            (Value::Array(items) | Value::Record(items), Value::Int(index)) => {
                Ok(usize::try_from(*index).ok().and_then(|index| items.get(index)))
            }
            // Of a key that JSON repeats, the last counts.
            (Value::Map(entries), _) => {
                let found = entries.iter().rposition(|(other, _)| other == key);
                scope.spend(entries.len() - found.unwrap_or(0))?;
                Ok(found.map(|at| &entries[at].1))
            }
            (Value::Array(_), _) => Err(Fault::bad("a list was asked for a key")),
            _ => Err(not_a_container()),
        }
    }
    Ok(match container {
        _ if let Value::Bson(raw) = &*container => scope.child(raw, key)?.map(Cow::Owned),
        Cow::Borrowed(container) => find(container, key, scope)?.map(Cow::Borrowed),
        Cow::Owned(container) => find(&container, key, scope)?.cloned().map(Cow::Owned),
    })
}

pub fn contains(container: &Value, wanted: &Value, scope: &Scope<'_>) -> Outcome<bool> {
    let is_wanted = |item| scope.spend(1).and_then(|()| scope.equal(item, wanted));
    match container {
        Value::Array(items) => decide(true, items.iter().map(is_wanted)),
        Value::Map(entries) => decide(true, entries.iter().map(|(key, _)| is_wanted(key))),
        _ => Err(not_a_container()),
    }
}

/// A map from keys and values in turn, without the entries whose value a document lacks.
pub fn pair_up(values: Vec<Value>) -> Outcome<Value> {
    let mut entries: Vec<(Value, Value)> = Vec::with_capacity(values.len() / 2);
    let mut values = values.into_iter();
    while let Some((key, value)) = values.next().zip(values.next()) {
        let key = if let Value::Bson(raw) = &key { document::open(raw)?.unwrap_or(key) } else { key };
        if matches!(key, Value::Null | Value::Absent) || entries.iter().any(|(other, _)| *other == key) {
            return Err(Fault::bad("a map's key is null or repeated"));
        }
        if !matches!(value, Value::Absent) {
            entries.push((key, value));
        }
    }
    Ok(Value::Map(entries))
}

/// `None` unless all the keys have an order among them.
fn sorted_order(keys: &[Value]) -> Option<Vec<usize>> {
    let order_of = |left: usize, right: usize| compare(&keys[left], &keys[right]).ok().flatten();
    let mut order = (0..keys.len()).map(|at| order_of(0, at).map(|_| at)).collect::<Option<Vec<_>>>()?;
    order.sort_by(|left, right| order_of(*left, *right).unwrap_or(Ordering::Equal));
    Some(order)
}

fn pick(items: &[Value], order: Vec<usize>) -> Value {
    Value::Array(order.into_iter().map(|at| items[at].clone()).collect())
}

pub fn sort(items: &[Value]) -> Option<Value> {
    sorted_order(items).map(|order| pick(items, order))
}

/// Keeps the first of each. Values without an order are compared in pairs, which is paid for.
pub fn distinct(items: &[Value], scope: &Scope<'_>) -> Outcome<Value> {
    if let Some(mut order) = sorted_order(items) {
        order.dedup_by(|left, right| matches!(equal(&items[*left], &items[*right]), Ok(true)));
        order.sort_unstable();
        return Ok(pick(items, order));
    }
    let mut kept = Vec::new();
    for item in items {
        scope.spend(size_of_val(kept.as_slice()))?;
        if !decide(true, kept.iter().map(|other| scope.equal(other, item)))? {
            kept.push(item.clone());
        }
    }
    Ok(Value::Array(kept))
}

pub fn flatten(items: &[Value], depth: i64, flat: &mut Vec<Value>) -> Outcome<()> {
    for item in items {
        match &*document::opened(item)? {
            Value::Array(inner) if depth > 0 => flatten(inner, depth - 1, flat)?,
            _ => flat.push(item.clone()),
        }
    }
    Ok(())
}
