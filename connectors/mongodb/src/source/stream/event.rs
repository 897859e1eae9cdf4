//! The parts of a change event, read in place. A user's pipeline may have removed or replaced any
//! of them but `_id`.

use bytes::Bytes;
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields};

use crate::source::cursor::{Fault, Result, eight_bytes, field};
use crate::source::token::Token;

const FULL_DOCUMENT: &str = "fullDocument";
const SPLIT_EVENT: &str = "splitEvent";
/// As the server writes them. It splits an event by the size of its fields instead.
const FIELD_ORDER: [&str; 12] = [
    "txnNumber",
    "lsid",
    "_id",
    "operationType",
    "clusterTime",
    "collectionUUID",
    "wallTime",
    FULL_DOCUMENT,
    "ns",
    "documentKey",
    "updateDescription",
    "fullDocumentBeforeChange",
];

#[derive(Default)]
pub(super) struct Parts<'a> {
    pub token: &'a [u8],
    pub operation: &'a str,
    pub wall_time_ms: Option<i64>,
    pub namespace: (&'a str, &'a str),
    /// A rename's new name.
    pub to: (&'a str, &'a str),
    pub key: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub before: Option<&'a [u8]>,
}

fn text(kind: ElementType, value: &[u8]) -> Option<&str> {
    let characters = value.get(4..value.len().checked_sub(1)?).filter(|_| kind == ElementType::String)?;
    str::from_utf8(characters).ok()
}

fn namespace(document: &[u8]) -> Result<(&str, &str)> {
    let (mut database, mut collection) = ("", "");
    for part in fields(document) {
        match part? {
            ("db", kind, value) => database = text(kind, value).unwrap_or_default(),
            ("coll", kind, value) => collection = text(kind, value).unwrap_or_default(),
            _ => {}
        }
    }
    Ok((database, if database.is_empty() { "" } else { collection }))
}

impl<'a> Parts<'a> {
    pub fn read(event: &'a [u8]) -> Result<Self> {
        use ElementType::{DateTime, EmbeddedDocument};
        let mut parts = Self::default();
        for part in fields(event) {
            match part? {
                ("_id", EmbeddedDocument, token) => parts.token = token,
                ("operationType", kind, value) => parts.operation = text(kind, value).unwrap_or_default(),
                ("wallTime", DateTime, value) => parts.wall_time_ms = eight_bytes(value).map(u64::cast_signed),
                ("ns", EmbeddedDocument, value) => parts.namespace = namespace(value)?,
                ("to", EmbeddedDocument, value) => parts.to = namespace(value)?,
                ("documentKey", EmbeddedDocument, key) => parts.key = Some(key),
                (FULL_DOCUMENT, EmbeddedDocument, document) => parts.after = Some(document),
                ("fullDocumentBeforeChange", EmbeddedDocument, document) => parts.before = Some(document),
                _ => {}
            }
        }
        Ok(parts)
    }
}

pub(super) fn no_token() -> Fault {
    Fault::malformed("an event has no resume token")
}

pub(super) fn token_of(event: &[u8]) -> Result<&[u8]> {
    Ok(field(event, "_id")?.ok_or_else(no_token)?.1)
}

pub(super) fn token_data(token: &[u8]) -> Result<&str> {
    field(token, "_data")?.and_then(|(kind, value)| text(kind, value)).ok_or_else(no_token)
}

pub(super) fn read_token(token: &[u8]) -> Result<Token> {
    Token::new(token_data(token)?, fields(token).count() == 1).ok_or_else(no_token)
}

/// `None` for an event that is whole.
pub(super) fn is_last_fragment(event: &[u8]) -> Result<Option<bool>> {
    let Some((_, split)) = field(event, SPLIT_EVENT)? else { return Ok(None) };
    Ok(Some(field(split, "fragment")? == field(split, "of")?))
}

fn write<'a>(parts: impl Iterator<Item = (&'a str, ElementType, &'a [u8])>, bytes: usize) -> Result<Bytes> {
    let mut out = Vec::with_capacity(bytes);
    let mut event = DocumentWriter::new(&mut out);
    for (name, kind, value) in parts {
        event.push(name, kind, value)?;
    }
    event.finish();
    Ok(out.into())
}

/// The event as it would have been unsplit, but with its last fragment's token.
pub(super) fn join(fragments: &[Bytes]) -> Result<Bytes> {
    let mut parts = Vec::<(&str, ElementType, &[u8])>::new();
    for fragment in fragments {
        parts.retain(|(name, ..)| *name != "_id");
        for part in fields(fragment) {
            parts.push(part?);
        }
    }
    parts.retain(|(name, ..)| *name != SPLIT_EVENT);
    parts.sort_by_key(|(name, ..)| FIELD_ORDER.iter().position(|known| known == name).unwrap_or(FIELD_ORDER.len()));
    write(parts.into_iter(), fragments.iter().map(Bytes::len).sum())
}

/// The event as the server's own look-up would have made it: with null for a document that is gone.
pub(super) fn with_full_document(event: &[u8], document: Option<&[u8]>) -> Result<Bytes> {
    let (kind, value) = document.map_or((ElementType::Null, &[][..]), |found| (ElementType::EmbeddedDocument, found));
    // `Parts::read` has found every field sound.
    let others = fields(event).flatten().filter(|(name, ..)| *name != FULL_DOCUMENT);
    let parts =
        others.flat_map(|part| (part.0 == "ns").then_some((FULL_DOCUMENT, kind, value)).into_iter().chain([part]));
    write(parts, event.len() + FULL_DOCUMENT.len() + 2 + value.len())
}
