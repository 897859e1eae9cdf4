//! What the envelope needs of a change, found in one pass over its event.

use lockgate_schemas::bson::{ElementType, fields, find, integer_of, text_of};
use lockgate_schemas::{Change, Op, Table, Value, ValueError};

use super::options::PIPELINE;

type Element<'a> = (&'a str, ElementType, &'a [u8]);

#[derive(Default)]
pub(super) struct Event<'a> {
    /// Only a truncate has none.
    pub id: Option<(ElementType, &'a [u8])>,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    /// An update that is no replacement: it has `after` only on request.
    pub is_partial: bool,
    pub update: Option<Update<'a>>,
    /// `lsid` and `txnNumber`.
    pub transaction: Option<(&'a [u8], i64)>,
    pub wall_time_ms: Option<i64>,
}

#[derive(Default)]
pub(super) struct Update<'a> {
    pub removed_fields: Vec<&'a str>,
    pub updated_fields: Option<&'a [u8]>,
    /// Each with its new size.
    pub truncated_arrays: Vec<(&'a str, i64)>,
}

impl<'a> Event<'a> {
    pub fn of(change: &'a Change) -> Result<Self, ValueError> {
        let event = if change.event.is_empty() { Self::of_copy(change) } else { Self::read(&change.event, change.op)? };
        if event.id.is_none() && change.op != Op::Truncate {
            return Err(reshaped("documentKey._id"));
        }
        Ok(event)
    }

    fn of_copy(change: &'a Change) -> Self {
        let column = |index: usize| match change.after.as_ref()?.get(index)? {
            Value::Bson(value) => Some((value.kind(), &value.bytes()[..])),
            _ => None,
        };
        let after = column(Table::DOCUMENT_COLUMN).map(|(_, document)| document);
        Self { id: column(Table::ID_COLUMN), after, ..Self::default() }
    }

    fn read(bytes: &'a [u8], op: Op) -> Result<Self, ValueError> {
        if op == Op::Read {
            // No event that is about no document is asked for, so this one has lost its type.
            return Err(reshaped("operationType"));
        }
        let mut event = Self { is_partial: op == Op::Update, ..Self::default() };
        let (mut session, mut number) = (None, None);
        for field in fields(bytes) {
            let field = field?;
            match (field.0, op) {
                _ if field.1 == ElementType::Null => {}
                ("operationType", Op::Update) => event.is_partial = text(field)? != "replace",
                ("documentKey", _) => event.id = find(document(field)?, "_id")?,
                ("fullDocument", Op::Create | Op::Update) => event.after = Some(document(field)?),
                ("fullDocumentBeforeChange", Op::Update | Op::Delete) => event.before = Some(document(field)?),
                ("updateDescription", Op::Update) => event.update = Some(Update::read(document(field)?)?),
                ("lsid", _) => session = Some(document(field)?),
                ("txnNumber", _) => number = Some(integer(field)?),
                ("wallTime", _) => event.wall_time_ms = Some(integer(field)?),
                _ => {}
            }
        }
        event.transaction = session.zip(number);
        Ok(event)
    }
}

impl<'a> Update<'a> {
    fn read(description: &'a [u8]) -> Result<Self, ValueError> {
        let mut update = Self::default();
        for field in fields(description) {
            let field = field?;
            match field {
                (_, ElementType::Null, _) => {}
                ("updatedFields", ..) => update.updated_fields = Some(document(field)?),
                ("removedFields", ..) => update.removed_fields = items(field, text)?,
                ("truncatedArrays", ..) => update.truncated_arrays = items(field, truncated_array)?,
                _ => {}
            }
        }
        Ok(update)
    }
}

fn truncated_array(item: Element<'_>) -> Result<(&str, i64), ValueError> {
    let part =
        |name| find(document(item)?, name)?.map(|(kind, value)| (name, kind, value)).ok_or_else(|| reshaped(item.0));
    Ok((text(part("field")?)?, integer(part("newSize")?)?))
}

/// Each is read under the array's name.
fn items<'a, T>(
    (name, kind, array): Element<'a>,
    read: impl Fn(Element<'a>) -> Result<T, ValueError>,
) -> Result<Vec<T>, ValueError> {
    if kind != ElementType::Array {
        return Err(reshaped(name));
    }
    fields(array).map(|item| item.and_then(|(_, kind, value)| read((name, kind, value)))).collect()
}

fn document((name, kind, value): Element<'_>) -> Result<&[u8], ValueError> {
    if kind == ElementType::EmbeddedDocument { Ok(value) } else { Err(reshaped(name)) }
}

fn text((name, kind, value): Element<'_>) -> Result<&str, ValueError> {
    text_of(kind, value).ok_or_else(|| reshaped(name))
}

/// Of a date, its milliseconds.
fn integer((name, kind, value): Element<'_>) -> Result<i64, ValueError> {
    let kind = if kind == ElementType::DateTime { ElementType::Int64 } else { kind };
    integer_of(kind, value).ok_or_else(|| reshaped(name))
}

#[cold]
fn reshaped(name: &str) -> ValueError {
    let message = format!("it is not as the server writes it; make {PIPELINE} leave it alone");
    ValueError { path: name.to_owned(), message }
}
