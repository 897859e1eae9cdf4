//! The operations whose result may be absent, and the clues that say what a document held instead.
//!
//! An absent field is not a null: only it takes a default. It stays absent through a rename, a plain
//! function and a record literal, equals null, and is a fault for any other operation.

use std::borrow::Cow;

use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, TimeUnit, Value};

use super::{Kind, Node, Op, Scope, lists};
use crate::document::{self, MILLIS_PER_DAY, SOME_KEY, join_path, type_of};
use crate::misfit::{Clue, Fault, Outcome};

pub type Found<'a> = Option<Cow<'a, Value>>;

/// What finding one clue counts as, since a loop may meet and outweigh many faults.
const CLUE_BYTES: usize = 256;

/// What it means when a document's path leads into a value that has no such parts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DeadEnd {
    /// For a test, which is how shapes are told apart.
    Absent,
    /// For a value, since a default would hide what the document does hold.
    Fault,
}

impl Node {
    /// Its value, or `None` where it looks for a key that is not there.
    #[inline]
    pub fn probe<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Found<'a>> {
        self.find(scope, DeadEnd::Fault)
    }

    /// As [`Self::probe`], for a question about the value.
    pub fn peek<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Found<'a>> {
        self.find(scope, DeadEnd::Absent)
    }

    /// As [`Self::probe`] in a document. Elsewhere a key that is not there is a fault.
    #[inline]
    pub fn optional<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Found<'a>> {
        if scope.is_document() { self.probe(scope) } else { self.eval(scope).map(Some) }
    }

    /// Its value for `==` and `in`.
    #[inline]
    pub fn or_null<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        if scope.is_document() { self.peek(scope).map(Option::unwrap_or_default) } else { self.eval(scope) }
    }

    fn find<'a>(&'a self, scope: &Scope<'a>, dead_end: DeadEnd) -> Outcome<Found<'a>> {
        let args = self.args.as_slice();
        match &self.op {
            Op::Field(slot, _) => Ok(scope.field(*slot).map(Cow::Borrowed)),
            Op::Unfilled if scope.is_document() => Ok(None),
            Op::Choice => self.branch(scope)?.find(scope, dead_end),
            Op::Lookup => match args[0].find(scope, dead_end)? {
                Some(container) if !matches!(*container, Value::Null) => self.look_in(container, scope, dead_end),
                _ => Ok(None),
            },
            Op::Call(function) => Ok(function.call(args, scope)?.map(Cow::Owned)),
            Op::Convert(conversion) => {
                let Some(value) = args[0].optional(scope)? else { return Ok(None) };
                Ok(Some(conversion.apply(&value, scope.defaults())?.map_or(value, Cow::Owned)))
            }
            Op::Edit(edit) => Ok(edit.apply(&args[0], scope)?.map(Cow::Owned)),
            Op::ToBson => {
                let Some(value) = args[0].optional(scope)? else { return Ok(None) };
                Ok(Some(Cow::Owned(scope.built(to_bson(&value, &args[0].kind)?)?)))
            }
            Op::KeyForm => {
                let found = args[0].find(scope, dead_end)?;
                let Some(Value::Bson(id)) = found.as_deref() else { return Ok(found) };
                Ok(document::key_form(id)?.map(|form| Cow::Owned(Value::Bson(form))).or(found))
            }
            Op::Json => args[0].parsed_json(scope),
            Op::Merge => merge(&args[0], &args[1..], scope),
            _ => self.eval(scope).map(Some),
        }
    }

    fn look_in<'a>(&'a self, container: Cow<'a, Value>, scope: &Scope<'a>, dead_end: DeadEnd) -> Outcome<Found<'a>> {
        let key = scope.open(self.args[1].eval(scope)?)?;
        if !scope.is_document() {
            return lists::lookup(container, &key, scope);
        }
        match dead_end {
            _ if document::can_hold(&container, &key) => {
                Ok(lists::lookup(container, &key, scope)?.filter(|found| !matches!(**found, Value::Absent)))
            }
            DeadEnd::Absent => Ok(None),
            DeadEnd::Fault => {
                let part = self.args[1].step();
                let cause = format!("it has no `{part}`; test its type with `bsonType` first");
                Err(self.args[0].fault(&cause, scope))
            }
        }
    }

    #[cold]
    pub fn absent(&self, scope: &Scope<'_>) -> Fault {
        self.fault("a value is needed here; test it with `has` first", scope)
    }

    fn clue<'a>(&'a self, scope: &Scope<'a>) -> Option<Clue> {
        if let Op::KeyForm = self.op {
            return self.args[0].clue(scope);
        }
        scope.spend(CLUE_BYTES).ok()?;
        let state = match self.peek(scope).ok()?.as_deref() {
            Some(Value::Bson(raw)) => return Some(Clue::of(raw)),
            Some(Value::Null) => "null",
            None => "absent",
            Some(_) => return None,
        };
        self.place(scope).map(|(within, path)| Clue { within, path, state: state.to_owned() })
    }

    /// Where it looks: the innermost value that exists, and the path from there.
    fn place<'a>(&'a self, scope: &Scope<'a>) -> Option<(Option<Bson>, String)> {
        match &self.op {
            Op::Field(_, name) => Some((None, name.clone())),
            Op::Choice => self.branch(scope).ok()?.place(scope),
            Op::Call(_) | Op::Convert(_) | Op::Edit(_) | Op::ToBson | Op::KeyForm | Op::Json | Op::Merge => {
                self.args[0].place(scope)
            }
            Op::Lookup => {
                let (within, path) = match self.args[0].peek(scope).ok()?.as_deref() {
                    Some(Value::Bson(container)) => (Some(container.clone()), String::new()),
                    _ => self.args[0].place(scope)?,
                };
                Some((within, join_path(&path, &self.args[1].step())))
            }
            _ => None,
        }
    }

    /// As a part of a path. A key is named only if the contract itself spells it out.
    fn step(&self) -> String {
        match self.as_constant() {
            Some(Value::Text(name)) => name.to_string(),
            Some(Value::Int(index)) => format!("[{index}]"),
            _ => SOME_KEY.to_owned(),
        }
    }
}

