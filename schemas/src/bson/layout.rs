//! Where BSON's values begin and end. Every length comes from outside, so each is checked here.

use bson::spec::ElementType;

use super::MAX_DEPTH;
use crate::ValueError;
use crate::error::{Fault, Located, fault};

/// The binary subtype that repeats its length inside its data.
pub(super) const OLD_BINARY: u8 = 2;

/// As `$type` spells it.
pub fn type_name(kind: ElementType) -> &'static str {
    match kind {
        ElementType::Double => "double",
        ElementType::String => "string",
        ElementType::EmbeddedDocument => "object",
        ElementType::Array => "array",
        ElementType::Binary => "binData",
        ElementType::Undefined => "undefined",
        ElementType::ObjectId => "objectId",
        ElementType::Boolean => "bool",
        ElementType::DateTime => "date",
        ElementType::Null => "null",
        ElementType::RegularExpression => "regex",
        ElementType::DbPointer => "dbPointer",
        ElementType::JavaScriptCode => "javascript",
        ElementType::Symbol => "symbol",
        ElementType::JavaScriptCodeWithScope => "javascriptWithScope",
        ElementType::Int32 => "int",
        ElementType::Timestamp => "timestamp",
        ElementType::Int64 => "long",
        ElementType::Decimal128 => "decimal",
        ElementType::MinKey => "minKey",
        ElementType::MaxKey => "maxKey",
    }
}

/// The fields of a document or the items of an array, in order. It ends after its first error.
#[inline]
pub fn fields(document: &[u8]) -> Fields<'_> {
    let whole = length(document) == Some(document.len()) && document.len() > 4 && document.ends_with(&[0]);
    Fields { rest: whole.then(|| &document[4..document.len() - 1]) }
}

/// The first field of that name. The other names need not be UTF-8.
#[inline]
pub fn find<'a>(document: &'a [u8], name: &str) -> Result<Option<(ElementType, &'a [u8])>, ValueError> {
    let mut fields = fields(document);
    while let Some((found, kind, bytes)) = fields.next_raw().transpose().map_err(|fault| *fault)? {
        if found == name.as_bytes() {
            return Ok(Some((kind, bytes)));
        }
    }
    Ok(None)
}

/// `None` for any value but a valid string.
#[inline]
pub fn text_of(kind: ElementType, bytes: &[u8]) -> Option<&str> {
    let (text, _) = (kind == ElementType::String).then(|| string(bytes))??;
    crate::utf8::borrowed(text).ok()
}

/// `None` for any value but an int or a long.
#[inline]
pub fn integer_of(kind: ElementType, bytes: &[u8]) -> Option<i64> {
    match kind {
        ElementType::Int32 => Some(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        ElementType::Int64 => Some(i64::from_le_bytes(bytes.try_into().ok()?)),
        _ => None,
    }
}

#[derive(Debug, Clone)]
pub struct Fields<'a> {
    /// `None` if the document's own length is wrong, until that has been reported.
    rest: Option<&'a [u8]>,
}

/// A field whose name is not yet known to be UTF-8.
type RawField<'a> = (&'a [u8], ElementType, &'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub(super) fn next_raw(&mut self) -> Option<Result<RawField<'a>, Fault>> {
        let Some(rest) = self.rest.replace(&[]) else {
            return Some(Err(malformed(ElementType::EmbeddedDocument)));
        };
        let (&tag, rest) = rest.split_first()?;
        let Some((name, rest)) = c_string(rest) else {
            return Some(Err(malformed(ElementType::EmbeddedDocument)));
        };
        let Some(kind) = ElementType::from(tag) else {
            return Some(Err(in_field(fault(format_args!("malformed BSON: there is no type {tag}")), name)));
        };
        let Some((value, rest)) = size(kind, rest).and_then(|size| rest.split_at_checked(size)) else {
            return Some(Err(in_field(malformed(kind), name)));
        };
        self.rest = Some(rest);
        Some(Ok((name, kind, value)))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(&'a str, ElementType, &'a [u8]), ValueError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.next_raw()? {
            Ok((name, kind, value)) => crate::utf8::borrowed(name).map(|name| (name, kind, value)).map_err(|_| {
                self.rest = Some(&[]);
                *in_field(not_utf8(), name)
            }),
            Err(fault) => Err(*fault),
        })
    }
}

/// Of the value that `bytes` begins with, by its own account.
#[inline(always)]
pub(super) fn size(kind: ElementType, bytes: &[u8]) -> Option<usize> {
    use ElementType::*;
    Some(match kind {
        Null | Undefined | MinKey | MaxKey => 0,
        Boolean => 1,
        Int32 => 4,
        Double | DateTime | Timestamp | Int64 => 8,
        ObjectId => 12,
        Decimal128 => 16,
        EmbeddedDocument | Array | JavaScriptCodeWithScope => length(bytes)?,
        String | JavaScriptCode | Symbol => length(bytes)? + 4,
        Binary => length(bytes)? + 5,
        DbPointer => length(bytes)? + 16,
        RegularExpression => bytes.len() - c_string(c_string(bytes)?.1)?.1.len(),
    })
}

#[inline(always)]
fn length(bytes: &[u8]) -> Option<usize> {
    i32::from_le_bytes(*bytes.first_chunk()?).try_into().ok()
}

/// The text before the first zero, and what follows that zero.
#[inline(always)]
pub(super) fn c_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| *byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// The text of the string that `bytes` begins with, and what follows it.
#[inline(always)]
pub(super) fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = length(bytes)?;
    let (text, rest) = bytes[4..].split_at_checked(length)?;
    Some((text.strip_suffix(&[0])?, rest))
}

/// The subtype and the data.
pub(super) fn binary(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let (&subtype, data) = bytes.get(4..)?.split_first().filter(|(_, data)| length(bytes) == Some(data.len()))?;
    match subtype {
        OLD_BINARY => (length(data)? + 4 == data.len()).then(|| (subtype, &data[4..])),
        _ => Some((subtype, data)),
    }
}

/// The depth inside a document or array that lies at `depth`.
#[inline(always)]
pub(super) fn deeper(depth: usize) -> Result<usize, Fault> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(too_deep()) }
}

#[cold]
fn too_deep() -> Fault {
    fault(format_args!("the value nests more than {MAX_DEPTH} levels deep, which MongoDB does not allow"))
}

#[cold]
pub(super) fn malformed(kind: ElementType) -> Fault {
    fault(format_args!("malformed BSON: the bytes are not a whole {}", type_name(kind)))
}

#[cold]
pub(super) fn not_utf8() -> Fault {
    fault("the text is not UTF-8; mend it where it is stored, or leave the field out")
}

#[cold]
pub(super) fn in_field(fault: Fault, name: &[u8]) -> Fault {
    fault.in_field(&String::from_utf8_lossy(name))
}
