//! Sees to it that different `_id`s never become one key.
//!
//! The key's expressions are checked once: each spells out `_id`, or one field of it, and loses
//! nothing of any one type. Two types may still be spelled alike, as an ObjectId and the string of
//! its digits are, and MongoDB tells `{a, b}` from `{b, a}`. So a [`KeyHistory`] holds the first
//! type or order that was published for each such spelling, and any other is a misfit.
//!
//! Nor does one `_id` become two keys. A replacement may store it as an equal number of another type,
//! so a key that would show the type is made from [`document::key_form`].

use std::collections::BTreeMap;

use lockgate_schemas::bson::{ElementType, type_name};
use lockgate_schemas::{Bson, Field, Type, Value};

use super::chain::Checked;
use crate::convert::{holds_json, is_uuid};
use crate::document::{self, join_path};
use crate::expression::{ID_SLOT, Kind, Naming, Node, Op, Path, to_decimal};
use crate::misfit::{Clue, Fault, Outcome};
use crate::suggest::excerpt;

/// What a version's keys have been made from. It only grows, and is stored with the topic's records.
pub type KeyHistory = BTreeMap<String, String>;

const WHOLE_ID: &str = "`toCanonicalJson(row._id)`";
const ENTRIES: [&str; 6] = ["type", "as hex", "as uuid", "as number", "subtype", "order"];
const TYPE: usize = 0;
const AS_HEX: usize = 1;
const AS_UUID: usize = 2;
const AS_NUMBER: usize = 3;
const SUBTYPE: usize = 4;
const ORDER: usize = 5;

/// What a key holds of `_id`, or of one of its fields.
#[derive(Debug)]
pub struct Identity {
    path: String,
    /// Its entries in a [`KeyHistory`].
    entries: [String; ENTRIES.len()],
    spelling: Spelling,
}

#[derive(Debug)]
enum Spelling {
    /// Values that are spelled alike are equal to MongoDB too.
    Exact,
    /// A string, or the text of an ObjectId or a UUID.
    Identifier,
    /// Any two types may be spelled alike.
    Untyped,
    /// With its type's name, which is the same for all binary data.
    Typed,
    /// A decimal may print as a double that it does not equal.
    Floating { is_float: bool },
    /// Field by field, in the order of their names.
    Fields(Vec<(String, Identity)>),
}

impl Identity {
    /// Also has the key's fields spell equal `_id`s alike.
    pub fn new(chains: &mut [Checked], key: &[Field]) -> Result<Self, String> {
        let mut parts = Vec::new();
        for field in key {
            let name = &field.name;
            let mut made = chains.iter().map(|checked| {
                let node = checked.key.iter().find(|fill| fill.name == *name).and_then(|fill| fill.node());
                let traced = node.and_then(|node| Some((format!("{node:?}"), trace(node, field)?)));
                traced.map(|(how, part)| (&checked.name, how, part)).ok_or_else(|| {
                    format!(
                        "in {}, key field `{name}` must come from `_id`, or from one field of it, for every document: \
                         by name, renamed, or through `string(row._id)` or {WHOLE_ID}. A delete holds nothing else",
                        checked.name
                    )
                })
            });
            let (first, expected, part) = made.next().expect("a plan has a chain")?;
            for other in made {
                let (other, how, _) = other?;
                if how != expected {
                    return Err(format!("key field `{name}` must be made alike in {first} and {other}"));
                }
            }
            parts.push(part);
            let fills = chains.iter_mut().flat_map(|checked| checked.key.iter_mut().chain(&mut checked.chain.fields));
            for node in fills.filter(|fill| fill.name == *name).filter_map(|fill| fill.node_mut()) {
                // Any other field's own type leaves a number only one form.
                let shows_form = holds_json(&field.schema) || matches!(field.schema.ty, Type::Float32 | Type::Float64);
                if shows_form || id_path(node).is_none() {
                    read_key_forms(node);
                }
            }
        }
        Ok(Self::of_parts("_id".to_owned(), parts))
    }

