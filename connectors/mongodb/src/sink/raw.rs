//! Small edits of raw BSON.

use lockgate_schemas::bson::{DocumentWriter, ElementType, fields, write_array, write_document};
use lockgate_schemas::{Bson, ValueError};

pub const ID: &str = "_id";

/// The result of work on one record; an error refuses that record.
pub type Checked<T> = Result<T, ValueError>;

pub fn refuse<T>(cause: impl Into<String>) -> Checked<T> {
    Err(ValueError::new(cause))
}

pub fn build(capacity: usize, write: impl FnOnce(&mut Vec<u8>) -> Checked<ElementType>) -> Checked<Bson> {
    let mut out = Vec::with_capacity(capacity);
    Ok(Bson::new(write(&mut out)?, out.into()))
}

pub fn document(capacity: usize, fill: impl FnOnce(&mut DocumentWriter) -> Checked<()>) -> Checked<Bson> {
    build(capacity, |out| write_document(out, fill))
}

pub fn copy(kind: ElementType, bytes: &[u8], out: &mut Vec<u8>) -> Checked<ElementType> {
    out.extend_from_slice(bytes);
    Ok(kind)
}

pub trait Push {
    fn value(&mut self, name: &str, value: &Bson) -> Checked<()>;
    fn flag(&mut self, name: &str, value: bool) -> Checked<()>;
    fn int(&mut self, name: &str, value: i32) -> Checked<()>;
    fn nested(&mut self, name: &str, fill: impl FnOnce(&mut DocumentWriter) -> Checked<()>) -> Checked<()>;
    fn fields_of(&mut self, document: &Bson, keeps: impl FnMut(&str) -> bool) -> Checked<()>;
}

impl Push for DocumentWriter<'_> {
    fn value(&mut self, name: &str, value: &Bson) -> Checked<()> {
        self.push(name, value.kind(), value.bytes())
    }

    fn flag(&mut self, name: &str, value: bool) -> Checked<()> {
        self.push(name, ElementType::Boolean, &[value.into()])
    }

    fn int(&mut self, name: &str, value: i32) -> Checked<()> {
        self.push(name, ElementType::Int32, &value.to_le_bytes())
    }

    fn nested(&mut self, name: &str, fill: impl FnOnce(&mut DocumentWriter) -> Checked<()>) -> Checked<()> {
        self.push_with(name, |out| write_document(out, fill))
    }

    fn fields_of(&mut self, document: &Bson, mut keeps: impl FnMut(&str) -> bool) -> Checked<()> {
        fields(document.bytes()).try_for_each(|field| {
            let (name, kind, bytes) = field?;
            if keeps(name) { self.push(name, kind, bytes) } else { Ok(()) }
        })
    }
}

pub fn text(text: &str) -> Bson {
    let length = (text.len() as u32 + 1).to_le_bytes();
    Bson::new(ElementType::String, [&length, text.as_bytes(), &[0]].concat().into())
}

/// An `Int64` or a `DateTime`.
pub fn long(kind: ElementType, number: i64) -> Bson {
    Bson::new(kind, number.to_le_bytes().to_vec().into())
}

pub fn is_document(value: &Bson) -> bool {
    value.kind() == ElementType::EmbeddedDocument
}

pub fn has_fields(document: &Bson) -> bool {
    fields(document.bytes()).next().is_some()
}

/// A field that is neither missing nor null.
pub fn present(document: &Bson, name: &str) -> Checked<Option<Bson>> {
    Ok(document.get(name)?.filter(|value| value.kind() != ElementType::Null))
}

/// With `id` as its first field, where MongoDB would put it, and in place of its own.
pub fn with_id(id: &Bson, old: &Bson) -> Checked<Bson> {
    document(old.bytes().len() + id.bytes().len() + ID.len() + 2, |new| {
        new.value(ID, id)?;
        new.fields_of(old, |name| name != ID)
    })
}

pub fn without(old: &Bson, drops: impl Fn(&str) -> bool) -> Checked<Bson> {
    document(old.bytes().len(), |new| new.fields_of(old, |name| !drops(name)))
}

/// With the field changed where it stands, or else added at the end.
pub fn with_field(old: &Bson, name: &str, value: &Bson) -> Checked<Bson> {
    document(old.bytes().len() + name.len() + value.bytes().len() + 2, |new| {
        let mut is_new = true;
        for field in fields(old.bytes()) {
            let (found, kind, bytes) = field?;
            is_new &= found != name;
            if found == name { new.value(name, value) } else { new.push(found, kind, bytes) }?;
        }
        if is_new { new.value(name, value) } else { Ok(()) }
    })
}

/// Appends a value, with `edit` in place of it if it is a document, or of the documents that it lists.
pub fn edit_documents(
    kind: ElementType,
    bytes: &[u8],
    out: &mut Vec<u8>,
    edit: &dyn Fn(&[u8], &mut DocumentWriter) -> Checked<()>,
) -> Checked<ElementType> {
    match kind {
        ElementType::EmbeddedDocument => write_document(out, |new| edit(bytes, new)),
        ElementType::Array => write_array(out, fields(bytes), |item, out| {
            item.and_then(|(_, kind, bytes)| edit_documents(kind, bytes, out, edit))
        }),
        _ => copy(kind, bytes, out),
    }
}

/// Without null fields, at any depth. Arrays keep their nulls.
pub fn without_nulls(old: &Bson) -> Checked<Bson> {
    fn edit(old: &[u8], new: &mut DocumentWriter) -> Checked<()> {
        fields(old).try_for_each(|field| match field? {
            (_, ElementType::Null, _) => Ok(()),
            (name, kind, bytes) => new.push_with(name, |out| edit_documents(kind, bytes, out, &edit)),
        })
    }
    document(old.bytes().len(), |new| edit(old.bytes(), new))
}