/// Adds the paths and types of the operands that came from a document.
#[cold]
pub fn blame<'a>(fault: Fault, operands: &'a [Node], scope: &Scope<'a>) -> Fault {
    if scope.is_document() { fault.about(operands.iter().filter_map(|operand| operand.clue(scope))) } else { fault }
}

/// `parts` are names and values in turn. Where there is no document, one is made only if a part is there.
fn merge<'a>(base: &'a Node, parts: &'a [Node], scope: &Scope<'a>) -> Outcome<Found<'a>> {
    let found = base.probe(scope)?;
    let kind = found.as_deref().map_or(ElementType::Null, type_of);
    if kind != ElementType::EmbeddedDocument {
        let mut is_set = parts.chunks(2).map(|part| part[1].peek(scope).map(|value| value.is_some()));
        if !is_set.try_fold(false, |any, is_set| is_set.map(|is_set| any || is_set))? {
            return Ok(found);
        }
    }
    let mut entries = match scope.open(found.unwrap_or_default())?.into_owned() {
        Value::Map(entries) => entries,
        Value::Null => Vec::new(),
        _ => return Err(base.fault("a dotted path cannot set a field in it; `rename` it away first", scope)),
    };
    for part in parts.chunks(2) {
        let name = part[0].eval(scope)?;
        match (part[1].probe(scope)?, entries.iter().position(|(known, _)| *known == *name)) {
            (Some(value), Some(at)) => entries[at].1 = value.into_owned(),
            (Some(value), None) => entries.push((name.into_owned(), value.into_owned())),
            (None, _) => entries.retain(|(known, _)| *known != *name),
        }
    }
    scope.built(Value::Map(entries)).map(|merged| Some(Cow::Owned(merged)))
}

/// A value of `kind` in a form that says its own type.
fn to_bson(value: &Value, kind: &Kind) -> Outcome<Value> {
    let date = |millis: Option<i64>| {
        let inexact = "beside a document's own values, a timestamp must fit a BSON date; cut it with `timestampMillis`";
        millis.map(document::date).ok_or_else(|| Fault::bad(inexact))
    };
    match (value, kind) {
        (Value::Int(days), Kind::Date) => date(days.checked_mul(MILLIS_PER_DAY)),
        (Value::Int(ticks), Kind::Timestamp(unit)) => {
            let per_milli = unit.per_second() / TimeUnit::Millis.per_second();
            date((ticks % per_milli == 0).then_some(ticks / per_milli))
        }
        (Value::Array(items), Kind::List(item)) => {
            items.iter().map(|value| to_bson(value, item)).collect::<Outcome<_>>().map(Value::Array)
        }
        (Value::Map(entries), Kind::Map(key, value)) => {
            let entries = entries.iter().map(|entry| Ok((to_bson(&entry.0, key)?, to_bson(&entry.1, value)?)));
            entries.collect::<Outcome<_>>().map(Value::Map)
        }
        (Value::Record(values), Kind::Record(fields)) => {
            let present = fields.iter().zip(values).filter(|(_, value)| !matches!(value, Value::Absent));
            let entries = present.map(|((name, kind), value)| Ok((Value::text(name.as_str()), to_bson(value, kind)?)));
            entries.collect::<Outcome<_>>().map(Value::Map)
        }
        _ => Ok(value.clone()),
    }
}