    fn of_parts(path: String, mut parts: Vec<(Path, Spelling)>) -> Self {
        parts.sort_by_key(|(rest, spelling)| (rest.len(), !matches!(spelling, Spelling::Exact)));
        let spelling = if parts[0].0.is_empty() {
            parts.swap_remove(0).1
        } else {
            let mut fields = BTreeMap::<_, Vec<_>>::new();
            for (mut rest, spelling) in parts {
                fields.entry(rest.remove(0)).or_default().push((rest, spelling));
            }
            let field = |(name, parts): (String, _)| (name.clone(), Self::of_parts(join_path(&path, &name), parts));
            Spelling::Fields(fields.into_iter().map(field).collect())
        };
        Self { entries: ENTRIES.map(|entry| format!("{path} {entry}")), path, spelling }
    }

    /// Fails if another `_id` may have the same key as `id`. What is new about it goes to `news`.
    pub fn check(&self, id: &Bson, history: &KeyHistory, news: &mut Vec<(String, String)>) -> Outcome<()> {
        use ElementType::{Binary, Decimal128, Double, Int32, Int64, ObjectId, Symbol};
        if let Spelling::Fields(fields) = &self.spelling {
            return self.check_fields(fields, id, history, news);
        }
        let mut buffer = *b"binData of subtype 0x00";
        let kind = id.kind();
        let form = match kind {
            Binary => {
                let (subtype, _) = id.binary().ok_or_else(|| document::unreadable(id))?;
                hex::encode_to_slice([subtype], &mut buffer[21..]).expect("two digits for one byte");
                str::from_utf8(&buffer).expect("digits are text")
            }
            Int32 | Int64 | Double | Decimal128 => "number",
            Symbol => type_name(ElementType::String),
            _ => type_name(kind),
        };
        let is_hex = |text: &str| text.len() == 24 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_lower = |text: &str| !text.bytes().any(|byte| byte.is_ascii_uppercase());
        let identifier = match id.as_str() {
            Some(text) if is_hex(text) && is_lower(text) => Some(AS_HEX),
            Some(text) if is_uuid(text) && is_lower(text) => Some(AS_UUID),
            None if kind == ObjectId => Some(AS_HEX),
            _ => document::uuid(id).map(|_| AS_UUID),
        };
        // These two are noted under every spelling, since a revision may come to need them.
        let other_type = self.note(TYPE, form, history, news);
        let other_identifier = identifier.and_then(|entry| self.note(entry, type_name(kind), history, news));
        let other = match (&self.spelling, kind) {
            (Spelling::Untyped, Double | Decimal128) if other_type.is_none() => {
                ambiguous_number(id, false)?.and_then(|form| self.note(AS_NUMBER, form, history, news))
            }
            (Spelling::Untyped, _) => other_identifier.or(other_type),
            (Spelling::Identifier, _) => other_identifier,
            (Spelling::Typed, Binary) => self.note(SUBTYPE, form, history, news),
            (Spelling::Floating { is_float }, _) => {
                ambiguous_number(id, *is_float)?.and_then(|form| self.note(AS_NUMBER, form, history, news))
            }
            _ => None,
        };
        let Some(other) = other else { return Ok(()) };
        let path = &self.path;
        let typed = match self.spelling {
            Spelling::Identifier => format!("`bsonType(row.{path}) + \":\" + string(row.{path})` or "),
            _ => String::new(),
        };
        let cause = format!(
            "in another document it is a BSON {other}, and the two could become one key; make the key a string that \
             tells them apart: {typed}`toCanonicalJson(row.{path})`"
        );
        Err(Fault::bad(cause).about([Clue::of(id)]))
    }

    fn check_fields(
        &self,
        fields: &[(String, Self)],
        id: &Bson,
        history: &KeyHistory,
        news: &mut Vec<(String, String)>,
    ) -> Outcome<()> {
        let refuse = |cause: &str| Fault::bad(format!("{cause}, or make the key a string: {WHOLE_ID}"));
        let (mut order, mut count) = ([0; crate::definition::MAX_KEY_FIELDS], 0);
        for field in id.elements()? {
            let (name, value) = field?;
            let at = fields.iter().position(|(known, _)| known == name);
            let Some(at) = at.filter(|at| !order[..count].contains(&letter(*at))) else {
                let path = join_path(&self.path, &excerpt(name));
                return Err(refuse(&format!("the key leaves out `{path}`, so it is not unique; add that to the key")));
            };
            order[count] = letter(at);
            count += 1;
            fields[at].1.check(&value, history, news)?;
        }
        match self.note(ORDER, str::from_utf8(&order[..count]).expect("letters are text"), history, news) {
            None => Ok(()),
            Some(_) => Err(refuse(&format!(
                "`{}` has its fields in another order than in other documents, and two `_id`s that differ only so \
                 would become one key; store them in one order",
                self.path
            ))),
        }
    }

