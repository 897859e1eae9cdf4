//! Which branch of a union a value is meant for. A record ignores the fields that it does not
//! know, so the first that fits may hold nothing of the value.

use std::cell::Cell;
use std::cmp::Reverse;

use lockgate_schemas::Value;
use lockgate_schemas::bson::ElementType;

use super::{Conversion, Form, Member};
use crate::document::{opened, type_of};
use crate::misfit::{Fault, Outcome};

pub(super) fn in_branch(at: usize, width: usize, value: Value) -> Value {
    let mut slots = vec![Value::Null; width];
    slots[at] = value;
    Value::Record(slots)
}

/// For a value of a row.
pub(super) fn in_first_branch(
    branches: &[(usize, Conversion)],
    width: usize,
    value: &Value,
    defaults: &Cell<u64>,
) -> Outcome<Value> {
    let (counted, outdone, mut nearest) = (defaults.get(), outdone(branches, value)?, None);
    let has_fields = type_of(value) == ElementType::EmbeddedDocument;
    for (at, branch) in branches.iter().filter(|(at, _)| !outdone.contains(at)) {
        match branch.owned(value, defaults) {
            Ok(fitted) => return Ok(in_branch(*at, width, fitted)),
            Err(fault) if has_fields && branch.takes_fields() => nearest = nearest.or(Some(fault)),
            Err(_) => {}
        }
        defaults.set(counted);
    }
    Err(nearest.unwrap_or_else(|| Fault::bad("the value fits no branch of the union")))
}

/// The branches that must not take `value`: all records but the one that knows most of its field
/// names, at any depth, and those that know just the same. A map beats a record that knows none.
pub(super) fn outdone(branches: &[(usize, Conversion)], value: &Value) -> Outcome<Vec<usize>> {
    let rivals = branches.iter().filter(|(_, branch)| branch.takes_fields());
    if type_of(value) != ElementType::EmbeddedDocument || rivals.count() < 2 {
        return Ok(Vec::new());
    }
    let (value, mut records) = (opened(value)?, Vec::new());
    for (at, branch) in branches {
        let Form::Record { members, .. } = &branch.form else { continue };
        let mut names: Vec<_> = found(members, &value).map(|(member, _)| member.name.as_str()).collect();
        names.sort_unstable();
        records.push((*at, (branch.names_known(&value)?, names)));
    }
    let has_map = branches.iter().any(|(_, branch)| matches!(branch.form, Form::Map(_)));
    let best = records.iter().map(|(_, known)| known).min_by_key(|(count, _)| Reverse(*count));
    let best = best.filter(|(count, _)| *count > 0 || !has_map);
    Ok(records.iter().filter(|(_, known)| Some(known) != best).map(|(at, _)| *at).collect())
}

fn found<'a>(members: &'a [Member], value: &'a Value) -> impl Iterator<Item = (&'a Member, &'a Value)> {
    let found = members.iter().filter_map(|member| Some((member, member.find(value)?)));
    found.filter(|(_, value)| !matches!(value, Value::Absent))
}

impl Conversion {
    fn takes_fields(&self) -> bool {
        matches!(self.form, Form::Record { .. } | Form::Map(_))
    }

    fn names_known(&self, value: &Value) -> Outcome<usize> {
        match &self.form {
            Form::Record { members, .. } => found(members, &*opened(value)?)
                .map(|(member, inner)| Ok(1 + member.conversion.names_known(inner)?))
                .sum(),
            Form::List(element) | Form::Map(element) => match (&self.form, &*opened(value)?) {
                (Form::List(_), Value::Array(items)) => items.iter().map(|item| element.names_known(item)).sum(),
                (Form::Map(_), Value::Map(entries)) => {
                    entries.iter().map(|(_, inner)| Ok(1 + element.names_known(inner)?)).sum()
                }
                _ => Ok(0),
            },
            Form::Union { branches, .. } => {
                branches.iter().try_fold(0, |most, (_, branch)| Ok(branch.names_known(value)?.max(most)))
            }
            _ => Ok(0),
        }
    }
}