    /// What the history holds instead of `form`, if anything.
    fn note<'a>(
        &self,
        entry: usize,
        form: &str,
        history: &'a KeyHistory,
        news: &mut Vec<(String, String)>,
    ) -> Option<&'a String> {
        let known = history.get(&self.entries[entry]);
        if known.is_none() {
            news.push((self.entries[entry].clone(), form.to_owned()));
        }
        known.filter(|known| *known != form)
    }
}

/// The type of a number that may print like another: a decimal that no double equals, or a binary
/// number whose shortest digits are not exact.
fn ambiguous_number(id: &Bson, is_float: bool) -> Outcome<Option<&'static str>> {
    let form = document::key_form(id)?;
    let form = form.as_ref().unwrap_or(id);
    let Some(number) = form.as_f64().or(form.as_i64().map(|integer| integer as f64)) else {
        return Ok(Some(type_name(form.kind())));
    };
    let printed = to_decimal(&if is_float { Value::Float(number as f32) } else { Value::Double(number) });
    let is_inexact = printed.is_some_and(|printed| !document::is_exactly(number, &printed.to_big()));
    Ok(is_inexact.then_some(type_name(ElementType::Double)))
}

fn read_key_forms(node: &mut Node) {
    match id_path(node) {
        Some(_) => *node = Node { op: Op::KeyForm, args: vec![node.clone()], kind: Kind::Bson },
        None => node.args.iter_mut().for_each(read_key_forms),
    }
}

fn letter(index: usize) -> u8 {
    b'A' + index as u8
}

/// The part of `_id` that `node` spells out for `field`, and how.
fn trace(node: &Node, field: &Field) -> Option<(Path, Spelling)> {
    if let Op::ToBson = node.op {
        return trace_text(&node.args[0]);
    }
    let Some(path) = id_path(node) else { return trace_text(node) };
    let spelling = match field.schema.ty {
        _ if holds_json(&field.schema) => Spelling::Exact,
        Type::String | Type::Uuid => Spelling::Identifier,
        Type::Bytes => Spelling::Untyped,
        Type::Float32 | Type::Float64 => Spelling::Floating { is_float: field.schema.ty == Type::Float32 },
        _ => Spelling::Exact,
    };
    Some((path, spelling))
}

fn trace_text(node: &Node) -> Option<(Path, Spelling)> {
    let varying: Vec<_> = node.args.iter().filter(|arg| arg.as_constant().is_none()).collect();
    // Only a string can be joined to another as it is.
    let piece = |node| id_path(node).map(|path| (path, Spelling::Exact)).or_else(|| trace_text(node));
    match (&node.op, varying.as_slice()) {
        (Op::Concat, [only]) => piece(only),
        // No type's name begins or ends with that of another type that has a text.
        (Op::Concat, [tag, text] | [text, tag]) if matches!(tag.op, Op::TypeOf(Naming::Bson)) => {
            let (path, spelling) = piece(text).filter(|(path, _)| id_path(&tag.args[0]).as_ref() == Some(path))?;
            Some((path, if matches!(spelling, Spelling::Untyped) { Spelling::Typed } else { spelling }))
        }
        (Op::Call(function), [only]) => match function.name() {
            _ if function.writes_json() => Some((id_path(only)?, Spelling::Exact)),
            "string" | "bytes" if only.kind == Kind::Text => trace_text(only),
            "string" | "bytes" => Some((id_path(only)?, Spelling::Untyped)),
            _ => None,
        },
        _ => None,
    }
}

fn id_path(node: &Node) -> Option<Path> {
    match (&node.op, node.args.as_slice()) {
        (Op::Field(ID_SLOT, _), _) => Some(Path::new()),
        (Op::Lookup, [outer, name]) => Some([id_path(outer)?, vec![name.as_constant()?.as_str()?.to_owned()]].concat()),
        _ => None,
    }
}
